"""Names the parts of a state: any nest of modules, optimizers, loaders, tensors and numbers."""

import copy
import dataclasses
import types
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import numpy as np

from unified.core.errors import ArgumentError, DTypeError
from unified.core.nest import MAX_DEPTH
from unified.nn.module import Module, as_module
from unified.ops.random import Generator


@dataclasses.dataclass
class _NumPyStream:
    generator: np.random.Generator

    def state_dict(self) -> Any:
        return self.generator.bit_generator.state

    def load_state_dict(self, state: Any) -> None:
        self.generator.bit_generator.state = state


def is_stateful(x: Any) -> bool:
    """Optimizers, loaders and users' objects. Modules and generators count as their variables."""
    return hasattr(x, "state_dict") and hasattr(x, "load_state_dict")


def is_plain(x: Any, depth: int = 0) -> bool:
    """Whether JSON holds it exactly. Such a list is one value, so it may be of any length."""
    if type(x) is list or (depth and type(x) is dict and all(type(key) is str for key in x)):
        items = x.values() if isinstance(x, dict) else x
        return depth < MAX_DEPTH and all(is_plain(item, depth + 1) for item in items)
    return x is None or isinstance(x, bool | int | float | str)


def joined(prefix: str, key: Any) -> str:
    return f"{prefix}.{key}" if prefix else str(key)


def map_parts(
    function: Callable[[str, Any], Any],
    node: Any,
    name: str = "",
    in_place: bool = False,
    depth: int = 0,
) -> Any:
    """`node` with `function(dotted name, part)` for each array, plain value and stateful object."""
    if depth == MAX_DEPTH:
        raise ArgumentError(f"the state is nested over {MAX_DEPTH} deep, or contains itself")
    if (module := as_module(node)) is not None:
        for key, member in (module.variable_dict() | _generators_in(module)).items():
            map_parts(function, member, joined(name, key))
    elif isinstance(node, Generator):
        function(joined(name, "state"), node.state)
    elif isinstance(node, np.random.Generator):
        function(name, _NumPyStream(node))
    elif is_plain(node) or isinstance(node, complex) or hasattr(node, "__array__"):
        return function(name or "value", node)
    elif is_stateful(node):
        function(name, node)
    else:
        for key in _keys(node, name):
            old = node[key] if isinstance(node, Mapping) or type(key) is int else getattr(node, key)
            if (new := map_parts(function, old, joined(name, key), in_place, depth + 1)) is not old:
                node = _with(node if in_place else copy.copy(node), key, new)
    return node


def _generators_in(module: Module) -> dict[str, Any]:
    return {
        joined(path, key): value
        for path, inner in module.named_modules()
        for key, value in vars(inner).items()
        if isinstance(value, Generator | np.random.Generator)
    }


def _keys(node: Any, name: str) -> list[Any]:
    if isinstance(node, Mapping):
        return list(node)
    if isinstance(node, list | tuple):
        return list(getattr(node, "_fields", range(len(node))))
    if dataclasses.is_dataclass(node):
        return [field.name for field in dataclasses.fields(node)]
    if isinstance(node, types.SimpleNamespace):
        return list(vars(node))
    raise DTypeError(
        f"{name or 'the state'} is a {type(node).__name__}, which a file cannot hold; leave it "
        "out, or give it state_dict and load_state_dict"
    )


def _with(node: Any, key: Any, value: Any) -> Any:
    """`node` with this entry; a new one only if its kind cannot change."""
    if isinstance(node, MutableMapping | list):
        node[key] = value
    elif isinstance(node, Mapping):
        return {**node, key: value}
    elif isinstance(node, tuple):
        if isinstance(key, int):
            return (*node[:key], value, *node[key + 1 :])
        return node._replace(**{key: value})  # type: ignore[attr-defined]
    else:
        object.__setattr__(node, key, value)
    return node


def parts_of(state: Any, prefix: str = "") -> list[tuple[str, Any]]:
    """What `map_parts` visits."""
    parts: list[tuple[str, Any]] = []

    def collect(name: str, part: Any) -> Any:
        parts.append((name, part))
        return part

    map_parts(collect, state, prefix)
    return parts


def leaves_of(state: Any, prefix: str = "") -> dict[str, Any]:
    """Every array and plain value by dotted name, with those inside each stateful object."""
    leaves: dict[str, Any] = {}
    for name, part in parts_of(state, prefix):
        inner = leaves_of(part.state_dict(), name) if is_stateful(part) else {name: part}
        if twice := [key for key in inner if key in leaves]:
            raise ArgumentError(f"two parts of the state are named {twice[0]!r}; rename one")
        leaves |= inner
    return leaves
