import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import optim
from unified.optim.line_search import Point, strong_wolfe

START = np.array([-1.2, 1.0, 0.7, -0.4]), np.array(3.0)


def valley(x, y):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum() + (y - x[0]) ** 4


def closure_for(function, params):
    def closure():
        with gr.Tape() as tape:
            loss = function(*params)
        return loss, tape.gradient(loss, params)

    return closure


@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.1, "max_iter": 4},
        {"line_search_fn": "strong_wolfe", "max_iter": 8},
        {"line_search_fn": "strong_wolfe", "lr": 0.01, "history_size": 2, "max_eval": 9},
        {"line_search_fn": "strong_wolfe", "lr": 30, "max_iter": 5, "max_eval": 50},
        {"line_search_fn": "strong_wolfe", "tolerance_grad": 2, "tolerance_change": 0.01},
    ],
    ids=str,
)
def test_takes_the_steps_of_pytorch(options, mode):
    params = [un.Variable(x) for x in START]
    ours, closure = optim.LBFGS(params, **options), mode(closure_for(valley, params))
    twins = [torch.tensor(x, requires_grad=True) for x in START]
    theirs = torch.optim.LBFGS(twins, **options)

    def their_closure():
        theirs.zero_grad()
        (loss := valley(*twins)).backward()
        return loss.detach()

    for _ in range(3):
        assert_close(ours.step(closure), theirs.step(their_closure))
        assert_close(tuple(params), tuple(x.detach() for x in twins))
        assert ours.evaluations == theirs.state[twins[0]]["func_evals"]


def test_steps_back_from_where_the_loss_is_not_finite():
    x = un.Variable(np.array(3.0))
    opt = optim.LBFGS([x], lr=50, max_eval=100, line_search_fn="strong_wolfe")
    opt.step(closure_for(lambda x: x - un.log(x), [x]))
    assert_close(x, 1.0, 1e-4)


def test_complex_frozen_and_single_precision_parameters_together():
    z, w, frozen = un.Variable(np.array([1j])), un.Variable(5.0), un.Variable(2.0, trainable=False)
    params = [z, w, frozen]
    closure = closure_for(lambda z, w, c: (un.abs(z - (2 - 3j)) ** 2).sum() + (w - c) ** 2, params)
    optim.LBFGS(params, line_search_fn="strong_wolfe").step(closure)
    assert_close(tuple(params), ([2 - 3j], 2.0, 2.0), 1e-4)


def test_a_failing_closure_leaves_the_parameters_at_the_last_iterate():
    params = [un.Variable(x) for x in START]
    opt, closure = optim.LBFGS(params, line_search_fn="strong_wolfe"), closure_for(valley, params)
    with pytest.raises(ZeroDivisionError):
        opt.step(lambda: 1 / 0 if opt.evaluations else closure())
    assert_close(tuple(params), START, 0)
    with pytest.raises(un.DTypeError, match=r"must return \(loss, gradients\)"):
        opt.step(lambda: closure()[0])


def test_resumes_with_its_history(tmp_path):
    def start():
        params = [un.Variable(x) for x in START]
        return params, optim.LBFGS(params, max_iter=6, line_search_fn="strong_wolfe")

    first, second = start(), start()
    first[1].step(closure_for(valley, first[0]))
    un.save(tmp_path / "state", first)
    un.restore(tmp_path / "state", second)
    for params, opt in first, second:
        opt.step(closure_for(valley, params))
    assert_close(tuple(first[0]), tuple(second[0]), 0)


@given(st.floats(0.01, 50), st.floats(0, 0.9), st.floats(1e-4, 1e3))
def test_the_line_search_meets_the_strong_wolfe_conditions(centre, ripple, guess):
    def at(t):
        loss = (t - centre) ** 2 + ripple * centre * math.sin(t)
        return Point(t, loss, 2 * (t - centre) + ripple * centre * math.cos(t), None)

    start = at(0)
    end = strong_wolfe(at, start, guess, 1e-12, 50)
    assert end.loss <= start.loss + 1e-4 * end.distance * start.slope
    assert abs(end.slope) <= 0.9 * abs(start.slope)
