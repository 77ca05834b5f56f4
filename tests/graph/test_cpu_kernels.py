"""Each CPU kernel is taken where it should be, and gives what an independent reference does."""

import subprocess
import sys

import jax
import numpy as np
import pytest
import torch
from scipy import special

import gradients as gr
import unified as un
from tests.support import as_tuple, assert_close
from unified import nn
from unified.graph.passes import optimize
from unified.graph.passes.cpu_kernels.alternative import LARGE
from unified.ops.barrier import barrier, in_row_order
from unified.runtime.executables import _CPU_OPTIONS
from unified.tracing.context import trace

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="these are CPU kernels")

EDGES = [0.0, -0.0, 1, -1, 2, -2, 0.5, np.inf, -np.inf, np.nan, -np.nan, 3.4e38, 1e-30]


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


def through(kernels, function, *arrays):
    """The results, once the ops are shown to run on these kernels."""
    graph = trace(function, [un.TensorSpec(x.shape, x.dtype) for x in arrays])
    names = {node.op.name for node in optimize(graph.program, "cpu").nodes}
    assert {f"cpu_{name}" for name in kernels.split()} <= names
    return tuple(x.numpy() for x in as_tuple(graph(*arrays)))


def floats_of_every_size():
    generator = np.random.default_rng(0)
    wide = 10 ** generator.uniform(-37, 38.5, LARGE) * generator.choice([-1, 1], LARGE)
    near_roots = np.append(np.arange(2000) * np.pi / 2, 16367173 * 2.0**72)
    return np.concatenate([EDGES, wide, near_roots, 3 * normal(LARGE)]).astype(np.float32)


def assert_within_two_ulps(actual, reference, *arguments):
    with np.errstate(all="ignore"):
        expected = reference(*[x.astype(float) for x in arguments]).astype(np.float32)
    np.testing.assert_allclose(actual, expected, rtol=2**-22, atol=1.2e-38)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize("name", ["sin", "cos", "tan", "asin", "acos", "atan"])
def test_circular_functions(name):
    x = floats_of_every_size()
    assert_within_two_ulps(*through(name, getattr(un, name), x), getattr(np, name), x)


def test_atan2_in_every_quadrant_and_on_its_edges():
    y, x = floats_of_every_size()[:, None], np.array(EDGES, np.float32)
    assert_within_two_ulps(*through("atan2", un.atan2, y, x), np.atan2, y, x)


def test_pow_with_every_special_case():
    x, y = floats_of_every_size()[:, None], np.array([*EDGES, 3, -3, 0.3, 70.7], np.float32)
    assert_within_two_ulps(*through("pow", un.pow, x, y), np.pow, x, y)


def test_sorting_and_top_k_in_parts():
    x = normal(131, 130).round(1)
    order, values, indices = through(
        "argsort top_k", lambda x: (un.argsort(x), *un.top_k(x, 3, 0)), x
    )
    assert_close(order, x.argsort(stable=True), 0)
    assert_close((values, indices), (-np.sort(-x, 0)[:3], (-x).argsort(0, stable=True)[:3]), 0)


def test_a_value_stored_in_row_order_is_not_left_transposed():
    def layouts(store):
        compiled = jax.jit(lambda x, w: x * store(w.T)).lower(normal(5, 3, 7), normal(7, 3))
        return compiled.compile(_CPU_OPTIONS).as_text()

    assert "{0,1} opt-barrier" in layouts(barrier)
    assert "{0,1} opt-barrier" not in layouts(in_row_order)


def test_lgamma():
    x = floats_of_every_size()
    with np.errstate(over="ignore"):
        expected = np.where(np.isinf(x), np.inf, special.gammaln(x.astype(float))).astype(x.dtype)
    np.testing.assert_allclose(*through("lgamma", un.lgamma, x), expected, 2e-7, 1e-9)


def test_trigamma():
    x = np.append(5 * normal(LARGE), [0, -1, 1e-10, 1e30, np.inf, np.nan]).astype(np.float32)
    (actual,) = through("polygamma", gr.grad(lambda x: un.digamma(x).sum()), x)
    np.testing.assert_allclose(actual, special.polygamma(1, x.astype(float)), 2e-7)


@pytest.mark.parametrize("dtype", [un.float32, un.bfloat16, un.int32, un.uint32, un.bool])
def test_argsort_keeps_ties_in_order(dtype):
    values = np.array(EDGES if dtype.kind in "fV" else [0, 1, -1, 2**31 - 1, -(2**31), 2**31])
    x = np.random.default_rng(0).choice(values, (40, 3)).astype(dtype)
    up, down = through(
        "argsort", lambda x: (un.argsort(x, 0), un.argsort(x, 0, descending=True)), x
    )
    x = x.astype(float)
    assert_close(up, x.argsort(0, stable=True), 0)
    assert_close(down, len(x) - 1 - x[::-1].argsort(0, stable=True)[::-1], 0)


@pytest.mark.parametrize("axis", [0, 1])
def test_argmax_finds_the_first_and_prefers_nan(axis):
    x = normal(130, 130).round()
    x[3], x[:, 4], x[[9, 7, 7], [9, 9, 11]] = -np.inf, -np.inf, np.nan
    actual = through("argmax argmin", lambda x: (x.argmax(axis), x.argmin(axis, keepdims=True)), x)
    assert_close(actual, (x.argmax(axis), x.argmin(axis, keepdims=True)), 0)


def test_max_and_min_keep_nan():
    x = normal(300, 300)
    x[1, 5], x[2, :2] = np.nan, (np.inf, -np.inf)
    assert_close(through("max min", lambda x: (x.max(1), x.min(0)), x), (x.max(1), x.min(0)), 0)


