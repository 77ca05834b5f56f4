"""Ordinary code is replayed from its third call, and is traced once."""

import collections
import dataclasses
import enum
import functools
import gc
import logging
import math
import pickle
import threading
import time
import typing
import warnings
import weakref
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gradients as gr
import unified as un
from unified import nn, optim

DATA = np.zeros((2048, 1024), np.float32)
Pair = collections.namedtuple("Pair", "x y")
Tensors = list[un.Tensor]
logger = logging.getLogger(__name__)
T = typing.TypeVar("T")


class Kind(enum.Enum):
    WIDE = 2


@dataclasses.dataclass
class Batch:
    x: un.Tensor
    scale: float = 2.0

    def __post_init__(self):
        self.scaled = self.x * self.scale


def doubled(fn):
    @functools.wraps(fn)
    def wrapper(*args, **kwargs):
        return fn(*args, **kwargs) * 2

    return wrapper


class Base(nn.Module, typing.Generic[T]):
    def forward(self, x):
        return x + 1


class Derived(Base):
    @doubled
    def forward(self, x):
        return super().forward(x) * self.factor() * self.width

    @staticmethod
    def factor():
        return 3

    @property
    def width(self):
        return getattr(self, "size", 1)


def annotated(x: un.Tensor) -> un.Tensor:
    def inner(xs: Tensors, scale: typing.Optional[float] = None) -> tuple[un.Tensor, ...] | None:  # noqa: UP045
        return xs[0]

    return typing.cast(un.Tensor, inner([x])) + 1


def branches_not_taken(x, verbose=False):
    assert x.ndim == 1, f"bad shape {x.shape}"
    if verbose:
        print(x, time.time())
        logger.info("hello")
        warnings.warn("hello", stacklevel=1)
    if not isinstance(x, un.Tensor | np.ndarray):
        raise TypeError("not a tensor")
    return x + 1


def imports(x):
    import math
    from collections import abc

    return x * math.e * isinstance([], abc.Sequence)


@un.function
def at_top_level(x):
    return x + 1


ORDINARY = {
    "annotations": annotated,
    "branches": branches_not_taken,
    "imports": imports,
    "inheritance": Derived(),
    "bound method": Derived().forward,
    "partial": functools.partial(lambda a, x, b: a * x + b, 2, b=3),
    "library function": un.tanh,
    "math": lambda x: x * math.sqrt(2) * math.pi * np.pi / np.sqrt(x.shape[0]),
    "numpy": lambda x: x * np.arange(2, dtype=np.float32) + np.finfo(np.float32).eps,
    "loops": lambda x: sum(
        i * a * b for i, (a, b) in enumerate(zip(x, reversed([1, 2]), strict=True))
    ),
    "comprehensions": lambda x: max({k: [v * x] for k, v in {"a": 1, "b": 2}.items()}.items())[1][
        0
    ],
    "reduce": lambda x: functools.reduce(un.add, sorted([x, x], key=lambda t: t.ndim)),
    "enum": lambda x: x * Kind.WIDE.value,
    "size of a large array": lambda x: x / len(DATA) / DATA.shape[1],
    "records": lambda x: Batch(Pair(x, None).x).scaled,
    "tree": lambda x: un.tree.map(lambda leaf: leaf + 1, {"a": x})["a"],
    "nested": lambda x: at_top_level(at_top_level(x)),
    "jax": gr.from_jax(lambda x: jnp.sin(x) + jax.nn.relu(x)),
    "gradient": gr.grad(lambda x: (x * x).sum()),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_the_body_runs_twice(name, runs_python):
    f = un.function(ORDINARY[name], strict=True)
    with un.counters() as counts:
        f(un.ones(2)), f(un.zeros(2))
        assert not runs_python(f, un.ones(2))
    assert counts["traces"] == 1
    x = un.asarray([3.0, -4.0])
    np.testing.assert_allclose(f(x), ORDINARY[name](x), rtol=1e-6)


def test_the_fixture_sees_a_body_run(runs_python):
    assert runs_python(un.function(annotated), un.ones(2))


class Trainer:
    def __init__(self):
        self.cfg = SimpleNamespace(weight=0.5, epoch=0)
        self.state = {"smoothing": 0.1, "seen": 0}
        self.model = nn.Sequential(nn.Linear(2, 2), nn.ReLU())
        self.opt = optim.Adam(self.model, lr=lambda step: 0.1 / (1 + step + self.step))
        self.step, self.log, self.rng, self.data = 0, [], np.random.default_rng(0), DATA

    def loss(self, batch):
        error = self.model(batch["x"]) - batch["y"] + self.state["smoothing"]
        return (error**2).mean() * self.cfg.weight * math.log(3)

    def train_step(self, batch):
        self.model.train()
        with gr.Tape() as tape:
            loss = self.loss(batch)
        self.opt.step(tape.gradient(loss, self.model))
        return {"loss": loss, "size": len(batch["x"])}

    def fit(self, epochs):
        for self.cfg.epoch in range(epochs):
            for _ in range(4):
                x = self.rng.normal(size=(2, 2)).astype(np.float32)
                self.log.append(float(self.train_step({"x": x, "y": -x})["loss"]))
                self.step += 1
                self.state["seen"] += 2
            self.model.eval()
        return self.log


def test_a_trainer_that_keeps_books():
    class Traced(Trainer):
        train_step = un.function(Trainer.train_step, strict=True, max_traces=2)

    expected = Trainer().fit(5)
    un.random.seed(0)
    np.testing.assert_allclose(Traced().fit(5), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: [x, (x, None)],
        lambda x: {"b": x, "a": 1},
        lambda x: collections.OrderedDict(b=x, a=1),
        lambda x: collections.defaultdict(list, b=x, a=1),
        lambda x: Pair(x, "text"),
        lambda x: SimpleNamespace(x=x),
        Batch,
    ],
)
def test_containers_go_in_and_come_out(wrap, runs_python):
    f = un.function(lambda *, batch: batch, strict=True)
    f(batch=wrap(un.ones(2))), f(batch=wrap(un.ones(2)))
    batch = wrap(un.asarray([3.0, 4.0]))
    assert not runs_python(f, batch=batch)
    result = f(batch=batch)
    assert repr(result) == repr(batch)
    assert repr(getattr(result, "__dict__", None)) == repr(getattr(batch, "__dict__", None))


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: (x,), lambda x: {"a": [x]}])
def test_one_and_one_point_zero_and_true(wrap):
    f = un.function(lambda nest: un.asarray(un.tree.leaves(nest)[0]), strict=True)
    for _ in range(3):
        assert [f(wrap(x)).dtype for x in (1, 1.0, True)] == [un.int64, un.float32, un.bool]


