import torch
import torch.nn.functional as F

from tests.table.row import integers, real, row
from unified import nn


def like_torch(name, function, *makers):
    """For a function of (namespace, *inputs) that means the same in torch.nn.functional."""

    def reference(*arrays):
        return function(F, *map(torch.tensor, arrays)).numpy()

    return row(name, lambda *xs: function(nn, *xs), reference, *makers)


ROWS = [
    *[
        like_torch(name, lambda f, x, name=name: getattr(f, name)(x), real(2, 3))
        for name in ("relu", "gelu", "silu", "softplus", "leaky_relu")
    ],
    like_torch("softmax", lambda f, x: f.softmax(x, 0), real(2, 3)),
    like_torch("log_softmax", lambda f, x: f.log_softmax(x, -1), real(2, 3)),
    like_torch("linear", lambda f, *xs: f.linear(*xs), real(2, 2, 3), real(4, 3), real(4)),
    like_torch("embedding", lambda f, *xs: f.embedding(*xs), integers(0, 3, 2, 4), real(3, 2)),
    like_torch("cross_entropy", lambda f, *xs: f.cross_entropy(*xs), real(4, 3), integers(0, 3, 4)),
    like_torch("layer_norm", lambda f, x, w: f.layer_norm(x, (3,), w), real(2, 3), real(3)),
    like_torch(
        "batch_norm",
        lambda f, x, w: f.batch_norm(x, None, None, w, training=True),
        real(3, 2, 2),
        real(2),
    ),
    like_torch("group_norm", lambda f, x, w: f.group_norm(x, 2, w), real(2, 4, 2), real(4)),
    like_torch("conv2d", lambda f, *xs: f.conv2d(*xs), real(2, 2, 4, 3), real(3, 2, 2, 2), real(3)),
    like_torch(
        "conv2d-options",
        lambda f, x, w: f.conv2d(x, w, None, (2, 1), 1, (1, 2), 2),
        real(1, 4, 5, 4),
        real(4, 2, 2, 2),
    ),
    like_torch("max_pool2d", lambda f, x: f.max_pool2d(x, 2), real(2, 2, 5, 4)),
    like_torch("max_pool2d-overlap", lambda f, x: f.max_pool2d(x, 3, 2, 1), real(1, 2, 5, 4)),
    like_torch(
        "conv_transpose1d",
        lambda f, x, w: f.conv_transpose1d(x, w, stride=2, output_padding=1),
        real(2, 2, 3),
        real(2, 3, 2),
    ),
    like_torch("avg_pool1d", lambda f, x: f.avg_pool1d(x, 3, 2, 1), real(2, 2, 5)),
    like_torch(
        "attention",
        lambda f, *xs: f.scaled_dot_product_attention(*xs, is_causal=True),
        *[real(2, 3, 2)] * 3,
    ),
]
