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


def test_a_draw_from_python_that_does_not_run_is_no_obstacle(runs_python):
    settings = collections.UserDict()
    settings.seed, settings.forcing = 1, False

    @un.function(strict=True)
    def noisy(x):
        if settings.forcing and random.random() < random.uniform(0, 1):
            return x
        return x + un.random.uniform() * settings.seed

    for _ in range(2):
        noisy(un.ones(2))
    assert not runs_python(noisy, un.ones(2))
    settings.forcing = True
    with pytest.raises(un.TraceError, match=r"calls Random\.random; draw from un\.random"):
        noisy(un.ones(2))


def test_an_unseen_draw_is_blamed_on_its_own_line():
    def noisy(x, rarely=False):
        x = x + un.random.uniform()
        return x * np.random.uniform() if rarely else x  # Cython's calls cannot be watched

    with pytest.raises(un.TraceError, match=r"draw from un\.random") as caught:
        un.function(noisy, strict=True)(un.ones(2))
    assert caught.value.line == f"{__file__}:{noisy.__code__.co_firstlineno + 2}"


@pytest.mark.parametrize(
    "draw",
    [
        lambda: next(iter(random.random, None)),
        lambda: random.random.__call__(),
        lambda: random.random(*()),
        lambda: next(map(random.random.__self__.getrandbits, [8])) / 256,
        lambda: (random.random or random.uniform)(),
        lambda: next(iter((random.random or None), None)),
    ],
)
def test_a_draw_that_a_profiler_may_miss_is_never_replayed(draw):
    with pytest.raises(un.TraceError, match="Random"):
        un.function(lambda x: x * (draw() < 2), strict=True)(un.ones(2))


def test_showing_a_warning_of_ours_does_not_stop_a_trace(runs_python):
    shown = []
    doubled = un.function(lambda x: x.repeat(2), strict=True)
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = lambda *args: shown.append(time.time())
        for _ in range(2):
            doubled(un.ones(2))
        assert shown and not runs_python(doubled, un.ones(2))
