"""What does not fit raises at the call, naming the function and the shapes."""

import numpy as np
import pytest

import unified as un
from unified import nn


def f(*shape):
    return np.zeros(shape, np.float32)


def i(*shape):
    return np.zeros(shape, np.int64)


# The function, its arguments, and the places of those whose shapes the message must show.
SHAPES = [
    ("linear", (f(2, 3), f(4, 5)), (0, 1)),
    ("linear", (f(2, 3), f(4, 3), f(2, 1)), (1, 2)),
    ("embedding", (i(2), f(4)), (1,)),
    ("conv2d", (f(1, 3, 5, 5), f(4, 2, 3, 3)), (0, 1)),
    ("conv2d", (f(5, 5), f(4, 2, 3, 3)), (0,)),
    ("conv2d", (f(1, 2, 2, 5), f(4, 2, 3, 3)), (0,)),
    ("conv2d", (f(1, 2, 5, 5), f(4, 2, 3, 3), f(1)), (1, 2)),
    ("max_pool2d", (f(1, 2, 2, 5), 3), (0,)),
    ("layer_norm", (f(2, 3), 4), (0,)),
    ("layer_norm", (f(2, 3), 3, f(2)), (0, 2)),
    ("batch_norm", (f(2, 3), f(4), f(4)), (0, 1)),
    ("batch_norm", (f(1, 3), None, None, None, None, True), (0,)),
    ("conv_transpose2d", (f(1, 3, 5, 5), f(4, 2, 3, 3)), (0, 1)),
    ("avg_pool2d", (f(1, 2, 2, 5), 3), (0,)),
    ("adaptive_max_pool2d", (f(5, 5), 2), (0,)),
    ("interpolate", (f(1, 2, 5), 3, None, "bilinear"), (0,)),
    ("pad", (f(2), (1, 1, 1, 1)), (0,)),
    ("pixel_shuffle", (f(3, 2, 2), 2), (0,)),
    ("glu", (f(2, 3),), (0,)),
    ("prelu", (f(2, 3), f(2)), (0, 1)),
    ("bilinear", (f(2, 3), f(1, 3), f(4, 3, 3)), (0, 1, 2)),
    ("group_norm", (f(2, 3), 2), (0,)),
    ("rms_norm", (f(2, 3), 3, f(1)), (0, 2)),
    ("nll_loss", (f(4, 3), i(5)), (0, 1)),
    ("nll_loss", (f(4, 3), i(4), f(4)), (0, 2)),
    ("triplet_margin_loss", (f(4, 3), f(4, 3), f(3)), (0, 2)),
    *[
        (name, (f(4, 1), f(4)), (0, 1))
        for name in ("l1_loss", "smooth_l1_loss", "huber_loss", "kl_div", "binary_cross_entropy")
    ],
    ("binary_cross_entropy_with_logits", (f(4), f(4), f(4, 1)), (0, 2)),
    ("mse_loss", (f(4, 1), f(4)), (0, 1)),
    ("cross_entropy", (f(4, 3), i(5)), (0, 1)),
    ("cross_entropy", (f(4, 3), i(4, 1)), (0, 1)),
    ("scaled_dot_product_attention", (f(2, 3), f(2, 4), f(2, 4)), (0, 1)),
    ("scaled_dot_product_attention", (f(2, 3), f(2, 3), f(5, 4)), (1, 2)),
    ("scaled_dot_product_attention", (f(2, 3), f(2, 3), f(2, 4), f(3, 5)), (0, 3)),
]
DTYPES = [
    ("linear", (i(2, 3), f(4, 3))),
    ("embedding", (f(2), f(4, 3))),
    ("conv2d", (i(1, 2, 5, 5), f(4, 2, 3, 3))),
    ("layer_norm", (i(2, 3), 3)),
    ("cross_entropy", (f(4, 3), f(4))),
    ("cross_entropy", (i(4, 3), i(4))),
    ("scaled_dot_product_attention", (f(2, 3), f(2, 3), f(2, 4), i(2, 2))),
]


