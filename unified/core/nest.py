"""Takes a function's arguments and results apart, and puts them together again as they were.

`jax.tree_util` sorts a dict's keys and does not open dataclasses, and either would make a traced
function differ from the plain one.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from itertools import islice
from types import SimpleNamespace
from typing import Any, TypeAlias

import jax
import numpy as np

from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.core.variable import Variable

Structure: TypeAlias = (
    tuple[Any, Hashable, tuple[Any, ...]] | None
)  # kind, keys, children; or a leaf

Nest: TypeAlias = Any

MAX_DEPTH = 200
_TENSORS = {Tensor, Variable}
_LEAVES = _TENSORS | {type(None), bool, int, float, str, np.ndarray}


def flatten(nest: Any, whole: Container[int] = ()) -> tuple[list[Any], Structure]:
    """The leaves and their nesting. A container whose id is in `whole` counts as a leaf."""
    if type(nest) is Tensor:
        return [nest], None
    leaves: list[Any] = []
    return leaves, _flatten(nest, leaves, whole, 0)


def _flatten(nest: Any, leaves: list[Any], whole: Container[int], depth: int) -> Structure:
    kind: Any = type(nest)
    keys: Any = None
    if kind in _LEAVES or (whole and id(nest) in whole):
        leaves.append(nest)
        return None
    if kind is tuple or kind is list or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        if _TENSORS.issuperset(map(type, nest)):
            leaves += nest
            return kind, keys, (None,) * len(nest)
        children = nest
    elif kind is dict:
        keys, children = tuple([(key, type(key)) for key in nest]), nest.values()
    elif kind is defaultdict:
        keys, children = nest.default_factory, [dict(nest)]
    elif jax.tree_util.is_tree_node(kind):
        children, keys = jax.tree.flatten(nest, lambda child: child is not nest)
        kind = jax.tree_util.PyTreeDef
    elif kind is SimpleNamespace or (dataclasses.is_dataclass(kind) and not callable(nest)):
        fields = [] if kind is SimpleNamespace else dataclasses.fields(nest)
        names = [field.name for field in fields if hasattr(nest, field.name)]
        keys = tuple(dict.fromkeys([*names, *getattr(nest, "__dict__", ())]))
        children = [getattr(nest, name) for name in keys]
    else:
        leaves.append(nest)
        return None
    if depth == MAX_DEPTH:
        raise ArgumentError(f"containers are nested over {MAX_DEPTH} deep, or contain themselves")
    return kind, keys, tuple([_flatten(child, leaves, whole, depth + 1) for child in children])


def unflatten(structure: Structure, leaves: Sequence[Any]) -> Any:
    return leaves[0] if structure is None else _unflatten(structure, iter(leaves))


def _unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    kind, keys, inner = structure
    if any(inner):
        children = [next(leaves) if x is None else _unflatten(x, leaves) for x in inner]
    else:
        children = [*islice(leaves, len(inner))]
    if kind is tuple or kind is list:
        return kind(children)
    if kind is dict:
        return {key: child for (key, _), child in zip(keys, children, strict=True)}
    if kind is jax.tree_util.PyTreeDef:
        return keys.unflatten(children)
    if kind is defaultdict:
        return defaultdict(keys, children[0])
    if issubclass(kind, tuple):
        return tuple.__new__(kind, children)
    # A dataclass's __init__ and __post_init__ have had their turn.
    instance = kind() if kind is SimpleNamespace else object.__new__(kind)
    for name, child in zip(keys, children, strict=True):
        object.__setattr__(instance, name, child)
    return instance


def kinds(structure: Structure) -> Iterator[Any]:
    """The containers' classes, and the static data of those registered with JAX."""
    if structure is not None:
        kind, keys, children = structure
        yield keys.node_data() if isinstance(keys, jax.tree_util.PyTreeDef) else kind
        for child in children:
            yield from kinds(child)


def child_keys(structure: Any) -> list[Any]:
    """The keys, field names or positions of a container's children."""
    kind, keys, children = structure
    if kind is dict:
        return [key for key, _ in keys]
    if kind is jax.tree_util.PyTreeDef:
        is_dict = issubclass(keys.node_data()[0], dict)
        return list(keys.unflatten(range(len(children))) if is_dict else range(len(children)))
    return list(keys or getattr(kind, "_fields", range(len(children))))


def paths(structure: Structure) -> list[str]:
    """Where each leaf is, as in "[loss][0]"."""
    if structure is None:
        return [""]
    if structure[0] is defaultdict:
        return paths(structure[2][0])
    pairs = zip(child_keys(structure), structure[2], strict=True)
    return [f"[{key}]{path}" for key, child in pairs for path in paths(child)]


def leaves_like(structure: Structure, nest: Any) -> list[Any] | None:
    """What `nest` has where `structure` has leaves, whatever the order of its keys, and whether
    it has lists or tuples. None if it is nested otherwise.
    """
    if structure is None:
        return [nest]
    leaves, own = flatten(nest)
    found, wanted = dict(zip(paths(own), leaves, strict=True)), paths(structure)
    return [found[path] for path in wanted] if found.keys() == set(wanted) else None
