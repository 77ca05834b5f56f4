"""The queue: nobody should be able to tell that it is there, except by the counters."""

import gc
import threading
import weakref

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gradients as gr
import unified as un
from tests.support import OpLog, assert_close
from unified import nn, optim


def test_a_large_variable_is_updated_in_place_from_its_first_step():
    weight = un.Variable(np.ones((300, 300), np.float32))
    address = weight.computed().unsafe_buffer_pointer()
    weight -= 0.25 * weight
    assert weight.computed().unsafe_buffer_pointer() == address
    assert (weight.numpy() == 0.75).all()


def test_a_stretch_is_one_launch_and_numbers_never_compile():
    x = un.asarray(np.arange(3.0))
    assert_close((x * 2 + 1) ** 2, np.array([1, 9, 25]))
    with un.counters() as c:
        assert_close((x * 3 + 0.5) ** 2, np.array([0.25, 12.25, 42.25]))
    assert (c["compiles"], c["launches"]) == (0, 1)


def test_without_fusion_each_op_runs_at_once():
    x = un.asarray([1.0, 2.0])
    with un.EagerContext(fuse=False), un.counters() as c:
        y = x * x
        assert c["launches"] == 1
        y = un.exp(y) + y
    assert c["launches"] == 3


def test_results_that_nobody_holds_are_not_computed():
    x = un.asarray([1.0, 2.0])
    with un.counters() as c:
        un.exp(x)
        un.sync()
    assert c["launches"] == 0


def test_pending_work_is_bounded_and_a_long_loop_compiles_only_a_few_pieces():
    with un.EagerContext(max_pending=40), un.counters() as c:
        x = un.asarray(0.0)
        for _ in range(2000):
            x = un.abs(x) + 1
        assert c["launches"] >= 4000 / 40
        assert float(x) == 2000
    assert c["compiles"] <= 4


def test_a_moving_slice_does_not_compile_for_each_offset():
    data = np.arange(200.0).reshape(100, 2)
    x = un.asarray(data)
    with un.counters() as c:
        for i in range(0, 90, 3):
            assert_close(x[i : i + 9 : 2, ::-1].sum(0), data[i : i + 9 : 2, ::-1].sum(0))
    assert c["compiles"] <= 2


def test_a_new_structure_each_step_stops_compiling():
    generator = np.random.default_rng(0)
    ops = [(un.sin, np.sin), (un.cos, np.cos), (un.tanh, np.tanh)]

    def step():
        x, expected = un.asarray(np.full(7, 0.5)), np.full(7, 0.5)
        for choice in generator.integers(3, size=20):
            x, expected = ops[choice][0](x), ops[choice][1](expected)
        assert_close(x, expected, 1e-12)

    for _ in range(8):
        step()
    with un.counters() as c:
        for _ in range(20):
            step()
    assert c["compiles"] == 0

    def fixed(x):
        for _ in range(21):
            x = un.sin(x)
        return x.numpy()

    for _ in range(5):  # the same pieces keep coming, so they become one stretch again
        fixed(np.ones(7))
    with un.counters() as c:
        fixed(np.ones(7))
    assert c["launches"] == 1


@pytest.mark.parametrize("size", [4, 100_000])
def test_host_data_is_copied_when_it_is_handed_over(size):
    array = np.ones(size, np.float32)
    x = un.asarray(array)
    y = x * array
    array[:] = 5
    assert float(y.sum()) == float(x.sum()) == size


def test_a_gradient_uses_host_data_as_it_was(mode):
    w, array = un.Variable(np.ones(3, np.float32)), np.zeros(3, np.float32)
    loss = mode(lambda array: (w * array).sum())
    for value in (1, 2, 3):
        array[:] = value
        with gr.Tape() as tape:
            result = loss(array)
        array[:] = -1
        assert tape.gradient(result, w).tolist() == [value] * 3


def test_an_array_of_the_weights_survives_an_optimizer_step(mode):
    w = un.Variable(np.zeros(1000, np.float32))
    opt = un.optim.SGD([w], lr=1)
    step = mode(lambda: opt.step([-un.ones(1000)]))
    for i in range(4):
        old = w.numpy()
        step()
        assert set(w.tolist()) == {i + 1} and set(old) == {i}


def test_host_data_that_is_used_again_and_again_moves_to_the_device():
    x = un.asarray(np.arange(3.0))
    assert [float(x.sum()) for _ in range(10)] == [3] * 10
    assert isinstance(x.buffer, jax.Array)


def test_old_values_survive_updates_in_place():
    w = un.Variable(np.ones(1000, np.float32))
    kept = []
    for _ in range(12):  # long enough to pass from copying to an executable that does not donate
        kept.append((un.asarray(w), w.numpy()))
        w += 1
        un.sync()
    for i, (tensor, array) in enumerate(kept):
        assert set(tensor.tolist()) == set(array) == {i + 1}


