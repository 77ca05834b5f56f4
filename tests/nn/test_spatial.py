"""Convolution, pooling and interpolation on drawn geometries, which reach each CPU kernel."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn


def assert_like_pytorch(function, *shapes, dtype=np.float64, tolerance=1e-9, levels=None):
    """`function(namespace, *inputs)`, and its gradients. `levels` makes values tie."""
    generator = np.random.default_rng(0)
    draw = (
        generator.normal if levels is None else lambda size: generator.integers(levels, size=size)
    )
    arrays = [draw(size=shape).astype(dtype) for shape in shapes]
    inputs = [torch.tensor(x, requires_grad=True) for x in arrays]
    expected = function(F, *inputs)
    seed = generator.normal(size=expected.shape).astype(dtype)
    gradients = torch.autograd.grad(expected, inputs, torch.tensor(seed))
    inputs = list(map(un.asarray, arrays))
    with gr.Tape() as tape:
        tape.watch(inputs)
        actual = function(nn, *inputs)
    ours = actual, *tape.gradient(actual, inputs, seed)
    assert_close(ours, (expected.detach(), *gradients), tolerance)


def ints(low, high):
    return st.integers(low, high)


few = settings(max_examples=10)


@pytest.mark.parametrize(
    ("images", "groups", "channels", "outputs", "side"),
    [
        (3, 8, 1, 1, 9),  # depthwise
        (3, 4, 1, 2, 9),  # depthwise, with a multiplier
        (3, 3, 2, 3, 9),
        (3, 40, 2, 1, 9),
        (2, 1, 4, 2, 70),
        (1, 2, 2, 2, 70),
    ],
)
def test_convolutions_in_groups_and_on_few_images(images, groups, channels, outputs, side):
    assert_like_pytorch(
        lambda f, x, w: f.conv2d(x, w, None, (2, 1), (0, 3), (1, 2), groups),
        (images, groups * channels, side, side),
        (groups * outputs, channels, 3, 2),
    )


@few
@given(ints(1, 4), ints(1, 3), ints(0, 2), ints(1, 3), ints(0, 2), st.sampled_from([1, 2, 4]))
def test_transposed_convolution(size, stride, padding, dilation, extra, groups):
    extra %= max(stride, dilation)
    assert_like_pytorch(
        lambda f, x, w: f.conv_transpose1d(x, w, None, stride, padding, extra, groups, dilation),
        (2, 4, 6),
        (4, 4 // groups, size),
    )


@few
@given(ints(5, 9), ints(1, 5), ints(1, 4), ints(0, 2), st.booleans(), st.booleans())
def test_average_and_max_pools(length, size, stride, padding, ceil, count_padding):
    def pools(f, x):
        geometry = size, stride, min(padding, size // 2)
        mean = f.avg_pool1d(x, *geometry, ceil, count_padding)
        return mean + 2 * f.max_pool1d(x, *geometry, ceil_mode=ceil)

    assert_like_pytorch(pools, (2, 2, length), levels=3)


@pytest.mark.parametrize(
    "pool",
    [
        lambda f, x: f.adaptive_max_pool2d(x, 1),
        lambda f, x: f.adaptive_max_pool2d(x, (2, 3)),
        lambda f, x: f.max_pool2d(x, (6, 7), padding=(1, 2), ceil_mode=True),
        lambda f, x: f.max_pool2d(x, (15, 5), (1, 5)),
        lambda f, x: f.adaptive_avg_pool2d(x, (2, 1)),
    ],
)
def test_wide_windows_with_ties(pool):
    assert_like_pytorch(pool, (2, 2, 15, 19), levels=9)


def test_second_gradient_of_a_wide_max_pool():
    x = np.random.default_rng(0).normal(size=(1, 2, 80))
    gr.check_gradients(lambda x: nn.max_pool1d(x, 40) ** 3, x, order=2)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "area", "bilinear", "bicubic"])
@settings(max_examples=5)
@given(ints(1, 23), st.sampled_from([0.3, 0.5, 1.3, 2.0, 2.9]), st.booleans(), st.booleans())
def test_interpolation(mode, size, factor, corners, antialias):
    options = {"align_corners": corners, "antialias": antialias} if mode.startswith("bi") else {}

    def resize(f, x):
        x = f.interpolate(x, scale_factor=factor, mode=mode, **options)
        return f.interpolate(x, (size, 5), mode=mode, **options)

    assert_like_pytorch(resize, (1, 2, 10, 7), dtype=np.float32, tolerance=1e-4)


def test_a_nan_reaches_only_the_windows_that_hold_it():
    x = np.ones((1, 1, 80), np.float32)
    x[..., 79] = np.nan
    for pooled in (
        nn.avg_pool1d(x, 3, 40, 1, True),
        nn.max_pool1d(x, 40),
        nn.interpolate(x, 3, mode="area"),
    ):
        *rest, last = pooled.ravel().tolist()
        assert np.isnan(last)
        assert np.isfinite(rest).all()


def test_nearest_keeps_integers_exact():
    labels = np.array([[[2**60 + 1, 3]]])
    assert nn.interpolate(labels, scale_factor=2).tolist() == labels.repeat(2, -1).tolist()


def test_a_numpy_integer_pads_every_side():
    assert nn.ZeroPad2d(np.int64(1))([[5.0]]).tolist() == [[0, 0, 0], [0, 5, 0], [0, 0, 0]]
