"""Causal attention over a long sequence is computed in blocks."""

import numpy as np
import pytest
import torch

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn


@pytest.mark.parametrize("length", [192, 401])
def test_it_matches_pytorch(length):
    arrays = np.random.default_rng(0).normal(size=(3, 2, length, 4))

    def ours(*qkv):
        return un.sin(nn.scaled_dot_product_attention(*qkv, is_causal=True, scale=0.7)).sum()

    tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
    attended = torch.nn.functional.scaled_dot_product_attention(*tensors, is_causal=True, scale=0.7)
    expected = torch.autograd.grad(attended.sin().sum(), tensors)
    assert_close(gr.grad(ours, (0, 1, 2))(*arrays), expected, 1e-10)
