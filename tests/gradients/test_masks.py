"""What was not selected adds nothing to a gradient, even where its slope is not finite."""

import jax.numpy as jnp
import numpy as np
import pytest

import gradients as gr
import unified as un
from gradients.masks import MOVING, SELECTING
from tests.support import OpLog, assert_close
from unified import nn
from unified.core.op import OPS


def grad(fn):
    return gr.grad(lambda x: fn(x).sum())


def backward_ops(fn, x):
    with gr.Tape() as tape:
        tape.watch(x)
        y = fn(x)
    with OpLog() as log:
        tape.gradient(y, x)
    return log.names


KEEP, ONE = np.array([False, True]), np.array([1])
# Each takes the root of 4 and leaves that of 0, whose slope is infinite.
SELECTIONS = {
    "where": lambda r: un.where(KEEP, r, 0),
    "other branch": lambda r: un.where(~KEEP, 0, r),
    "index": lambda r: r[1],
    "reversed slice": lambda r: r[:0:-1],
    "gather": lambda r: r[ONE],
    "dynamic slice": lambda r: un.dynamic_slice(r, [un.asarray(1)], [1]),
    "overwritten": lambda r: r.at[0].set(0),
    "scattered over": lambda r: r.at[ONE - 1].set(0),
    "maximum": lambda r: un.maximum(r, 1),
    "clip": lambda r: un.clip(r, 1),
    "max": un.max,
    "chain": lambda r: un.where(KEEP, un.log(un.exp(r)) * r / r, 0),
    "moved": lambda r: r.reshape(2, 1).T.astype(un.float64)[0, 1],
    "broadcast": lambda r: un.where(KEEP, r + un.zeros((3, 2)), 0) / 3,
    "stacked": lambda r: un.stack([r, r]).mean(0)[1],
    "joined": lambda r: 2 * r[1] - un.where(KEEP, r, 0).sum(),
    "nested": lambda r: un.where(KEEP, un.where(r > -1, r, 0), 0),
    "checkpoint": lambda r: gr.checkpoint(lambda r: r * r / r)(r)[1],
    "vmap": un.vmap(lambda r: un.where(r > 1, r, 0)),
}


@pytest.mark.parametrize("select", SELECTIONS.values(), ids=SELECTIONS)
def test_what_is_left_out_has_no_gradient_at_any_order(select):
    first = grad(lambda x: select(un.sqrt(x)))
    x = un.asarray([0.0, 4.0])
    results = (
        first(x),
        grad(first)(x),
        grad(grad(first))(x),
        gr.hvp(lambda x: select(x**0.5).sum(), x, un.ones(2)),
    )
    assert_close(results, ([0, 1 / 4], [0, -1 / 32], [0, 3 / 256], [0, -1 / 32]))


def test_missing_data_does_not_reach_shared_weights(run):
    data = un.asarray([1.0, np.nan, 2.0])

    def loss(w):
        return un.where(un.isnan(data), 0, un.tanh(w * data + w))

    expected = sum(d / np.cosh(0.5 * d) ** 2 for d in (2, 3))
    assert_close(run(grad(loss), un.asarray(0.5)), expected)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: un.sqrt(x) ** 2,
        lambda x: un.sqrt(x) * 0,
        lambda x: un.where(x < 1, un.sqrt(x), 0),
        lambda x: un.where(x > 1, r := un.sqrt(x), 0) + r,
        lambda x: un.where(x > 1, r := un.sqrt(x), r),
        lambda x: (r := un.sqrt(x))[0] + r[1],
    ],
)
def test_a_singularity_that_is_selected_stays_visible(fn):
    assert not np.isfinite(grad(fn)(un.asarray([0.0, 4.0])).numpy()[0])


def test_slices_that_overlap_do_not_count_as_covering():
    def fn(x):
        r = un.sqrt(x)
        return r[1:3] + r[2:]

    assert_close(grad(fn)(un.asarray([0.0, 1, 1, 1])), [0, 0.5, 1, 0.5])


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: (x + 1 - x.T).reshape(16)[3:],
        lambda x: (x @ x)[0],
        lambda x: nn.relu(x)[0],
        lambda x: sum(un.split(un.exp(x), 2, axis=1)),
        lambda x: (e := un.exp(x))[::2] * e[1::2],
        lambda x: (e := un.exp(x))[0] + e,
    ],
    ids=["linear", "product", "comparison", "split", "interleaved", "also used whole"],
)
def test_no_mask_is_built_where_none_can_matter(fn):
    assert "not_equal" not in backward_ops(fn, un.ones((4, 4)))


def test_a_chain_is_masked_once():
    names = backward_ops(lambda x: un.exp(un.sin(un.log(x)))[0], un.ones(4))
    assert (names.count("not_equal"), names.count("where")) == (1, 1)


def test_a_mask_with_a_long_history_needs_no_recursion():
    def fn(x):
        y = un.sqrt(x)
        for _ in range(1100):
            y = y.T
        return y[0]

    assert "where" in un.function(grad(fn)).graph(un.ones((2, 2))).program.__repr__()


def test_the_listed_ops_exist():
    assert OPS.keys() >= SELECTING | MOVING


@pytest.mark.parametrize("size", [3, 5])
def test_masks_hold_for_unknown_sizes(size):
    def fn(x):
        r = un.sqrt(x)
        return r[1:, 0].sum() + r[:, 1:].sum() + gr.checkpoint(gr.from_jax(jnp.sin))(x).sum()

    graph = un.function(gr.grad(fn), signature=[un.TensorSpec(("n", 2))]).graph()
    x = un.ones((size, 2)).at[0, 0].set(0)
    assert_close(graph(x), [[1, 0.5 + np.cos(1)], *[[0.5 + np.cos(1)] * 2] * (size - 1)])
