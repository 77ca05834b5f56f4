"""What cannot be replayed runs as it does eagerly, with one warning."""

import collections
import itertools
import random
import time
import warnings

import numpy as np
import pytest

import unified as un


def line_of(fn, offset=0):
    return f"{__file__}:{fn.__code__.co_firstlineno + offset}"


def absolute(x):
    if x > 0:
        return x
    return -x


def test_a_branch_on_a_value_warns_once_and_names_the_line():
    f = un.function(absolute)
    with pytest.warns(UserWarning, match="needs a tensor's value") as caught:
        assert [float(f(un.asarray(x))) for x in (1.0, -2.0, 3.0, -4, 5)] == [1, 2, 3, 4, 5]
    assert [f"{w.filename}:{w.lineno}" for w in caught] == [line_of(absolute, 1)]
    assert line_of(absolute, 1) in f.explain()


def test_strict_raises_on_every_call():
    f = un.function(absolute, strict=True)
    for _ in range(3):
        with pytest.raises(un.TraceError) as error:
            f(un.ones(()))
        assert error.value.line == line_of(absolute, 1)


def effects():
    log, box, counter, count = [], {"calls": 0}, itertools.count(), 0
    array, rng = np.zeros(1), np.random.default_rng(0)

    def counts(x):
        nonlocal count
        count += 1
        return x * count

    def helper():
        box["calls"] += 1

    def stores(x):
        box["last"] = x + box.get("last", 0)
        return box["last"]

    def in_place(x):
        array[0] += 1
        return x * float(array[0])

    return {
        "append": lambda x: (log.append(1), x * len(log))[1],
        "nonlocal": counts,
        "helper": lambda x: (helper(), x * box["calls"])[1],
        "stores a tensor": stores,
        "array": in_place,
        "iterator": lambda x: x * next(counter),
        "rare numpy draw": lambda x: x * (np.random.rand() < 0.1),
        "numpy generator": lambda x: x * (rng.random() < 0.1),
        "random": lambda x: x * (random.random() < 0.1),
        "through map": lambda x: x * (max(map(random.uniform, [0], [1])) < 0.1),
        "new code": lambda x: x * collections.namedtuple("Pair", "a b")(2, 3).a,
        "mask": lambda x: x[x > 0].sum(),
        "variable": lambda x: x * un.Variable(2.0),
    }


@pytest.mark.parametrize("name", effects())
def test_effects_happen_on_every_call(name):
    def results(decorate):
        np.random.seed(0), random.seed(0)
        f = decorate(effects()[name])
        return [float(f(un.ones(()))) for _ in range(40)]

    with pytest.warns(UserWarning, match="runs eagerly") as caught:
        assert results(un.function) == results(lambda fn: fn)
    assert len(caught) == 1


@pytest.mark.parametrize("fn", [lambda x: print(x), lambda x: [*map(print, "a")]])
def test_printing(fn, capsys):
    f = un.function(fn)
    with pytest.warns(UserWarning):
        [f(un.ones(())) for _ in range(5)]
    assert len(capsys.readouterr().out.splitlines()) == 5


def test_the_clock():
    with pytest.raises(un.TraceError, match="time"):
        un.function(lambda x: x * (time.time() > 0), strict=True)(un.ones(()))


def test_a_changed_argument():
    f = un.function(lambda batch: batch.pop("y") + 1)
    with pytest.warns(UserWarning, match="changes a container"):
        for _ in range(4):
            batch = {"x": np.ones(2), "y": np.ones(2)}
            f(batch)
            assert list(batch) == ["x"] and type(batch["x"]) is np.ndarray


def test_a_result_that_cannot_be_rebuilt():
    f = un.function(lambda x: {x + 1})
    with pytest.warns(UserWarning, match="returns a new set"):
        assert [float(f(un.asarray(x)).pop()) for x in (1.0, 2.0, 3.0, 4.0)] == [2, 3, 4, 5]


def test_max_traces(runs_python):
    f, x = un.function(lambda x, k: x * k, max_traces=3), un.ones(())
    with un.counters() as counts, pytest.warns(UserWarning, match="3 traces.*as tensors") as caught:
        assert [float(f(x, k)) for k in range(8) for _ in range(2)][::2] == list(range(8))
    assert (counts["traces"], len(caught)) == (3, 1)
    assert not runs_python(f, x, 2)


def test_explain():
    cfg = {"scale": 2}
    f = un.function(lambda x, name: x * cfg["scale"])
    assert f.explain() == "not called yet"
    f(un.ones(2), "a"), f(un.ones(3), "b")
    cfg["scale"] = 3
    f(un.ones(3), "b")
    assert f.explain().splitlines() == [
        "trace 1: arguments (float32(2,), 'a')",
        "trace 2: arguments (float32(3,), 'b')",
        f"trace 3: `cfg` changed ({line_of(f.__wrapped__)})",
    ]


def test_an_error_passes_through_and_leaves_nothing_behind():
    f, context = un.function(lambda x, y: x + y), un.current_context()
    with warnings.catch_warnings(action="error"):
        for _ in range(3):
            with pytest.raises(un.ShapeError, match=r"\(2,\).*\(3,\)"):
                f(un.ones(2), un.ones(3))
    assert un.current_context() is context


@pytest.mark.parametrize("arguments", [{"fn": 3}, {"fn": abs, "max_traces": 0}])
def test_bad_arguments(arguments):
    with pytest.raises(un.Error):
        un.function(**arguments)
