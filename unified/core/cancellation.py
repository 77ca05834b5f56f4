"""Lets one thread stop another's queued work and waits."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, Self

from unified.core.errors import Error
from unified.core.thread import current


class CancelledError(Error, RuntimeError):
    """The work was stopped by `CancellationManager.cancel`."""


class CancellationManager:
    """After `cancel`, the queued ops, loaders and queue waits under it raise `CancelledError`.

    It governs the threads that are inside its `with` block. Elsewhere, the context's own manager
    does, which is `un.current_context().cancellation`. A launch that has started runs to its end.
    """

    def __init__(self) -> None:
        self.cancelled = False
        self._waiting: list[Callable[[], Any]] = []
        self._threads = threading.local()

    def cancel(self) -> None:
        """Any thread may call this. It holds until `reset`."""
        self.cancelled = True
        for wake in self._waiting[:]:
            wake()

    def reset(self) -> None:
        self.cancelled = False

    def check(self) -> None:
        """Raise if this is cancelled."""
        if self.cancelled:
            raise CancelledError("the work was cancelled")

    @contextlib.contextmanager
    def waking(self, wake: Callable[[], Any]) -> Iterator[None]:
        """Around a wait that ends on `cancelled`: `cancel` calls `wake`, and the block raises."""
        self._waiting.append(wake)
        try:
            yield
        finally:
            self._waiting.remove(wake)
        self.check()

    def __enter__(self) -> Self:
        context = current.context
        context.sync()  # earlier work is not ours to cancel
        vars(self._threads).setdefault("outer", []).append(context.cancellation)
        context.cancellation = self
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        try:
            with contextlib.suppress(CancelledError) if kind else contextlib.nullcontext():
                current.context.sync()
        finally:
            current.context.cancellation = self._threads.outer.pop()

    @property
    def entered(self) -> bool:
        """By this thread."""
        return bool(vars(self._threads).get("outer"))
