"""Makes batches ahead of their use, in a thread or in processes.

A fork after JAX has started can deadlock, so workers are new interpreters. loky starts them without
running the user's script again, and cloudpickle carries classes that only that script defines.
"""

import collections
import itertools
import os
import pickle
import random
import signal
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import cloudpickle
import loky
import numpy as np

from unified.core.cancellation import CancelledError
from unified.core.context import AbstractContext
from unified.core.errors import DTypeError, Error
from unified.core.program import Program
from unified.core.tensor import Tensor
from unified.core.thread import current, in_modes
from unified.core.variable import Variable
from unified.data.sources import Indices, Source
from unified.ops.random import Generator
from unified.random import default_generator


class WorkerError(Error, RuntimeError):
    """A loader's worker died, or raised an error that cannot leave its process."""


class Task(NamedTuple):
    indices: Indices
    key: tuple[int, ...]  # the loader's seed, the epoch, the position; in a cluster, the first row
    modes: tuple[Any, ...]

    def seeds(self) -> list[int]:
        return np.random.SeedSequence(self.key).generate_state(3).tolist()


class _OwnStream(AbstractContext):
    """Gives `un.random` a stream for this batch, so its draws do not depend on who makes it."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._stream: Variable | None = None

    def _own(self, variable: Variable) -> Variable:
        if variable is not default_generator.state:
            return variable
        if self._stream is None:
            self._stream = Generator(self._task.seeds()[0]).state
        return self._stream

    def call(self, program: Program, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.parent.call(program, inputs)

    def read(self, variables: Sequence[Variable]) -> Sequence[Tensor]:
        return self.parent.read(list(map(self._own, variables)))

    def write(
        self, variables: Sequence[Variable], values: Sequence[Tensor], later_checks: int = 0
    ) -> None:
        self.parent.write(list(map(self._own, variables)), values, later_checks)


def make_batch(source: Source, task: Task) -> Any:
    with in_modes(task.modes), _OwnStream(task):
        return source(task.indices)


def in_order(submit: Callable[[Task], Future[Any]], tasks: Iterator[Task], n: int) -> Iterator[Any]:
    """The tasks' results, with `n` more under way while the caller uses one."""
    pending: collections.deque[Future[Any]] = collections.deque()
    try:
        pending += map(submit, itertools.islice(tasks, n))
        while pending:
            _wait(pending[0])
            pending += map(submit, itertools.islice(tasks, 1))
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _wait(future: Future[Any]) -> None:
    if not future.done():
        manager, woken = current.context.cancellation, threading.Event()
        future.add_done_callback(lambda _: woken.set())
        with manager.waking(woken.set):
            manager.check()
            woken.wait()


def in_threads(source: Source, tasks: Iterator[Task], threads: int, ahead: int) -> Iterator[Any]:
    pool = ThreadPoolExecutor(threads, "unified-loader")
    wait = True  # so that two epochs' threads are never in the user's code at once
    try:
        yield from in_order(lambda task: pool.submit(make_batch, source, task), tasks, ahead)
    except (CancelledError, KeyboardInterrupt):
        wait = False
        raise
    finally:
        pool.shutdown(wait and not threading.current_thread().name.startswith("unified-loader"))


class Processes:
    """Workers that start on first use, each with a copy of the data set, and last until `close`."""

    def __init__(self, source: Source, count: int) -> None:
        self._source, self._count, self._size = source, count, len(source)
        self._pool: Any = None
        self._stop: Callable[[], Any] = lambda: None

    def batches(self, tasks: Iterator[Task], ahead: int) -> Iterator[Any]:
        if (size := len(self._source)) != self._size:  # the workers' copies are out of date
            self._size = size
            self.close()
        pool = self._pool or self._start()
        try:
            yield from in_order(lambda task: pool.submit(_work, task), tasks, ahead)
        except loky.BrokenProcessPool as error:
            self.close()
            raise WorkerError(f"a worker of the loader died: {error}") from error

    def _start(self) -> Any:
        try:
            source = cloudpickle.dumps(self._source)
        except Exception as error:
            raise DTypeError(
                f"the data set cannot be sent to workers: {error}; open files and connections on "
                "first use, or use num_workers=0"
            ) from error
        self._pool = loky.ProcessPoolExecutor(
            self._count,
            initializer=_begin,
            initargs=(source, os.getpid()),
            env={"JAX_PLATFORMS": "cpu", "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1")},
        )
        self._stop = weakref.finalize(self, self._pool.shutdown, wait=False, kill_workers=True)
        return self._pool

    def close(self) -> None:
        self._stop()
        self._pool = None


_source: Any = None  # in a worker; bytes until the first task, which can report an error


def _begin(source: bytes, parent: int) -> None:
    global _source
    _source = source
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the training process
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    """A killed parent cannot stop its workers."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _work(task: Task) -> Any:
    global _source
    _, numpy_seed, python_seed = task.seeds()
    np.random.seed(numpy_seed)
    random.seed(python_seed)
    try:
        if isinstance(_source, bytes):
            _source = pickle.loads(_source)
        return make_batch(_source, task)
    except Exception as error:
        try:
            pickle.loads(cloudpickle.dumps(error))
        except Exception:
            raise WorkerError("".join(traceback.format_exception_only(error)).strip()) from error
        raise
