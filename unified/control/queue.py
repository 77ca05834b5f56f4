"""Named first-in, first-out queues between graphs and the host, or between threads."""

import collections
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from unified.control.effects import as_spec
from unified.control.nests import Flat
from unified.core.context import PYTHON_EFFECT, contexts
from unified.core.convert import from_host
from unified.core.dtypes import NUMBER_KINDS
from unified.core.errors import ArgumentError, DTypeError, Error, ShapeError, TraceError
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.ops.callbacks import CALLBACK
from unified.tracing.context import TracingContext
from unified.tracing.objects import Unguarded


class QueueClosedError(Error, RuntimeError):
    """A put on a closed queue, or a get on one that is closed and empty."""


class QueueTimeoutError(Error, TimeoutError):
    """A queue stayed full or empty for as long as the caller would wait."""


class _Action(NamedTuple):
    method: Callable[..., Sequence[Any]]
    timeout: float | None = None

    def __call__(self, *arrays: Any) -> Sequence[Any]:
        return self.method(self.timeout, *arrays)

    def __repr__(self) -> str:
        return f"{self.method.__self__}.{self.method.__name__[1:]}"  # type: ignore[attr-defined]


_open: dict[str, "Queue"] = {}
_open_lock = threading.Lock()


class Queue(Unguarded):
    """Holds up to `capacity` items. Until it is closed, its name always gives this same queue.

    An item is a tensor or a nest of them. All items have the nest, shapes and dtypes of `spec`, or
    of the first one. `put`, `get` and `close` are effects, so a traced function can hold them.
    """

    name: str
    capacity: int
    _spec: Flat | None
    _items: collections.deque[Sequence[Any]]
    _changed: threading.Condition
    _closed: bool

    def __new__(cls, name: str, capacity: int, spec: Any = None) -> Self:
        if not isinstance(name, str):
            raise DTypeError(f"a queue's name is a string, not {name!r}")
        if not hasattr(capacity, "__index__") or capacity < 1:
            raise ArgumentError(f"a queue's capacity is a positive integer, not {capacity!r}")
        current.context.notify(PYTHON_EFFECT, "opens a queue")
        specs = None if spec is None else Flat(spec, as_spec)
        new = super().__new__(cls)
        new.name, new.capacity, new._spec, new._closed = name, int(capacity), None, False
        new._items, new._changed = collections.deque(), threading.Condition()
        with _open_lock:
            queue: Any = _open.setdefault(name, new)
        if queue.capacity != capacity:
            raise ArgumentError(
                f"{queue} is open with capacity {queue.capacity}, not {capacity}; close it, or "
                "choose another name"
            )
        if specs is not None:
            queue._conforming(specs)
        return queue

    def put(self, item: Any, timeout: float | None = None) -> None:
        """Add a copy of `item`, waiting up to `timeout` seconds for room."""
        action = _Action(self._put, _as_timeout(timeout))
        CALLBACK.apply(*self._conforming(Flat(item)), action=action, results=())

    def get(self, timeout: float | None = None) -> Any:
        """Take the oldest item, waiting up to `timeout` seconds for one. No gradient flows."""
        action = _Action(self._get, _as_timeout(timeout))
        spec = self._spec or self._await_spec(timeout)
        return spec.nested(CALLBACK.apply(action=action, results=tuple(spec.leaves)))

    def close(self) -> None:
        """Refuse new items, wake all who wait, and free the name. The items can still be taken."""
        CALLBACK.apply(action=_Action(self._close), results=())

    def __iter__(self) -> Iterator[Any]:
        """The items as they come, until the queue is closed and empty."""
        current.context.notify(PYTHON_EFFECT, "loops over a queue")
        while True:
            try:
                item = self.get()
            except QueueClosedError:
                return
            yield item

    def __len__(self) -> int:
        current.context.notify(PYTHON_EFFECT, "looks at a queue's length")
        return len(self._items)

    @property
    def closed(self) -> bool:
        current.context.notify(PYTHON_EFFECT, "looks whether a queue is closed")
        return self._closed

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __repr__(self) -> str:
        return f"Queue({self.name!r})"

    def _conforming(self, item: Flat) -> list[Any]:
        """The leaves in the queue's order. The first item or spec decides what the rest must be."""
        with self._changed:
            spec = self._spec = self._spec or item.outline()
            self._changed.notify_all()
        leaves = item.ordered_like(spec)
        if leaves is None:
            raise DTypeError(f"{self} holds items of {spec}, not {item}")
        for i, wanted in enumerate(spec.leaves):
            if type(leaves[i]) in NUMBER_KINDS:
                fits = NUMBER_KINDS[type(leaves[i])] <= wanted.kind
                leaves[i] = from_host(leaves[i], wanted.dtype if fits else None)
            got = leaves[i].spec if isinstance(leaves[i], Tensor) else leaves[i]
            if got is not wanted:
                kind = DTypeError if got.shape == wanted.shape else ShapeError
                raise kind(f"{self} holds items of {spec}, not {item}")
        return leaves

    def _await_spec(self, timeout: float | None) -> Flat:
        if isinstance(contexts()[-1], TracingContext):
            raise TraceError(f"{self} has had no item yet, so tracing its get needs its `spec`")
        with self._changed:
            self._wait(lambda: self._spec is not None, timeout, "empty")
            assert self._spec is not None
            return self._spec

    def _wait(self, ready: Callable[[], bool], timeout: float | None, state: str) -> None:
        manager = current.context.cancellation
        with manager.waking(self._wake):
            done = self._changed.wait_for(
                lambda: manager.cancelled or self._closed or ready(), timeout
            )
        if not done:
            raise QueueTimeoutError(f"{self} is still {state} after {timeout} seconds")
        if not ready():
            raise QueueClosedError(f"{self} is closed")

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _put(self, timeout: float | None, *arrays: Any) -> Sequence[Any]:
        with self._changed:
            self._wait(
                lambda: not self._closed and len(self._items) < self.capacity, timeout, "full"
            )
            self._items.append(arrays)
            self._changed.notify_all()
        return ()

    def _get(self, timeout: float | None) -> Sequence[Any]:
        with self._changed:
            self._wait(lambda: bool(self._items), timeout, "empty")
            self._changed.notify_all()
            return self._items.popleft()

    def _close(self, timeout: None) -> Sequence[Any]:
        with self._changed, _open_lock:
            if not self._closed:
                del _open[self.name]
            self._closed = True
            self._changed.notify_all()
        return ()


def _as_timeout(timeout: Any) -> float | None:
    if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
        raise ArgumentError(f"a timeout is a number of seconds, or None, not {timeout!r}")
    return None if timeout is None or timeout > threading.TIMEOUT_MAX else float(timeout)
