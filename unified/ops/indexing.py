"""Indexing by tensors, and `x[key]` with all of NumPy's syntax."""

import math
import operator
from typing import Any

import jax.numpy as jnp
import numpy as np

from unified.core.convert import TensorLike, as_tensor, from_host
from unified.core.dtypes import BOOL, INTEGER, int64
from unified.core.errors import OutOfRangeError, ShapeError
from unified.core.op import Family, Op
from unified.core.sizes import as_count, with_size
from unified.core.spec import Shape, as_axis
from unified.core.symbolic import Size
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.ops.checks import check_indices
from unified.ops.creation import arange, asarray, astype
from unified.ops.shape import moveaxis, ravel, reshape
from unified.ops.slicing import check_index_count, sliced

_BASIC = {int, Size, slice, type(None), type(Ellipsis)}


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


def _flat_index_along(indices: Any, *, shape: Shape, axis: int) -> Any:
    grid = list(jnp.indices(with_size(shape, axis, 1), int64, sparse=True))
    grid[axis] = indices
    return _flat_index(*grid, sizes=shape)


GATHER = Op("gather", _gather, Family.LINEAR)
SCATTER_ADD = Op("scatter_add", _scatter_add, Family.LINEAR)
FLAT_INDEX = Op("flat_index", _flat_index, Family.ELEMENTWISE)
FLAT_INDEX_ALONG = Op("flat_index_along", _flat_index_along)


def getitem(x: Tensor, key: Any) -> Tensor:
    """`x[key]`."""
    if type(x) is not Tensor:
        x = as_tensor(x)
    items = key if isinstance(key, tuple) else (key,)
    if not _BASIC.issuperset(map(type, items)):
        items = as_items(items)
        if len(items) == 1 and type(rows := items[0]) is Tensor and rows.spec.kind == INTEGER:
            check_index_count(1, 0, x.shape)
            return take(x, rows, 0)
        if not is_basic(items):
            return Selection(x, items).gathered()
    return sliced(x, items)


def as_items(key: Any) -> tuple[Any, ...]:
    """A key as a tuple of ints, slices, None, `...` and tensors."""
    return tuple(map(_as_index, key if isinstance(key, tuple) else (key,)))


def is_basic(items: tuple[Any, ...]) -> bool:
    return _BASIC.issuperset(map(type, items))


def _as_index(item: Any) -> Any:
    if type(item) in _BASIC:
        return item
    if hasattr(item, "__index__") and (isinstance(item, np.integer) or not hasattr(item, "shape")):
        return as_tensor(item) if type(item) is bool else operator.index(item)
    index = asarray(item)
    return (
        astype(index, int64) if isinstance(item, list | tuple | range) and not index.size else index
    )


class Selection:
    """A key that holds tensors, as `positions` among the `rows` of a slice of `x`.

    The axes that tensors index are moved to the front and merged, so one gather or scatter does.
    """

    def __init__(self, x: Tensor, items: tuple[Any, ...]) -> None:
        slices, indices = _separated(x.shape, items)
        self.slices = slices if any(item != slice(None) for item in slices) else None
        block = sliced(x, slices) if self.slices else x
        self._axes = tuple(indices)
        sizes = tuple([block.shape[axis] for axis in indices])
        for index, size in zip(indices.values(), sizes, strict=True):
            check_indices(index, -size, size, "index")
        block = moveaxis(block, self._axes, range(len(sizes)))
        self._moved_shape = block.shape
        self.rows = reshape(block, (math.prod(sizes), *block.shape[len(sizes) :]))
        self.positions = FLAT_INDEX(*indices.values(), sizes=sizes) if len(sizes) > 1 else index
        # As in NumPy, the new axes stay in place if the indices are side by side, else go first.
        places = [i for i, item in enumerate(items) if type(item) in (int, Tensor)]
        first = self._axes[0] if places[-1] - places[0] < len(places) else 0
        self._new_axes = range(first, first + self.positions.ndim)
        rest = self.rows.shape[1:]
        self.shape = (*rest[:first], *self.positions.shape, *rest[first:])

    def gathered(self) -> Tensor:
        taken = GATHER(self.rows, self.positions)
        return moveaxis(taken, range(len(self._new_axes)), self._new_axes)

    def as_rows(self, value: Tensor) -> Tensor:
        """A tensor of the selection's shape, as one row for each position."""
        return moveaxis(value, self._new_axes, range(len(self._new_axes)))

    def as_block(self, rows: Tensor) -> Tensor:
        """New rows, in the shape of the slice that `rows` came from."""
        return moveaxis(reshape(rows, self._moved_shape), range(len(self._axes)), self._axes)


