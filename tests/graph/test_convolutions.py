"""Convolutions on either side of each choice of CPU kernel, against PyTorch."""

import numpy as np
import pytest
import torch

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn
from unified.graph.passes import optimize
from unified.tracing.context import trace

PATCHES = {"cpu_conv", "cpu_conv_to_input", "cpu_conv_to_weight"}


@pytest.mark.parametrize(
    ("image", "weight", "options", "kernels"),
    [
        ((2, 4, 2, 2), (9, 4, 3, 3), {"padding": 1}, PATCHES),
        ((2, 4, 1, 1), (5, 4, 3, 3), {"padding": 1, "stride": 2}, PATCHES),
        ((3, 4, 7, 6), (5, 4, 1, 1), {"stride": 2}, PATCHES),
        ((9, 4, 2, 2), (5, 4, 3, 3), {"padding": 1}, {"padded_conv", "cpu_conv_to_input"}),
        ((2, 4, 9), (5, 4, 3), {"padding": 4, "dilation": 2}, {"padded_conv_to_weight"}),
        ((2, 4, 11, 8), (5, 4, 3, 4), {"stride": (2, 3), "padding": (0, 2)}, {"cpu_conv_to_input"}),
        ((2, 4, 14), (5, 4, 3), {"stride": 4, "dilation": 3, "padding": 5}, {"cpu_conv_to_input"}),
        ((1, 4, 5, 4, 6), (5, 4, 2, 3, 1), {"stride": 2, "padding": 1}, {"cpu_conv_to_input"}),
        (
            (2, 3, 7, 6),
            (5, 3, 3, 4),
            {"stride": (2, 1), "padding": 1},
            {"cpu_conv", "conv_to_weight"},
        ),
        ((2, 1, 7, 6), (17, 1, 3, 4), {"dilation": (2, 1)}, {"conv_by_columns"}),
    ],
)
def test_values_and_gradients(image, weight, options, kernels):
    random, name = np.random.default_rng(0), f"conv{len(image) - 2}d"
    arrays = random.normal(size=image), random.normal(size=weight)

    def ours(x, w):
        return gr.value_and_grad(
            lambda *xs: un.sin(getattr(nn, name)(*xs, **options)).sum(), (0, 1)
        )(x, w)

    graph = trace(ours, [un.asarray(x).spec for x in arrays])
    assert kernels <= {node.op.name for node in optimize(graph.program, "cpu").nodes}
    tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
    expected = getattr(torch.nn.functional, name)(*tensors, **options).sin().sum()
    value, gradients = graph(*arrays)
    assert_close(
        (value, *gradients), (expected.item(), *torch.autograd.grad(expected, tensors)), 1e-10
    )
