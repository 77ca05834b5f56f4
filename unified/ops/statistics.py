"""Spread, quantiles, and reductions that skip NaN."""

import math

import numpy as np

from unified.core.convert import TensorLike, as_tensor, from_host
from unified.core.dtypes import COMPLEX, bool_, float32, float64, int64, promote
from unified.core.errors import ArgumentError, ShapeError
from unified.core.spec import Axes, Shape, as_axes
from unified.core.tensor import Tensor
from unified.ops import reductions
from unified.ops.creation import as_floating, asarray, astype
from unified.ops.elementwise import ceil, conj, floor, real, sqrt
from unified.ops.indexing import take
from unified.ops.logic import isnan, where
from unified.ops.shape import moveaxis, reshape
from unified.ops.sorting import sort
from unified.tracing.composite import composite


@composite
def _spread(x: Tensor, *, axes: Shape, correction: float, keepdims: bool, root: bool) -> Tensor:
    x = as_floating(x)
    wide = astype(x, promote(x.dtype, float32))  # squares overflow half precision at 256
    deviation = wide - reductions.mean(wide, axes, keepdims=True)
    result = reductions.mean(real(deviation * conj(deviation)), axes, keepdims)
    if correction:
        count = math.prod(x.shape[axis] for axis in axes)
        result = result * (count / (count - correction) if count > correction else math.nan)
    if root:  # flat at 0, where the slope of sqrt would make a NaN
        result = where(result == 0, 0, sqrt(where(result == 0, 1, result)))
    return result if x.spec.kind == COMPLEX else astype(result, x.dtype)


def _measure(
    x: TensorLike, axis: Axes, correction: float, ddof: float, keepdims: bool, root: bool
) -> Tensor:
    if correction and ddof:
        raise ArgumentError("correction and ddof are the same thing; pass one of them")
    x, correction = as_tensor(x), float(correction or ddof)
    axes = as_axes(axis, x.ndim)
    return _spread(x, axes=axes, correction=correction, keepdims=bool(keepdims), root=root)


def var(
    x: TensorLike,
    /,
    axis: Axes = None,
    correction: float = 0,
    keepdims: bool = False,
    ddof: float = 0,
) -> Tensor:
    """The variance over `axis`, with `correction` (or `ddof`) taken off the number of elements."""
    return _measure(x, axis, correction, ddof, keepdims, root=False)


def std(
    x: TensorLike,
    /,
    axis: Axes = None,
    correction: float = 0,
    keepdims: bool = False,
    ddof: float = 0,
) -> Tensor:
    """The square root of `var`. Where it is 0, so is its gradient."""
    return _measure(x, axis, correction, ddof, keepdims, root=True)


def quantile(x: TensorLike, q: TensorLike, /, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The `q`-th quantiles over `axis`, linear between elements. The axes of `q` come first."""
    x = as_floating(x)
    axes = as_axes(axis, x.ndim)
    count = math.prod(x.shape[i] for i in axes)
    if not count:
        raise ShapeError(f"no elements have no quantile: axis {axis} of shape {x.shape}")
    if not isinstance(q, Tensor):
        q = from_host(q, float64)
        if not all(0 <= level <= 1 for level in np.ravel(q.buffer)):
            raise ArgumentError(f"a quantile is from 0 to 1, got {q.buffer}")
    rest = [size for i, size in enumerate(x.shape) if i not in axes]
    ordered = sort(reshape(moveaxis(x, axes, range(len(axes))), (count, *rest)), 0)
    place = asarray(q, float64) * (count - 1)
    place = where((place >= 0) & (place <= count - 1), place, count)  # `take` raises on that
    low, high = (take(ordered, astype(f(place), int64), 0) for f in (floor, ceil))
    weight = reshape(astype(place - floor(place), x.dtype), place.shape + (1,) * len(rest))
    same = low == high  # they may be infinite
    result = low + weight * (where(same, 0, high) - where(same, 0, low))
    result = where(isnan(ordered[-1]), ordered[-1], result)
    kept = [1 if i in axes else size for i, size in enumerate(x.shape)]
    return reshape(result, (*place.shape, *kept)) if keepdims else result


def median(x: TensorLike, /, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The middle value over `axis`, or the mean of the middle two."""
    return quantile(x, 0.5, axis, keepdims)


def count_nonzero(x: TensorLike, /, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """How many elements over `axis` are not 0."""
    return reductions.sum(astype(x, bool_), axis, keepdims=keepdims)


def nansum(x: TensorLike, /, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The sum over `axis` of what is not NaN."""
    x = as_tensor(x)
    return reductions.sum(where(isnan(x), 0, x), axis, keepdims=keepdims)


def nanmean(x: TensorLike, /, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The mean over `axis` of what is not NaN."""
    x = as_floating(x)
    wide = astype(x, promote(x.dtype, float32))
    return astype(nansum(wide, axis, keepdims) / count_nonzero(~isnan(x), axis, keepdims), x.dtype)
