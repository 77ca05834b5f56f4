"""Values and slopes at the points where a plain formula goes wrong."""

import math

import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.support import assert_close

INF, NAN = math.inf, math.nan


def slope(function):
    return gr.grad(lambda x: function(x).sum())


SLOPES = {
    "logaddexp": (
        lambda x: un.logaddexp(un.logaddexp(x[0], x[1]), x[2]),
        [-INF, -INF, 1],
        [0, 0, 1],
    ),
    "std": (un.std, [2, 2, 2], [0, 0, 0]),
    "prod": (un.prod, [3, 0, 5], [0, 15, 0]),
    "cumprod": (un.cumprod, [3, 0, 5, 2, 0], [1, 3 + 15 + 30, 0, 0, 0]),
    "max": (un.max, [1, 4, 4, 4], [0, 1 / 3, 1 / 3, 1 / 3]),
    "maximum": (lambda x: un.maximum(x, x), [1, 4, 4], [1, 1, 1]),
    "clip": (lambda x: un.clip(x, 0, 1), [-1, 0, 1, 2], [0, 1, 1, 0]),
    "hypot": (lambda x: un.hypot(x, x), [0, 1e30, -1e-30], [0, 2**0.5, -(2**0.5)]),
    "atan2": (lambda x: un.atan2(x[0], x[1]), [0, 0], [0, 0]),
    "asinh": (lambda x: un.asinh(x) * 1e30, [1e30], [1]),
    "nanmean": (un.nanmean, [1, NAN, 3], [0.5, 0, 0.5]),
    "median": (un.median, [INF, 1, 3, 2], [0, 0, 0.5, 0.5]),
}


@pytest.mark.parametrize("name", SLOPES)
def test_slope(name, run):
    function, x, expected = SLOPES[name]
    assert_close(run(slope(function), un.asarray(x, un.float32)), expected)


POWERS = {
    "polynomial": (lambda x: x ** un.arange(4), 0.0, (1, 1, 2)),
    "float-polynomial": (lambda x: x ** un.arange(4.0), 0.0, (1, 1, 2)),
    "negative-base": (lambda x: x ** un.asarray(3.0), -3.0, (-27, 27, -18)),
    "logaddexp-tie": (lambda x: un.logaddexp(x, 0.0), 0.0, (math.log(2), 0.5, 0.25)),
}


@pytest.mark.parametrize("name", POWERS)
def test_value_and_two_derivatives(name, run):
    f, x, expected = POWERS[name]
    actual = run(lambda x: (f(x).sum(), slope(f)(x), slope(slope(f))(x)), un.asarray(x))
    assert_close(actual, expected)


def test_the_gradient_of_abs_points_uphill(run):
    assert_close(run(gr.grad(un.abs), un.asarray(3 + 4j)), 0.6 + 0.8j)


def test_broadcasting_to_nothing_gives_zeros(run):
    assert run(slope(lambda x: x + un.ones((3, 0))), un.ones((3, 1))).tolist() == [[0]] * 3


def test_integer_division_and_powers():
    x, y = un.asarray([7, -7, 7, 2, 3, -1, 1]), un.asarray([0, 2, -2, 64, 70, -3, -3])
    assert (x // y)[:3].tolist() == [0, -4, -4]
    assert (x % y)[:3].tolist() == [0, 1, -1]
    wrapped = int(np.array(3**70 % 2**64, "uint64").view("int64"))
    assert (x**y).tolist() == [1, 49, 0, 0, wrapped, -1, 1]


def test_float_division_at_zeros_and_infinities():
    x, y = un.asarray([-0.0, INF, 1.0, 4.0]), un.asarray([2.0, -2.0, -INF, -2.0])
    assert str((x // y).tolist()) == "[-0.0, -inf, -0.0, -2.0]"
    assert str((x % y).tolist()) == "[0.0, nan, -inf, -0.0]"
    assert str(un.sign(x).tolist()) == "[0.0, 1.0, 1.0, 1.0]"


def test_nan_sorts_last_and_ties_keep_their_order():
    x = un.asarray([1.0, NAN, -INF, 1.0, -NAN, INF])
    assert un.argsort(x).tolist() == [2, 0, 3, 5, 1, 4]
    assert un.argsort(x, descending=True).tolist() == [1, 4, 5, 0, 3, 2]
    assert un.top_k(x, 5).indices.tolist() == [1, 4, 5, 0, 3]
    assert math.isnan(un.median(x))


def test_half_precision_accumulates_in_single():
    ones = un.ones(4096, un.bfloat16)
    assert [float(total) for total in (ones.sum(), ones.cumsum()[-1])] == [4096, 4096]
    assert float(un.std(un.asarray([-1000, 1000], un.float16))) == 1000


@pytest.mark.parametrize("divisor", [np.float64(49), np.float32(41), np.float32(1e38)])
def test_division_by_a_scalar_is_correctly_rounded(divisor, run):
    x = divisor * np.linspace(1, 3, 41, dtype=divisor.dtype)
    assert run(un.divide, un.asarray(x), un.asarray(divisor)).tolist() == (x / divisor).tolist()
