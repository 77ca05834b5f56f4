"""Ops that move elements and change none."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from unified.core.convert import TensorLike, as_operands, as_tensor
from unified.core.errors import AxisError, ShapeError
from unified.core.op import Family, Op
from unified.core.spec import Axes, Shape, ShapeLike, as_axes, as_axis, as_shape
from unified.core.tensor import Tensor
from unified.core.thread import current

RESHAPE = Op("reshape", lambda x, *, shape: x.reshape(shape), Family.LINEAR)
TRANSPOSE = Op("transpose", lambda x, *, axes: x.transpose(axes), Family.LINEAR)
BROADCAST = Op("broadcast_to", lambda x, *, shape: jnp.broadcast_to(x, shape), Family.LINEAR)
CONCAT = Op("concat", lambda *xs, axis: jnp.concatenate(xs, axis), Family.LINEAR)


def reshape(x: TensorLike, /, shape: ShapeLike, *, copy: bool | None = None) -> Tensor:
    """`x` with its elements, in row-major order, in a new shape. One size may be -1."""
    x, sizes = as_tensor(x), as_shape(shape)
    if -1 in sizes:
        known, total, at = -math.prod(sizes), math.prod(x.spec.shape), sizes.index(-1)
        if sizes.count(-1) > 1 or known <= 0 or total % known:
            raise ShapeError(f"reshape cannot turn shape {x.shape} into {sizes}")
        sizes = (*sizes[:at], total // known, *sizes[at + 1 :])
    return x if sizes == x.spec.shape else RESHAPE(x, shape=sizes)


def ravel(x: TensorLike, /) -> Tensor:
    """`x` with one axis."""
    return flatten(x)


def flatten(x: TensorLike, /, start_axis: int = 0, end_axis: int = -1) -> Tensor:
    """`x` with the axes from `start_axis` to `end_axis`, inclusive, merged into one."""
    x = as_tensor(x)
    shape = x.shape or (1,)
    start, end = as_axis(start_axis, len(shape)), as_axis(end_axis, len(shape)) + 1
    if start >= end:
        raise AxisError(f"flatten's start_axis {start_axis} comes after its end_axis {end_axis}")
    return reshape(x, (*shape[:start], math.prod(shape[start:end]), *shape[end:]))


def expand_dims(x: TensorLike, /, axis: int | tuple[int, ...] = 0) -> Tensor:
    """`x` with new axes of size 1 at these positions of the result."""
    x = as_tensor(x)
    ndim = x.ndim + (len(axis) if isinstance(axis, tuple | list) else 1)
    new, sizes = as_axes(axis, ndim), iter(x.shape)
    return reshape(x, [1 if i in new else next(sizes) for i in range(ndim)])


def squeeze(x: TensorLike, /, axis: Axes = None) -> Tensor:
    """`x` without these axes of size 1; by default, without all of them."""
    x = as_tensor(x)
    # An order, unlike ==, becomes a condition of a graph in which the size is unknown.
    axes = [i for i in as_axes(axis, x.ndim) if axis is not None or 0 < x.shape[i] < 2]
    if any(x.shape[i] != 1 for i in axes):
        raise ShapeError(f"squeeze cannot remove axis {axis} of shape {x.shape}: its size is not 1")
    return reshape(x, [size for i, size in enumerate(x.shape) if i not in axes])


def permute_dims(x: TensorLike, /, axes: Sequence[int] | None = None) -> Tensor:
    """`x` with its axes in this order; by default, reversed."""
    x = as_tensor(x)
    natural = tuple(range(len(x.spec.shape)))
    order = natural[::-1] if axes is None else as_axes(axes, len(natural))
    if len(order) != len(natural):
        raise AxisError(
            f"transpose needs an order for all axes of shape {x.shape}, got {axes}; "
            "swapaxes exchanges two"
        )
    return x if order == natural else TRANSPOSE(x, axes=order)


def swapaxes(x: TensorLike, axis1: int, axis2: int, /) -> Tensor:
    """`x` with two axes exchanged."""
    x = as_tensor(x)
    order = list(range(x.ndim))
    first, second = as_axis(axis1, len(order)), as_axis(axis2, len(order))
    order[first], order[second] = second, first
    return x if first == second else TRANSPOSE(x, axes=tuple(order))


def matrix_transpose(x: TensorLike, /) -> Tensor:
    """`x` with its last two axes exchanged."""
    return swapaxes(x, -1, -2)


def moveaxis(x: TensorLike, source: Axes, destination: Axes, /) -> Tensor:
    """`x` with some axes moved, and the others in their order."""
    x = as_tensor(x)
    sources, destinations = as_axes(source, x.ndim), as_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        raise AxisError(f"moveaxis needs as many destinations as sources: {source}, {destination}")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for position, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(position, axis)
    return permute_dims(x, order)


def broadcast_to(x: TensorLike, /, shape: ShapeLike) -> Tensor:
    """`x` repeated along new axes and axes of size 1."""
    x, sizes = as_tensor(x), as_shape(shape)
    return x if sizes == x.spec.shape else BROADCAST(x, shape=sizes)


def broadcast_shapes(*shapes: ShapeLike) -> Shape:
    """The shape that these broadcast to."""
    given, result = list(map(as_shape, shapes)), []
    for sizes in itertools.zip_longest(*[shape[::-1] for shape in given], fillvalue=1):
        first, *others = [size for size in sizes if size != 1] or [1]
        if first < 0 or any(size != first for size in others):
            raise ShapeError(f"shapes {' and '.join(map(str, given))} do not broadcast")
        result.append(first)
    return tuple(result[::-1])


def broadcast_arrays(*arrays: TensorLike) -> tuple[Tensor, ...]:
    """The tensors, broadcast to one shape."""
    tensors = [as_tensor(x) for x in arrays]
    shape = broadcast_shapes(*[x.shape for x in tensors])
    return tuple([broadcast_to(x, shape) for x in tensors])


def atleast_1d(x: TensorLike, /) -> Tensor:
    """`x`, or a vector of one element if it is a scalar."""
    x = as_tensor(x)
    return reshape(x, x.shape or (1,))


def atleast_2d(x: TensorLike, /) -> Tensor:
    """`x`, or a matrix of one row if it has fewer axes."""
    x = as_tensor(x)
    return reshape(x, (1,) * (2 - x.ndim) + x.shape)


def _tensors(name: str, arrays: Sequence[Any]) -> list[Tensor]:
    tensors = [x if type(x) is Tensor else as_tensor(x) for x in arrays]
    if not tensors:
        raise ShapeError(f"{name} needs at least one tensor")
    return tensors


def concat(arrays: Sequence[TensorLike], /, axis: int | None = 0) -> Tensor:
    """The tensors joined along an axis that they have; with None, flattened first."""
    tensors = _tensors("concat", arrays)
    if axis is None:
        tensors, axis = [ravel(x) for x in tensors], 0
    return current.context.execute(CONCAT, tensors, (as_axis(axis, tensors[0].ndim),))[0]


def stack(arrays: Sequence[TensorLike], /, axis: int = 0) -> Tensor:
    """The tensors joined along a new axis."""
    tensors = _tensors("stack", arrays)
    shape = tensors[0].shape
    for x in tensors:
        if x.spec.shape != shape:
            raise ShapeError(f"stack needs equal shapes, got {shape} and {x.shape}")
    axis = as_axis(axis, len(shape) + 1)
    expanded = (*shape[:axis], 1, *shape[axis:])
    parts = [current.context.execute(RESHAPE, (x,), (expanded,))[0] for x in tensors]
    return current.context.execute(CONCAT, parts, (axis,))[0]


def vstack(arrays: Sequence[TensorLike], /) -> Tensor:
    """The tensors joined along their first axis; vectors become rows."""
    return concat([atleast_2d(x) for x in arrays])


def hstack(arrays: Sequence[TensorLike], /) -> Tensor:
    """The tensors joined along their second axis; vectors end to end."""
    tensors = [atleast_1d(x) for x in _tensors("hstack", arrays)]
    return concat(tensors, min(tensors[0].ndim - 1, 1))


def column_stack(arrays: Sequence[TensorLike], /) -> Tensor:
    """The tensors joined along their second axis; vectors become columns."""
    return concat([x if x.ndim > 1 else reshape(x, (x.size, 1)) for x in map(as_tensor, arrays)], 1)


def append(x: TensorLike, values: TensorLike, /, axis: int | None = None) -> Tensor:
    """`values` after `x` along `axis`; by default, both are flattened."""
    return concat(as_operands(x, values), axis)
