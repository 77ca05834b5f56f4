"""Loops and changing structures are cut into parts that recur, and give the same values."""

import functools

import numpy as np
import pytest
import torch

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn, optim
from unified.core.trie import Step, Trie


def test_a_loop_over_a_model_compiles_a_few_rounds_however_long_it_is():
    random = np.random.default_rng(0)
    weight, start = random.normal(size=(64, 64)) / 8, random.normal(size=(64, 64))
    x, w, expected = un.asarray(start), un.Variable(weight), start
    with un.counters() as counts:
        for _ in range(300):
            x, expected = un.sin(x @ w) / 2 + 1, np.sin(expected @ weight) / 2 + 1
        assert_close(x, expected, 1e-10)
    assert counts["compiles"] <= 3
    assert 10 <= counts["launches"] <= 15


def test_such_a_loop_is_one_stretch_under_a_tape():
    x, w = un.asarray(np.ones((64, 64))), un.Variable(np.eye(64))
    with un.counters() as counts:
        with gr.Tape():
            for _ in range(100):
                x = x @ w
        assert float(x.sum()) == 64 * 64
    assert counts["launches"] == 1


def losses_over(paths, ops, linear, step):
    """Each path picks a layer at each depth."""
    losses = []
    for path in paths:

        def loss(x, layers, path=path):
            for choice in path:
                x = linear(x, layers[choice])
                x = ops.tanh(x) if choice else ops.log1p(x * x)
            return (x * x).sum()

        losses.append(step(loss))
    return losses


def test_training_with_a_new_path_each_step_runs_in_pieces_and_matches_pytorch():
    random = np.random.default_rng(0)
    x, *weights = random.normal(size=(3, 4, 4))
    paths = [random.integers(2, size=12) for _ in range(30)] + [[0, 1] * 6] * 7
    ours = list(map(un.Variable, weights))
    theirs = [torch.tensor(w, requires_grad=True) for w in weights]
    opt, twin = optim.SGD(ours, lr=0.01), torch.optim.SGD(theirs, lr=0.01)
    counts = []

    def step(loss):
        with un.counters() as count:
            with gr.Tape() as tape:
                value = loss(un.asarray(x) + 0, ours)
            opt.step(tape.gradient(value, ours))
            counts.append(count)
            return float(value)

    def twin_step(loss):
        twin.zero_grad()
        (value := loss(torch.tensor(x), theirs)).backward()
        twin.step()
        return value.item()

    expected = losses_over(paths, torch, torch.nn.functional.linear, twin_step)
    assert losses_over(paths, un, nn.linear, step) == pytest.approx(expected, rel=1e-8)
    assert sum(x["compiles"] for x in counts[20:30]) == 0
    assert 12 < counts[29]["launches"] <= 3 * 12 + 2  # one for each product
    assert counts[-1]["launches"] == 1


def test_compiles_stop_when_like_layers_keep_changing_their_order():
    random = np.random.default_rng(0)
    x, layers = un.asarray(np.ones(4)), [un.Variable(np.eye(4) / i) for i in (1, 2)]

    def compiles(steps):
        with un.counters() as counts:
            for path in random.integers(2, size=(steps, 12)):
                h = x + 0
                for choice in path:
                    h = un.sin(layers[choice] @ h) * 2
                h.numpy()
        return counts["compiles"]

    assert compiles(15) > compiles(30) == 0


def test_one_model_after_another_is_compiled_whole():
    x = un.asarray(np.ones(4))
    for depth in range(12, 18):
        with un.counters() as counts:
            for _ in range(2):
                functools.reduce(lambda h, _: un.cos(h) * x, range(depth), x).numpy()
        assert counts["launches"] == 2


def test_a_step_finds_where_each_of_its_tensors_came_from():
    xs = [un.asarray([float(i)]) for i in range(100)]
    total = sum(xs[1:], xs[0])
    stretch = un.current_context()._queue.stretch
    for i, step in enumerate(stretch.path()):
        assert stretch.source(i) is stretch.source(~(i + 1)) is step
    assert total.item() == 4950


def test_a_trie_is_bounded_but_has_room_for_its_longest_path():
    trie = Trie(Step, limit=10)
    root = trie.root
    for length in range(100):
        trie.grew(2, length)
    assert trie.root is root
    trie.grew(1000)
    assert trie.root is not root