@pytest.mark.parametrize(("name", "arguments", "shown"), SHAPES)
def test_shapes_that_do_not_fit_raise(name, arguments, shown, mode):
    with pytest.raises(un.ShapeError, match=name) as raised:
        mode(getattr(nn, name))(*arguments)
    assert all(str(arguments[place].shape) in str(raised.value) for place in shown)
    assert __file__ in raised.value.line


@pytest.mark.parametrize(("name", "arguments"), DTYPES)
def test_dtypes_that_do_not_fit_raise(name, arguments, mode):
    with pytest.raises(un.DTypeError, match=f"{name}.*(int64|float32)"):
        mode(getattr(nn, name))(*arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Conv2d(3, 4, 3, groups=2), "groups"),
        (lambda: nn.Conv2d(3, 4, (3, 3, 3)), "kernel_size"),
        (lambda: nn.Conv2d(1, 1, 3, stride=2, padding="same")(f(1, 1, 5, 5)), "stride 1"),
        (lambda: nn.max_pool2d(f(1, 1, 5, 5), 2, padding=2), "half"),
        (lambda: nn.dropout(f(2), 1.5), "from 0 to 1"),
        (lambda: nn.gelu(f(2), "fast"), "tanh"),
        (lambda: nn.mse_loss(f(2), f(2), reduction="avg"), "reduction"),
        (lambda: nn.BatchNorm2d(3)(f(2, 3)), "4 axes"),
        (lambda: nn.Sequential([nn.ReLU()]), "one by one"),
        (lambda: nn.Sequential(nn.ReLU), "one by one"),
        (lambda: nn.ReLU(slope=2), "ReLU.*slope"),
        (lambda: nn.Embedding(3, 2, padding_idx=3), "padding_idx"),
        (lambda: nn.LSTM(3, 2)(f(5, 1, 4)), r"LSTM.*\(5, 1, 4\).*\(8, 3\)"),
        (lambda: nn.GRU(3, 2)(f(5, 4, 3), f(4, 2)), r"GRU.*\(4, 2\).*\(1, 4, 2\)"),
        (lambda: nn.LSTMCell(3, 2)(f(2, 3), f(2, 2)), "pair"),
        (lambda: nn.GRU(3, 2)(f(5, 1, 3), lengths=[6]), "length 6"),
        (lambda: nn.MultiheadAttention(4, 3), "heads"),
        (lambda: nn.MultiheadAttention(4, 2)(f(2, 4), f(3, 4), f(2, 4)), r"\(2, 4\).*\(3, 4\)"),
        (lambda: nn.TransformerEncoderLayer(4, 2)(f(3, 2, 4), None, f(3, 2)), r"padding.*\(2, 3\)"),
        (lambda: nn.MultiheadAttention(4, 2)(f(2, 4), *[f(3, 4)] * 2, is_causal=True), "ambiguous"),
        (lambda: nn.interpolate(f(1, 1, 4)), "one of size and scale_factor"),
        (lambda: nn.binary_cross_entropy([1.5], [1.0]).item(), "with_logits"),
        (lambda: nn.layer_norm(None, 3), "needs a tensor for input"),
        (lambda: nn.conv2d(f(1, 1, 3, 3)), "conv2d.*weight"),
        (lambda: nn.Linear(-1, 2), "negative"),
    ],
)
def test_bad_options_raise(call, message):
    with pytest.raises(un.Error, match=message):
        call()


def test_an_index_or_label_out_of_range_raises(mode):
    with pytest.raises(IndexError, match="embedding index 3"):
        mode(nn.Embedding(3, 2))(np.array([0, 3])).numpy()
    with pytest.raises(IndexError, match="class label -1"):
        mode(nn.cross_entropy)(f(2, 3), np.array([0, -1])).numpy()
