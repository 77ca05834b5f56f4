"""Convolutions on either side of each choice of CPU kernel, against PyTorch."""

import jax
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn
from unified.graph.passes import optimize
from unified.tracing.context import trace

PATCHES = {"cpu_conv", "cpu_conv_to_input", "cpu_conv_to_weight"}
NARROW = {"cpu_conv", "cpu_conv_to_input", "conv_by_rows_to_weight"}


@pytest.mark.parametrize(
    ("image", "weight", "options", "kernels"),
    [
        ((2, 4, 2, 2), (9, 4, 3, 3), {"padding": 1}, PATCHES),
        ((2, 4, 1, 1), (5, 4, 3, 3), {"padding": 1, "stride": 2}, PATCHES),
        ((3, 4, 7, 6), (5, 4, 1, 1), {"stride": 2}, PATCHES),
        ((99, 24, 2, 2), (17, 24, 3, 3), {"padding": 1}, {"padded_conv", "cpu_conv_to_input"}),
        ((2, 4, 9), (9, 4, 3), {"padding": 4, "dilation": 2}, {"padded_conv_to_weight"}),
        ((2, 4, 11, 8), (5, 4, 3, 4), {"stride": (2, 3), "padding": (0, 2)}, {"cpu_conv_to_input"}),
        ((2, 4, 14), (5, 4, 3), {"stride": 4, "dilation": 3, "padding": 5}, {"cpu_conv_to_input"}),
        ((1, 4, 5, 4, 6), (5, 4, 2, 3, 1), {"stride": 2, "padding": 1}, {"cpu_conv_to_input"}),
        ((2, 3, 7, 6), (5, 3, 3, 4), {"stride": (2, 1), "padding": 1}, {"cpu_conv"}),
        ((2, 1, 7, 6), (17, 1, 3, 4), {"dilation": (2, 1)}, {"conv_by_columns_to_input"}),
        ((2, 9, 7, 6), (5, 9, 3, 2), {"padding": (1, 0)}, NARROW),
        ((2, 9, 9), (8, 9, 4), {"dilation": 2}, {"cpu_conv"}),
        ((2, 9, 5, 4, 5), (17, 9, 2, 3, 2), {"padding": (0, 1, 0)}, NARROW),
        ((2, 5, 6, 11), (11, 5, 3, 3), {"stride": (1, 2), "padding": 2}, {"cpu_conv"}),
        ((2, 20, 9, 8), (20, 20, 4, 2), {"stride": 2, "padding": (5, 0)}, {"cpu_conv_to_input"}),
        ((2, 20, 5, 3), (19, 20, 1, 1), {}, {"matmul"}),
        ((2, 6, 7, 5), (6, 1, 3, 2), {"groups": 6, "stride": 2, "dilation": (2, 1)}, PATCHES),
    ],
)
def test_each_kernel(image, weight, options, kernels):
    assert kernels <= agrees_with_torch(image, weight, options)


@pytest.mark.parametrize(("channels", "stride"), [(1, 1), (3, 1), (4, 2), (9, 1)])
def test_a_nan_reaches_only_the_windows_that_hold_it(channels, stride):
    x, w = np.ones((2, channels, 9, 12)), np.ones((6, channels, 4, 4))
    x[0, 0, 4, 5], x[1, 0, 0, 11] = np.nan, np.inf
    for name, weight in ("conv2d", w), ("conv_transpose2d", w.swapaxes(0, 1)):
        expected = getattr(torch.nn.functional, name)(*map(torch.tensor, (x, weight)), None, stride)
        assert_close(getattr(nn, name)(x, weight, None, stride), expected.numpy(), 0)


@st.composite
def convolutions(draw):
    rank, sizes = draw(st.integers(1, 3)), st.sampled_from([1, 3, 4, 8, 17])
    window, stride, padding = (
        draw(st.tuples(*[st.integers(*bounds)] * rank)) for bounds in ((1, 4), (1, 2), (0, 3))
    )
    channels, gap = draw(sizes), draw(st.sampled_from([1, 1, 2]))
    image = (2, channels, *[gap * size + draw(st.integers(0, 5)) for size in window])
    options = {"stride": stride, "padding": padding, "dilation": gap}
    if draw(st.integers(0, 4)) == 4:
        return image, (channels, 1, *window), options | {"groups": channels}
    return image, (draw(sizes), channels, *window), options


@settings(max_examples=20)
@given(convolutions())
def test_any_geometry(case):
    agrees_with_torch(*case)


def agrees_with_torch(image, weight, options):
    """In the value and both gradients. Gives the names of the kernels."""
    random, name = np.random.default_rng(0), f"conv{len(image) - 2}d"
    arrays = random.normal(size=image), random.normal(size=weight)

    def ours(x, w):
        return gr.value_and_grad(
            lambda *xs: un.sin(getattr(nn, name)(*xs, **options)).sum(), (0, 1)
        )(x, w)

    graph = trace(ours, [un.asarray(x).spec for x in arrays])
    tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
    expected = getattr(torch.nn.functional, name)(*tensors, **options).sin().sum()
    value, gradients = graph(*arrays)
    assert_close(
        (value, *gradients), (expected.item(), *torch.autograd.grad(expected, tensors)), 1e-10
    )
    return {node.op.name for node in optimize(graph.program, "cpu").nodes}


@pytest.mark.parametrize("outputs", [1, 4])
def test_inside_a_small_loop_which_jax_can_transform(outputs):
    x, w = np.ones((3, 1, 1, 5), np.float32), np.ones((outputs, 1, 2), np.float32)

    def total(x, w):
        return un.scan(lambda sum, x: (sum + nn.conv1d(x, w).sum(), None), un.zeros(()), x)[0]

    function = un.function(total).graph(x, w).to_jax()
    assert total(x, w).item() == function(x, w) == 3 * 4 * 2 * outputs
    assert_close(np.asarray(jax.vmap(jax.grad(function, 1), (0, None))(x[None], w)[0]), 12 * w, 0)
