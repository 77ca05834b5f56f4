"""Every optimizer takes the steps that PyTorch's takes."""

import contextlib

import numpy as np
import pytest
import torch

import unified as un
from tests.support import assert_close
from unified import optim

OPTIONS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.5, 0.6), "eps": 0.01, "weight_decay": 0.1, "amsgrad": True}),
    ("Adam", {"betas": (0.0, 0.9), "maximize": True, "weight_decay": 0.1}),
    ("AdamW", {}),
    ("AdamW", {"weight_decay": 0.3, "amsgrad": True, "maximize": True}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.7, "eps": 0.01, "momentum": 0.9, "weight_decay": 0.1}),
    ("RMSprop", {"centered": True, "maximize": True}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.2, "weight_decay": 0.1, "initial_accumulator_value": 0.5}),
    ("Adagrad", {"eps": 0.1, "maximize": True}),
]
RICHEST = [OPTIONS[i] for i in (1, 4, 7, 9, 12)]
SHAPES = [(3, 2), (2,), (), (9000,)]  # the last is too large to be packed with the others


def named(cases):
    ids = ["-".join([name, *options]) for name, options in cases]
    return pytest.mark.parametrize(("name", "options"), cases, ids=ids)


class Twins:
    """The same parameters and gradients, here and in PyTorch."""

    def __init__(self, dtype=np.float64):
        self.random, self.dtype = np.random.default_rng(0), dtype
        self.ours = [un.Variable(x) for x in self.draw()]
        self.theirs = [torch.tensor(x.numpy(), requires_grad=True) for x in self.ours]

    def draw(self):
        unit = 1j if np.dtype(self.dtype).kind == "c" else 0
        normal = self.random.normal
        return [np.asarray(normal(size=s) + unit * normal(size=s), self.dtype) for s in SHAPES]

    def step(self, ours, theirs, absent=()):
        grads = [None if i in absent else x for i, x in enumerate(self.draw())]
        ours([x if x is None else un.asarray(x) for x in grads])
        for param, grad in zip(self.theirs, grads, strict=True):
            param.grad = grad if grad is None else torch.tensor(grad)
        theirs.step()
        tolerance = 1e-11 if np.finfo(self.dtype).bits == 64 else 2e-6
        assert_close(tuple(self.ours), tuple(x.detach() for x in self.theirs), tolerance)


@named(OPTIONS)
def test_options(name, options, mode):
    twins = Twins()
    ours = getattr(optim, name)(twins.ours, **options)
    theirs = getattr(torch.optim, name)(twins.theirs, **options)
    step = mode(lambda grads: ours.step(grads))
    for _ in range(6):
        twins.step(step, theirs)


@named(RICHEST)
def test_groups_missing_gradients_and_changing_rates(name, options, mode):
    def groups(params):
        return [{"params": params[:2], "lr": 0.3, "weight_decay": 0.02}, {"params": params[2:]}]

    twins = Twins()
    ours = getattr(optim, name)(groups(twins.ours), lr=0.1, **options)
    theirs = getattr(torch.optim, name)(groups(twins.theirs), lr=0.1, **options)
    step = mode(lambda grads: ours.step(grads))
    for i in range(12):
        if i == 6:
            ours.param_groups[1]["lr"] = theirs.param_groups[1]["lr"] = 0.05
        if i == 9:
            ours.lr = theirs.param_groups[0]["lr"] = theirs.param_groups[1]["lr"] = 0.01
        with pytest.warns(match="no gradient") if i == 0 else contextlib.nullcontext():
            twins.step(step, theirs, absent=(1,) if i in (0, 1, 7, 10) else ())


@named(RICHEST)
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_dtypes(name, options, dtype):
    twins = Twins(dtype)
    ours = getattr(optim, name)(twins.ours, lr=0.01, **options)
    theirs = getattr(torch.optim, name)(twins.theirs, lr=0.01, **options)
    for _ in range(4):
        twins.step(ours.step, theirs)


def test_a_schedule_is_followed_without_compiling(mode):
    twins = Twins()
    ours = optim.Adam(twins.ours, lr=optim.cosine(0.1, 10))
    theirs = torch.optim.Adam(twins.theirs, lr=0.1)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(theirs, 10)
    step = mode(lambda grads: ours.step(grads))
    for i in range(8):
        with un.counters() as counts:
            twins.step(step, theirs)
        scheduler.step()
        assert i < 3 or counts["compiles"] == counts["traces"] == 0


schedulers = torch.optim.lr_scheduler


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (optim.linear(2, 9, 0.5), lambda opt: schedulers.LinearLR(opt, 1, 0.25, 9)),
        (optim.cosine(2, 20, 0.1), lambda opt: schedulers.CosineAnnealingLR(opt, 20, 0.1)),
        (optim.step_decay(2, 6, 0.5), lambda opt: schedulers.StepLR(opt, 6, 0.5)),
        (optim.multi_step_decay(2, [9, 3]), lambda opt: schedulers.MultiStepLR(opt, [3, 9])),
        (optim.exponential(2, 0.9), lambda opt: schedulers.ExponentialLR(opt, 0.9)),
        (optim.one_cycle(2, 21), lambda opt: schedulers.OneCycleLR(opt, 2, 21)),
    ],
)
def test_schedules(ours, theirs):
    opt = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=2)
    scheduler = theirs(opt)
    for step in range(20):
        assert ours(step) == pytest.approx(scheduler.get_last_lr()[0])
        opt.step()
        scheduler.step()


def test_warm_up():
    schedule = optim.warmup_cosine(2, 4, 8, final_lr=1)
    assert [schedule(step) for step in (0, 1, 4, 6, 8, 99)] == pytest.approx([0, 0.5, 2, 1.5, 1, 1])
    assert list(map(optim.warmup(3, 2), range(4))) == [0, 1.5, 3, 3]
    assert optim.warmup_cosine(2, 0, 8)(0) == 2


@pytest.mark.parametrize(
    "make",
    [
        lambda w: optim.Adam([{"params": w, "betas": (0.9, 1)}]),
        lambda w: optim.SGD([{"params": w, "nesterov": True}]),
        lambda w: optim.RMSprop(w, alpha=-1),
        lambda w: optim.Adagrad(w, lr_decay=-1),
        lambda w: optim.SGD(w, lr=float("nan")),
        lambda w: optim.SGD(w, lr=np.float32(-1)),
        lambda w: optim.LBFGS(w, line_search_fn="armijo"),
        lambda w: optim.EMA(w, decay=1.5),
        lambda w: optim.LossScaler(backoff_factor=2),
        lambda w: optim.warmup_cosine(1, 10, 10),
        lambda w: optim.one_cycle(1, 2),
        lambda w: optim.clip_grad_norm([w + 0], -1),
    ],
)
def test_bad_options(make):
    with pytest.raises(un.ArgumentError):
        make(un.Variable(1.0))
