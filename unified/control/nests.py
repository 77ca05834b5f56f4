"""The nests that go into and come out of a body, and how two of them must agree."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

from unified.core import nest
from unified.core.convert import as_tensor, beside
from unified.core.dtypes import NUMBER_KINDS
from unified.core.errors import DTypeError, ShapeError
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor


def _tensor_or_number(x: Any) -> Any:
    return x if type(x) in NUMBER_KINDS else as_tensor(x)


class Flat:
    """A nest's leaves, without any None. Python numbers stay as they are until `tensors`."""

    def __init__(self, tree: Any, convert: Callable[[Any], Any] = _tensor_or_number) -> None:
        leaves, self._structure = nest.flatten(tree)
        self._present = tuple(leaf is not None for leaf in leaves)
        self.leaves = [convert(x) for x in leaves if x is not None]

    def outline(self) -> "Flat":
        """With a spec for each leaf. Outlines can be compared, and so can be attributes."""
        outline = copy.copy(self)
        outline.leaves = [x if type(x) is TensorSpec else as_tensor(x).spec for x in self.leaves]
        return outline

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Flat) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(self.leaves))

    def tensors(self) -> list[Tensor]:
        return list(map(as_tensor, self.leaves))

    def nested(self, values: Sequence[Any]) -> Any:
        """The nest, with these in place of its leaves."""
        given = iter(values)
        return nest.unflatten(self._structure, [next(given) if x else None for x in self._present])

    def paths(self) -> list[str]:
        pairs = zip(nest.paths(self._structure), self._present, strict=True)
        return [path for path, present in pairs if present]

    def ordered_like(self, other: "Flat") -> list[Any] | None:
        """The leaves in the order of `other`'s, or None if it is nested in another way."""
        if (self._structure, self._present) == (other._structure, other._present):
            return list(self.leaves)
        by_path, paths = dict(zip(self.paths(), self.leaves, strict=True)), other.paths()
        return [by_path[path] for path in paths] if by_path.keys() == set(paths) else None

    def __str__(self) -> str:
        return repr(self.nested(self.outline().leaves))


def matched(first: Flat, second: Flat, complaint: str) -> tuple[list[Tensor], list[Tensor]]:
    """Both nests' leaves as tensors of equal specs; a Python number takes the other's dtype.

    `complaint` is the error's text, with a place for each nest.
    """
    leaves = second.ordered_like(first)
    if leaves is None:
        raise DTypeError(complaint.format(first, second))
    firsts, seconds = [], []
    for x, y in zip(first.leaves, leaves, strict=True):
        x = beside(x, as_tensor(y))
        y = beside(y, x)
        if x.spec is not y.spec:
            kind = DTypeError if x.shape == y.shape else ShapeError
            raise kind(complaint.format(first, second))
        firsts.append(x)
        seconds.append(y)
    return firsts, seconds
