"""Triangles of matrices."""

import operator

from unified.core.convert import TensorLike, as_tensor
from unified.core.errors import ShapeError
from unified.core.tensor import Tensor
from unified.ops.creation import arange
from unified.ops.logic import where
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
