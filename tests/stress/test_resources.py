"""Errors in the user's code, too little memory, long runs, and the end of the process."""

import functools
import gc
import inspect
import sys

import jax
import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.stress.training import Run, run_python, states_of
from tests.support import assert_close

HUGE = (1 << 23, 1 << 23)


@pytest.mark.parametrize("traced", [False, True])
def test_an_error_at_any_op_leaves_the_step_undone(traced):
    class Failing(un.AbstractContext):
        def __init__(self, at):
            self.left = at

        def execute(self, op, inputs, attrs):
            self.left -= 1
            if not self.left:
                raise ZeroDivisionError
            return super().execute(op, inputs, attrs)

    states, run = states_of(Run(), 60), Run(traced)
    with Failing(0) as counter:
        run.step()
    for at in range(1, -counter.left, -counter.left // 25):
        done = run.steps
        with pytest.raises(ZeroDivisionError), Failing(at):
            run.step()
        assert_close(run.state(), states[done], 1e-4)
        run.step()
        assert_close(run.state(), states[done + 1], 1e-4)


def test_an_allocation_that_cannot_succeed_loses_no_variable(mode):
    w = un.Variable([1.0, 2.0])

    @mode
    def step(shape):
        large = un.broadcast_to(w[0], shape) * 2
        w.assign(w + 1)
        return large

    for _ in range(3):
        with pytest.raises(un.OutOfMemoryError):
            step(HUGE).numpy()
        assert w.tolist() == [1, 2]
    assert step((1,)).tolist() == [2] and w.tolist() == [2, 3]


@pytest.mark.parametrize("make", [un.zeros, un.random.normal, lambda x: un.Variable(un.ones(x))])
def test_a_huge_tensor_raises_a_memory_error(make):
    with pytest.raises(MemoryError):
        make(HUGE).numpy()
    assert float(un.random.uniform()) < 1


@pytest.mark.parametrize("logging", [False, True])
@pytest.mark.parametrize("traced", [False, True])
def test_a_long_run_keeps_nothing(traced, logging):
    run = Run(traced)

    def held_after(steps):
        for i in range(steps):
            run.opt.lr = 1e-3 / (i + 1)
            loss = run.train(*run.batch)
            if logging:
                float(loss)
        un.sync()
        gc.collect()
        return np.array([sys.getallocatedblocks(), len(jax.live_arrays())])

    before = held_after(100)
    with un.counters() as counts:
        blocks, arrays = held_after(3000) - before
    assert blocks < 1500 and arrays <= 0 and counts["compiles"] == 0


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_executables_are_dropped_before_memory_mappings_run_out():
    source = """
from tests.stress.training import Run, states_of
from unified.runtime import mappings

run = Run(traced=True)
expected = states_of(Run(), 8)[-1]
for _ in range(4):
    run.step()
allowed = mappings.in_use() + 100
mappings.limit, mappings._OPS_BETWEEN_COUNTS = lambda: allowed * 4 // 3, 1
counts = []
for rows in range(10, 18):
    Run(rows=rows).step()
    counts.append(mappings.in_use())
print(max(counts) < allowed + 150, counts != sorted(counts))
print((states_of(run, 4)[-1] == expected).all())
"""
    assert run_python("-c", source).split() == ["True"] * 3


def test_every_memoised_function_has_a_bound():
    ours = [
        x
        for x in gc.get_objects()
        if type(x) is type(functools.cache(len))
        and str(x.__module__).startswith((un.__name__, gr.__name__))
    ]
    keyed = [x for x in ours if inspect.signature(x).parameters]
    unbounded = {x.__name__ for x in keyed if x.cache_parameters()["maxsize"] is None}
    assert len(ours) > 20 and unbounded == {"processor"}  # it has an entry for each device


def test_a_process_ends_with_work_queued_and_workers_running():
    source = """
import numpy as np, unified as un

class Squares:
    def __len__(self): return 1000
    def __getitem__(self, i): return np.float32(i * i)

processes = iter(un.data.Loader(Squares(), batch_size=3, num_workers=1))
threads = iter(un.data.Loader(Squares(), batch_size=3, prefetch=2))
print(un.asarray(next(processes)).tolist(), un.asarray(next(threads)).tolist())
w = un.Variable(1.0)
un.sync()
w += un.sin(w)
"""
    assert run_python("-c", source) == "[0.0, 1.0, 4.0] [0.0, 1.0, 4.0]\n"


def test_importing_and_training_change_no_jax_setting_that_affects_results():
    source = """
import jax
before = dict(jax.config.values)
from tests.stress.training import Run
Run().step()
print([name for name, value in before.items() if jax.config.values[name] != value])
print(jax.numpy.arange(2).dtype)
"""
    assert run_python("-c", source) == "['jax_cpu_enable_async_dispatch']\nint32\n"
