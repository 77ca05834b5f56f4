"""Finds the variables and modules in attributes, and in their lists, tuples and dicts."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from unified.core.variable import Variable
from unified.nn.parameters import Buffer
from unified.tracing.function import Function
from unified.tracing.objects import Unguarded

_PLAIN = {int, float, bool, str, type(None)}


class Memo(Unguarded):
    """A module's last search. It has one for life, so a new search is no change to a trace."""

    contents: Contents | None = None


def _is_module(x: Any) -> bool:
    return hasattr(type(x), "_members")


class Contents:
    """What a module holds, by dotted name, in PyTorch's order: its own variables come first.

    Every eager step asks for a model's parameters. Seeing that no attribute or container has
    changed takes a tenth of the time that a new search does.
    """

    def __init__(self, root: Any) -> None:
        self.variables: dict[str, Variable] = {}  # under each name that it has
        self.modules: dict[str, Any] = {}  # likewise, and without the root
        self.children: dict[str, Any] = {}
        self._views: list[Iterable[Any]] = []
        self._add_module(root, "", (id(root),))
        self._seen = list(chain.from_iterable(self._views))
        self._sizes = list(map(len, self._views))  # type: ignore[arg-type]
        named = unique(self.variables).items()
        self.parameters = {name: x for name, x in named if not isinstance(x, Buffer)}
        self.buffers = {name: x for name, x in named if isinstance(x, Buffer)}

    def is_current(self) -> bool:
        views: list[Any] = self._views
        return self._sizes == list(map(len, views)) and all(
            map(operator.is_, chain.from_iterable(views), self._seen)
        )

    def _items(self, container: Any) -> Iterable[tuple[Any, Any]]:
        if isinstance(container, dict):
            self._views += container.keys(), container.values()
            return container.items()
        if isinstance(container, list):
            self._views.append(container)
        return enumerate(container)

    def _add_module(self, module: Any, prefix: str, ancestors: tuple[int, ...]) -> None:
        groups = module._members()
        members = [item for group in groups for item in self._items(group)]
        ancestors += tuple(map(id, groups))  # a container's items are in one of its attributes
        members.sort(key=lambda x: (not isinstance(x[1], Variable), isinstance(x[1], Buffer)))
        for name, value in members:
            self._add(f"{prefix}{name}", value, ancestors, is_child=not prefix)

    def _add(self, name: str, value: Any, ancestors: tuple[int, ...], is_child: bool) -> None:
        if type(value) in _PLAIN:
            return
        value = unwrapped(value)
        if isinstance(value, Variable):
            self.variables[name] = value
        elif id(value) in ancestors:  # a child may point back to its parent
            return
        elif _is_module(value):
            self.modules[name] = value
            if is_child:
                self.children[name] = value
            self._add_module(value, f"{name}.", (*ancestors, id(value)))
        elif isinstance(value, list | tuple | dict):
            for key, item in self._items(value):
                self._add(f"{name}.{key}", item, (*ancestors, id(value)), is_child)


def unwrapped(x: Any) -> Any:
    """`x`, or what it traces."""
    return x.__wrapped__ if type(x) is Function else x


def unique(named: dict[str, Any]) -> dict[str, Any]:
    """Each value under its first name only."""
    first = {id(value): name for name, value in reversed(named.items())}
    return {name: value for name, value in named.items() if first[id(value)] == name}


def outline(root: Any) -> Iterator[tuple[str, Any]]:
    """Each module, after a label that is indented by its depth and names it within its parent."""
    yield "", root
    parents = [""]
    for name, module in root._contents().modules.items():
        while not name.startswith(parents[-1]):
            parents.pop()
        yield f"{'  ' * len(parents)}{name.removeprefix(parents[-1])}: ", module
        parents.append(f"{name}.")


def replace_variables(value: Any, new: Mapping[Variable, Variable], seen: set[int]) -> Any:
    """`value` with the new variables for the old: changed in place, unless it is a tuple."""
    if isinstance(value, Variable):
        return new.get(value, value)
    if isinstance(value, tuple):
        items = [replace_variables(item, new, seen) for item in value]
        changed = any(map(operator.is_not, items, value))
        return getattr(value, "_make", tuple)(items) if changed else value
    container = vars(unwrapped(value)) if _is_module(unwrapped(value)) else value
    if isinstance(container, list | dict) and id(container) not in seen:
        seen.add(id(container))
        for key, item in container.items() if isinstance(container, dict) else enumerate(container):
            if (replaced := replace_variables(item, new, seen)) is not item:
                container[key] = replaced
    return value
