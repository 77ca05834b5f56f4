"""Effects happen on every call, once, and in order."""

import functools
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradients as gr
import unified as un

SCALAR = un.TensorSpec((), un.float32)


def lines(capsys):
    return capsys.readouterr().out.splitlines()


def test_prints_are_neither_dropped_nor_merged_nor_moved(mode, capsys):
    w = un.Variable(0)

    @mode
    def fn(x):
        un.print("w", w)
        w.assign(w + 1)
        un.print({"twice": 2 * x, "name": "x"}, w, sep="|")
        un.print("same")
        un.print("same")

    for i in range(4):
        fn(un.asarray([i, 2**40]))
        twice = np.array([2 * i, 2**41])
        assert lines(capsys) == [
            f"w {i}",
            f"{{'twice': {twice}, 'name': 'x'}}|{i + 1}",
            *["same"] * 2,
        ]


def test_a_callback_gets_and_gives_exact_values_on_the_callers_thread(run):
    def successor(pair):
        assert threading.current_thread() is threading.main_thread()
        return {"b": pair["b"] + 1, "a": pair["a"] * 3}

    specs = {"a": un.TensorSpec((), un.float64), "b": un.TensorSpec((1,), un.int64)}
    pair = {"a": un.asarray(0.1, un.float64), "b": un.asarray([2**53])}
    result = run(lambda pair: un.callback(successor, pair, result=specs), pair)
    assert (result["a"].item(), result["b"].item()) == (0.1 * 3, 2**53 + 1)


@pytest.mark.parametrize("style", ["method", "lambda", "partial", "named"])
def test_a_function_that_logs_by_callback_is_replayed(mode, style):
    log = []

    def named(x):
        log.append(x)

    functions = {
        "method": lambda x: un.callback(log.append, x),
        "lambda": lambda x: un.callback(lambda y: log.append(y), x),
        "partial": lambda x: un.callback(functools.partial(named), x),
        "named": lambda x: un.callback(named, x),
    }
    fn = mode(functions[style])
    for i in range(5):
        fn(un.asarray(i))
    assert log == [0, 1, 2, 3, 4]


def test_a_callback_sees_the_python_variables_that_it_would_eagerly(mode, capsys):
    outer = "a"

    @mode
    def fn(x):
        for i in range(2):
            un.callback(lambda y: print(outer, i, y), x)  # noqa: B023

    for outer in "aaabbb":
        fn(un.asarray(7))
        assert lines(capsys) == [f"{outer} 0 7", f"{outer} 1 7"]


def test_two_callbacks_from_one_factory_keep_their_own_state():
    def counter():
        count = 0

        def tick():
            nonlocal count
            count += 1
            return count

        return lambda: un.scan(lambda *_: (None, un.callback(tick, result=SCALAR)), None, length=2)

    assert [counter()()[1].tolist() for _ in range(2)] == [[1, 2], [1, 2]]


def test_an_error_reaches_the_caller_as_itself_and_only_earlier_writes_stay(mode, capsys):
    before, after, error = un.Variable(0), un.Variable(0), KeyError("mine")

    def inspect(x):
        print(before.item(), after.item())
        if x:
            raise error

    @mode
    def fn(x):
        before.assign(before + 1)
        un.callback(inspect, x)
        after.assign(after + 1)

    for _ in range(3):
        fn(un.asarray(False))
    with pytest.raises(KeyError) as raised:
        fn(un.asarray(True))
    fn(un.asarray(False))
    assert raised.value is error
    assert lines(capsys) == ["1 0", "2 1", "3 2", "4 3", "5 3"]


def test_no_effect_follows_a_failed_check(mode, capsys):
    table = un.ones(3)

    @mode
    def fn(indices):
        def step(_, i):
            un.print(i)
            return None, table[i + 0]

        un.scan(step, None, indices)
        table[indices[0] * 2]
        un.print("end")

    for _ in range(3):
        fn(un.asarray([0, 1, 2]))
        assert lines(capsys) == ["0", "1", "2", "end"]
    for indices, shown in [([0, 5, 1], ["0", "5"]), ([2, 1, 0], ["2", "1", "0"])]:
        with pytest.raises(IndexError):
            fn(un.asarray(indices))
        assert lines(capsys) == shown


