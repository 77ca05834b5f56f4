"""Every row of the table: values, two orders of derivative in both directions, and vmap."""

import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.support import OpLog, as_tuple, assert_close, dot, random_like, slope, tape_slope
from tests.table import DIFFERENTIABLE, ROWS
from unified.core.op import OPS
from unified.tracing.batching import MAPPED

BUILT_IN = dict(OPS)
# They act on variables, on the host or inside another op, and have test files of their own.
UNLISTED = {"assign", "random", "callback", "successor", "note_failure"}
UNLISTED |= {"all_gather", "reduce_scatter", "to_device", *(op.name for op in MAPPED)}


def weighted(row):
    """The row's function and its reference, each summed to a scalar with the same weights."""
    weights = random_like(list(map(np.asarray, as_tuple(row.reference(*row.inputs())))), seed=1)
    return (
        lambda *xs: dot(as_tuple(row.function(*xs)), weights) ** 2,
        lambda *xs: dot(as_tuple(row.reference(*xs)), weights) ** 2,
    )


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_values_match_the_reference(row, run):
    inputs = row.inputs()
    actual = as_tuple(run(row.function, *map(un.asarray, inputs)))
    expected = as_tuple(row.reference(*inputs))
    assert_close(actual, expected, 1e-10)
    assert [x.dtype for x in actual] == [np.asarray(x).dtype for x in expected]


@pytest.mark.parametrize("row", DIFFERENTIABLE, ids=str)
def test_gradient_matches_finite_differences(row, run):
    inputs, (ours, reference) = row.inputs(), weighted(row)
    direction = random_like(inputs, seed=2)
    assert_close(run(tape_slope(ours, direction), *inputs), slope(reference, inputs, direction))


@pytest.mark.parametrize("row", DIFFERENTIABLE, ids=str)
def test_second_gradient_matches_finite_differences(row):
    inputs, (ours, _) = row.inputs(), weighted(row)
    first, direction = tape_slope(ours, random_like(inputs, seed=2)), random_like(inputs, seed=3)
    assert_close(tape_slope(first, direction)(*inputs), slope(first, inputs, direction))


@pytest.mark.parametrize("row", DIFFERENTIABLE, ids=str)
def test_forward_mode_matches_finite_differences_to_second_order(row):
    inputs, (ours, reference) = row.inputs(), weighted(row)
    first, second = random_like(inputs, seed=2), random_like(inputs, seed=3)

    def slopes(*xs):
        both = gr.jvp(lambda *xs: gr.jvp(ours, xs, first)[1], list(map(un.asarray, xs)), second)
        return tuple(map(float, both))  # the same program at each point, so one compile

    expected = slope(reference, inputs, first), slope(lambda *xs: slopes(*xs)[0], inputs, second)
    assert_close(slopes(*inputs), expected)


def two_examples(row, axes):
    """The arguments for vmap, and the same for a loop."""
    generator = np.random.default_rng(4)
    first, others = row.inputs(), [np.asarray(make(generator)) for make in row.makers]
    second = [x if axis is None else y for x, y, axis in zip(first, others, axes, strict=True)]
    stacked = [x if x is y else np.stack([x, y]) for x, y in zip(first, second, strict=True)]
    return stacked, [first, second]


def ops_run_by(function, inputs):
    with un.TracingContext(), OpLog() as log:
        function(*map(un.asarray, inputs))
    return set(log.names)


@pytest.fixture(scope="module")
def forward_ops():
    return {name for row in ROWS for name in ops_run_by(row.function, row.inputs())}


@pytest.mark.parametrize("row", [row for row in ROWS if row.makers], ids=str)
def test_vmap_matches_a_loop(row, forward_ops):
    """With each input mapped alone, and all together. Nothing is read till the end: one compile."""
    count, actual, expected = len(row.makers), [], []
    alone = [tuple(0 if i == j else None for j in range(count)) for i in range(count)]
    for axes in dict.fromkeys([*alone, (0,) * count]):
        stacked, examples = two_examples(row, axes)
        actual += as_tuple(un.vmap(row.function, axes)(*map(un.asarray, stacked)))
        results = [as_tuple(row.reference(*example)) for example in examples]
        expected += map(np.stack, zip(*results, strict=True))
    assert [x.dtype for x in actual] == [x.dtype for x in expected]
    assert_close(tuple(actual), tuple(expected), 1e-10)
    if not row.differentiable:
        return
    # With a tape too, where that meets an op which the rows alone never map or differentiate.
    (ours, reference), direction = weighted(row), random_like(examples[0], seed=2)
    slopes = [slope(reference, example, direction) for example in examples]
    if ops_run_by(un.vmap(ours), stacked) - forward_ops:
        around = tape_slope(lambda *xs: un.vmap(ours)(*xs).sum(), direction)
        assert_close(around(*stacked), sum(slopes))
    elif ops_run_by(tape_slope(ours, direction), examples[0]) - forward_ops:
        assert_close(un.vmap(tape_slope(ours, direction))(*stacked), slopes)


def test_every_op_has_a_rule_or_is_declared_not_differentiable():
    assert [name for name, op in BUILT_IN.items() if op not in gr.registry] == []


def test_every_op_is_run_by_some_row():
    with un.TracingContext(), OpLog() as log:
        for row in ROWS:
            inputs = row.inputs()
            function, direction = row.function, random_like(inputs, seed=2)
            if row.differentiable:
                function = tape_slope(tape_slope(weighted(row)[0], direction), direction)
            function(*map(un.asarray, inputs))
    assert BUILT_IN.keys() - set(log.names) == UNLISTED
