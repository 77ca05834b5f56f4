"""Signatures, and one graph for every size."""

import math

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn, optim
from unified.core.formulas import evaluate
from unified.core.symbolic import Scope, sliced_range

ROWS = un.TensorSpec((None, 4), un.float32)


def rows(n, width=4):
    return np.random.default_rng(n).normal(size=(n, width)).astype(np.float32)


GENERAL = {
    "mean": lambda x: x.sum(0) / x.shape[0],
    "floats": lambda x: x.shape[0] ** -0.5 * x + 1 / x.size - x.shape[0] % 2,
    "reshape": lambda x: x.reshape(x.shape[0] * 2, -1).reshape(-1)[: x.size // 2],
    "slices": lambda x: un.concat([x[1:], x[::-2], x[-1][None], x[: x.shape[0] // 2 + 1]]),
    "ranges": lambda x: (
        un.arange(x.shape[0])[:, None] * un.ones((x.shape[0], 4))
        + x[un.arange(1, x.shape[0] + 1) - 1]
    ),
    "number": lambda x: (un.asarray(x.shape[0]), x.shape[0] + 1),
    "product": lambda x: nn.softmax(x @ x.T, axis=-1) @ x,
    "gradient": gr.grad(lambda x: (x.mean(0) * x[0]).var()),
    "scan": lambda x: un.scan(lambda total, row: (total + row, total), un.zeros(4), x)[1],
    "vmap": un.vmap(lambda row: row @ row),
}


@pytest.mark.parametrize("name", GENERAL)
def test_one_graph_serves_every_size(name, runs_python):
    f = un.function(GENERAL[name], signature=[ROWS], strict=True)
    with un.counters() as counts:
        f(rows(3)), f(rows(5))
        for n in (1, 6):
            assert not runs_python(f, rows(n)), f.explain()
            assert_close(f(rows(n)), GENERAL[name](un.asarray(rows(n))), 1e-5)
    assert counts["traces"] == 1


SPECIAL = {
    "equal": lambda x: x * (2 if x.shape[0] == 1 else 3),
    "shape": lambda x: x * (2 if x.shape != (1, 4) else 3),
    "order": lambda x: x[:2] * (x.shape[0] > 2),
    "odd": lambda x: -x if x.shape[0] % 2 else x,
    "look-up": lambda x: x * {1: 2}.get(x.shape[0], 3),
    "len": lambda x: x / len(x),
    "math": lambda x: x / math.sqrt(x.shape[0]),
    "loop": lambda x: sum(x),
    "squeeze": lambda x: x.squeeze(),
    "type": lambda x: x * isinstance(x.shape[0], int),
}


@pytest.mark.parametrize("name", SPECIAL)
def test_code_that_depends_on_the_size_stays_right(name):
    f = un.function(SPECIAL[name], signature=[ROWS], strict=True)
    for n in (3, 3, 3, 1, 1, 1, 2, 3):
        assert_close(f(rows(n)), SPECIAL[name](un.asarray(rows(n))))


def test_an_empty_batch():
    f = un.function(lambda x: x.sum(0) + x.shape[0], signature=[ROWS], strict=True)
    assert [f(np.zeros((n, 4), np.float32))[0].item() for n in (0, 0, 3, 3, 0, 0, 0)] == [
        0,
        0,
        3,
        3,
        0,
        0,
        0,
    ]


def test_a_training_step_with_two_unnamed_sizes():
    def train(decorate):
        un.random.seed(0)
        model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.2), nn.Linear(4, 3))
        opt = optim.SGD(model, lr=lambda step: 0.1 / (step + 1))

        @decorate
        def step(x, y):
            with gr.Tape() as tape:
                loss = nn.cross_entropy(model(x), y)
            opt.step(tape.gradient(loss, model))
            return loss

        return [float(step(rows(n), y=np.arange(n) % 3)) for n in (4, 4, 1, 6, 4)]

    with un.counters() as counts:
        traced = train(un.function(signature=[ROWS, un.TensorSpec([None], un.int64)], strict=True))
    assert counts["traces"] == 1
    assert_close(np.array(traced), np.array(train(lambda fn: fn)), 1e-5)


def test_a_change_of_state_is_seen():
    cfg = {"scale": 2}
    f = un.function(lambda x: x * cfg["scale"], signature=ROWS, strict=True)
    for cfg["scale"] in (2, 5):
        for n in (1, 3, 6):
            assert_close(f(rows(n)), rows(n) * cfg["scale"])


def test_an_unknown_rank_is_traced_once_for_each_rank():
    f = un.function(lambda x: x.sum() + x.ndim, signature=[un.TensorSpec(None)], strict=True)
    with un.counters() as counts:
        for shape in [(2,), (3,), (4,), (2, 3), (3, 2), (1, 1), (), (5,)]:
            assert float(f(un.ones(shape))) == math.prod(shape) + len(shape)
    assert counts["traces"] == 3


def test_numbers_lists_nests_and_methods():
    class Model:
        @un.function(signature=[{"x": ROWS, "w": un.TensorSpec(())}, None], strict=True)
        def apply(self, batch, sign):
            return batch["x"] * batch["w"] * sign

    model = Model()
    with un.counters() as counts:
        for w in range(5):
            assert_close(model.apply({"w": w, "x": rows(3)}, sign=-1), rows(3) * -w)
    assert counts["traces"] == 1
    assert un.function(un.negative, [ROWS])([[1, 2, 3, 4]]).dtype == un.float32


@pytest.mark.parametrize(
    ("x", "y", "error", "message"),
    [
        (rows(2, 3), rows(2), ValueError, r"x is float32\('n', 4\), and got float32\(2, 3\)"),
        (rows(2), rows(2)[0], ValueError, r"y is float32\('n', None\), and got float32\(4,\)"),
        (rows(2), rows(3), ValueError, r"y is .* float32\(3, 4\), where n is already 2"),
        (np.ones((2, 4)), rows(2), TypeError, r"x is float32.* got float64\(2, 4\)"),
        ("text", rows(2), TypeError, "parameter x is float32"),
    ],
)
def test_an_argument_that_does_not_fit(x, y, error, message):
    f = un.function(lambda x, y: x, [un.TensorSpec(("n", 4)), un.TensorSpec(("n", None))])
    with pytest.raises(error, match=message):
        f(x, y=y)


def test_bad_signatures():
    with pytest.raises(un.DTypeError, match="made of"):
        un.function(abs, signature=[(None, 4)])
    with pytest.raises(un.ShapeError, match="cannot name"):
        un.TensorSpec(("batch size",))
    with pytest.raises(un.ArgumentError, match="parameter batch"):
        un.function(lambda batch: batch, [{"x": ROWS}])({"y": rows(2)})


bounds = st.none() | st.integers(-7, 7)


@hypothesis.settings(max_examples=300)
@hypothesis.given(st.integers(1, 6), bounds, bounds, st.sampled_from([None, 1, 2, 3, -1, -2]))
def test_a_slice_is_right_wherever_its_conditions_hold(example, start, stop, step):
    scope = Scope()
    general = sliced_range(scope.declare("n", example), start, stop, step)
    assert not scope.broken({"n": example})
    for n in range(1, 10):
        plans = [sliced_range(n, start, stop, step)]
        if not scope.broken({"n": n}):
            plans.append([evaluate(repr(x), {"n": n}) for x in general])
        for lowest, count, stride in plans:
            taken = [lowest + i * abs(stride) for i in range(count)]
            assert taken[:: 1 if stride > 0 else -1] == list(range(n))[start:stop:step]
