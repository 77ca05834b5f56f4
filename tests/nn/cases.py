"""Each layer and loss, over its options. Shapes repeat, so that cases share compiled ops."""

import numpy as np

from tests.nn.case import fixed, layer
from tests.table.row import between, integers, positive, real

ROWS, SIGNAL, IMAGES, VOLUMES = real(3, 4), real(2, 4, 6), real(2, 4, 6, 5), real(2, 4, 3, 4, 3)
LABELS, PER_CLASS, SHARES = fixed([3, 1, 0]), positive(4), between(0.05, 0.95, 3, 4)
KINKS = fixed([[-7.0, -3, -1, -0.5], [-0.2, 0, 0.3, 0.5], [1, 3, 6, 25]])
SIGNS = fixed(np.resize([1.0, -1, -1], (3, 4)))
STEPS, MEMORY = real(3, 2, 4), real(5, 2, 4)  # (steps, batch, features)
LATER = fixed(np.triu(np.ones((3, 3), bool), 1))
PADDING = fixed(np.arange(5) >= np.array([[5], [3]]))

DENSE = [
    layer("Linear", 4, 3).on(ROWS),
    layer("Linear", 6, 3, bias=False).on(SIGNAL),
    layer("Linear", 4, 3).on(real(4)),
    layer("Bilinear", 4, 4, 3).on(ROWS, ROWS),
    layer("Embedding", 5, 4).on(integers(0, 5, 2, 6)),
    layer("Embedding", 5, 4, padding_idx=-3).on(integers(0, 5, 2, 6)),
    layer("Sequential", layer("Linear", 4, 4), layer("ReLU"), layer("Linear", 4, 3)).on(ROWS),
]

REARRANGING = [
    layer("Identity", 3, unused=1).on(ROWS),
    layer("Flatten").on(SIGNAL),
    layer("Flatten", 0, 1).on(SIGNAL),
    layer("Unflatten", 1, (2, -1)).on(SIGNAL),
    layer("Dropout", 0.5).on(ROWS).eval(),
    layer("Dropout1d", 0.0).on(SIGNAL),
    layer("Dropout2d", 1.0).on(IMAGES),
    layer("Dropout3d").on(VOLUMES).eval(),
    layer("PixelShuffle", 2).on(IMAGES),
    layer("PixelUnshuffle", 2).on(SIGNAL),
    layer("ZeroPad2d", (1, -2, 0, 2)).on(IMAGES),
    layer("ReflectionPad1d", (2, -1)).on(SIGNAL),
    layer("ReplicationPad3d", 1).on(VOLUMES),
    layer("CircularPad1d", (1, 2)).on(SIGNAL),
]

_PLAIN = "ReLU LeakyReLU PReLU Hardtanh ReLU6 Hardswish ELU CELU SELU GELU SiLU Mish Softplus"
_PLAIN += " Sigmoid LogSigmoid Tanh Softsign Tanhshrink Hardshrink Softshrink GLU"
ACTIVATIONS = [
    *[layer(name).on(KINKS) for name in _PLAIN.split()],
    layer("Hardsigmoid").on(KINKS).within(1e-7),  # PyTorch's slope is a float32 sixth
    layer("ReLU", True).on(KINKS),
    layer("LeakyReLU", 0.2, inplace=False).on(KINKS),
    layer("PReLU", 4).on(SIGNAL),
    layer("Hardtanh", -0.5, 3).on(KINKS),
    layer("ELU", 0.5).on(KINKS),
    layer("CELU", 2.0).on(KINKS),
    layer("GELU", approximate="tanh").on(KINKS),
    layer("Softplus", 2.0, 1.5).on(KINKS),
    layer("Softshrink", 1.0).on(KINKS),
    layer("Threshold", 0.3, -2.0).on(KINKS),
    layer("Softmax", 0).on(ROWS),
    layer("Softmin", 0).on(ROWS),
    layer("LogSoftmax", dim=1).on(ROWS),
]

NORMALIZATION = [
    layer("LayerNorm", 4).on(ROWS),
    layer("LayerNorm", (1, 4)).on(real(1, 3, 1, 4)),
    layer("LayerNorm", 4).on(real(4)),
    layer("LayerNorm", 4, bias=False).on(ROWS),
    layer("LayerNorm", [4, 6], eps=0.1, elementwise_affine=False).on(SIGNAL),
    layer("RMSNorm", 4).on(ROWS),
    layer("RMSNorm", (3, 4), 0.1, False).on(ROWS),
    layer("GroupNorm", 2, 4).on(IMAGES),
    layer("GroupNorm", 1, 4, 0.1, affine=False).on(ROWS),
    layer("BatchNorm1d", 4).on(ROWS),
    layer("BatchNorm1d", 4).on(ROWS).eval(),
    layer("BatchNorm1d", 4, momentum=None, affine=False).on(ROWS),
    layer("BatchNorm1d", 4, track_running_stats=False).on(ROWS).eval(),
    layer("BatchNorm2d", 4, 0.1, 0.3).on(IMAGES),
    layer("BatchNorm3d", 4, affine=False).on(VOLUMES).eval(),
    layer("InstanceNorm1d", 3).on(ROWS),
    layer("InstanceNorm2d", 4, affine=True, track_running_stats=True).on(IMAGES),
    layer("InstanceNorm3d", 4, track_running_stats=True).on(VOLUMES).eval(),
]