def test_check_raises_at_the_call_and_drops_later_writes(mode):
    before, after = un.Variable(0), un.Variable(0)

    @mode
    def fn(x):
        before.assign(before + 1)
        un.check(un.isfinite(1 / x), "not finite")
        after.assign(after + 1)

    for _ in range(3):
        fn(un.asarray([1.0, 2.0]))
    with pytest.raises(un.CheckError, match=r"not finite.*test_effects\.py"):
        fn(un.asarray([1.0, 0.0]))
    assert (before.item(), after.item()) == (4, 3)


def noisy(y):
    un.print("step")
    return y * y


LOOPS = {
    "none": lambda x: noisy(noisy(x)),
    "checkpoint": lambda x: gr.checkpoint(noisy)(noisy(x)),
    "scan": lambda x: un.scan(lambda y, _: (noisy(y), None), x, length=2)[0],
    "bounded": lambda x: un.while_loop(lambda y: y < 10, noisy, x, 3),
    "unbounded": lambda x: un.while_loop(lambda y: y < 10, noisy, x),
    "cond in unbounded": lambda x: un.while_loop(
        lambda y: y < 10, lambda y: un.cond(y > 0, noisy, un.positive, y), x
    ),
    "cond in scan": lambda x: un.scan(
        lambda y, go: (un.cond(go, noisy, un.positive, y), None), x, un.asarray([True, False, True])
    )[0],
}


@pytest.mark.parametrize("loop", LOOPS)
def test_effects_happen_once_under_tapes_and_in_forward_mode(loop, capsys):
    second = un.function(gr.grad(gr.grad(LOOPS[loop])), strict=True)
    assert [second(un.asarray(2.0)).item() for _ in range(3)] == [48] * 3
    assert gr.jvp(LOOPS[loop], (2.0,), (1.0,))[1].item() == 32
    assert lines(capsys) == ["step"] * 8


def test_a_gradient_uses_the_values_that_the_host_gave():
    def product(x, max_steps):
        def step(y):
            return y * un.callback(next_factor, result=SCALAR)

        next_factor = iter([2, 3, 4]).__next__
        return un.while_loop(lambda y: y < 20, step, x, max_steps)

    assert gr.grad(product)(1.0, 5).item() == 24
    with pytest.raises(un.GradientError, match="max_steps"):
        gr.grad(product)(1.0, None)


def test_under_vmap_each_example_has_its_effects_and_only_on_its_own_path(capsys):
    def fn(x):
        un.print("once")
        un.cond(x > 1, lambda: un.print("large", x), lambda: None)
        un.while_loop(lambda i: i < x, lambda i: (un.print(i, "of", x), i + 1)[1], 0)
        return un.callback(np.negative, x, result=SCALAR)

    assert un.vmap(fn)(un.asarray([1, 2])).tolist() == [-1, -2]
    assert lines(capsys) == ["once", "large 2", "0 of 1", "0 of 2", "1 of 2"]


def test_a_callback_may_use_tensors_and_no_tape_sees_it():
    w = un.Variable(3.0)
    with gr.Tape() as tape:
        y = w * un.callback(lambda x: w * x, w, result=SCALAR)
    assert (y.item(), tape.gradient(y, w).item()) == (27, 9)


def test_a_graph_has_its_effects_when_it_runs_not_when_it_is_traced(capsys):
    graph = un.function(lambda x: un.print(x)).graph(un.asarray(0))
    assert lines(capsys) == []
    graph(1), graph(2)
    assert lines(capsys) == ["1", "2"]


@pytest.fixture
def queue():
    queue = un.Queue("numbers", 2)
    yield queue
    queue.close()


