"""Norms of vectors and matrices."""

import math
import numbers
from typing import Any

from unified.core.convert import TensorLike, as_tensor
from unified.core.errors import ArgumentError, AxisError
from unified.core.spec import Axes, Shape, as_axes
from unified.core.tensor import Tensor
from unified.linalg.factorizations import svdvals
from unified.linalg.stacks import in_floating_point, require_matrices
from unified.ops import elementwise
from unified.ops.norms import NORM
from unified.ops.shape import expand_dims, moveaxis, squeeze


@in_floating_point
def _vector_norm(x: Tensor, *, axes: Shape, keepdims: bool, power: float) -> Tensor:
    sizes = elementwise.abs(x)
    if power == 0:
        return elementwise.sign(sizes).sum(axes, keepdims=keepdims)
    if power == 1 or (power == math.inf and not x.size):
        return sizes.sum(axes, keepdims=keepdims)
    if math.isinf(power):
        return (sizes.max if power > 0 else sizes.min)(axes, keepdims=keepdims)
    lengths = NORM(x, axes=axes, power=power)
    return lengths if keepdims else squeeze(lengths, axes)


def vector_norm(
    x: TensorLike, /, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """sum(abs(x) ** ord) ** (1 / ord) over `axis`; by default, over all. Its gradient at 0 is 0.

    An `ord` of 0 counts what is not 0; inf and -inf give the largest and smallest size.
    """
    x = as_tensor(x)
    if not isinstance(ord, numbers.Real) or math.isnan(ord):
        raise ArgumentError(f"the order of a vector norm is a number, not {ord!r}")
    axes = tuple(sorted(as_axes(axis, x.ndim)))
    return _vector_norm(x, axes=axes, keepdims=bool(keepdims), power=float(ord))


def matrix_norm(x: TensorLike, /, *, keepdims: bool = False, ord: float | str = "fro") -> Tensor:
    """The norm of each matrix: "fro", "nuc", or the operator norm 1, 2 or inf.

    With a minus sign, the last three take the smallest sum or singular value, not the largest.
    """
    x = as_tensor(x)
    require_matrices("matrix_norm", x)
    if ord == "fro":
        return vector_norm(x, (-2, -1), keepdims)
    if ord == "nuc":
        result = svdvals(x).sum(-1)
    elif not isinstance(ord, str) and ord in (1, -1, 2, -2, math.inf, -math.inf):
        parts = svdvals(x) if abs(ord) == 2 else vector_norm(x, -2 if abs(ord) == 1 else -1, ord=1)
        result = vector_norm(parts, -1, ord=math.copysign(math.inf, ord))
    else:
        raise ArgumentError(f'a matrix norm is "fro", "nuc", or 1, 2 or inf with any sign: {ord!r}')
    return result[..., None, None] if keepdims else result


def norm(x: TensorLike, /, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """NumPy's norm: of vectors over one axis, of matrices over two, and without `ord` of all."""
    x = as_tensor(x)
    axes = as_axes(axis, x.ndim)
    if ord is None or len(axes) == 1:
        return vector_norm(x, axes, keepdims, 2 if ord is None else ord)
    if len(axes) != 2:
        raise AxisError(f"norm with an order takes one or two axes, not {axes}; see vector_norm")
    result = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return expand_dims(result, axes) if keepdims else result
