"""Many small readings of Python state, taken again in a few loops that stay in C."""

import itertools
import operator
from collections.abc import Callable, Collection, Hashable
from typing import Any

import numpy as np

from unified.core.symbolic import FORMULAS

EXACT = frozenset({type(None), bool, int, str, bytes, range, type(Ellipsis)})


def value_key(value: Any) -> Hashable | None:
    """Equal for values that no program can tell apart, so not for 1 and 1.0, or 0.0 and -0.0.

    None for an object that is known by its identity.
    """
    kind: Any = type(value)
    if kind in FORMULAS:
        return kind, value
    if kind is range:  # all empty ones are equal
        return kind, repr(value)
    if kind in EXACT or isinstance(value, np.dtype):
        return kind, value
    if kind is float or kind is complex:
        return kind, repr(value)
    if kind is tuple or kind is slice:
        items = value if kind is tuple else (value.start, value.stop, value.step)
        keys = tuple(map(value_key, items))
        return None if None in keys else (kind, keys)
    return (value.dtype, value.tobytes()) if isinstance(value, np.generic) else None


def same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is tuple and type(b) is tuple:
        return len(a) == len(b) and all(map(same, a, b))
    return (key := value_key(a)) is not None and key == value_key(b)


class _Readings:
    """All the readings that one function takes, as a column for each of its arguments."""

    def __init__(self, read: Callable[..., Any], arity: int) -> None:
        self.read = read
        self.columns: list[list[Any]] = [[] for _ in range(arity)]
        self.expected: list[Any] = []
        self.names: list[str] = []


class Probes:
    """Each probe has a name, which `changed` gives back."""

    def __init__(self) -> None:
        self.count = 0
        self._readings: dict[Callable[..., Any], _Readings] = {}
        self._sized: list[Collection[Any]] = []
        self._lengths: list[int] = []
        self._length_names: list[str] = []
        self._views: list[Collection[Any]] = []
        self._items: list[Any] = []
        self._item_names: list[str] = []

    def value(self, name: str, read: Callable[..., Any], *arguments: Any) -> Any:
        """Expect `read(*arguments)` to stay what it is now, and return that."""
        if read not in self._readings:
            self._readings[read] = _Readings(read, len(arguments))
        readings = self._readings[read]
        for column, argument in zip(readings.columns, arguments, strict=True):
            column.append(argument)
        readings.expected.append(read(*arguments))
        readings.names.append(name)
        self.count += 1
        return readings.expected[-1]

    def length(self, name: str, view: Collection[Any]) -> None:
        self._sized.append(view)
        self._lengths.append(len(view))
        self._length_names.append(name)

    def contents(self, name: str, view: Collection[Any], names: Collection[str] = ()) -> list[Any]:
        """Expect a list, set or dict view to go on holding what it holds now, and return that."""
        items = list(view)
        self.length(name, view)
        self._views.append(view)
        self._items += items
        self._item_names += names or [name] * len(items)
        self.count += len(items)
        return items

    def hold(self) -> bool:
        if list(map(len, self._sized)) != self._lengths:
            return False
        if not all(map(operator.is_, itertools.chain.from_iterable(self._views), self._items)):
            return self._hold_by_value()
        for readings in self._readings.values():
            if not all(map(operator.is_, map(readings.read, *readings.columns), readings.expected)):
                return self._hold_by_value()
        return True

    def _hold_by_value(self) -> bool:
        return self.changed() is None

    def changed(self) -> str | None:
        """The name of a probe that no longer reads the same."""
        groups: list[Any] = [
            (map(group.read, *group.columns), group.expected, group.names)
            for group in self._readings.values()
        ]
        groups.append((map(len, self._sized), self._lengths, self._length_names))
        groups.append((itertools.chain.from_iterable(self._views), self._items, self._item_names))
        for group in groups:
            now, expected, names = list(group[0]), *group[1:]
            for at in itertools.compress(itertools.count(), map(operator.is_not, now, expected)):
                if not same(now[at], expected[at]):
                    return names[at]
        return None