def test_a_graph_drains_one_queue_and_feeds_another(mode, queue):
    results = un.Queue("results", 1)

    @mode
    def step():
        first, second = queue.get(timeout=30), queue.get(timeout=30)
        results.put(first["x"] - 2 * second["x"], timeout=30)

    def produce():
        for i in range(10):
            un.Queue("numbers", 2).put({"x": un.asarray(2**40) + i}, timeout=30)
        queue.close()

    with ThreadPoolExecutor(2) as pool:
        produced, taken = pool.submit(produce), pool.submit(lambda: [int(x) for x in results])
        try:
            for _ in range(5):
                step()
            with pytest.raises(un.QueueClosedError, match="numbers"):
                step()
        finally:
            results.close()
        produced.result()
        assert taken.result() == [-(2**40) - i - 2 for i in range(0, 10, 2)]


def test_a_thread_that_waits_does_not_keep_others_from_its_tensors(mode, queue):
    w, started = un.Variable(0), un.Queue("started", 1)
    queue.put(0), queue.get()

    @mode
    def step():
        w.assign(w + 1)
        started.put(True)
        return queue.get(timeout=30)

    def answer():
        for _ in started:
            queue.put(w * 10)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(answer)
        try:
            assert [step().item() for _ in range(4)] == [10, 20, 30, 40]
        finally:
            started.close()


def test_a_full_or_empty_queue_times_out_and_loses_nothing(queue):
    with pytest.raises(TimeoutError, match="empty"):
        queue.get(timeout=0)
    item = np.array([1, 2])
    queue.put(item), queue.put(2 * item)
    item[:] = 0
    with pytest.raises(un.QueueTimeoutError, match="full"):
        queue.put(item, timeout=0.01)
    assert len(queue) == 2
    queue.close()
    with pytest.raises(un.QueueClosedError):
        queue.put(item)
    assert [x.tolist() for x in queue] == [[1, 2], [2, 4]]


def test_closing_wakes_those_who_wait_and_frees_the_name(queue):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(queue.get, timeout=90)
        queue.close()
        assert isinstance(waiting.exception(timeout=60), un.QueueClosedError)
    successor = un.Queue("numbers", 5)
    queue.close()
    assert (queue.closed, un.Queue("numbers", 5) is successor) == (True, True)
    successor.close()


def test_a_loop_takes_an_item_at_each_step(queue):
    un.Queue("numbers", 2, SCALAR)
    graph = un.function(lambda: un.scan(lambda *_: (None, queue.get()), None, length=2)[1]).graph()
    queue.put(1), queue.put(2)
    assert graph().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda q: un.callback(3), TypeError, "needs a function"),
        (lambda q: un.callback(int, result=(2,)), TypeError, "TensorSpec"),
        (lambda q: un.callback(lambda: np.ones(2), result=SCALAR), ValueError, "float64(2,)"),
        (lambda q: un.callback(lambda: None, result=SCALAR), TypeError, "returned None"),
        (lambda q: un.callback(lambda: 1j, result=SCALAR), TypeError, "complex128()"),
        (lambda q: un.check(un.ones(2), "ones"), TypeError, "compare"),
        (lambda q: un.Queue("numbers", 3), ValueError, "open with capacity 2"),
        (lambda q: un.Queue("none", 0), ValueError, "positive"),
        (lambda q: q.get(timeout=-1), ValueError, "seconds"),
        (lambda q: (q.put(1.0), q.put(un.ones(2))), ValueError, "of float32(), not float32(2,)"),
        (lambda q: (q.put(1), q.put(0.5)), TypeError, "of int64(), not float32()"),
        (lambda q: (q.put(1), q.put((1, 2))), TypeError, "not (int64(), int64())"),
        (lambda q: un.cond(True, q.get, q.get), RuntimeError, "needs its `spec`"),
    ],
)
def test_bad_input_says_what_is_wrong(queue, call, kind, message):
    with pytest.raises(kind, match=re.escape(message)) as raised:
        call(queue)
    assert isinstance(raised.value, un.Error)
