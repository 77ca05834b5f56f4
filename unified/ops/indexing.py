"""Indexing by tensors, and `x[key]` with all of NumPy's syntax."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from unified.core.convert import TensorLike, as_tensor, from_host
from unified.core.dtypes import BOOL, int64
from unified.core.errors import OutOfRangeError
from unified.core.op import Family, Op
from unified.core.spec import Shape, as_axis
from unified.core.tensor import Tensor
from unified.ops.checks import check_indices
from unified.ops.creation import asarray, astype
from unified.ops.shape import moveaxis, ravel, reshape
from unified.ops.slicing import check_index_count, sliced

_BASIC = {int, slice, type(None), type(Ellipsis)}


def _gather(x: Any, indices: Any) -> Any:
    if not x.shape[0]:
        return jnp.zeros(indices.shape + x.shape[1:], x.dtype)
    return x.at[indices.astype(int64)].get(mode="clip")  # a check has been queued before it


def _scatter_add(x: Any, indices: Any, *, size: int) -> Any:
    zeros = jnp.zeros((size, *x.shape[indices.ndim :]), x.dtype)
    return zeros.at[indices.astype(int64)].add(x, mode="drop") if size else zeros


def _flat_index(*indices: Any, sizes: Shape) -> Any:
    flat: Any = 0
    for index, size in zip(indices, sizes, strict=True):
        index = index.astype(int64)
        flat = flat * size + jnp.where(index < 0, index + size, index)
    return flat


GATHER = Op("gather", _gather, Family.LINEAR)
SCATTER_ADD = Op("scatter_add", _scatter_add, Family.LINEAR)
FLAT_INDEX = Op("flat_index", _flat_index, Family.ELEMENTWISE)


def getitem(x: Tensor, key: Any) -> Tensor:
    """`x[key]`."""
    if type(x) is not Tensor:
        x = as_tensor(x)
    items = key if isinstance(key, tuple) else (key,)
    if not _BASIC.issuperset(map(type, items)):
        items = tuple(map(_as_index, items))
        if not _BASIC.issuperset(map(type, items)):
            return _gathered(x, items)
    return sliced(x, items)


def _as_index(item: Any) -> Any:
    if type(item) in _BASIC:
        return item
    if isinstance(item, np.integer):
        return int(item)
    index = asarray(item)
    return astype(index, int64) if isinstance(item, list | tuple) and not index.size else index


def _gathered(x: Tensor, items: tuple[Any, ...]) -> Tensor:
    """Slices first, then one gather over the axes that tensors index, merged into one."""
    masks = [item for item in items if type(item) is Tensor and item.spec.kind == BOOL]
    used = sum(item is not None and item is not Ellipsis for item in items)
    used += sum(mask.ndim - 1 for mask in masks)
    check_index_count(used, sum(item is Ellipsis for item in items), x.shape)
    basic: list[Any] = []  # one item for each axis of the slice
    indices: dict[int, Tensor] = {}
    places = []
    for place, item in enumerate(items):
        if item is Ellipsis:
            basic += [slice(None)] * (x.ndim - used)
        elif item is None or type(item) is slice:
            basic.append(item)
        else:
            places.append(place)
            item = as_tensor(item)
            if item.spec.kind != BOOL:
                indices[len(basic)] = item
                basic.append(slice(None))
                continue
            axis = sum(entry is not None for entry in basic)
            if item.shape != x.shape[axis : axis + item.ndim]:
                raise OutOfRangeError(f"a mask of shape {item.shape} does not fit {x.shape}")
            for positions in np.atleast_1d(item.numpy()).nonzero():
                indices[len(basic)] = from_host(positions)
                basic.append(slice(None) if item.ndim else None)
    if any(item != slice(None) for item in basic):
        x = sliced(x, basic)
    sizes = tuple(x.shape[axis] for axis in indices)
    for index, size in zip(indices.values(), sizes, strict=True):
        check_indices(index, -size, size, "index")
    x = moveaxis(x, tuple(indices), range(len(sizes)))
    flat = FLAT_INDEX(*indices.values(), sizes=sizes) if len(sizes) > 1 else index
    taken = GATHER(reshape(x, (math.prod(sizes), *x.shape[len(sizes) :])), flat)
    # As in NumPy, the new axes stay in place if the indices are side by side, else go first.
    first = min(indices) if places[-1] - places[0] < len(places) else 0
    return moveaxis(taken, range(flat.ndim), range(first, first + flat.ndim))


def take(x: TensorLike, indices: TensorLike, /, axis: int | None = None) -> Tensor:
    """The elements at `indices` along `axis`; by default, of the flattened tensor."""
    x, indices = as_tensor(x), as_tensor(indices)
    if axis is None:
        x, axis = ravel(x), 0
    axis = as_axis(axis, x.ndim)
    check_indices(indices, -x.shape[axis], x.shape[axis], "index")
    taken = GATHER(moveaxis(x, axis, 0), indices)
    return moveaxis(taken, range(indices.ndim), range(axis, axis + indices.ndim))
