"""Ctrl-C at any point leaves a step done or not done, and the thread as it was."""

import _thread
import collections
import contextlib
import functools
import gc
import os
import random
import signal
import sys
import threading

import jax
import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.stress.training import Run, states_of
from tests.support import assert_close
from unified.core.errors import LIBRARY_FOLDERS
from unified.core.thread import current

# Python drops an exception that comes up in a weak reference's callback.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


class AlarmError(Exception):
    """What a signal handler for a time-out would raise."""


@pytest.fixture(params=[KeyboardInterrupt, AlarmError])
def error(request):
    def handler(*event):
        raise request.param

    previous = signal.signal(signal.SIGINT, handler)
    yield request.param
    signal.signal(signal.SIGINT, previous)


def interrupted(call, at, error=KeyboardInterrupt):
    """Calls it, with a signal at this line, call or return of the library's. Gives their number.

    The signal is only made pending, so it is raised where Python would raise a real one.
    """
    count, pending = 0, collections.defaultdict(_thread.interrupt_main)

    def trace(frame, event, argument):
        nonlocal count
        if not frame.f_code.co_filename.startswith(LIBRARY_FOLDERS):
            return None
        count += 1
        if count != at:
            return trace
        sys.settrace(None)
        return pending[0]  # after a call, Python would look for signals here

    before = dict(vars(current)), sys.getprofile(), signal.getsignal(signal.SIGINT)
    with jax.enable_x64(False):  # JAX's own blocks can be left open
        try:
            sys.settrace(trace)
            call()
            sys.settrace(None)
        except error:
            pass
    assert (vars(current), sys.getprofile(), signal.getsignal(signal.SIGINT)) == before
    return count


def check(run, states):
    assert_close(run.state(), states[run.steps], 1e-4)


def rewind(run):
    """Back to the start, so that every attempt is at the same step."""
    saved = [(x, x.numpy()) for x in variables_of(run)]
    return lambda: [x.assign(value) for x, value in saved]


def variables_of(run):
    (group,) = run.opt.param_groups
    moments = [x for column in group.state.values() for x in column]
    return [*run.model.parameters(), *moments, group.counts, run.opt.steps]


@pytest.mark.parametrize("traced", [False, True])
def test_at_every_point_of_a_step(traced, error):
    states, run = states_of(Run(), 42), Run(traced)
    for _ in range(40):
        run.step()
    start = rewind(run)
    points, outcomes = interrupted(run.step, None), set()
    for at in range(1, points + 1):
        start()
        interrupted(run.step, at, error)
        if at % 2:  # or else the next step meets what was left in the queue
            check(run, states)
        outcomes.add(done := run.steps)
        run.step()
        assert run.steps == done + 1
        check(run, states)
    assert outcomes == {40, 41}


@pytest.mark.parametrize("earlier_calls", [0, 1, 2], ids=["trace", "confirmation", "first replay"])
def test_while_a_function_is_traced(earlier_calls):
    states = states_of(Run(), 7)

    def attempt(at):
        run = Run(traced=True)
        for _ in range(earlier_calls):
            run.step()
        points = interrupted(run.step, at)
        check(run, states)
        for _ in range(3):
            run.step()
        with un.counters() as counts:
            run.step()
        assert (counts["traces"], counts["launches"]) == (0, 1)
        check(run, states)
        return points

    attempt(None)
    for at in random.Random(0).sample(range(attempt(None)), 15):
        attempt(at)


def test_ops_after_an_interrupted_flush_are_computed():
    x = un.asarray([1.0, 2.0])

    def attempt(at):
        y = x * 2
        points = interrupted(y.numpy, at)
        assert (y + x).tolist() == [3, 6]
        return points

    attempt(None)
    for at in range(attempt(None)):
        attempt(at)


def _in_blocks(x):
    with un.autocast(un.bfloat16), un.default_dtype(un.float64), un.device("cpu:0"):
        return x


BLOCKS = {
    "settings": _in_blocks,
    "grad": gr.grad(lambda x: un.sin(x).sum()),
    "jvp": lambda x: gr.jvp(un.sin, (x,), (x,))[1],
    "vmap": un.vmap(un.sin),
    "cond": lambda x: un.cond(x[0] > 0, un.sin, un.cos, x),
    "callback": lambda x: un.callback(len, x) or x,
    "graph": lambda x: un.function(un.sin).graph(x)(x),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_no_block_stays_open(name):
    call = functools.partial(BLOCKS[name], un.asarray([1.0, 2.0]))
    expected = call().numpy()
    points = interrupted(call, None)
    for at in range(0, points, 1 + points // 400):
        interrupted(call, at)
        assert_close(call().numpy(), expected)


def test_an_op_that_cannot_join_the_queue_leaves_nothing_in_it():
    x, y = un.asarray([1.0, 2.0, 3.0]), un.asarray(5.0)
    assert [float(x[0]), float(x[1])] == [1, 2]  # from now on, the offset is an input
    for at in range(interrupted(lambda: x[2], None)):
        un.sync()
        interrupted(lambda: x[2], at)
        assert_close(y * 2 + x, [11.0, 12, 13])


def test_a_tape_that_cannot_start_is_not_left_open():
    class Failing(un.AbstractContext):
        def cut(self):
            raise AlarmError

    with Failing() as outer:
        with pytest.raises(AlarmError), gr.Tape():
            pass
        assert un.current_context() is outer


@pytest.mark.parametrize("traced", [False, True])
def test_a_real_signal_during_a_launch(traced, request):
    """Nearly all of these steps' time is in the launch, which has taken the old weights."""
    run, twin = (Run(x, width=512, rows=512) for x in (traced, False))
    for _ in range(3):  # tracing frees programs, and Python drops a signal in their callbacks
        run.step()
    gc.disable()  # a signal that meets a collection is dropped in JAX's callback
    request.addfinalizer(gc.enable)
    delays = random.Random(0)
    with jax.enable_x64(False):
        while run.steps < 150:
            timer = threading.Timer(delays.random() / 200, os.kill, (os.getpid(), signal.SIGINT))
            with pytest.raises(KeyboardInterrupt):
                timer.start()
                while run.steps < 5000:
                    run.step()
            timer.join()
            assert np.isfinite(run.state()).all()
    assert_close(run.state(), states_of(twin, run.steps)[-1], 1e-4)


@pytest.mark.parametrize("tracing", [1, 2], ids=["for its shape", "to compile it"])
def test_a_signal_is_not_swallowed_while_jax_traces(tracing):
    calls = []

    def kernel(x):
        calls.append(x)
        with contextlib.suppress(BaseException):  # as `lax.broadcast_shapes` does
            if len(calls) == tracing:
                signal.raise_signal(signal.SIGINT)
        return x + 1

    op, x = un.define_op(f"swallowing{tracing}", kernel), un.asarray([1.0])
    with pytest.raises(KeyboardInterrupt):
        op(x).item()
    with un.counters() as counts:
        assert op(x).item() == 2
    assert counts["compiles"] == 2 - tracing  # one that was finished is kept


def test_a_third_signal_stops_a_kernel_that_hangs():
    signals = []

    def kernel(x):
        for _ in range(10):
            signals.append(signal.raise_signal(signal.SIGINT))

    with pytest.raises(KeyboardInterrupt):
        un.define_op("hanging", kernel)(un.asarray([1.0]))
    assert len(signals) == 2