CONVOLUTION = [
    layer("Conv1d", 4, 2, 3, stride=2, padding=1).on(SIGNAL),
    layer("Conv1d", 3, 2, 2, bias=False).on(ROWS),
    layer("Conv1d", 4, 4, 2, padding="same", padding_mode="circular", groups=4).on(SIGNAL),
    layer("Conv2d", 4, 4, 3, padding="same", dilation=(2, 1)).on(IMAGES),
    layer("Conv2d", 4, 4, (3, 2), (2, 1), (1, 0), groups=2).on(IMAGES),
    layer("Conv2d", 4, 4, 3, padding=(1, 2), padding_mode="reflect").on(IMAGES),
    layer("Conv2d", 4, 4, 3, padding=1, groups=4).on(IMAGES),
    layer("Conv2d", 2, 3, 2, padding="valid").on(SIGNAL),
    layer("Conv3d", 4, 2, 2, stride=(1, 2, 1)).on(VOLUMES),
    layer("ConvTranspose1d", 4, 2, 3, stride=3).on(SIGNAL, output_size=(20,)),
    layer("ConvTranspose2d", 4, 4, (3, 2), (2, 1), (1, 0), 1, 2, dilation=(1, 2)).on(IMAGES),
    layer("ConvTranspose3d", 4, 2, 2, stride=(1, 2, 1), bias=False).on(VOLUMES),
]

POOLING = [
    layer("MaxPool1d", 3, 2, ceil_mode=True).on(SIGNAL),
    layer("MaxPool2d", 2).on(IMAGES),
    layer("MaxPool2d", (3, 2), 2, 1, (1, 2), ceil_mode=True).on(IMAGES),
    layer("MaxPool3d", 2, 1).on(VOLUMES),
    layer("AvgPool1d", 3, 2, 1, ceil_mode=True).on(SIGNAL),
    layer("AvgPool2d", 2).on(IMAGES),
    layer("AvgPool2d", 3, 2, 1, True, count_include_pad=False).on(IMAGES),
    layer("AvgPool3d", 2, 1, divisor_override=3).on(VOLUMES),
    layer("AdaptiveAvgPool1d", 4).on(SIGNAL),
    layer("AdaptiveAvgPool2d", 1).on(IMAGES),
    layer("AdaptiveAvgPool3d", (None, 3, 5)).on(VOLUMES),
    layer("AdaptiveMaxPool1d", 1).on(SIGNAL),
    layer("AdaptiveMaxPool2d", (4, 3)).on(IMAGES),
    layer("AdaptiveMaxPool3d", (2, None, 1)).on(VOLUMES),
    layer("Upsample", scale_factor=2).on(IMAGES),
    layer("Upsample", 9, mode="nearest-exact").on(SIGNAL),
    layer("Upsample", 4, mode="area").on(SIGNAL),
    layer("Upsample", 9, mode="linear", align_corners=True).on(SIGNAL),
    layer("Upsample", scale_factor=(2, 1.7), mode="bilinear").on(IMAGES),
    layer("Upsample", (12, 8), mode="bicubic").on(IMAGES),
    layer("Upsample", scale_factor=1.5, mode="trilinear", recompute_scale_factor=True).on(VOLUMES),
]

RECURRENT = [
    layer("RNNCell", 4, 4).on(ROWS),
    layer("RNNCell", 4, 4, False, "relu").on(ROWS, ROWS),
    layer("GRUCell", 4, 4).on(ROWS, ROWS),
    layer("LSTMCell", 4, 4).on(ROWS, (ROWS, ROWS)),
    layer("RNN", 4, 4, 2, "relu", bias=False).on(STEPS),
    layer("RNN", 4, 4, batch_first=True).on(ROWS, real(1, 4)),
    layer("GRU", 4, 4, batch_first=True, bidirectional=True).on(STEPS, real(2, 3, 4)),
    layer("LSTM", 4, 4, 2, dropout=0.5).on(STEPS).eval(),
    layer("LSTM", 4, 4, 2, dropout=1.0).on(STEPS),
    layer("LSTM", 4, 4, 2, bidirectional=True, proj_size=2).on(
        STEPS, (real(4, 2, 2), real(4, 2, 4))
    ),
]

