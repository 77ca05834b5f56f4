"""`x[key]`, `x.at[key]` and `v[key] = ...` against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import gradients as gr
import unified as un
from tests.support import assert_close
from tests.table.indexing import added, assigned


@st.composite
def shapes_and_keys(draw):
    """Any mix of integers, slices, None, `...`, integer arrays and masks."""
    shape = draw(st.sampled_from([(4,), (3, 4), (2, 3, 4), (3, 1, 2, 3), (2, 0, 3), ()]))
    count = draw(st.integers(1, 3))  # all arrays broadcast to this length
    key, axis = [], 0
    while axis < len(shape):
        size = shape[axis]
        kinds = ["array", "slice", "int", "mask", "none", "true"] if size else ["slice"]
        kind = draw(st.sampled_from(kinds))
        if kind in ("none", "true"):
            key.append(None if kind == "none" else True)
            continue
        if kind == "array":
            form = draw(st.sampled_from([(count,), (2, 1), (1,), ()]))
            key.append(draw(hnp.arrays("int32", form, elements=st.integers(-size, size - 1))))
        elif kind == "mask":
            covered = shape[axis : axis + draw(st.integers(1, 2))]
            total = int(np.prod(covered))
            if total < count:
                continue
            order = np.array(draw(st.permutations(range(total))))
            key.append((order < count).reshape(covered))
            axis += len(covered) - 1
        else:
            key.append(draw(st.slices(size) if kind == "slice" else st.integers(-size, size - 1)))
        axis += 1
    if draw(st.booleans()):  # an ellipsis for no axis, or for one
        at = draw(st.integers(0, len(key)))
        replaces = at < len(key) and type(key[at]) is slice
        key[at : at + replaces] = [Ellipsis]
    return shape, tuple(key)


@settings(max_examples=40)
@given(shapes_and_keys(), st.booleans())
def test_any_key_reads_writes_and_differentiates_as_in_numpy(case, as_tensors):
    shape, key = case
    generator = np.random.default_rng(0)
    x, weights = generator.normal(size=(2, *shape))
    x, weights = np.array(x), np.array(weights)
    value = np.array(generator.normal(size=np.shape(x[key])))
    ours = tuple(un.asarray(i) if as_tensors and type(i) is np.ndarray else i for i in key)
    t, v = un.asarray(x), un.asarray(value)
    with gr.Tape(persistent=True) as tape:
        tape.watch([t, v])
        read, written, summed = t[ours], t.at[ours].set(v), t.at[ours].add(v)
    from_read = tape.gradient(read, t, output_gradients=v)
    from_written = tape.gradient(written, [t, v], output_gradients=weights, unconnected="zero")

    assert_close((read, written, summed), (x[key], assigned(x, key, value), added(x, key, value)))
    assert_close(from_read, added(np.zeros(shape), key, value))
    numbers = np.arange(value.size).reshape(value.shape)
    kept = assigned(np.full(shape, -1), key, numbers)[key] == numbers
    assert_close(tuple(from_written), (assigned(weights, key, 0), weights[key] * kept))


def test_a_repeated_index_adds_up_its_gradients(run):
    weights = np.array([1.0, 2, 3, 4])
    gradient = run(gr.grad(lambda x: (x[[0, 0, -1, 2]] * weights).sum()), un.ones(3))
    assert gradient.tolist() == [3, 0, 7]


def test_set_keeps_the_last_value_and_only_that_gets_a_gradient(run):
    def write(values):
        return un.zeros(3).at[[2, 0, -1]].set(values)

    values = un.asarray([1.0, 2, 3])
    assert run(write, values).tolist() == [2, 0, 3]
    assert run(gr.grad(lambda v: write(v).sum()), values).tolist() == [0, 1, 1]


def test_assignment_into_a_variable(mode):
    v = un.Variable(np.zeros((2, 3)))
    before = un.asarray(v)

    @mode
    def step(i):
        v[0, i] += 1
        v[1] = [0.1, 0.2, 0.3]
        v[v > 1.5] = -1

    for i in (0, 1, 1, 2):
        step(un.asarray(i))
    assert v.tolist() == [[1, -1, 1], [0.1, 0.2, 0.3]]
    assert not before.any()


def test_every_augmented_assignment_keeps_the_variable():
    v = original = un.Variable([13])
    v //= 2
    v **= 2
    v %= 10
    v <<= 2
    v |= 1
    assert v is original
    assert v.tolist() == [25]


def test_a_loop_that_fills_rows_compiles_once():
    x = un.asarray(np.zeros((8, 2)))
    for i in range(8):
        with un.counters() as counts:
            x = x.at[i].set(i)
            x.numpy()
        assert i < 1 or counts["compiles"] == 0
    assert x[:, 1].tolist() == list(range(8))


def test_a_slice_follows_the_variable_that_bounds_it():
    x, stop = un.arange(5), un.Variable(2)
    assert len(x[:stop]) == 2
    stop += 1
    assert len(x[:stop]) == 3


def test_narrow_indices_reach_far_positions():
    x = np.arange(300 * 2).reshape(300, 2)
    i, j = np.array([-1, 127], "int8"), np.array([1, 0], "uint8")
    assert_close((un.asarray(x)[i], un.asarray(x)[i, j]), (x[i], x[i, j]))
    assert_close(un.asarray(x).at[i].set(0), assigned(x, i, 0))


OUT_OF_RANGE = {
    "index": lambda x, i: x[i],
    "negative": lambda x, i: x[:, -i - 1],
    "pair": lambda x, i: x[0, i],
    "take": lambda x, i: un.take(x, i, 1),
    "take_along_axis": lambda x, i: un.take_along_axis(x, i.reshape(1, 1), 1),
    "set": lambda x, i: x.at[i].set(1),
    "add": lambda x, i: x.at[:, i].add(1),
    "dynamic_slice": lambda x, i: un.dynamic_slice(x, (0, i - 1), (1, 2)),
    "dynamic_update_slice": lambda x, i: un.dynamic_update_slice(x, x[:1], (i, 0)),
    "one_hot": lambda x, i: un.one_hot(i, 3),
    "segment_sum": lambda x, i: un.segment_sum(x[:1], i[None], 3),
}


@pytest.mark.parametrize("name", OUT_OF_RANGE)
def test_a_computed_index_out_of_range_names_the_line(name, mode):
    function = OUT_OF_RANGE[name]
    x, call = un.ones((3, 3)), mode(function)
    for _ in range(3):
        call(x, un.asarray(1) + 1).numpy()
    with pytest.raises(IndexError, match=f"test_indexing.py:{function.__code__.co_firstlineno}"):
        call(x, un.asarray(2) + 1).numpy()
