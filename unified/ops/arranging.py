"""Reversing, repeating and padding, all made of slices, broadcasts and joins."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from unified.core.convert import TensorLike, as_tensor
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.sizes import as_count, with_size
from unified.core.spec import Axes, ShapeLike, as_axes, as_axis, as_shape
from unified.core.tensor import Tensor
from unified.ops import reductions
from unified.ops.creation import astype, full
from unified.ops.elementwise import round
from unified.ops.indexing import take
from unified.ops.shape import broadcast_to, concat, ravel, reshape
from unified.ops.slicing import UNSLICE, along, sliced

_STATISTICS: dict[str, Any] = {
    "maximum": reductions.max,
    "minimum": reductions.min,
    "mean": reductions.mean,
}
_PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap", *_STATISTICS)


def flip(x: TensorLike, /, axis: Axes = None) -> Tensor:
    """`x` reversed along `axis`; by default, along all axes."""
    x = as_tensor(x)
    axes = as_axes(axis, x.ndim)
    return sliced(x, [slice(None, None, -1 if i in axes else 1) for i in range(x.ndim)])


def roll(x: TensorLike, /, shift: int | Sequence[int], axis: Axes = None) -> Tensor:
    """`x` shifted along `axis`; what leaves at one end comes in at the other."""
    x = as_tensor(x)
    if axis is None:
        return reshape(roll(ravel(x), shift, 0), x.shape)
    shifts, axes = as_shape(shift), as_shape(axis)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ArgumentError(f"roll needs one shift, or one for each axis: {shift} for {axis}")
    for distance, i in np.broadcast(shifts, axes):
        i = as_axis(i, x.ndim)
        if cut := -int(distance) % (x.shape[i] or 1):
            x = concat([along(x, i, slice(cut, None)), along(x, i, slice(cut))], i)
    return x


def tile(x: TensorLike, repetitions: ShapeLike, /) -> Tensor:
    """Copies of `x` side by side: this many along each of the last axes."""
    x, counts = as_tensor(x), [as_count(n, "a repetition") for n in as_shape(repetitions)]
    shape = (1,) * (len(counts) - x.ndim) + x.shape
    pairs = list(zip([1] * (len(shape) - len(counts)) + counts, shape, strict=True))
    x = reshape(x, [n for size in shape for n in (1, size)])
    x = broadcast_to(x, [n for pair in pairs for n in pair])
    return reshape(x, [count * size for count, size in pairs])


def repeat(x: TensorLike, repeats: TensorLike, /, axis: int | None = None) -> Tensor:
    """Each element along `axis` several times. A tensor of counts is read: it sets the size."""
    x, axis = (ravel(x), 0) if axis is None else (as_tensor(x), axis)
    axis = as_axis(axis, x.ndim)
    size, counts = x.shape[axis], np.asarray(repeats)
    if counts.size and counts.dtype.kind not in "iu":
        raise DTypeError(f"repeat takes integer counts, not {counts.dtype}")
    if counts.shape not in ((), (1,), (size,)):
        raise ShapeError(f"repeat needs 1 or {size} counts, got shape {counts.shape}")
    count = as_count(counts.min() if counts.size else 0, "a count")
    if counts.size > 1:
        return take(x, np.repeat(np.arange(size), counts.astype(np.int64)), axis)
    before, after = x.shape[: axis + 1], x.shape[axis + 1 :]
    copies = broadcast_to(reshape(x, (*before, 1, *after)), (*before, count, *after))
    return reshape(copies, with_size(x.shape, axis, size * count))


def pad(
    x: TensorLike, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0
) -> Tensor:
    """`x` with more elements before and after each axis, as in `numpy.pad`.

    `pad_width` and `constant_values` are one value, a (before, after) pair, or a pair an axis.
    The modes are constant, edge, reflect, symmetric, wrap, maximum, minimum and mean.
    """
    x = as_tensor(x)
    if mode not in _PAD_MODES:
        raise ArgumentError(f"pad's mode is one of {_PAD_MODES}, not {mode!r}")
    widths = [[as_count(n, "a pad width") for n in pair] for pair in _pairs(pad_width, x.ndim)]
    if mode == "constant" and type(constant_values) is int and constant_values == 0:
        starts = tuple(before for before, _ in widths)
        shape = tuple(size + sum(pair) for size, pair in zip(x.shape, widths, strict=True))
        return UNSLICE(x, starts=starts, sizes=x.shape, steps=(1,) * x.ndim, shape=shape)
    values = _pairs(constant_values, x.ndim)
    for axis, (before, after) in enumerate(widths):
        if before or after:
            first, last = _margins(x, axis, before, after, mode, values[axis])
            first = full(with_size(x.shape, axis, before), first, x.dtype)
            x = concat([first, x, full(with_size(x.shape, axis, after), last, x.dtype)], axis)
    return x


def _pairs(values: Any, ndim: int) -> Sequence[Any]:
    """A (before, after) pair for each axis."""
    if isinstance(values, Tensor) and not values.shape:
        return [(values, values)] * ndim
    try:
        return np.broadcast_to(np.array(values, object), (ndim, 2)).tolist()
    except ValueError:
        raise ShapeError(
            f"pad takes one value, a (before, after) pair, or {ndim} pairs; got {values}"
        ) from None


def _margins(x: Tensor, axis: int, before: int, after: int, mode: str, values: Any) -> Any:
    """What goes before and after `x`, up to broadcasting."""
    size = x.shape[axis]
    if mode == "constant":
        return values
    if not size:
        raise ShapeError(f"pad cannot extend the empty axis {axis} of {x.shape} in mode {mode!r}")
    if mode == "edge":
        return along(x, axis, slice(1)), along(x, axis, slice(-1, None))
    if mode in _STATISTICS:
        value = _STATISTICS[mode](x, axis, keepdims=True)
        return [value if value.dtype == x.dtype else astype(round(value), x.dtype)] * 2
    if mode != "wrap":
        way_back = slice(-2, 0, -1) if mode == "reflect" else slice(None, None, -1)
        x = concat([x, along(x, axis, way_back)], axis)
    periods = math.ceil(max(before, size + after) / x.shape[axis])
    x = tile(x, with_size((1,) * x.ndim, axis, periods))
    first = along(x, axis, slice(x.shape[axis] - before, None))
    return first, along(x, axis, slice(size, size + after))
