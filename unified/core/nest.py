"""Takes a function's arguments and results apart, and puts them together again as they were.

`jax.tree_util` sorts a dict's keys and does not open dataclasses, and either would make a traced
function differ from the plain one.
"""

import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, TypeAlias

import jax

from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.core.variable import Variable

Structure: TypeAlias = (
    tuple[Any, Hashable, tuple[Any, ...]] | None
)  # kind, keys, children; or a leaf

MAX_DEPTH = 200
_TENSORS = {Tensor, Variable}


def flatten(nest: Any) -> tuple[list[Any], Structure]:
    if type(nest) is Tensor:
        return [nest], None
    leaves: list[Any] = []
    return leaves, _flatten(nest, leaves, 0)


def _flatten(nest: Any, leaves: list[Any], depth: int) -> Structure:
    kind: Any = type(nest)
    keys: Any = None
    if kind is tuple or kind is list:
        if _TENSORS.issuperset(map(type, nest)):
            leaves += nest
            return kind, keys, (None,) * len(nest)
        children = nest
    elif kind is dict:
        keys, children = tuple([(key, type(key)) for key in nest]), nest.values()
    elif nest is not None and jax.tree_util.is_tree_node(kind):
        children, keys = jax.tree.flatten(nest, lambda child: child is not nest)
        kind = jax.tree_util.PyTreeDef
    elif dataclasses.is_dataclass(kind) and not callable(nest):
        keys = tuple(field.name for field in dataclasses.fields(nest))
        children = [getattr(nest, name) for name in keys]
    else:
        leaves.append(nest)
        return None
    if depth == MAX_DEPTH:
        raise ArgumentError(f"containers are nested over {MAX_DEPTH} deep, or contain themselves")
    return kind, keys, tuple([_flatten(child, leaves, depth + 1) for child in children])


def unflatten(structure: Structure, leaves: Sequence[Any]) -> Any:
    return leaves[0] if structure is None else _unflatten(structure, iter(leaves))


def _unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    kind, keys, inner = structure
    children = [next(leaves) if child is None else _unflatten(child, leaves) for child in inner]
    if kind is tuple or kind is list:
        return kind(children)
    if kind is dict:
        return {key: child for (key, _), child in zip(keys, children, strict=True)}
    if kind is jax.tree_util.PyTreeDef:
        return keys.unflatten(children)
    instance = object.__new__(kind)  # __init__ and __post_init__ have had their turn
    for name, child in zip(keys, children, strict=True):
        object.__setattr__(instance, name, child)
    return instance
