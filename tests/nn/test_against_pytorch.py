"""From one state_dict, each case gives PyTorch's outputs, gradients and next state."""

import functools

import jax
import numpy as np
import pytest
import torch

import gradients as gr
import unified as un
from tests.nn.case import drawn
from tests.nn.cases import CASES
from tests.support import assert_close
from unified import nn

CALLS = 3  # as many as `run` makes, since a layer may keep running statistics


def floats(nest):
    """The floating-point tensors in a nest, of either library."""
    tensors = [x for x in jax.tree.leaves(nest) if isinstance(x, un.Tensor | torch.Tensor)]
    return [x for x in tensors if "float" in str(x.dtype)]


def arrays(nest):
    return jax.tree.map(lambda x: x.detach().numpy().copy(), nest)


@functools.cache
def in_pytorch(index):
    """The first state, the outputs, weights to sum those with, the gradients and the last state."""
    case, generator = CASES[index], np.random.default_rng(1)
    layer = case.build(torch.nn, torch.tensor).double()
    for name, x in layer.state_dict().items():  # no ones or zeros, which would hide a mistake
        if x.is_floating_point():
            low = 0.5 if name.endswith("running_var") or "Loss" in case.name else -1
            x.copy_(torch.tensor(generator.uniform(low, 1, x.shape)))
    first_state = arrays(layer.state_dict())
    inputs, keywords = drawn((case.inputs, case.keywords), torch.tensor)
    sources = [x.requires_grad_() for x in floats(inputs)] + list(layer.parameters())
    for _ in range(CALLS):  # copies, since `inplace` would change the inputs
        outputs = layer(*jax.tree.map(torch.clone, inputs), **keywords)
    weights = [generator.normal(size=x.shape) for x in floats(outputs)]
    gradients = torch.autograd.grad(
        floats(outputs), sources, list(map(torch.tensor, weights)), materialize_grads=True
    )
    return first_state, arrays(outputs), weights, arrays(gradients), arrays(layer.state_dict())


@pytest.mark.parametrize("index", range(len(CASES)), ids=list(map(str, CASES)))
def test_layer_matches_pytorch(index, run):
    case = CASES[index]
    first_state, outputs, weights, gradients, last_state = in_pytorch(index)
    with un.default_dtype(un.float64):
        layer = case.build(nn, un.asarray)
    assert list(layer.state_dict()) == list(first_state)
    layer.load_state_dict(first_state)

    def step(inputs, keywords, weights):
        with gr.Tape() as tape:
            tape.watch(floats(inputs))
            outputs = layer(*inputs, **keywords)
        sources = floats(inputs) + layer.parameters()
        return outputs, tape.gradient(floats(outputs), sources, weights, unconnected="zero")

    given = drawn((case.inputs, case.keywords), un.asarray)
    ours, our_gradients = run(step, *given, list(map(un.asarray, weights)))
    assert jax.tree.structure(ours) == jax.tree.structure(outputs)
    assert [x.dtype for x in jax.tree.leaves(ours)] == [x.dtype for x in jax.tree.leaves(outputs)]
    assert_close(tuple(jax.tree.leaves(ours)), tuple(jax.tree.leaves(outputs)), case.tolerance)
    assert_close(tuple(our_gradients), gradients, case.tolerance)
    assert_close(tuple(layer.state_dict().values()), tuple(last_state.values()), case.tolerance)
