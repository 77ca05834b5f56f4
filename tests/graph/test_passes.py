"""Each pass fires where it should, and leaves the results as they were."""

import collections
import functools

import jax
import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn
from unified.core.op import Op
from unified.graph.passes import optimize
from unified.runtime.executables import _CPU_OPTIONS
from unified.tracing.context import trace


def optimized(function, *shapes):
    """The program after all passes, once its results are shown to be the plain program's."""
    arrays = [np.random.default_rng(i).normal(size=shape) for i, shape in enumerate(shapes)]
    graph = trace(function, [un.TensorSpec(shape, un.float64) for shape in shapes])
    line = [*arrays, *[x.numpy() for x in graph.captures]]
    inputs = [line[i] for i in graph.program_inputs]
    plain, rewritten = graph.program, optimize(graph.program, "cpu")
    with jax.enable_x64(True):
        results = [
            jax.jit(functools.partial(p.interpret, Op.lower), compiler_options=_CPU_OPTIONS)(inputs)
            for p in (rewritten, plain)
        ]
    assert_close(*map(tuple, results), 1e-10)
    return rewritten


def optimized_ops(function, *shapes):
    nodes = optimized(function, *shapes).nodes
    return collections.Counter(node.op.name.removeprefix("cpu_") for node in nodes)


def gradient_of(function):
    return lambda *xs: gr.grad(lambda xs: (function(*xs) ** 2).sum())(xs)


@pytest.mark.parametrize(
    ("function", "pads"),
    [
        (lambda x: x[:, :2] * x[:, 2:4] + x[:, 4:], 0),
        (lambda x: x[:, 4] * x[:, 1], 0),
        (lambda x: x[:, :3] * x[:, 2:5] + x[:, 3:], 1),
        (lambda x: x[0] * x[1] + x[:, 0].sum() * x[:, 3].sum() + x.sum(), 0),
    ],
)
def test_sibling_slices_share_one_concatenation(function, pads):
    ops = optimized_ops(gradient_of(function), (2, 6))
    assert ops["concat"] >= 1
    assert ops["unslice"] == pads


def test_gathers_from_one_table_share_one_scatter():
    ops = optimized_ops(gradient_of(lambda x: x[[0, 2]] * x[[[1], [-1]]] + x[[2]]), (3, 2))
    assert ops["scatter_add"] == 1


def test_a_weight_used_at_every_step_gets_its_gradient_from_one_product():
    def recurrence(h, weight, bias):
        for _ in range(5):
            h = un.tanh(nn.linear(h, weight, bias))
        return h

    ops = optimized_ops(gradient_of(recurrence), (2, 3), (3, 3), (3,))
    assert (ops["matmul"], ops["sum"]) == (5 + 5 + 1, 1)


@pytest.mark.parametrize("batch", [(512,), (2, 256)])
def test_a_large_weight_gradient_stores_its_left_operand(batch):
    ops = optimized_ops(gradient_of(nn.linear), (*batch, 128), (130, 128))
    assert ops["transpose"] == 1


def test_a_long_weight_gradient_has_its_narrow_operand_on_the_left():
    for shapes in ((512, 40), (512, 16)), ((512, 16), (512, 40)):
        program = optimized(lambda x, g: un.einsum("ni,no->io", x, g), *shapes)
        products = [node for node in program.nodes if node.op.name == "matmul"]
        assert program.specs[products[-1].outputs[0]].shape == (16, 40)


@pytest.mark.parametrize("window", [(2,), (3, 2), (3, 2, 1)])
def test_a_pool_spreads_its_gradient_last(window):
    def layer(x, weight, bias):
        return nn.max_pool2d(nn.relu(nn.conv2d(x, weight, bias)), *window) + 1

    program = optimized(gradient_of(layer), (2, 3, 8, 7), (3, 3, 2, 2), (3,))
    sizes = {x.op.name: program.specs[x.inputs[0]].size for x in program.nodes if x.inputs}
    assert sizes["less_equal"] == sizes["unpool"] < 2 * 3 * 7 * 6
    assert (sizes["sum"] == sizes["unpool"]) == (len(window) < 3)  # but for padding


@pytest.mark.parametrize(
    ("shape", "axes", "folds"),
    [
        ((24, 12, 32), (1,), True),
        ((3, 100, 32), (0,), True),
        ((40, 256), (1,), True),
        ((17, 20, 32), (0, 1), True),
        ((17, 19, 32), (0, 1), False),
        ((24, 50, 8), (0,), False),
    ],
)
def test_a_large_sum_starts_in_the_loop_of_its_terms(shape, axes, folds):
    def totals(x, y):
        return un.exp(x - y).sum(axes), un.sin(x - y).mean(axes, keepdims=True)

    ops = optimized_ops(totals, shape, shape[-1:])
    assert ops["folded_sum"] == ops["folded_mean"] == folds


