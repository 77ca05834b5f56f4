"""Copies of a tensor with some elements replaced: `x.at[key]`, and blocks at run-time offsets."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.convert import TensorLike, as_tensor, beside, number
from unified.core.dtypes import BOOL, int64
from unified.core.errors import DTypeError, OutOfRangeError, ShapeError
from unified.core.op import Family, Op
from unified.core.spec import Shape, ShapeLike, TensorSpec, as_shape
from unified.core.tensor import Tensor
from unified.ops.checks import check_indices
from unified.ops.creation import asarray, astype, ones
from unified.ops.indexing import SCATTER_ADD, Selection, as_items, getitem, is_basic
from unified.ops.logic import where
from unified.ops.shape import broadcast_to, reshape
from unified.ops.slicing import UNSLICE, plan_slice


def _corner(ndim: int, starts: Sequence[Any], axes: Shape) -> list[Any]:
    """The block starts at 0 on the axes that are not listed."""
    given = dict(zip(axes, starts, strict=True))
    return [jnp.asarray(given.get(axis, 0), int64) for axis in range(ndim)]


def _dynamic_slice(x: Any, *starts: Any, axes: Shape, sizes: Shape) -> Any:
    corner = _corner(x.ndim, starts, axes)
    return jax.lax.dynamic_slice(x, corner, sizes, allow_negative_indices=False)


def _dynamic_update_slice(x: Any, update: Any, *starts: Any, axes: Shape) -> Any:
    corner = _corner(x.ndim, starts, axes)
    return jax.lax.dynamic_update_slice(x, update, corner, allow_negative_indices=False)


def _scatter(x: Any, indices: Any, update: Any) -> Any:
    """Replaces rows. XLA leaves open which of a repeated index wins, so only the last is sent."""
    if not x.size:
        return x
    indices = indices.astype(int64)
    if indices.size > 1:
        order = jnp.arange(indices.size).reshape(indices.shape)
        last = jnp.zeros(len(x), int64).at[indices].max(order, mode="drop")
        indices = jnp.where(last.at[indices].get(mode="clip") == order, indices, len(x))
    return x.at[indices].set(update, mode="drop")


DYNAMIC_SLICE = Op("dynamic_slice", _dynamic_slice, Family.LINEAR)
DYNAMIC_UPDATE_SLICE = Op("dynamic_update_slice", _dynamic_update_slice, Family.LINEAR)
SCATTER = Op("scatter", _scatter, Family.LINEAR)


def _checked_starts(shape: Shape, starts: Any, sizes: Shape) -> tuple[list[Tensor], Shape]:
    """The starts of a block, and their axes; a block that spans its axis needs none."""
    if len(sizes) != len(shape) or not all(0 <= a <= b for a, b in zip(sizes, shape, strict=True)):
        raise ShapeError(f"a block of shape {sizes} does not fit in shape {shape}")
    if not hasattr(starts, "__len__") or len(starts) != len(shape):
        raise ShapeError(f"a block of shape {shape} needs a sequence of {len(shape)} starts")
    moving = {}
    for axis, start in enumerate(starts):
        room = shape[axis] - sizes[axis]
        if type(start) is not int:
            start = as_tensor(start)
            if start.shape:
                raise ShapeError(f"each start is a scalar, got shape {start.shape}")
            check_indices(start, 0, room + 1, "start")
        elif not 0 <= start <= room:
            raise OutOfRangeError(f"start {start} is out of range: it must be from 0 to {room}")
        if room:
            moving[axis] = as_tensor(start)
    return list(moving.values()), tuple(moving)


def dynamic_slice(x: TensorLike, start_indices: Any, slice_sizes: ShapeLike) -> Tensor:
    """The block of this shape at these offsets, which may be tensors. It must lie within `x`."""
    x, sizes = as_tensor(x), as_shape(slice_sizes)
    starts, axes = _checked_starts(x.shape, start_indices, sizes)
    return DYNAMIC_SLICE(x, *starts, axes=axes, sizes=sizes)


def dynamic_update_slice(x: TensorLike, update: TensorLike, start_indices: Any) -> Tensor:
    """`x` with `update` at these offsets, which may be tensors. It must lie within `x`."""
    x = as_tensor(x)
    update = _cast_for(x, update)
    starts, axes = _checked_starts(x.shape, start_indices, update.shape)
    return DYNAMIC_UPDATE_SLICE(x, update, *starts, axes=axes)


def _cast_for(x: Tensor, value: TensorLike) -> Tensor:
    if isinstance(value, list | tuple) and x.spec.kind > BOOL:
        tensor = asarray(value)  # only to learn its kind: 0.1 must not pass through float32
        value = asarray(value, x.dtype) if tensor.spec.kind <= x.spec.kind else tensor
    value = beside(value, x)
    if value.spec.kind > x.spec.kind:
        raise DTypeError(f"cannot put {value.spec} into {x.spec}; cast one of them with astype")
    return astype(value, x.dtype)


def _spread(value: Tensor, shape: Shape) -> Tensor:
    """`value` broadcast to `shape`. As in NumPy, it may have extra leading axes of size 1."""
    extra = max(value.ndim - len(shape), 0)
    pairs = zip(value.shape[::-1], shape[::-1], strict=False)
    if math.prod(value.shape[:extra]) != 1 or any(own not in (1, size) for own, size in pairs):
        raise ShapeError(f"cannot put shape {value.shape} into a selection of shape {shape}")
    return broadcast_to(reshape(value, value.shape[extra:]), shape)


def _set_slice(x: Tensor, items: Sequence[Any], value: Tensor) -> Tensor:
    starts, sizes, steps, shape = plan_slice(x.shape, items)
    value = _spread(value, shape)
    if set(steps) <= {1}:  # the offsets are inputs, so a loop over them compiles once
        axes = tuple([axis for axis, size in enumerate(sizes) if size != x.shape[axis]])
        offsets = [number(starts[axis], int64) for axis in axes]
        return DYNAMIC_UPDATE_SLICE(x, reshape(value, sizes), *offsets, axes=axes)
    place = {"starts": starts, "sizes": sizes, "steps": steps, "shape": x.shape}
    return where(UNSLICE(ones(shape, bool), **place), UNSLICE(value, **place), x)


class AtKey:
    """`x.at[key]`. Its methods return a new tensor, and leave `x` as it is."""

    def __init__(self, x: Tensor, key: Any) -> None:
        self._x, self._items = as_tensor(x), as_items(key)

    def get(self) -> Tensor:
        """`x[key]`."""
        return getitem(self._x, self._items)

    def set(self, value: TensorLike) -> Tensor:
        """With a repeated index, the last value is kept, and only that one gets a gradient."""
        x, value = self._x, _cast_for(self._x, value)
        if is_basic(self._items):
            return _set_slice(x, self._items, value)
        if (mask := self._mask(value)) is not None:
            return where(mask, value, x)
        return self._scattered(value, SCATTER)

    def add(self, value: TensorLike) -> Tensor:
        """With a repeated index, all its values are added."""
        x, value = self._x, _cast_for(self._x, value)
        if is_basic(self._items):
            old = self.get()
            return _set_slice(x, self._items, old + _spread(value, old.shape))
        if (mask := self._mask(value)) is not None:
            return where(mask, x + value, x)
        return self._scattered(
            value, lambda rows, indices, new: rows + SCATTER_ADD(new, indices, size=rows.shape[0])
        )

    def subtract(self, value: TensorLike) -> Tensor:
        """With a repeated index, all its values are subtracted."""
        return self.add(-_cast_for(self._x, value))

    def _mask(self, value: Tensor) -> Tensor | None:
        """The key, if it is one mask and `value` is a scalar: then nobody has to read the mask."""
        x, (mask, *others) = self._x, self._items
        fitting = TensorSpec(x.shape[: getattr(mask, "ndim", 0)], bool)
        if others or value.shape or getattr(mask, "spec", None) is not fitting:
            return None
        return reshape(mask, mask.shape + (1,) * (x.ndim - mask.ndim))

    def _scattered(self, value: Tensor, scatter: Callable[..., Tensor]) -> Tensor:
        selection = Selection(self._x, self._items)
        value = selection.as_rows(_spread(value, selection.shape))
        block = selection.as_block(scatter(selection.rows, selection.positions, value))
        return _set_slice(self._x, selection.slices, block) if selection.slices else block


class At:
    """`x.at`."""

    def __init__(self, x: Tensor) -> None:
        self._x = x

    def __getitem__(self, key: Any) -> AtKey:
        return AtKey(self._x, key)
