"""Clipping, averaging, accumulation and the state of an optimizer."""

import math

import numpy as np
import pytest
import torch

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn, optim

GRADS = np.array([[3.0, -4.0]], np.float32), np.array(-12.0, np.float32)


def torch_parameters():
    params = [torch.zeros(x.shape, requires_grad=True) for x in GRADS]
    for param, grad in zip(params, GRADS, strict=True):
        param.grad = torch.tensor(grad)
    return params


@pytest.mark.parametrize(("limit", "order"), [(1, 2), (20, 2), (2, 1), (2, 3), (2, math.inf)])
def test_clip_grad_norm(limit, order, run):
    grads = {"w": GRADS[0], "unused": None, "b": [GRADS[1]]}
    clipped, norm = run(lambda grads: optim.clip_grad_norm(grads, limit, order), grads)
    params = torch_parameters()
    assert_close(norm, torch.nn.utils.clip_grad_norm_(params, limit, order))
    assert list(clipped) == list(grads) and clipped["unused"] is None
    assert_close((clipped["w"], clipped["b"][0]), tuple(x.grad for x in params))


def test_clip_grad_value(run):
    clipped = run(lambda grads: optim.clip_grad_value(grads, 3.5), GRADS)
    assert_close(clipped, ([[3, -3.5]], -3.5))


def test_clipping_half_precision_complex_and_nothing():
    (clipped,), norm = optim.clip_grad_norm([np.array([3000, 4000], np.float16)], 5)
    assert clipped.dtype == un.float16
    assert_close((clipped, norm), ([3, 4], 5000))
    assert_close(optim.clip_grad_norm([un.asarray(3 + 4j)], 1)[0][0], 0.6 + 0.8j)
    grads, norm = optim.clip_grad_norm([None], 1)
    assert grads == [None] and float(norm) == 0


def test_clipping_parameters_as_in_pytorch_raises():
    with pytest.raises(un.DTypeError, match=r"tape\.gradient"):
        optim.clip_grad_norm(nn.Linear(2, 1).parameters(), 1)


def test_accumulated_gradients_are_those_of_the_whole_batch(mode):
    model, spare = nn.Linear(2, 1), un.Variable(1.0)
    model.spare = spare  # only the second part has a gradient for it
    opt = optim.SGD([{"params": [model.bias, spare]}, {"params": [model.weight]}], lr=0.5)
    x = np.arange(8, dtype=np.float32).reshape(4, 2)
    before = model.weight.numpy(), model.bias.numpy()

    @mode
    def step(x):
        total = None
        for part in range(2):
            with gr.Tape() as tape:
                loss = model(x[2 * part : 2 * part + 2]).sum() + (spare if part else 0)
            total = un.tree.add(total, tape.gradient(loss, model))
        opt.step(un.tree.map(lambda grad: grad / 2, total))

    for _ in range(4):
        step(x)
    assert_close((model.weight, model.bias, spare), (before[0] - x.sum(0), before[1] - 4, 0), 1e-5)


@pytest.mark.parametrize("warmup", [False, True])
def test_ema(warmup, mode):
    w = un.Variable([1.0, 2.0])
    ema, expected = optim.EMA({"w": w}, 0.3, warmup), w.numpy()

    @mode
    def step():
        w.assign(w + 1)
        ema.update()

    for n in range(1, 7):
        step()
        decay = min(0.3, n / (n + 9)) if warmup else 0.3
        expected = decay * expected + (1 - decay) * w.numpy()
    with pytest.raises(KeyError), ema.applied():
        assert_close(w, expected)
        raise KeyError
    assert_close(w, [7, 8], 0)
    assert sorted(ema.state_dict()) == ["averages.w", "updates"]
    ema.copy_to_params()
    assert_close(w, expected)


def test_ema_of_half_precision_keeps_small_changes():
    w = un.Variable(1.0, dtype=un.bfloat16)
    ema = optim.EMA([w], 0.999)
    w.assign(2.0)
    ema.update()
    assert_close(ema.averages["0"], 1.001)


def test_loading_an_optimizer_keeps_traces_and_snapshots():
    w = [un.Variable([1.0, 2.0]), un.Variable(3.0)]
    opt = optim.Adam(w, lr=0.1)
    step = un.function(lambda: opt.step([x * x for x in w]), strict=True)
    step()
    weights, snapshot = [x + 0 for x in w], opt.state_dict()
    ends = []
    for _ in range(3):
        with un.counters() as counts:
            for _ in range(3):
                step()
        ends.append(w[0].numpy())
        opt.load_state_dict(snapshot)
        un.tree.map(un.Variable.assign, w, weights)
    assert counts["traces"] == 0
    assert_close(ends[0], ends[2], 0)


def test_parameters_that_have_had_no_gradient_are_named_once(mode):
    model = nn.ModuleDict({name: nn.Linear(2, 1) for name in ("policy", "value", "frozen")})
    model.frozen.freeze()
    opt, x = optim.SGD(model, lr=0.1), un.ones((3, 2))
    kept = model.policy(x)

    @mode
    def step():
        with gr.Tape() as tape:
            loss = (kept + model.value(x) + model.frozen(x)).sum()
        opt.step(tape.gradient(loss, model))

    with pytest.warns(UserWarning, match=r": policy\.weight, policy\.bias\. .*explain") as caught:
        for _ in range(4):
            step()
    assert [x.filename for x in caught] == [__file__] and int(opt.steps) == 4


def test_a_gradient_may_be_left_out_or_missing_later_without_a_warning():
    a, b, one = un.Variable(0.0), un.Variable(0.0), un.ones(())
    opt = optim.SGD({"a": a, "b": b}, lr=1)
    for grads in ({"a": one}, {"a": one, "b": one}, {"a": one, "b": None}):
        opt.step(grads)
    resumed = optim.SGD({"a": a, "b": b}, lr=1)
    resumed.load_state_dict(opt.state_dict())
    resumed.step({"a": one, "b": None})
    assert (float(a), float(b)) == (-4, -1)


def test_what_was_made_before_a_cast_refuses_to_go_on():
    model = nn.Linear(2, 1)
    opt, lbfgs, ema = optim.SGD(model, lr=1), optim.LBFGS(model), optim.EMA(model)
    model.astype(un.float64).astype(un.float32)
    grads = [un.ones_like(x) for x in model.parameters()]
    for stale in (
        lambda: opt.step(grads),
        lambda: opt.step({"bias": grads[1]}),
        lambda: lbfgs.step(lambda: (un.ones(()), grads)),
        ema.update,
        ema.copy_to_params,
    ):
        with pytest.raises(un.ArgumentError, match="astype has since replaced"):
            stale()
    before = model.bias + 0
    optim.SGD(model, lr=1).step(grads)
    assert_close(model.bias, before - 1)


def test_a_frozen_part_may_be_cast_under_an_optimizer():
    model = nn.Sequential(nn.Linear(2, 2).freeze(), nn.Linear(2, 1))
    opt, before = optim.SGD(model, lr=1), model[1].bias + 0
    model[0].astype(un.bfloat16)
    with gr.Tape() as tape:
        loss = model(un.ones(2)).sum()
    opt.step(tape.gradient(loss, model))
    assert_close(model[1].bias, before - 1)


def test_an_optimizer_prints_its_settings():
    model = nn.Linear(2, 1)
    assert repr(optim.SGD(model, lr=0.5)).startswith("SGD(<2 parameters>, lr=0.5, momentum=0")
    groups = [{"params": model.weight}, {"params": model.bias, "lr": optim.cosine(1, 5)}]
    assert "lr=<schedule>" in repr(optim.Adam(groups)).splitlines()[2]
