"""Where the structure keeps changing, the backward pass comes in pieces, and gives the same."""

import numpy as np
import pytest

import gradients as gr
import unified as un
from gradients import backward
from tests.support import assert_close
from unified import nn
from unified.runtime.eager import is_irregular


def plain(h, other):
    return un.tanh(h) + other


def gated(h, other):
    gate, value = un.split(h, 2)
    return un.concat([un.sigmoid(gate) * value, value]) * other


def masked(h, other):
    """The root's slope is NaN where the next piece leaves it out."""
    return un.where(other > 0, other, 0) * h, un.sqrt(h)


def checkpointed(h, other):
    return gr.checkpoint(plain)(h, other)


def loss_of(path, cell, x, weights):
    h = other = x
    for choice in path:
        h, other = cell(nn.linear(h, weights[choice]), other), h
        if isinstance(h, tuple):
            h, other = h
    return un.abs(h).sum()


def gradients_of(path, cell, x, weights, sources):
    with gr.Tape() as tape:
        tape.watch(x)
        loss = loss_of(path, cell, x + 0, weights)
    gradients = tape.gradient(loss, sources, unconnected="zero")
    return is_irregular(un.current_context()), [g.numpy() for g in gradients]


@pytest.mark.parametrize(
    ("cell", "dtype", "all_sources"),
    [
        (gated, float, True),
        (plain, complex, True),
        (masked, float, True),
        (plain, float, False),
        (checkpointed, float, True),
    ],
)
def test_it_agrees_with_the_whole_walk(cell, dtype, all_sources):
    random = np.random.default_rng(0)
    values = random.normal(size=(3, 4, 4)) + (dtype is complex) * 0.2j
    x, *weights = (values if dtype is complex else values.real) / 2
    x, weights = un.asarray(x[0]), list(map(un.Variable, weights))
    case = cell, x, weights, [x, *weights] if all_sources else weights[:1]
    paths = random.integers(2, size=(8, 7))
    irregular, gradients = [gradients_of(path, *case) for path in paths][-1]
    with un.EagerContext(fuse=False):
        _, expected = gradients_of(paths[-1], *case)
    assert irregular
    assert np.isfinite(expected[0]).all()
    assert_close(tuple(gradients), tuple(expected), 1e-10)


def test_known_pieces_run_no_rule(monkeypatch):
    random = np.random.default_rng(0)
    x, weights = un.ones(4), [un.Variable(un.eye(4) / (i + 1)) for i in range(2)]
    case = plain, x, weights, [x, *weights]
    for path in random.integers(2, size=(14, 6)):
        gradients_of([0, 1, *path, 0, 1], *case)
    monkeypatch.delattr(backward, "_step_back")
    assert gradients_of([0, 1, *[0, 0, 1, 1] * 4, 0, 1], *case)[0]