def _separated(shape: Shape, items: tuple[Any, ...]) -> tuple[list[Any], dict[int, Tensor]]:
    """The slice to take first, and the integer tensors that then index its axes."""
    masks = [item for item in items if type(item) is Tensor and item.spec.kind == BOOL]
    used = sum(item is not None and item is not Ellipsis for item in items)
    used += sum(mask.ndim - 1 for mask in masks)
    check_index_count(used, sum(item is Ellipsis for item in items), shape)
    slices: list[Any] = []
    indices: dict[int, Tensor] = {}
    for item in items:
        if item is Ellipsis:
            slices += [slice(None)] * (len(shape) - used)
        elif item is None or type(item) is slice:
            slices.append(item)
        elif type(item) is int or item.spec.kind != BOOL:
            indices[len(slices)] = as_tensor(item)
            slices.append(slice(None))
        else:
            axis = sum(entry is not None for entry in slices)
            if any(
                own not in (0, size) for own, size in zip(item.shape, shape[axis:], strict=False)
            ):
                raise OutOfRangeError(f"a mask of shape {item.shape} does not fit {shape}")
            for positions in np.atleast_1d(item.numpy()).nonzero():
                indices[len(slices)] = from_host(positions)
                slices.append(slice(None) if item.ndim else None)
    return slices, indices


def _as_indices(indices: TensorLike) -> Tensor:
    return as_tensor(_as_index(indices))


def take(x: TensorLike, indices: TensorLike, /, axis: int | None = None) -> Tensor:
    """The elements at `indices` along `axis`; by default, of the flattened tensor."""
    x, indices = as_tensor(x), _as_indices(indices)
    if axis is None:
        x, axis = ravel(x), 0
    axis = as_axis(axis, x.ndim)
    check_indices(indices, -x.shape[axis], x.shape[axis], "index")
    if axis == 0:
        return GATHER(x, indices)
    taken = GATHER(moveaxis(x, axis, 0), indices)
    return moveaxis(taken, range(indices.ndim), range(axis, axis + indices.ndim))


def gather_along(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """`take_along_axis` for indices known to be in range. A flat index is XLA's fastest gather."""
    return GATHER(ravel(x), FLAT_INDEX_ALONG(indices, shape=x.shape, axis=axis))


def take_along_axis(x: TensorLike, indices: TensorLike, /, axis: int | None = -1) -> Tensor:
    """For each line of `x` along `axis`, its elements at the matching line of `indices`."""
    x, axis = (ravel(x), 0) if axis is None else (as_tensor(x), axis)
    axis, indices = as_axis(axis, x.ndim), _as_indices(indices)
    pairs = zip(with_size(x.shape, axis, 1), indices.shape, strict=False)
    if indices.ndim != x.ndim or any(a != b and 1 not in (a, b) for a, b in pairs):
        raise ShapeError(
            f"take_along_axis needs shapes that broadcast apart from axis {axis}, with as many "
            f"axes each; got {x.shape} and {indices.shape}"
        )
    check_indices(indices, -x.shape[axis], x.shape[axis], "index")
    return gather_along(x, indices, axis)


def one_hot(indices: TensorLike, num_classes: int, *, dtype: Any = None, axis: int = -1) -> Tensor:
    """A new axis of `num_classes` elements: 1 at each index and 0 elsewhere. Floats by default."""
    indices, size = _as_indices(indices), as_count(num_classes, "num_classes")
    check_indices(indices, 0, size, "class")
    hot = moveaxis(reshape(astype(indices, int64), (*indices.shape, 1)) == arange(size), -1, axis)
    return astype(hot, current.float_dtype if dtype is None else dtype)


def segment_sum(
    data: TensorLike, segment_ids: TensorLike, num_segments: int | None = None
) -> Tensor:
    """The sum of the rows of `data` that have each id. Without `num_segments`, the ids are read."""
    data, ids = as_tensor(data), _as_indices(segment_ids)
    if data.shape[: ids.ndim] != ids.shape:
        raise ShapeError(f"segment_sum needs an id for each row of {data.shape}, got {ids.shape}")
    if num_segments is None:
        num_segments = int(ids.numpy().max(initial=0)) + 1 if ids.size else 0
    size = as_count(num_segments, "num_segments")
    check_indices(ids, 0, size, "segment id")
    return SCATTER_ADD(astype(data, int64) if data.spec.kind == BOOL else data, ids, size=size)
