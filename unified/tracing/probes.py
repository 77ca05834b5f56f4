"""Many small readings of Python state, taken again in a few loops that stay in C."""

from collections.abc import Callable, Collection, Hashable, Iterable
from itertools import chain, compress, count
from operator import is_, is_not
from types import CellType
from typing import Any, NamedTuple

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


class _Readings(NamedTuple):
    """All the readings that one function takes, with a column for each of its arguments."""

    read: Callable[..., Any]
    columns: list[list[Any]]
    expected: list[Any]
    names: list[str]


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
            self._readings[read] = _Readings(read, [[] for _ in arguments], [], [])
        readings = self._readings[read]
        for column, argument in zip(readings.columns, arguments, strict=True):
            column.append(argument)
        readings.expected.append(read(*arguments))
        readings.names.append(name)
        self.count += 1
        return readings.expected[-1]

    def cell(self, name: str, cell: CellType) -> Any:
        if _is_empty(cell):
            return self.value(name, _is_empty, cell)
        return self.value(name, getattr, cell, "cell_contents", None)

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
        try:
            if list(map(len, self._sized)) != self._lengths:
                return False
            identical = all(map(is_, chain.from_iterable(self._views), self._items))
            for read, columns, expected, _ in self._readings.values():
                identical = identical and all(map(is_, map(read, *columns), expected))
            return identical or self.changed() is None
        except ValueError:  # a closure's variable has been deleted
            return False

    def changed(self) -> str | None:
        """The name of a probe that no longer reads the same."""
        groups: list[tuple[Iterable[Any], list[Any], list[str]]] = [
            (map(read, *columns), expected, names)
            for read, columns, expected, names in self._readings.values()
        ]
        groups.append((map(len, self._sized), self._lengths, self._length_names))
        groups.append((chain.from_iterable(self._views), self._items, self._item_names))
        for readings, expected, names in groups:
            now: list[Any] = []
            try:
                now.extend(readings)
            except ValueError:
                return names[len(now)]
            for at in compress(count(), map(is_not, now, expected)):
                if not same(now[at], expected[at]):
                    return names[at]
        return None


def _is_empty(cell: CellType) -> bool:
    return cell == CellType()  # compares no value, as one of the two is empty