def test_a_batch_norm_folds_its_variance():
    function = gradient_of(lambda x, w: un.sin(nn.batch_norm(x, None, None, w, training=True)))
    assert optimized_ops(function, (512, 16), (16,))["folded_norm"] == 1


def test_a_transpose_is_stored_before_it_is_flattened():
    assert optimized_ops(lambda x: x.mT.reshape(32, -1), (32, 20, 16))["in_row_order"] == 1


def test_an_update_does_not_copy_the_weight():
    def step(w, x):
        y = x @ w
        return w - un.tanh(x).T @ x, y

    shapes = (128, 128), (64, 128)
    program = optimize(trace(step, [un.TensorSpec(x, un.float64) for x in shapes]).flat, "cpu")
    run = jax.jit(lambda *xs: program.interpret(Op.lower, xs), donate_argnums=0)
    with jax.enable_x64(True):
        assert " copy(" not in run.lower(*map(np.ones, shapes)).compile(_CPU_OPTIONS).as_text()
    assert optimized_ops(step, *shapes)["after_product"] == 1


def test_a_convolutional_network_stays_channels_last():
    def network(x, first, second, scale):
        x = nn.relu(nn.batch_norm(nn.conv2d(x, first), None, None, scale, training=True))
        x = nn.max_pool2d(un.concat([x, x * x.mean((2, 3), keepdims=True)], 1), 2)
        return (x + nn.conv2d(x, second, padding=1)).mean((2, 3))

    shapes = (2, 2, 6, 6), (3, 2, 3, 3), (6, 6, 3, 3), (3,)
    assert optimized_ops(network, *shapes)["transpose"] <= 2  # the input, and the scale
    optimized_ops(gradient_of(network), *shapes)


def test_a_chain_with_several_users_is_stored():
    def recurrence(x):
        for _ in range(9):
            x = un.tanh(x * x + 1) * un.sin(x) - x
        return x

    assert optimized_ops(recurrence, (4,))["barrier"] >= 2


def test_repeated_work_is_done_once():
    assert optimized_ops(lambda x: un.exp(x) * un.exp(x), (4,))["exp"] == 1


@pytest.mark.parametrize("name", ["max", "min"])
def test_a_large_reduction_keeps_nan(name):
    x = np.ones((2, 8192), np.float32)
    x[0, 1234] = np.nan
    np.testing.assert_array_equal(getattr(un, name)(x, 1).numpy(), [np.nan, 1])


def test_elementwise_ops_on_short_rows_run_flat_from_end_to_end():
    def update(p, g):
        return (p - 0.1 * g / un.sqrt(g * g + 1)) * p[0]  # the last one broadcasts

    assert optimized_ops(update, (40, 30, 3, 3), (40, 30, 3, 3))["reshape"] == 3
    assert optimized_ops(update, (40, 270), (40, 270))["reshape"] == 0


def test_a_weighted_sum_of_large_slices_is_a_product():
    ops = optimized_ops(lambda w, x: (x * w).sum(0, keepdims=True), (5, 1, 1), (5, 200, 70))
    assert (ops["matmul"], ops["sum"]) == (1, 0)
    assert optimized_ops(lambda w, x: (x * w).sum(0), (5, 1, 70), (5, 200, 70))["matmul"] == 0


@pytest.mark.parametrize(
    ("weights", "axes", "products"),
    [
        ((40,), 3, 1),
        ((6, 1, 1, 40), 3, 1),
        ((6, 1, 30, 1), (1, 2), 1),
        ((30, 40), (2, 3), 1),
        ((40,), (2, 3), 0),
        ((6, 1, 30, 40), 3, 0),
    ],
)
def test_weights_that_broadcast_along_other_axes(weights, axes, products):
    def total(w, x):
        return (w * x).sum(axes)

    assert optimized_ops(total, weights, (6, 1, 30, 40))["matmul"] == products
    optimized_ops(gradient_of(total), weights, (6, 1, 30, 40))


def test_the_gradient_of_a_sum_is_not_spread_before_it_must_be():
    ops = optimized_ops(gradient_of(lambda x, y: (x - y).sum(1)), (5, 7), (7,))
    assert ops["broadcast_to"] == 2  # each result
    optimized_ops(gradient_of(lambda x, y: (x - y).sum(1)), (5, 0), (1,))


@pytest.mark.parametrize("others", [24, 60])
def test_points_that_are_broadcast_against_each_other_have_a_long_last_axis(others):
    def energy(x, y):
        apart = x[:, None] - y
        weights = nn.softmax(-(apart**2).sum(2, keepdims=True), 1)
        return un.concat([apart[:, :, 1:] * weights, un.tanh(apart[:, ::-1, :1])], 2).mean(1)

    graph = trace(energy, [un.TensorSpec((n, 3), un.float32) for n in (200, others)])
    program = optimize(graph.program, "cpu")
    (tanh,) = [node for node in program.nodes if node.op.name == "tanh"]
    assert program.specs[tanh.outputs[0]].shape[-1] == (200 if others < 32 else others)
    optimized_ops(energy, (200, 3), (others, 3))
    optimized_ops(gradient_of(energy), (200, 3), (others, 3))


