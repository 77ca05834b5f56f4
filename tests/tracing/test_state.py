"""A change to anything that a traced function reads shows in its next result."""

import argparse
import collections
import contextlib
import dataclasses
import functools
import operator
import sys
import types
import typing
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import gradients as gr
import unified as un
from unified import nn, optim

SCALE = 2.0
SETTINGS = types.ModuleType("settings")
CASES = []


class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)


def case(make):
    """`make` returns a function that doubles, and one that makes it multiply by five."""
    CASES.append(make)
    return make


def five(target, name="scale"):
    return lambda: setattr(target, name, 5.0)


@dataclasses.dataclass
class Config:
    scale: float = 2.0


@dataclasses.dataclass(slots=True)
class Slotted:
    scale: float = 2.0


@pytest.mark.parametrize("kind", [Box, Config, Slotted, SimpleNamespace, argparse.Namespace])
@pytest.mark.parametrize("passed", [False, True])
def test_attribute(kind, passed, runs_python):
    cfg, x = kind(scale=2.0), un.ones(2)
    f = un.function(
        (lambda x, c: x * c.scale) if passed else lambda x, c: x * cfg.scale, strict=True
    )
    argument = cfg if passed else None
    assert [f(x, argument).tolist() for _ in range(10)] == [[2, 2]] * 10
    assert not runs_python(f, x, argument)
    cfg.scale = 5.0
    assert [f(x, argument).tolist() for _ in range(3)] == [[5, 5]] * 3


@case
def a_global():
    globals()["SCALE"] = 2.0
    return lambda x: x * SCALE, lambda: globals().update(SCALE=5.0)


@case
def a_closure():
    scale = 2.0

    def change():
        nonlocal scale
        scale = 5.0

    return lambda x: x * scale, change


@case
def a_module_attribute():
    SETTINGS.scale = 2.0
    return lambda x: x * SETTINGS.scale, five(SETTINGS)


@case
def a_module_imported_inside():
    sys.modules["settings_of_a_test"] = SETTINGS
    SETTINGS.scale = 2.0

    def f(x):
        from settings_of_a_test import scale

        return x * scale

    return f, five(SETTINGS)


@case
def a_dict_item():
    cfg = {"inner": {"scale": 2.0}}
    return lambda x: x * cfg["inner"]["scale"], lambda: cfg["inner"].update(scale=5.0)


@case
def a_missing_dict_item():
    cfg = {}
    return lambda x: x * cfg.get("scale", 2.0), lambda: cfg.update(scale=5.0)


@case
def the_order_of_a_dict():
    cfg = collections.OrderedDict(a=2.0, b=5.0)
    return lambda x: x * next(iter(cfg.values())), lambda: cfg.move_to_end("a")


@case
def a_list():
    terms = [1.0, 1.0]
    return lambda x: x * sum(terms), lambda: terms.append(3.0)


@case
def a_set():
    flags = {"small"}
    return lambda x: x * (2 if "small" in flags else 5), flags.clear


@case
def an_array():
    scale = np.full(2, 2, np.float32)
    return lambda x: x * scale, lambda: scale.fill(5)


@case
def an_array_with_a_shape_used_too():
    scale = np.full(2, 2, np.float32)
    return lambda x: x[: len(scale)] * scale[: scale.shape[0]], lambda: scale.fill(5)


@case
def a_tensor():
    cfg = Box(scale=un.asarray(2.0))
    return lambda x: x * cfg.scale, lambda: setattr(cfg, "scale", un.asarray(5.0))


@case
def a_variable():
    scale = un.Variable(2.0)
    return lambda x: x * scale, lambda: scale.assign(5)


@case
def self_in_a_comprehension():
    class Model(nn.Module):
        def forward(self, x):
            return un.stack([row * self.scale for row in x])

    model = Model()
    model.scale = 2.0
    return model, five(model)


@case
def behind_a_property():
    class Holder:
        cfg = property(lambda self: self._cfg)

    holder = Holder()
    holder._cfg = Config()
    return lambda x: x * holder.cfg.scale, five(holder._cfg)


@case
def behind_getattr():
    class Attributes(dict):
        __getattr__ = dict.__getitem__

    cfg = Attributes(model=Config())
    return lambda x: x * cfg.model.scale, five(cfg["model"])


@case
def in_a_named_tuple():
    pair = typing.NamedTuple("Pair", [("cfg", Config)])(Config())
    return lambda x: x * pair.cfg.scale, five(pair.cfg)


@case
def through_a_new_object():
    cfg = Config()
    return lambda x: x * SimpleNamespace(inner=cfg).inner.scale, five(cfg)


@case
def in_a_user_dict():
    cfg = collections.ChainMap(collections.UserDict(scale=2.0))
    return lambda x: x * cfg["scale"], lambda: cfg.update(scale=5.0)


@case
def a_class_attribute_that_gets_shadowed():
    base = type("Base", (), {"scale": 2.0})
    derived = type("Derived", (base,), {})
    cfg = derived()
    return lambda x: x * cfg.scale, five(derived)


@case
def a_name_in_a_string():
    cfg = Config()
    return lambda x: x * getattr(cfg, "scale", None), five(cfg)


@case
def a_computed_name():
    cfg, end = Config(), "le"
    return lambda x: x * getattr(cfg, "sca" + end), five(cfg)


@case
def all_fields():
    cfg = Config()
    return lambda x: x * sum(dataclasses.astuple(cfg)), five(cfg)


@case
def a_pattern():
    cfg = Config()

    def f(x):
        match cfg:
            case Config(factor):
                return x * factor

    return f, five(cfg)