@pytest.mark.parametrize("axes", [(0,), (0, 1)])
def test_prod(axes):
    x = 1 + normal(601, 70, dtype=float) / 100
    assert_close(*through("prod", lambda x: x.prod(axes), x), x.prod(axes), 1e-12)


@pytest.mark.parametrize("scale", [1, 1e-25, 1e25, 0])
def test_norm_with_one_row_of_another_size(scale):
    x = normal(130, 130)
    x[1] *= scale
    (actual,) = through("norm", lambda x: un.linalg.norm(x, axis=1), x)
    np.testing.assert_allclose(actual, np.linalg.norm(x.astype(float), axis=1), 1e-6)


@pytest.mark.parametrize(("shape", "axis"), [((130, 131), 1), ((3, 70, 80), 1), ((9001, 2), 0)])
def test_running_totals_and_their_gradient(shape, axis):
    def totals(x):
        backwards = gr.grad(lambda y: (un.cumsum(y, axis) * x).sum())(x)
        return un.cumsum(x, axis), backwards, un.cumprod(x, axis)

    x = 1 + normal(*shape) / 100
    x.flat[x.size // 2] = np.inf  # it must reach only what follows it
    wide = x.astype(float)
    expected = (
        wide.cumsum(axis),
        np.flip(np.flip(wide, axis).cumsum(axis), axis),
        wide.cumprod(axis),
    )
    assert_close(through("cumulative_sum cumulative_prod", totals, x), expected, 2e-7)


@pytest.mark.parametrize("shape", [(130, 131), (2**20 + 3,)])
def test_running_sums_of_finite_rows(shape):
    def totals(x):
        return un.cumsum(x, -1), gr.grad(lambda y: (un.cumsum(y, -1) * x).sum())(x)

    x = 1 + normal(*shape) / 100
    expected = x.cumsum(-1, float), x[..., ::-1].cumsum(-1, float)[..., ::-1]
    assert_close(through("cumulative_sum", totals, x), expected, 1e-6)


def test_running_sums_of_integers_are_exact():
    x = np.arange(LARGE + 1) + 2**45
    assert np.array_equal(*through("cumulative_sum", un.cumsum, x), x.cumsum())


def test_padding():
    x, widths = normal(130, 130), ((0, 3), (2, 1))
    assert_close(*through("unslice", lambda x: un.pad(x, widths), x), np.pad(x, widths), 0)


def test_values_without_their_vectors():
    x = normal(2, 4, 4, dtype=float)
    singular, eigen = through("svd eig", lambda x: (un.linalg.svdvals(x), un.linalg.eigvals(x)), x)
    assert_close(singular, np.linalg.svdvals(x), 1e-12)
    assert_close(np.sort(eigen), np.sort(np.linalg.eigvals(x)), 1e-12)


@pytest.mark.parametrize(
    "options",
    [{"padding": 1}, {"stride": (2, 3), "dilation": (2, 1), "padding": (0, 4)}],
    ids=str,
)
def test_depthwise_convolution(options):
    def with_gradients(x, w):
        loss = gr.value_and_grad(
            lambda *xs: (nn.conv2d(*xs, groups=3, **options) ** 2).sum(), (0, 1)
        )
        value, gradients = loss(x, w)
        return value, *gradients

    arrays = normal(2, 3, 8, 7, dtype=float), normal(3, 1, 3, 2, dtype=float)
    actual = through("conv conv_to_input conv_to_weight", with_gradients, *arrays)
    tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
    value = (torch.conv2d(*tensors, groups=3, **options) ** 2).sum()
    assert_close(actual, (value.detach(), *torch.autograd.grad(value, tensors)), 1e-10)


INDEPENDENT_SOLVES = """
import os
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
import numpy as np
import gradients as gr
import unified as un

a = un.asarray(np.tile(np.eye(8, dtype="f"), (4096, 1, 1)))
b = a[..., :2]
for solve in [un.linalg.solve] * 50 + [un.vmap(un.linalg.solve)] * 50:
    _, to_b = gr.grad(lambda a, b: solve(a, b).sum(), (0, 1))(a, b)
    assert (to_b.numpy() == 1).all()
"""


def test_independent_solves_do_not_hang_on_two_cores():
    subprocess.run([sys.executable, "-c", INDEPENDENT_SOLVES], check=True, timeout=60)


@pytest.mark.parametrize("formula", ["ab,bc->ac", "ab,cb->ca", "a,b->ab", "a,a->", "abc,adc->dab"])
def test_tiny_products(formula):
    sizes = dict(zip("abcd", (2, 3, 4, 5), strict=True))
    x, y = (normal(*map(sizes.get, own), dtype=float) for own in formula.split("->")[0].split(","))
    actual = through("matmul", lambda x, y: un.einsum(formula, x, y), x, y + 1)
    assert_close(*actual, np.einsum(formula, x, y + 1), 1e-12)


@pytest.mark.parametrize(
    "formula", ["nab,nbc->nac", "nba,nbc->nac", "nab,ncb->nca", "ad,cd->ac", "da,dc->ca"]
)
def test_products_with_few_terms(formula):
    sizes = dict(zip("nabcd", (32, 17, 7, 16, 3), strict=True))
    x, y = (normal(*map(sizes.get, own), dtype=float) for own in formula.split("->")[0].split(","))
    actual = through("matmul", lambda x, y: un.einsum(formula, x, y), x, y + 1)
    assert_close(*actual, np.einsum(formula, x, y + 1), 1e-12)


def test_scatters_into_large_tables():
    rows, ids = normal(50, 4), np.arange(50) % 7 * 600
    expected = np.zeros((5000, 4), np.float32)
    np.add.at(expected, ids, rows)
    assert_close(*through("scatter_add", lambda *x: un.segment_sum(*x, 5000), rows, ids), expected)
