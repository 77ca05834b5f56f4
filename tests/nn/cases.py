"""Each layer and loss, over its options. Shapes repeat, so that cases share compiled ops."""

from tests.nn.case import fixed, layer
from tests.table.row import between, integers, positive, real

ROWS, SIGNAL, IMAGES, VOLUMES = real(3, 4), real(2, 4, 6), real(2, 4, 6, 5), real(2, 4, 3, 4, 3)
LABELS, PER_CLASS, SHARES = fixed([3, 1, 0]), positive(4), between(0.05, 0.95, 3, 4)

LINEAR = [
    layer("Linear", 4, 3).on(ROWS),
    layer("Linear", 6, 3, bias=False).on(SIGNAL),
    layer("Linear", 4, 3).on(real(4)),
    layer("Embedding", 5, 4).on(integers(0, 5, 2, 6)),
    layer("Embedding", 5, 4, padding_idx=-3).on(integers(0, 5, 2, 6)),
    layer("Identity").on(ROWS),
    layer("Flatten").on(SIGNAL),
    layer("Flatten", 0, 1).on(SIGNAL),
    layer("Dropout", 0.5).on(ROWS).eval(),
    layer("Sequential", layer("Linear", 4, 4), layer("ReLU"), layer("Linear", 4, 3)).on(ROWS),
]

ACTIVATIONS = [
    *[
        layer(name).on(ROWS)
        for name in ("ReLU", "LeakyReLU", "GELU", "SiLU", "Sigmoid", "Tanh", "Softplus")
    ],
    layer("ReLU", inplace=True).on(ROWS),
    layer("LeakyReLU", 0.2, inplace=False).on(ROWS),
    layer("GELU", approximate="tanh").on(ROWS),
    layer("Softplus", 2.0).on(ROWS),
    layer("Softmax", 0).on(ROWS),
    layer("LogSoftmax", dim=1).on(ROWS),
]

NORMALIZATION = [
    layer("LayerNorm", 4).on(ROWS),
    layer("LayerNorm", 4, bias=False).on(ROWS),
    layer("LayerNorm", [4, 6], eps=0.1, elementwise_affine=False).on(SIGNAL),
    layer("BatchNorm1d", 4).on(ROWS),
    layer("BatchNorm1d", 4).on(ROWS).eval(),
    layer("BatchNorm1d", 4, momentum=None, affine=False).on(ROWS),
    layer("BatchNorm1d", 4, track_running_stats=False).on(ROWS).eval(),
    layer("BatchNorm2d", 4, 0.1, 0.3).on(IMAGES),
    layer("BatchNorm3d", 4, affine=False).on(VOLUMES).eval(),
]

SPATIAL = [
    layer("Conv1d", 4, 2, 3, stride=2, padding=1).on(SIGNAL),
    layer("Conv1d", 3, 2, 2, bias=False).on(ROWS),
    layer("Conv2d", 4, 4, 3, padding="same", dilation=(2, 1)).on(IMAGES),
    layer("Conv2d", 4, 4, (3, 2), (2, 1), (1, 0), groups=2).on(IMAGES),
    layer("Conv2d", 4, 4, 3, padding=1, groups=4).on(IMAGES),
    layer("Conv2d", 2, 3, 2, padding="valid").on(SIGNAL),
    layer("Conv3d", 4, 2, 2, stride=(1, 2, 1)).on(VOLUMES),
    layer("MaxPool1d", 3, 2, ceil_mode=True).on(SIGNAL),
    layer("MaxPool2d", 2).on(IMAGES),
    layer("MaxPool2d", (3, 2), 2, 1, (1, 2), ceil_mode=True).on(IMAGES),
    layer("MaxPool3d", 2, 1).on(VOLUMES),
]

LOSSES = [
    *[layer("MSELoss", reduction=how).on(ROWS, ROWS) for how in ("mean", "sum", "none")],
    layer("CrossEntropyLoss").on(ROWS, LABELS),
    layer("CrossEntropyLoss", PER_CLASS, ignore_index=1, label_smoothing=0.1).on(ROWS, LABELS),
    layer("CrossEntropyLoss", PER_CLASS, label_smoothing=0.1).on(ROWS, SHARES),
    layer("CrossEntropyLoss", reduction="none").on(SIGNAL, integers(0, 4, 2, 6)),
    layer("CrossEntropyLoss", reduction="sum").on(real(4), fixed(2)),
]

CASES = [*LINEAR, *ACTIVATIONS, *NORMALIZATION, *SPATIAL, *LOSSES]