def test_a_weight_gradient_with_few_columns_is_taken_transposed():
    assert optimized_ops(gradient_of(nn.linear), (50, 3), (20, 3))["transpose"] == 1
    assert optimized_ops(gradient_of(nn.linear), (50, 20), (3, 20))["transpose"] == 0


def test_outer_products_of_a_loop_are_one_product_and_long_chains_are_cut():
    def chain(w, *xs):
        return sum(un.tanh(nn.linear(x, w)) for x in xs)

    ops = optimized_ops(
        lambda w, *xs: gr.grad(lambda w: chain(w, *xs).sum())(w), (2, 3), *[(3,)] * 6
    )
    assert ops["matmul"] == 6 + 1
    assert optimized_ops(lambda *xs: sum(xs), *[(2,)] * 70)["barrier"] == 2


def test_small_results_cut_from_one_vector_share_a_kernel():
    def parted(x):
        x = un.tanh(x)
        return [x[:6].reshape(2, 3), x[6], x[7:9], x[::-3], x[9:12], x[3:5].astype(un.float32) * 2]

    ops = optimized_ops(parted, (12,))
    assert (ops["pieces"], ops["slice"]) == (1, 1)


def test_the_steps_of_a_sequence_share_their_kernels():
    def recurrence(xs):
        return functools.reduce(lambda h, t: un.tanh(h * xs[::-1, t, 1:]), range(6), xs[:, 0, 1:])

    assert optimized_ops(recurrence, (2, 7, 3))["hidden_slice"] == 6
    optimized_ops(gradient_of(recurrence), (2, 7, 3))


def test_a_weight_that_a_loop_uses_is_transposed_once():
    def recurrence(h, weight):
        return functools.reduce(lambda h, _: un.tanh(nn.linear(h, weight)), range(8), h)

    assert optimized_ops(recurrence, (4, 20), (20, 20))["transpose"] == 1


def test_pieces_inside_a_small_loop_which_jax_can_transform():
    def parted(_, x):
        return None, ([un.sin(x)[i : i + 2] for i in range(6)], sum(x[i] * i for i in range(6)))

    graph = un.function(lambda xs: un.scan(parted, None, xs)[1]).graph(un.zeros((2, 8)))
    xs = np.arange(16, dtype=np.float32).reshape(2, 8)
    pieces, totals = graph(xs)
    assert_close((pieces[3], totals), (np.sin(xs)[:, 3:5], np.float32([55, 175])))
    slopes = jax.vmap(jax.grad(lambda xs: graph.to_jax()(xs)[0][3].sum()))(xs[None])
    assert_close(np.asarray(slopes[0]), np.cos(xs) * np.isin(range(8), (3, 4)))


def test_what_a_maximum_is_taken_of_is_stored_for_its_gradient():
    def top(x, y):
        return (x * y - y * y).max(1)

    assert optimized_ops(top, (3, 4), (4,))["barrier"] == 0
    assert optimized_ops(gradient_of(top), (3, 4), (4,))["barrier"] == 1


STEPS = [
    lambda x, y, axis: un.tanh(x - y),
    lambda x, y, axis: x * y,
    lambda x, y, axis: (x * y).sum(axis, keepdims=True) / 9,
    lambda x, y, axis: (x * y).sum(0, keepdims=True) / 9,
    lambda x, y, axis: nn.softmax(x + y, axis),
    lambda x, y, axis: un.max(x - y, axis, keepdims=True),
    lambda x, y, axis: un.where(x > y, x, y * 2),
    lambda x, y, axis: un.roll(x + y, 1, axis)[..., ::-1],
    lambda x, y, axis: (x + y) @ un.tanh((x + y).mT @ (x * y) / 50),
]


def random_program(seed):
    """Of sizes at which the passes for broadcasts, rows and products apply, and its shapes."""
    random = np.random.default_rng(seed)
    full = [int(x) for x in random.permutation([[40, 35, 6], [300, 10, 3], [33, 17, 18]][seed % 3])]
    shapes = [tuple(n if random.random() < 0.7 else 1 for n in full) for _ in range(3)]
    shapes = [shape[int(random.random() < 0.25) :] for shape in shapes]
    steps = random.integers(1000, size=(7, 4)).tolist()

    def program(*inputs):
        values = list(inputs)
        for kind, i, j, k in steps:
            x, y = values[-1 - i % 2], values[j % len(values)]
            values.append(STEPS[kind % len(STEPS)](x, y, -1 - k % 2))
        return values[-1].sum(-1) + values[-2].mean()

    return program, shapes


@pytest.mark.parametrize("seed", range(6))
def test_random_programs_and_their_gradients_keep_their_values(seed):
    program, shapes = random_program(seed)
    optimized_ops(lambda *xs: (program(*xs), gradient_of(program)(*xs)), *shapes)
