"""Modules made of other modules."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from unified.core.errors import DTypeError
from unified.nn.module import Module


class Sequential(Module):
    """Applies its layers in turn. They are named by position, or by a mapping's keys."""

    def __init__(self, *layers: Any) -> None:
        named = len(layers) == 1 and isinstance(layers[0], Mapping)
        self._layers: dict[str, Callable[..., Any]] = {}
        for name, layer in layers[0].items() if named else enumerate(layers):
            self._add(str(name), layer)

    def _add(self, name: str, layer: Any) -> None:
        if not callable(layer) or isinstance(layer, type):
            raise DTypeError(f"Sequential takes layers, one by one, and got {layer!r}")
        self._layers[name] = layer

    def _members(self) -> Iterable[tuple[Any, Any]]:
        own = [item for item in vars(self).items() if item[0] != "_layers"]
        return [*self._layers.items(), *own]

    def forward(self, x: Any) -> Any:
        for layer in self._layers.values():
            x = layer(x)
        return x

    def append(self, layer: Callable[..., Any]) -> Self:
        self._add(str(len(self)), layer)
        return self

    def __len__(self) -> int:
        return len(self._layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._layers.values())

    def __getitem__(self, index: int | slice) -> Any:
        items = list(self._layers.items())
        return Sequential(dict(items[index])) if isinstance(index, slice) else items[index][1]

    def __setitem__(self, index: int, layer: Callable[..., Any]) -> None:
        self._add(list(self._layers)[index], layer)
