"""Rules for reductions."""

import math

import unified as un
from gradients.registry import not_differentiable, register
from unified import Tensor, TensorSpec

Axes = tuple[int, ...]


def _with_axes(reduced: Tensor, shape: tuple[int, ...], axes: Axes) -> Tensor:
    return reduced.reshape([1 if axis in axes else size for axis, size in enumerate(shape)])


def _sum(g: Tensor, x_spec: TensorSpec, axes: Axes) -> Tensor:
    return un.broadcast_to(_with_axes(g, x_spec.shape, axes), x_spec.shape)


def _mean(g: Tensor, x_spec: TensorSpec, axes: Axes) -> Tensor:
    return _sum(g * (1 / (math.prod(x_spec.shape[axis] for axis in axes) or 1)), x_spec, axes)


def _extreme(g: Tensor, x: Tensor, out: Tensor, axes: Axes) -> Tensor:
    chosen = (x == _with_axes(out, x.shape, axes)) | un.isnan(x)
    ties = un.sum(chosen.astype(g.dtype), axes, keepdims=True)
    return un.where(chosen, _with_axes(g, x.shape, axes) / ties, 0)


def _product_of_others(x: Tensor) -> Tensor:
    """For each element of a row, the product of the rest. It never divides, so zeros are fine."""
    rows, size = x.shape
    if size <= 1:
        return un.ones_like(x)
    if size % 2:
        return _product_of_others(un.concat([x, un.ones((rows, 1), x.dtype)], 1))[:, :size]
    left, right = un.split(x, 2, 1)
    others = _product_of_others(left * right)
    return un.concat([others * right, others * left], 1)


def _prod(g: Tensor, x: Tensor, axes: Axes) -> Tensor:
    last = range(x.ndim - len(axes), x.ndim)
    moved = un.moveaxis(x, axes, last)
    rows = moved.reshape(g.size, math.prod(x.shape[axis] for axis in axes))
    others = un.moveaxis(_product_of_others(rows).reshape(moved.shape), last, axes)
    return _with_axes(g, x.shape, axes) * others


not_differentiable("all", "any", "argmax", "argmin")
register("sum", _sum)
register("mean", _mean)
register("max", _extreme)
register("min", _extreme)
register("prod", _prod)
