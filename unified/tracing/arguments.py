"""Sorts a traced function's arguments into graph inputs and what selects the graph."""

import operator
import reprlib
from collections.abc import Hashable, Mapping, Sequence
from types import MethodType
from typing import Any

import jax
import numpy as np

from unified.core import nest
from unified.core.convert import from_host
from unified.core.devices import Device
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.tracing.probes import value_key


class Arguments:
    """`tensors` are the graph's inputs, each once; `objects` are known by identity; `key` says
    which graph fits: the nesting, specs and Python values, and which tensors are one object.
    """

    __slots__ = (
        "_args",
        "_kwargs",
        "_leaves",
        "_passed",
        "key",
        "objects",
        "partial",
        "structure",
        "tensors",
    )

    def __init__(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], partial: Mapping[int, TensorSpec] = {}
    ) -> None:
        """`partial` has specs with unknown sizes, by serial number, to key some tensors on."""
        self._args, self._kwargs, self.partial = args, kwargs, partial
        self.tensors: list[Tensor] = []
        self.objects: list[Any] = []
        self._leaves: Sequence[Any]
        if not kwargs and _ARRAYS.issuperset(map(type, args)):
            self._leaves, self.structure = args, None
        else:
            self._leaves, self.structure = nest.flatten((args, kwargs))
        self._passed = []
        key: list[Hashable] = [self.structure, current.modes()]
        positions: dict[int, int] = {}
        for leaf in self._leaves:
            if id(leaf) in positions:
                key.append(positions[id(leaf)])
                leaf = self.tensors[positions[id(leaf)]]
            elif type(leaf) is Tensor or is_array(leaf):
                positions[id(leaf)] = len(self.tensors)
                leaf = leaf if type(leaf) is Tensor else from_host(leaf)
                self.tensors.append(leaf)
                key.append(partial.get(leaf.serial, leaf.spec))
            elif (by_value := value_key(leaf)) is not None:
                key.append(by_value)
            else:
                self.objects.append(leaf)
                bound = type(leaf) is MethodType  # a new object at each mention
                key.append((id(leaf.__self__), id(leaf.__func__)) if bound else (id(leaf),))
            self._passed.append(leaf)
        if Device.in_use:  # the code may ask where its tensors are
            key += current.device, Device.moves, *[x.place for x in self.tensors]
        self.key = tuple(key)

    def __str__(self) -> str:
        def describe(leaf: Any) -> str:
            if type(leaf) is Tensor:
                return str(leaf.spec)
            return reprlib.repr(leaf) if value_key(leaf) else f"a {type(leaf).__name__}"

        return f"({', '.join(map(describe, self._passed))})"

    def replaced(self, tensors: Sequence[Tensor]) -> "Arguments":
        """The same arguments with other tensors."""
        by_serial = {old.serial: new for old, new in zip(self.tensors, tensors, strict=True)}
        leaves = [by_serial[x.serial] if type(x) is Tensor else x for x in self._passed]
        if self.structure is None:
            return Arguments(tuple(leaves), {})
        return Arguments(*nest.unflatten(self.structure, leaves))

    def call(self, function: Any) -> tuple[Any, bool]:
        """Call with tensors in place of arrays. Also says whether the call changed a container."""
        if self.structure is None:
            return function(*self._passed), False
        original = passed = (self._args, self._kwargs)
        if not all(map(operator.is_, self._leaves, self._passed)):
            passed = nest.unflatten(self.structure, self._passed)
        copies = _copies(original, passed)
        try:
            result = function(*passed[0], **passed[1])
        finally:
            leaves, structure = nest.flatten(passed)
            changed = structure != self.structure or any(map(operator.is_not, leaves, self._passed))
            if changed:
                _copy_back(copies)
        return result, changed


_ARRAYS = {Tensor, np.ndarray}


def is_array(x: Any) -> bool:
    if type(x) in (np.ndarray, np.memmap):
        return x.dtype.kind not in "OSUTmM"
    return isinstance(x, jax.Array)


def _members(container: Any) -> Any:
    """The container's contents, as a list or dict that can be changed."""
    if isinstance(container, list | tuple | dict):
        return container
    return getattr(container, "__dict__", ())


def _copies(original: Any, passed: Any) -> dict[int, tuple[Any, Any]]:
    """Everything in `passed` that stands in for something of the caller's, with the original."""
    if original is passed:
        return {}
    copies = {id(passed): (original, passed)}
    members = _members(passed)
    for key in members if isinstance(members, dict) else range(len(members)):
        copies |= _copies(_members(original)[key], members[key])
    return copies


def _copy_back(copies: dict[int, tuple[Any, Any]]) -> None:
    """Make the caller's containers show what the function did to their copies."""

    def restored(x: Any) -> Any:
        return copies[id(x)][0] if id(x) in copies else x

    for original, passed in copies.values():
        members = _members(passed)
        if isinstance(members, list):
            original[:] = map(restored, members)
        elif isinstance(members, dict):
            _members(original).clear()
            _members(original).update({key: restored(x) for key, x in members.items()})
