"""Triangles, the identity, and grids."""

import operator
from typing import Any

from unified.core.convert import TensorLike, as_tensor
from unified.core.errors import ArgumentError, ShapeError
from unified.core.sizes import with_size
from unified.core.tensor import Tensor
from unified.ops.creation import arange, eye
from unified.ops.logic import where
from unified.ops.shape import broadcast_arrays, ravel, reshape
from unified.tracing.composite import composite


@composite
def _triangle(x: Tensor, k: Tensor, *, lower: bool) -> Tensor:
    if x.ndim < 2:
        raise ShapeError(f"a triangle is part of a matrix, not of shape {x.shape}")
    diagonals = arange(x.shape[-1]) - arange(x.shape[-2])[:, None]
    return where(diagonals <= k if lower else diagonals >= k, x, False)


def tril(x: TensorLike, /, k: int = 0) -> Tensor:
    """Each matrix with zeros above its `k`-th diagonal."""
    return _triangle(as_tensor(x), operator.index(k), lower=True)


def triu(x: TensorLike, /, k: int = 0) -> Tensor:
    """Each matrix with zeros below its `k`-th diagonal."""
    return _triangle(as_tensor(x), operator.index(k), lower=False)


def identity(n: int, dtype: Any = None) -> Tensor:
    """The identity matrix."""
    return eye(n, dtype=dtype)


def meshgrid(*arrays: TensorLike, indexing: str = "xy") -> tuple[Tensor, ...]:
    """A tensor of coordinates for each vector. With "xy", the first two axes are exchanged."""
    if indexing not in ("xy", "ij"):
        raise ArgumentError(f'indexing is "xy" or "ij", not {indexing!r}')
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    lines = zip(map(ravel, arrays), axes, strict=True)
    ones = (1,) * len(arrays)
    return broadcast_arrays(*[reshape(x, with_size(ones, axis, x.size)) for x, axis in lines])
