"""Lengths, distances and angles of vectors. Each has a finite gradient at 0."""

from unified.core.tensor import Tensor
from unified.linalg.norms import vector_norm
from unified.nn.functional.checks import widened
from unified.nn.functional.declare import layer_function
from unified.ops.creation import as_floating
from unified.ops.logic import clip
from unified.ops.shape import broadcast_arrays


@layer_function
def normalize(input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """x / max(norm(x), eps) along an axis."""
    x = as_floating(input)
    wide = widened(x)
    return (wide / clip(vector_norm(wide, dim, keepdims=True, ord=p), eps)).astype(x.dtype)


@layer_function
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along an axis."""
    x1, x2 = broadcast_arrays(x1, x2)
    return (normalize(x1, 2, dim, eps) * normalize(x2, 2, dim, eps)).sum(dim)


@layer_function
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """norm(x1 - x2 + eps) along the last axis."""
    return vector_norm(x1 - x2 + eps, -1, keepdims=keepdim, ord=p)
