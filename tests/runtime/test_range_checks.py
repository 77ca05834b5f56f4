"""An index out of range raises, and nothing after it takes effect."""

import sys

import numpy as np
import pytest

import gradients as gr
import unified as un
from unified import nn, optim

X = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
GOOD = np.array([0, 1, 1, 0])
PREPARATIONS = {
    "host": lambda y: y,
    "moved": lambda y: un.asarray(y)[::-1].reshape(2, 2).ravel(),
    "computed": lambda y: un.asarray(y) * 1,
}


def snapshot(model, opt):
    return {name: x.tolist() for name, x in (model.state_dict() | opt.state_dict()).items()}


@pytest.mark.parametrize("prepare", PREPARATIONS.values(), ids=PREPARATIONS)
@pytest.mark.parametrize("label", [2, -1])
def test_a_bad_label_raises_and_leaves_the_weights(mode, prepare, label):
    model, before, after = nn.Linear(3, 2), un.Variable(0), un.Variable(0)
    opt = optim.Adam(model, lr=lambda step: 0.1 / (1 + step))
    line = sys._getframe().f_lineno + 6

    @mode
    def step(x, y):
        before.assign(before + 1)
        with gr.Tape() as tape:
            loss = nn.cross_entropy(model(x), prepare(y))
        opt.step(tape.gradient(loss, model))
        after.assign(after + 1)
        return loss

    losses = [float(step(X, GOOD)) for _ in range(3)]
    state = snapshot(model, opt)
    with pytest.raises(IndexError, match=rf"class label {label} .*test_range_checks\.py:{line}"):
        float(step(X, np.array([0, label, 1, 0])))
    assert snapshot(model, opt) == state
    assert (int(before), int(after)) == (4, 3)
    assert float(step(X, GOOD)) < losses[-1]


def test_known_indices_raise_at_the_call(mode):
    take = mode(lambda x, i: x[i])
    for _ in range(3):
        take(un.asarray(X), GOOD)
    with pytest.raises(IndexError, match="index 4 "):
        take(un.asarray(X), GOOD + 3)


def test_a_check_is_made_even_if_nothing_uses_the_result():
    un.asarray(X)[un.arange(5)]
    with pytest.raises(IndexError):
        un.sync()


def test_only_what_depends_on_a_bad_index_is_lost():
    x, indices = un.asarray(X), un.arange(5)
    spoiled, fine = x[indices] + 1, x + 1
    for _ in range(2):
        with pytest.raises(IndexError):
            spoiled.numpy()
    with pytest.raises(IndexError):
        spoiled * 2
    assert "out of range" in repr(spoiled)
    assert indices.tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_array_equal(fine.numpy(), X + 1)
