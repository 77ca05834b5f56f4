"""Eight threads, which Python switches between as often as it can."""

import queue
import sys
import threading
from concurrent.futures import Future

import numpy as np
import pytest

import gradients as gr
import unified as un
from tests.stress.training import Run, X, flat, states_of
from tests.support import assert_close
from unified import nn, optim

THREADS = 8
both_modes = pytest.mark.parametrize("traced", [False, True], ids=["eager", "traced"])


def together(work):
    """`work(i)` on each thread. They are daemons, so that a hang fails the test and no more."""
    start, futures = threading.Barrier(THREADS), [Future() for _ in range(THREADS)]

    def run(i):
        try:
            start.wait()
            futures[i].set_result(work(i))
        except BaseException as error:
            futures[i].set_exception(error)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for i in range(THREADS):
            threading.Thread(target=run, args=(i,), daemon=True).start()
        return [future.result(100) for future in futures]
    finally:
        sys.setswitchinterval(interval)


@both_modes
def test_each_trains_its_own_model(traced):
    results = together(lambda i: states_of(Run(traced, seed=i), 30))
    for i, states in enumerate(results):
        assert_close(states, states_of(Run(seed=i), 30), 1e-5)


@both_modes
def test_they_share_the_default_generator(traced):
    def work(i):
        model = nn.Sequential(nn.Dropout(), nn.Linear(4, 1), nn.Dropout())
        opt = optim.SGD(model, lr=0.02)

        def step():
            with gr.Tape() as tape:
                loss = (model(X) ** 2).mean()
            opt.step(tape.gradient(loss, model))
            return loss

        step = un.function(step, strict=True) if traced else step
        before = np.abs(model[1].weight.numpy()).sum()
        losses = [float(step()) for _ in range(40)]
        return len(set(losses)) > 20 and np.abs(model[1].weight.numpy()).sum() < before

    assert together(work) == [True] * THREADS


DRAWS = {
    "plain": lambda: un.random.normal(4),
    "initial weights": lambda: nn.Linear(1, 4).bias,
    "dropout": lambda: nn.dropout(un.ones(100)),
    "replayed": un.function(lambda: un.random.normal(4)),
    "in a loop": lambda: un.scan(
        lambda x, _: (x + un.random.normal(4), None), un.zeros(4), length=2
    )[0],
    "in a branch": lambda: un.cond(True, lambda: un.random.normal(4), lambda: un.zeros(4)),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_no_two_draw_the_same_numbers(draw):
    draws = together(lambda i: [draw().numpy().tobytes() for _ in range(50)])
    assert len({x for own in draws for x in own}) == 50 * THREADS


@both_modes
def test_all_call_one_model(traced):
    model = Run().model

    def slope(x):
        return gr.grad(lambda x: model(x).sum())(x)

    shared = un.function(slope, strict=True) if traced else slope
    results = together(lambda i: [shared(un.asarray(X * i)).numpy() for _ in range(30)])
    for i, slopes in enumerate(results):
        assert_close(np.array(slopes), np.array([slope(un.asarray(X * i)).numpy()] * 30))


@both_modes
def test_one_trains_while_the_others_call_the_model_and_read_its_weights(traced):
    twin, run, done = Run(), Run(traced), threading.Event()
    weights, outputs = [], []

    def twice(model):
        return model(X) + model(X)

    for _ in range(61):
        weights.append(flat(twin.model.parameters()))
        outputs.append(twice(twin.model).numpy())
        twin.step()
    predict = un.function(twice, strict=True)

    def work(i):
        seen = []
        if i == 0:
            try:
                for _ in range(60):
                    run.train(*run.batch)
            finally:
                done.set()
        while not done.is_set():
            if i % 2:
                seen.append((weights, flat(run.model.state_dict().values())))
            else:
                seen.append((None, predict(run.model).numpy()))
        return seen

    for known, value in (x for seen in together(work) for x in seen):
        if known:  # a snapshot is of one step
            assert np.abs(np.array(known) - value).max(1).min() < 1e-4
        else:  # a call may meet a later step's weights in a later layer
            assert (np.min(outputs, 0) - 1 < value).all() and (value < np.max(outputs, 0) + 1).all()
    assert_close(flat(run.model.parameters()), weights[60], 1e-4)
    assert_close(predict(run.model).numpy(), outputs[60], 1e-4)


def test_a_write_by_another_thread_is_no_part_of_a_trace():
    w, writes = un.Variable(1.0), iter([2.0, 3.0])

    class Meddler(un.AbstractContext):
        def execute(self, op, inputs, attrs):
            if op.name == "sin" and (value := next(writes, None)):
                thread = threading.Thread(target=w.assign, args=(value,))
                thread.start()
                thread.join()
            return super().execute(op, inputs, attrs)

    fn = un.function(lambda: un.sin(w) + w, strict=True)
    with Meddler():
        fn(), fn()
    w.assign(5.0)
    assert_close(fn(), np.sin(5) + 5)


def test_a_callback_that_assigns_a_variable_is_not_taken_for_another_thread():
    w = un.Variable(1.0)

    @un.function
    def fn():
        before = w * 1
        un.callback(lambda x: (w.assign(x + 1), None)[1], before)
        return w - before

    with pytest.warns(UserWarning, match="a callback has changed"):
        assert [float(fn()) for _ in range(4)] == [1] * 4


@both_modes
def test_queued_tensors_go_round_a_ring(traced):
    boxes = [queue.SimpleQueue() for _ in range(THREADS)]
    add = un.function(lambda x, y: x + y, strict=True) if traced else un.add

    def work(i):
        x, own = un.full((3,), float(i)), un.asarray(1.0)
        for _ in range(5 * THREADS):
            boxes[(i + 1) % THREADS].put(add(x, own) + 1)
            x = boxes[i].get(timeout=60)
        return x

    for i, x in enumerate(together(work)):  # their threads have ended
        assert x.tolist() == [i + 10 * THREADS] * 3