def test_the_same_tensor_twice():
    f, a, b = un.function(lambda x, y: x - 2 * y, strict=True), un.ones(()), un.zeros(())
    assert [float(f(a, y)) for y in (a, a, a, b, b, b, a)] == [-1, -1, -1, 1, 1, 1, -1]


def test_a_method_as_an_argument(runs_python):
    f, model = un.function(lambda fn, x: fn(x), strict=True), Derived()
    f(model.forward, un.ones(2)), f(model.forward, un.ones(2))
    assert not runs_python(f, model.forward, un.ones(2))


def test_dropout_draws_what_eager_draws():
    def masks(fn):
        un.random.seed(3)
        return [tuple(fn(un.ones(32)).tolist()) for _ in range(5)]

    traced = masks(un.function(nn.Dropout(0.5), strict=True))
    assert traced == masks(nn.Dropout(0.5))
    assert len(set(traced)) == 5


@pytest.mark.parametrize("make", [lambda: un.ones(2) * 3, lambda: un.Variable([3.0, 3.0])])
def test_initialisation_on_the_first_call(make, runs_python):
    class Lazy:
        weight = None

        @un.function(strict=True)
        def __call__(self, x):
            if self.weight is None:
                self.weight = make()
            return x * self.weight

    lazy = Lazy()
    with un.counters() as counts:
        assert [lazy(un.ones(2)).tolist() for _ in range(3)] == [[3, 3]] * 3
    assert not runs_python(lazy, un.ones(2))
    assert counts["traces"] == 1


def test_under_a_tape():
    w = un.Variable(3.0)
    f = un.function(lambda x: w * x * x, strict=True)
    for value in (1.0, 2.0, 3.0, 4.0):
        x = un.asarray(value)
        with gr.Tape() as tape:
            tape.watch(x)
            y = f(x)
        assert list(map(float, tape.gradient(y, [x, w]))) == [6 * value, value**2]


def test_threads_share_one_function():
    f = un.function(lambda x, k: x * k + 1, strict=True)
    start, results = threading.Barrier(4), {}

    def work(i):
        start.wait()
        results[i] = [float(f(un.asarray(float(i + n)), n % 3)) for n in range(30)]

    threads = [threading.Thread(target=work, args=(i,)) for i in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert results == {i: [(i + n) * (n % 3) + 1 for n in range(30)] for i in range(4)}


def test_a_dropped_function_frees_its_tensors():
    def make():
        captured, model = un.asarray(np.ones(2, np.float32)), nn.Linear(2, 2)
        return un.function(lambda x: model(x * captured)), captured, model.weight

    f, *held = make()
    held.append(un.asarray(np.ones(2, np.float32)))
    [f(held[2]).numpy() for _ in range(3)]
    references = list(map(weakref.ref, held))
    del held
    assert references[2]() is None  # an argument is not kept even while the function lives
    del f
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_pickling():
    assert pickle.loads(pickle.dumps(at_top_level)) is at_top_level
    model = un.function(nn.Linear(2, 2))
    assert pickle.loads(pickle.dumps(model))(un.ones(2)).tolist() == model(un.ones(2)).tolist()


def test_what_only_a_callback_touches_is_not_guarded():
    first, second, total = [], [], 0

    def add(value):
        nonlocal total
        total += value

    @un.function(strict=True)
    def f(x):
        un.callback(first.append, x)
        un.callback(lambda value: second.append(value), x + 1)
        un.callback(add, x)

    with un.counters() as counts:
        for value in range(5):
            f(un.asarray(value))
    assert (first, second, total, counts["traces"]) == ([0, 1, 2, 3, 4], [1, 2, 3, 4, 5], 10, 1)


def test_a_schedule_after_its_counter_is_computed():
    w = un.Variable(0.0)
    opt = optim.SGD([w], lr=lambda step: float(step))

    @un.function(strict=True)
    def step():
        opt.steps.assign(opt.steps + 1)
        opt.step([un.asarray(-1.0)])

    [step() for _ in range(4)]
    assert float(w) == 1 + 3 + 5 + 7