_SIZES = (4, 2, 4, 0.0)  # width, heads, feed-forward width, dropout
_ENCODING, _DECODING = (layer(f"Transformer{x}Layer", *_SIZES) for x in ("Encoder", "Decoder"))
ATTENTION = [
    layer("MultiheadAttention", 4, 2).on(STEPS, MEMORY, MEMORY, key_padding_mask=PADDING),
    layer("MultiheadAttention", 4, 2, 0.5, bias=False)
    .on(STEPS, STEPS, STEPS, attn_mask=real(4, 3, 3), average_attn_weights=False)
    .eval(),
    layer("MultiheadAttention", 4, 2, add_bias_kv=True, add_zero_attn=True).on(
        STEPS, STEPS, STEPS, attn_mask=LATER
    ),
    layer("MultiheadAttention", 4, 1, kdim=3, vdim=2).on(ROWS, real(3, 3), real(3, 2)),
    _ENCODING.on(STEPS, src_mask=LATER, is_causal=True),
    layer("TransformerEncoderLayer", *_SIZES, "gelu", 0.1, True, True, False).on(real(2, 3, 4)),
    layer("TransformerEncoder", _ENCODING, 2, layer("LayerNorm", 4), False).on(STEPS, mask=LATER),
    _DECODING.on(STEPS, MEMORY, tgt_mask=LATER, memory_key_padding_mask=PADDING),
    layer("TransformerDecoder", _DECODING, 1).on(STEPS, MEMORY, memory_mask=real(3, 5)),
    layer("Transformer", 4, 2, 1, 1, 4, 0.0, batch_first=True).on(
        real(2, 3, 4), real(2, 3, 4), src_mask=real(3, 3), tgt_mask=LATER
    ),
]

LOSSES = [
    *[layer("MSELoss", reduction=how).on(ROWS, ROWS) for how in ("mean", "sum", "none")],
    layer("L1Loss").on(KINKS, SIGNS),
    layer("SmoothL1Loss", beta=2.0).on(KINKS, SIGNS),
    layer("SmoothL1Loss", beta=0.0, reduction="sum").on(KINKS, SIGNS),
    layer("HuberLoss", "none", 0.5).on(KINKS, SIGNS),
    layer("PoissonNLLLoss", full=True).on(ROWS, positive(3, 4)),
    layer("PoissonNLLLoss", False, eps=0.1).on(SHARES, positive(3, 4)),
    layer("GaussianNLLLoss", eps=0.5).on(ROWS, ROWS, SHARES),
    layer("GaussianNLLLoss", full=True).on(ROWS, ROWS, positive(3)),
    layer("BCELoss", PER_CLASS).on(SHARES, SHARES),
    layer("BCEWithLogitsLoss").on(KINKS, SHARES),
    layer("BCEWithLogitsLoss", PER_CLASS, pos_weight=PER_CLASS, reduction="sum").on(ROWS, SHARES),
    layer("KLDivLoss", reduction="batchmean").on(ROWS, SHARES),
    layer("KLDivLoss", reduction="none", log_target=True).on(ROWS, ROWS),
    layer("CrossEntropyLoss").on(ROWS, LABELS),
    layer("CrossEntropyLoss", PER_CLASS, ignore_index=1, label_smoothing=0.1).on(ROWS, LABELS),
    layer("CrossEntropyLoss", PER_CLASS, label_smoothing=0.1).on(ROWS, SHARES),
    layer("CrossEntropyLoss", reduction="none").on(SIGNAL, integers(0, 4, 2, 6)),
    layer("CrossEntropyLoss", reduction="sum").on(real(4), fixed(2)),
    layer("NLLLoss", PER_CLASS, ignore_index=1).on(ROWS, LABELS),
    layer("NLLLoss", reduction="none").on(SIGNAL, integers(0, 4, 2, 6)),
    layer("SoftMarginLoss").on(ROWS, target=SIGNS),
    layer("HingeEmbeddingLoss", 0.5).on(ROWS, target=SIGNS),
    layer("MarginRankingLoss", 0.5).on(ROWS, ROWS, SIGNS),
    layer("CosineEmbeddingLoss", -0.2).on(ROWS, ROWS, fixed([1, -1, -1])),
    layer("TripletMarginLoss").on(ROWS, ROWS, ROWS),
    layer("TripletMarginLoss", 2.0, p=1, swap=True).on(ROWS, ROWS, ROWS),
    layer("CosineSimilarity").on(ROWS, real(1, 4)),
    layer("PairwiseDistance", 3.0, keepdim=True).on(ROWS, ROWS),
]

CASES = DENSE + REARRANGING + ACTIVATIONS + NORMALIZATION + CONVOLUTION + POOLING
CASES += RECURRENT + ATTENTION + LOSSES
