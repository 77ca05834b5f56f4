"""Products of vectors and tensors."""

import itertools
import operator
from collections.abc import Sequence
from string import ascii_letters
from typing import Any

from unified.core.convert import TensorLike, as_operands, as_tensor
from unified.core.errors import AxisError, ShapeError
from unified.core.spec import as_axes, as_axis
from unified.core.tensor import Tensor
from unified.ops.contraction import CONTRACT
from unified.ops.elementwise import conj
from unified.ops.shape import moveaxis, ravel, stack
from unified.ops.slicing import unstack
from unified.tracing.composite import composite


def tensordot(x: TensorLike, y: TensorLike, /, axes: int | Sequence[Any] = 2) -> Tensor:
    """The sum of products over the last `axes` axes of `x` and the first of `y`.

    `axes` may also be a pair, which lists the axes of each.
    """
    x, y = as_tensor(x), as_tensor(y)
    if hasattr(axes, "__index__") and operator.index(axes) >= 0:
        axes = range(-operator.index(axes), 0), range(operator.index(axes))
    if not isinstance(axes, Sequence) or len(axes) != 2:
        raise AxisError(f"tensordot takes a count of axes, or a pair of lists of them: {axes}")
    left, right = as_axes(axes[0], x.ndim), as_axes(axes[1], y.ndim)
    if [x.shape[axis] for axis in left] != [y.shape[axis] for axis in right]:
        raise ShapeError(
            f"tensordot cannot pair axes {left} of {x.shape} with {right} of {y.shape}"
        )
    x_labels, y_labels = ascii_letters[: x.ndim], list(ascii_letters[x.ndim : x.ndim + y.ndim])
    for ours, theirs in zip(left, right, strict=True):
        y_labels[theirs] = x_labels[ours]
    both = x_labels + "".join(y_labels)
    out = "".join(label for label in both if both.count(label) == 1)
    return CONTRACT(x, y, labels=(x_labels, "".join(y_labels), out))


def dot(x: TensorLike, y: TensorLike, /) -> Tensor:
    """NumPy's dot: over the last axis of `x` and the last but one, or the only one, of `y`."""
    x, y = as_operands(x, y)
    return tensordot(x, y, (-1, max(y.ndim - 2, 0))) if x.ndim and y.ndim else x * y


def outer(x: TensorLike, y: TensorLike, /) -> Tensor:
    """The matrix of x[i] * y[j], with both flattened first."""
    return ravel(x)[:, None] * ravel(y)


def vector_outer(x: TensorLike, y: TensorLike, /) -> Tensor:
    """The matrix of x[i] * y[j], for two vectors."""
    x, y = as_tensor(x), as_tensor(y)
    if x.ndim != 1 or y.ndim != 1:
        raise ShapeError(f"linalg.outer takes two vectors, not shapes {x.shape} and {y.shape}")
    return outer(x, y)


def _vectors(name: str, x: Tensor, y: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    if x.shape[as_axis(axis, x.ndim)] != y.shape[as_axis(axis, y.ndim)]:
        raise ShapeError(f"{name} needs equal sizes on axis {axis} of {x.shape} and {y.shape}")
    return moveaxis(x, axis, -1), moveaxis(y, axis, -1)


@composite
def _vecdot(x: Tensor, y: Tensor, *, axis: int) -> Tensor:
    x, y = _vectors("vecdot", x, y, axis)
    terms = conj(x) * y
    return terms.sum(-1, dtype=terms.dtype)


def vecdot(x: TensorLike, y: TensorLike, /, *, axis: int = -1) -> Tensor:
    """sum(conj(x) * y) along `axis`. The other axes broadcast."""
    return _vecdot(x, y, axis=axis)


@composite
def _cross(x: Tensor, y: Tensor, *, axis: int) -> Tensor:
    x, y = _vectors("cross", x, y, axis)
    if x.shape[-1] != 3:
        raise ShapeError(f"cross takes vectors of size 3, not {x.shape[-1]}")
    a, b = unstack(x, -1), unstack(y, -1)
    return stack([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)], axis)


def cross(x: TensorLike, y: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The cross product of the vectors along `axis`. The other axes broadcast."""
    return _cross(x, y, axis=axis)


def inner(x: TensorLike, y: TensorLike, /) -> Tensor:
    """The sum of products over the last axis of each, without conjugating."""
    x, y = as_operands(x, y)
    return tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


def kron(x: TensorLike, y: TensorLike, /) -> Tensor:
    """The Kronecker product: a block for each element of `x`, which is that element times `y`."""
    x, y = as_operands(x, y)
    pairs = list(itertools.zip_longest(x.shape[::-1], y.shape[::-1], fillvalue=1))[::-1]
    x = x.reshape([size for blocks, _ in pairs for size in (blocks, 1)])
    y = y.reshape([size for _, within in pairs for size in (1, within)])
    return (x * y).reshape([blocks * within for blocks, within in pairs])