def test_an_overwritten_value_that_nobody_holds_gives_up_its_memory():
    w = un.Variable(np.ones(1000, np.float32))
    addresses = set()
    for _ in range(4):
        w += 1
        addresses.add(w.computed().unsafe_buffer_pointer())
    assert len(addresses) == 1


def test_variables_that_share_a_buffer_stay_apart():
    a = un.Variable(np.ones(5, np.float32))
    b = un.Variable(a)
    a += 1
    b += 2
    assert (a.tolist(), b.tolist()) == ([2] * 5, [3] * 5)


def test_64_bits_are_kept_without_touching_jax():
    assert (un.asarray(np.array([2**33 + 5])) + 1).tolist() == [2**33 + 6]
    assert float(un.asarray(np.float64(0.1)) * 1) == 0.1
    assert jax.numpy.zeros(1).dtype == np.float32


def test_an_error_at_the_call_leaves_the_queue_usable(mode):
    pending = un.ones(2) * 3
    with pytest.raises(ValueError, match=r"add.*\(2,\).*\(3,\).*test_eager\.py"):
        mode(lambda x, y: x + y)(pending, un.ones(3))
    with pytest.raises(TypeError, match=r"bitwise_and.*float32\(2,\).*int64\(3,\)"):
        mode(lambda x, y: x & y)(pending, np.arange(3))
    assert (pending + 1).tolist() == [4, 4]


def test_a_failed_launch_leaves_variables_as_they_were():
    def kernel(x):
        return jax.lax.optimization_barrier(jax.numpy.full(2**47, x[0]))[:2]

    hungry = un.Op("hungry", kernel, internal=True)
    w = un.Variable([1.0, 2.0])
    w += 1
    lost = hungry(w)
    with pytest.raises(RuntimeError, match="memory"):
        un.sync()
    assert w.tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="memory"):
        lost + 1


def test_an_interrupted_compile_loses_nothing(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    w = un.Variable([1.0, 2.0, 3.0])
    w *= un.sqrt(w + 1.0) ** 4
    with monkeypatch.context() as patch:
        patch.setattr("unified.runtime.plan.compile_program", interrupt)
        with pytest.raises(KeyboardInterrupt):
            un.sync()
    assert_close(w.numpy(), np.array([4, 18, 48]))


def test_queued_tensors_are_freed():
    y = un.ones(3) * 2
    reference = weakref.ref(y)
    del y
    gc.collect()
    assert reference() is None


def test_threads_have_their_own_contexts_and_can_use_each_others_tensors():
    results, barrier, shared = {}, threading.Barrier(4), {}

    def work(i):
        for _ in range(20):
            shared[i] = un.asarray(float(i)) * 2
            barrier.wait(30)
            results[i] = float(shared[(i + 1) % 4] + shared[i])
            barrier.wait(30)

    with OpLog() as log:
        threads = [threading.Thread(target=work, args=(i,)) for i in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert results == {0: 2, 1: 6, 2: 10, 3: 6}
    assert log.names == []


def test_a_users_context_sees_every_op_of_a_training_step(mode):
    model = nn.Linear(2, 2)
    opt = optim.SGD(model, lr=0.1)

    @mode
    def step(x):
        with gr.Tape() as tape:
            loss = model(x).sum()
        opt.step(tape.gradient(loss, model))
        return loss

    for _ in range(3):
        with OpLog() as log:
            step(np.ones((1, 2), np.float32))
        assert log.names.count("matmul") == 2
        assert "subtract" in log.names


def test_an_eager_context_inside_a_tape_does_not_cut_the_gradient():
    x = un.Variable(3.0)
    with gr.Tape() as tape, un.EagerContext(fuse=False):
        y = x * x
    assert float(tape.gradient(y, x)) == 6


@given(st.lists(st.tuples(*[st.integers(0, 5)] * 3), max_size=10), st.integers(1, 6))
def test_any_mix_of_ops_writes_and_reads_matches_numpy(actions, max_pending):
    arrays = [np.array([i, 1.0]) for i in range(3)]
    variables, kept = [un.Variable(array) for array in arrays], []
    with un.EagerContext(max_pending=max_pending):
        for action, i, j in actions:
            i, j = i % 3, j % 3
            if action < 2:
                variables[i] += variables[j]
                arrays[i] = arrays[i] + arrays[j]
            elif action == 2:
                variables[i].assign(variables[j])
                arrays[i] = arrays[j]
            elif action < 5:
                kept.append((un.asarray(variables[i]), arrays[i]))
            else:
                assert_close(variables[i], arrays[i])
    for actual, expected in [*kept, *zip(variables, arrays, strict=True)]:
        assert_close(actual, expected)