@case
def a_default_argument():
    def f(x, cfg=Config()):  # noqa: B008
        return x * cfg.scale

    return f, five(f.__defaults__[0])


@case
def a_partial():
    f = functools.partial(lambda x, scale: x * scale, scale=2.0)
    return f, lambda: f.keywords.update(scale=5.0)


@case
def a_function_attribute():
    def f(x):
        return x * f.scale

    f.scale = 2.0
    return f, five(f)


@case
def reloaded_code():
    def f(x):
        return x * 2

    return f, lambda: setattr(f, "__code__", (lambda x: x * 5).__code__)


@case
def a_patched_method():
    kind = type("Model", (nn.Module,), {"forward": lambda self, x: x * 2})
    return kind(), lambda: setattr(kind, "forward", lambda self, x: x * 5)


@case
def a_cached_function():
    get = functools.lru_cache(lambda: Config())
    cfg = get()
    return lambda x: x * get().scale, five(cfg)


@case
def a_context_manager():
    cfg = Config()

    @contextlib.contextmanager
    def scaling():
        yield cfg.scale

    def f(x):
        with scaling() as scale:
            return x * scale

    return f, five(cfg)


@case
def inside_a_transform():
    cfg = Config()
    return gr.grad(lambda x: (x * cfg.scale).sum()), five(cfg)


@case
def inside_a_traced_function():
    cfg = Config()
    inner = un.function(lambda x: x * cfg.scale)
    return lambda x: inner(x), five(cfg)


@case
def an_option_of_a_layer():
    layer = nn.LeakyReLU(2.0)
    return lambda x: -layer(-x), five(layer, "negative_slope")


@case
def a_replaced_layer():
    model = nn.Sequential(nn.Identity(), lambda x: x * 2)
    return model, lambda: model.__setitem__(1, lambda x: x * 5)


@case
def a_tensor_in_a_library_object():
    model = nn.Sequential(functools.partial(un.multiply, un.asarray(2.0)))
    return model, lambda: model.append(functools.partial(un.multiply, un.asarray(2.5)))


@pytest.mark.parametrize("make", CASES, ids=lambda make: make.__name__)
def test_a_change_is_seen_and_replays_go_on(make, runs_python):
    fn, change = make()
    f, x = un.function(fn, strict=True), un.ones(2)
    for expected in (2, 5):
        assert [f(x).tolist() for _ in range(4)] == [[expected] * 2] * 4
        assert not runs_python(f, x)
        if expected == 2:
            change()


@pytest.mark.parametrize("hide", ["attrgetter", "alias", "vectorize", "format"])
def test_state_out_of_sight_is_never_stale(hide):
    cfg = Config()
    getter, alias, vectorized = (
        operator.attrgetter("scale"),
        getattr,
        np.vectorize(lambda _: cfg.scale),
    )
    read = {
        "attrgetter": lambda: getter(cfg),
        "alias": lambda: alias(cfg, "scale"),
        "vectorize": lambda: float(vectorized(0)),
        "format": lambda: float("{0.scale}".format(cfg)),  # noqa: UP030, UP032
    }[hide]
    f = un.function(lambda x: x * read())
    with warnings.catch_warnings(action="ignore"):
        assert [float(f(un.ones(()))) for _ in range(4)] == [2] * 4
        cfg.scale = 5.0
        assert float(f(un.ones(()))) == 5


def test_equal_values_of_other_types_differ():
    cfg = Box()
    f = un.function(lambda: un.asarray(cfg.value[0]), strict=True)
    for cfg.value in [(1,), (1.0,), (True,), [0.0], [-0.0]]:
        assert {repr(f().item()) for _ in range(3)} == {repr(cfg.value[0])}


def test_an_argument_that_is_also_in_the_state():
    a, b = un.asarray(2.0), un.asarray(3.0)
    f = un.function(nn.Sequential(functools.partial(un.multiply, a)), strict=True)
    assert [float(f(x)) for x in (a, a, a, b, b, b, a)] == [4, 4, 4, 6, 6, 6, 4]


def test_a_class_attribute_of_an_argument():
    @dataclasses.dataclass
    class Batch:
        x: un.Tensor
        scale: typing.ClassVar = 2.0

    f = un.function(lambda batch: batch.x * batch.scale, strict=True)
    assert [float(f(Batch(un.ones(())))) for _ in range(3)] == [2] * 3
    Batch.scale = 5.0
    assert float(f(Batch(un.ones(())))) == 5


def test_returned_state_is_the_same_object():
    cfg = Config()
    f = un.function(lambda x: (x + 1, cfg), strict=True)
    assert all(f(un.ones(2))[1] is cfg for _ in range(4))


def test_training_follows_eval_lr_freezing_and_new_layers():
    def train(decorate):
        un.random.seed(1)
        model = nn.Sequential(nn.Linear(2, 2), nn.Dropout(0.5), nn.Linear(2, 2))
        opt = optim.SGD(model, lr=0.1)
        x = un.asarray([[1.0, 2.0], [3.0, -1.0]])

        @decorate
        def step():
            with gr.Tape() as tape:
                loss = (model(x) ** 2).mean()
            opt.step(tape.gradient(loss, model))
            return loss

        changes = [
            lambda: setattr(opt, "lr", 0.01),
            model.eval,
            model[0].freeze,
            lambda: opt.param_groups[0].update(weight_decay=0.5),
            lambda: model.__setitem__(1, nn.Tanh()),
            model.unfreeze,
        ]
        losses = []
        for change in changes:
            losses += [float(step()) for _ in range(4)]
            change()
        return [*losses, float(step())]

    np.testing.assert_allclose(train(un.function(strict=True)), train(lambda fn: fn), rtol=1e-5)
