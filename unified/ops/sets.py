"""Functions whose result's size depends on values, so they read their input; and `isin`."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from unified.core.convert import TensorLike, as_operands, as_tensor, from_host
from unified.core.dtypes import COMPLEX, bfloat16, int64
from unified.core.errors import ShapeError
from unified.core.sizes import as_count
from unified.core.spec import as_axis
from unified.core.tensor import Tensor
from unified.ops import logic, reductions
from unified.ops.creation import ones
from unified.ops.elementwise import minimum
from unified.ops.indexing import GATHER, segment_sum, take
from unified.ops.shape import ravel
from unified.ops.sorting import searchsorted, sort

_FEW = 64  # up to here, comparing with each candidate fuses into one loop, and needs no sort


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def nonzero(x: TensorLike, /) -> tuple[Tensor, ...]:
    """The indices of the elements that are not 0: one vector for each axis."""
    x = as_tensor(x)
    if not x.ndim:
        raise ShapeError("a scalar has no indices; give nonzero at least one axis")
    return tuple([from_host(indices, int64) for indices in x.numpy().nonzero()])


def argwhere(x: TensorLike, /) -> Tensor:
    """The indices of the elements that are not 0: one row for each element."""
    return from_host(np.argwhere(as_tensor(x).numpy()), int64)


def where(condition: TensorLike, x: TensorLike = None, y: TensorLike = None, /) -> Any:
    """`x` where the condition holds, and `y` elsewhere. With neither, `nonzero(condition)`."""
    return nonzero(condition) if x is None and y is None else logic.where(condition, x, y)


def _unique(x: TensorLike, axis: int | None) -> UniqueAll:
    x = as_tensor(x)
    axis = None if axis is None else as_axis(axis, x.ndim)
    values = x.numpy().astype(np.float32) if x.dtype == bfloat16 else x.numpy()
    found = np.unique(values, True, True, True, axis, equal_nan=False)
    first, inverse, counts = (from_host(indices, int64) for indices in found[1:])
    return UniqueAll(take(x, first, axis), first, inverse, counts)


def unique_all(x: TensorLike, /) -> UniqueAll:
    """The distinct values, sorted; where each first is; which one each element is; their counts.

    Each NaN is distinct. A value's gradient goes to its first occurrence.
    """
    return _unique(x, None)


def unique_counts(x: TensorLike, /) -> UniqueCounts:
    """The distinct values, sorted, and how often each occurs."""
    found = unique_all(x)
    return UniqueCounts(found.values, found.counts)


def unique_inverse(x: TensorLike, /) -> UniqueInverse:
    """The distinct values, sorted, and which of them each element is."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_values(x: TensorLike, /) -> Tensor:
    """The distinct values, sorted."""
    return unique_all(x).values


def unique(
    x: TensorLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    """The distinct values, or slices along `axis`, and the parts of `unique_all` asked for."""
    values, *others = _unique(x, axis)
    wanted = (return_index, return_inverse, return_counts)
    return (values, *itertools.compress(others, wanted)) if any(wanted) else values


def bincount(x: TensorLike, /, weights: TensorLike = None, minlength: int = 0) -> Tensor:
    """How often each integer from 0 occurs in a vector, or the sum of its weights."""
    x = as_tensor(x)
    if x.ndim != 1:
        raise ShapeError(f"bincount counts in a vector, not in shape {x.shape}")
    size = max(int(x.numpy().max()) + 1 if x.size else 0, as_count(minlength, "minlength"))
    return segment_sum(ones(x.shape, int64) if weights is None else weights, x, size)


def isin(x1: TensorLike, x2: TensorLike, /, *, invert: bool = False) -> Tensor:
    """Where the elements of `x1` occur anywhere in `x2`."""
    x1, x2 = as_operands(x1, x2)
    if x2.size <= _FEW or COMPLEX in (x1.spec.kind, x2.spec.kind):
        found = reductions.any(x1[..., None] == ravel(x2), -1)
    else:
        ordered = sort(x2, None)
        found = GATHER(ordered, minimum(searchsorted(ordered, x1), x2.size - 1)) == x1
    return ~found if invert else found
