"""Functions with many options, or sizes that depend on data, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gradients as gr
import unified as un
from tests.support import as_tuple

X = np.array([[3, 0, 3], [1, 0, 1], [3, 0, 3]])
ODD = np.array([np.nan, np.inf, -np.inf, 1.0, np.nan, 1 + 1e-7])
CALLS = {
    "nonzero": lambda xp: (*xp.nonzero(X), *xp.where(X > 1), xp.argwhere(X)),
    "count_nonzero": lambda xp: xp.count_nonzero(X, axis=-1, keepdims=True),
    "unique_all": lambda xp: xp.unique_all(X),
    "unique-nan": lambda xp: (*xp.unique_counts(ODD), *xp.unique_inverse(X[:0])),
    "unique-rows": lambda xp: xp.unique(X, return_counts=True, axis=0),
    "bincount": lambda xp: (xp.bincount(X[0]), xp.bincount(X[0], ODD[3:], minlength=5)),
    "isin": lambda xp: (xp.isin(X, [1, 3], invert=True), xp.isin(X, np.arange(-99, 2))),
    "isclose": lambda xp: (xp.isclose(ODD, ODD[:, None]), xp.allclose(ODD, ODD, equal_nan=True)),
    "array_equal": lambda xp: (xp.array_equal(X, X), xp.array_equal(X[:, 1], 0)),
    "nan_to_num": lambda xp: (xp.nan_to_num(ODD, neginf=-2), xp.nansum(ODD[3:])),
    "round": lambda xp: (xp.round(X * 55, -1), xp.round(X / 7, 2)),
    "var": lambda xp: xp.var(X * 1.0, 0, ddof=1),
    "arange": lambda xp: (xp.arange(5, -1, -2), xp.arange(0, 1, 0.3, dtype="float64")),
    "eye": lambda xp: (xp.eye(2, 3, k=1, dtype=bool), xp.identity(2, int)),
    "split-by-scalar": lambda xp: xp.split(X, xp.asarray(3)),
    "diff-bool": lambda xp: xp.diff(X > 1, axis=0),
    "clip-unsigned": lambda xp: xp.clip(X.astype("uint8"), -1, 2),
    "methods": lambda xp: (*divmod(xp.array(X), 2), xp.array(X).real.take([1, 2]).repeat(2, 0)),
    "contains": lambda xp: (3 in xp.array(X), 2 in xp.array(X)),
}


@pytest.mark.parametrize("name", CALLS)
def test_equals_numpy(name):
    for ours, theirs in zip(*(as_tuple(CALLS[name](xp)) for xp in (un, np)), strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, rtol=1e-14)


@given(
    st.sampled_from(["constant", "edge", "reflect", "symmetric", "wrap", "maximum", "mean"]),
    st.sampled_from([(1, 3), (4, 2)]),
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=2, max_size=2),
)
def test_pad(mode, shape, widths):
    x = np.random.default_rng(0).normal(size=shape)
    options = {"constant_values": ((0.1, 2), (3, 4))} if mode == "constant" else {}
    expected = np.pad(x, widths, mode, **options)
    np.testing.assert_allclose(un.pad(x, widths, mode, **options).numpy(), expected, strict=True)


def test_sizes_that_depend_on_data_are_differentiable():
    x = un.asarray([2.0, -1.0, 2.0])
    assert gr.grad(lambda x: (x[x > 0] ** 2).sum())(x).tolist() == [4, 0, 4]
    assert gr.grad(lambda x: un.unique_values(x).sum())(x).tolist() == [1, 1, 0]


def test_a_function_with_such_sizes_runs_eagerly_under_function():
    count = un.function(lambda x: un.ones(len(un.nonzero(x)[0])))
    with pytest.warns(UserWarning, match="eager"):
        sizes = [len(count(un.asarray(x))) for x in ([1, 0], [1, 0], [1, 0], [1, 1])]
    assert sizes == [1, 1, 1, 2]
