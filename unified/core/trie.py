"""A trie of the op sequences seen so far. A loop walks the same path each time, so whatever is
worked out for a step (output specs, an executable, a backward pass) is worked out once.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, Generic, Self, TypeVar


class Step:
    """Stands for the whole sequence that ends in it."""

    __slots__ = ("memo", "next", "previous")

    def __init__(self, previous: Self | None = None) -> None:
        self.previous = previous
        self.next: dict[Hashable, Any] = {}  # steps of the same class
        self.memo: dict[Hashable, Any] = {}

    def path(self) -> list[Self]:
        """The steps from the root, which is left out, to this one."""
        steps, step = [], self
        while step.previous is not None:
            steps.append(step)
            step = step.previous
        return steps[::-1]


S = TypeVar("S", bound=Step)


class Trie(Generic[S]):
    """Starts afresh when it has grown past `limit`; walks under way finish on the old steps."""

    def __init__(self, make_root: Callable[[], S], limit: int = 200_000) -> None:
        self._make_root, self._limit = make_root, limit
        self.clear()

    def clear(self) -> None:
        self.root, self._size = self._make_root(), 0

    def grew(self, by: int = 1, length: int = 0) -> None:
        """There is always room for a path of this `length`, with what is worked out for it."""
        self._size += by
        self._limit = max(self._limit, 8 * length)
        if self._size > self._limit:
            self.clear()
