"""Counters for what the library does, and for whatever users want to count beside it."""

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence

from unified.core.errors import ArgumentError

_all: dict[str, "Counter"] = {}
_lock = threading.Lock()


class Counter:
    """A process-wide count for each combination of label values.

    Counters with the same name and labels share their counts.
    """

    def __init__(self, name: str, labels: Sequence[str] | str = ()) -> None:
        self.name = name
        self.labels = (labels,) if isinstance(labels, str) else tuple(labels)
        self._counts: dict[tuple[str, ...], int] = {}
        first = _all.setdefault(name, self)
        if first.labels != self.labels:
            raise ArgumentError(f"counter {name!r} exists, with the labels {first.labels}")
        self._counts = first._counts

    def increment(self, *labels: str, by: int = 1) -> None:
        if len(labels) != len(self.labels):
            raise self._mismatch(labels)
        with _lock:
            self._counts[labels] = self._counts.get(labels, 0) + by

    def value(self, *labels: str) -> int:
        """The count for these label values; with none, the total."""
        if labels and len(labels) != len(self.labels):
            raise self._mismatch(labels)
        with _lock:
            return self._counts.get(labels, 0) if labels else sum(self._counts.values())

    def _mismatch(self, labels: tuple[str, ...]) -> ArgumentError:
        return ArgumentError(f"counter {self.name!r} has the labels {self.labels}, got {labels}")


class Growth(Mapping[str, int]):
    """How much each counter has grown since this was made, until `stop`."""

    def __init__(self) -> None:
        self._start = _totals()
        self._end: dict[str, int] | None = None

    def stop(self) -> None:
        self._end = _totals()

    def __getitem__(self, name: str) -> int:
        return (self._end or _totals())[name] - self._start.get(name, 0)

    def __iter__(self) -> Iterator[str]:
        return iter(self._end or _totals())

    def __len__(self) -> int:
        return len(self._end or _all)

    def __repr__(self) -> str:
        return repr(dict(self))


def _totals() -> dict[str, int]:
    return {name: counter.value() for name, counter in list(_all.items())}


@contextlib.contextmanager
def counters() -> Iterator[Growth]:
    """`with un.counters() as c:` gives `c["compiles"]`, `c["launches"]`, `c["traces"]` and more."""
    growth = Growth()
    try:
        yield growth
    finally:
        growth.stop()


COMPILES = Counter("compiles")
LOADS = Counter("loads")  # of executables from the cache on disk
LAUNCHES = Counter("launches")
TRACES = Counter("traces")
