"""Modules made of other modules, or of parameters."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self

from unified.core.errors import ArgumentError, DTypeError, OutOfRangeError
from unified.core.variable import Variable
from unified.nn.module import Module, as_module
from unified.nn.parameters import Parameter


class _Container(Module):
    """Its items are named by their keys alone, and can be reached as attributes too."""

    _items: dict[str, Any]
    _holds_parameters: ClassVar[bool] = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        container = super().__new__(cls)
        vars(container)["_items"] = {}  # here, so that a subclass need not call __init__ first
        return container

    def _members(self) -> tuple[dict[str, Any], ...]:
        return self._items, vars(self)

    def _checked(self, item: Any) -> Any:
        if self._holds_parameters:
            return item if isinstance(item, Variable) else Parameter(item)
        takes = f"{type(self).__name__} takes layers, one by one, and got"
        if isinstance(item, type):
            raise DTypeError(f"{takes} the class {item.__name__}; write {item.__name__}()")
        if item is not None and not callable(item):
            raise DTypeError(f"{takes} {item!r}" + "; write *layers" * isinstance(item, list))
        return item

    def __getattr__(self, name: str) -> Any:
        items = vars(self)["_items"]
        return items[name] if name in items else self.__getattribute__(name)  # for its error

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._items or (as_module(value) is not None and not self._holds_parameters):
            self._items[name] = self._checked(value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if name in self._items:
            del self._items[name]
        else:
            super().__delattr__(name)

    def __len__(self) -> int:
        return len(self._items)


class _List(_Container):
    def __init__(self, items: Iterable[Any] | None = None) -> None:
        self.extend(() if items is None else items)

    def _key(self, index: int) -> str:
        if not -len(self) <= index < len(self):
            raise OutOfRangeError(f"index {index} is out of range for {len(self)} items")
        return list(self._items)[index]

    def _renumber(self, items: list[Any]) -> None:
        self._items.clear()
        self.extend(items)

    def append(self, item: Any) -> Self:
        key = len(self)
        while str(key) in self._items:  # a slice of a Sequential keeps its numbers
            key += 1
        self._items[str(key)] = self._checked(item)
        return self

    def extend(self, items: Iterable[Any]) -> Self:
        for item in list(items):
            self.append(item)
        return self

    __iadd__ = extend

    def insert(self, index: int, item: Any) -> Self:
        items = list(self)
        items.insert(index, self._checked(item))
        self._renumber(items)
        return self

    def pop(self, index: int = -1) -> Any:
        item = self[index]
        del self[index]
        return item

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return (ParameterList if self._holds_parameters else ModuleList)(list(self)[index])
        return self._items[self._key(index)]

    def __setitem__(self, index: int, item: Any) -> None:
        self._items[self._key(index)] = self._checked(item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._renumber(items)


class _Dict(_Container):
    def __init__(self, items: Any = None) -> None:
        self.update(() if items is None else items)

    def update(self, items: Any) -> None:
        for key, item in dict(items).items():
            self[key] = item

    def keys(self) -> Iterable[str]:
        return self._items.keys()

    def values(self) -> Iterable[Any]:
        return self._items.values()

    def items(self) -> Iterable[tuple[str, Any]]:
        return self._items.items()

    def pop(self, key: str) -> Any:
        return self._items.pop(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __setitem__(self, key: str, item: Any) -> None:
        if not isinstance(key, str) or not key or "." in key:
            raise ArgumentError(f"a key is a name without dots, not {key!r}")
        self._items[key] = self._checked(item)

    def __delitem__(self, key: str) -> None:
        del self._items[key]


class Sequential(_List):
    """Applies its layers in turn. They are named by position, or by a mapping's keys."""

    def __init__(self, *layers: Callable[..., Any] | Mapping[str, Callable[..., Any]]) -> None:
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            self._items.update({name: self._checked(x) for name, x in layers[0].items()})
        else:
            self.extend(layers)

    def forward(self, input: Any) -> Any:
        for layer in self._items.values():
            input = layer(input)
        return input

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Sequential(dict(list(self._items.items())[index]))
        return super().__getitem__(index)


class ModuleList(_List):
    """A list of modules. A plain list works as well."""


class ModuleDict(_Dict):
    """A dict of modules. A plain dict works as well."""


class ParameterList(_List):
    """A list of parameters, which makes one of any array that it is given."""

    _holds_parameters = True


class ParameterDict(_Dict):
    """A dict of parameters, which makes one of any array that it is given."""

    _holds_parameters = True
