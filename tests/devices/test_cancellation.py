"""Cancelling queued work and waits, from this thread and from another."""

import contextlib
import threading

import numpy as np
import pytest

import unified as un


def test_queued_work_is_dropped_and_variables_go_back(mode):
    read, unread = un.Variable(np.ones(3)), un.Variable(np.ones(3))

    @mode
    def step():
        read.assign(read + 1)
        unread.assign(read * 2)

    with un.CancellationManager() as manager:
        for _ in range(3):
            step()
        un.sync()
        manager.cancel()
        with pytest.raises(un.CancelledError):
            step()
            un.sync()
    assert (read.tolist(), unread.tolist()) == ([4] * 3, [8] * 3)
    step()
    assert read.tolist() == [5] * 3


def test_each_context_has_a_manager_of_its_own():
    earlier = un.ones(2) * 2
    with un.EagerContext() as context:
        x = un.ones(2) * 3
        context.cancellation.cancel()
        for _ in range(2):
            with pytest.raises(un.CancelledError):
                x.numpy()
        context.cancellation.reset()
        assert (earlier * 2).tolist() == [4, 4]
    assert un.current_context().cancellation is not context.cancellation


class Stuck:
    def __init__(self):
        self.released = threading.Event()

    def __len__(self):
        return 4

    def __getitem__(self, index):
        self.released.wait(30)
        return index


@pytest.mark.parametrize("wait", ["get", "put", "loader"])
def test_another_thread_ends_a_wait(wait):
    queue, data = un.Queue("cancelled", 1), Stuck()
    if wait == "put":
        queue.put(1)
    with pytest.raises(un.CancelledError), un.CancellationManager() as manager:
        waking = manager.waking

        @contextlib.contextmanager
        def cancelled_from_afar(wake):
            with waking(wake):
                threading.Timer(0.02, manager.cancel).start()
                yield

        manager.waking = cancelled_from_afar  # so that it comes once the wait has begun
        if wait == "loader":
            next(iter(un.data.Loader(data, prefetch=1)))
        elif wait == "get":
            queue.get(timeout=30)
        else:
            queue.put(2, timeout=30)
    data.released.set()
    assert len(queue) == (wait == "put")
    queue.close()


def test_a_cancelled_loader_keeps_its_place():
    loader = un.data.Loader(np.arange(6), 2)
    with pytest.raises(un.CancelledError), un.CancellationManager() as manager:
        for _ in loader:
            manager.cancel()
    assert loader.state_dict()["position"] == 1
