"""Diagonals and traces. In a flattened matrix, a diagonal is a strided slice."""

import operator
from typing import Any

from unified.core.convert import TensorLike, as_tensor
from unified.core.errors import DTypeError, ShapeError
from unified.core.tensor import Tensor
from unified.linalg.stacks import require_matrices
from unified.ops import reductions
from unified.ops.shape import flatten, moveaxis
from unified.ops.slicing import UNSLICE


def _positions(rows: int, columns: int, offset: int) -> range:
    if not hasattr(offset, "__index__"):
        raise DTypeError(f"a diagonal's offset is an integer, not {offset!r}")
    offset = operator.index(offset)
    row, column = max(-offset, 0), max(offset, 0)
    length = min(rows - row, columns - column)
    start = row * columns + column
    return range(start, start + length * (columns + 1), columns + 1) if length > 0 else range(0)


def diagonal(x: TensorLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The diagonal over two axes, as the last axis. A positive offset is above the main one."""
    x = as_tensor(x)
    require_matrices("diagonal", x)
    x = moveaxis(x, (axis1, axis2), (-2, -1))
    positions = _positions(x.shape[-2], x.shape[-1], offset)
    return flatten(x, -2)[..., positions.start : positions.stop : positions.step]


def diag(x: TensorLike, /, k: int = 0) -> Tensor:
    """A matrix with the vector `x` on its `k`-th diagonal; or that diagonal of the matrix `x`."""
    x = as_tensor(x)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ShapeError(f"diag takes a vector or a matrix, not shape {x.shape}; see diagonal")
    side = len(x) + abs(k)
    positions = _positions(side, side, k)
    layout = {"starts": (positions.start,), "sizes": x.shape, "steps": (positions.step,)}
    return UNSLICE(x, **layout, shape=(side * side,)).reshape(side, side)


def trace(
    x: TensorLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None
) -> Tensor:
    """The sum of `diagonal`."""
    return reductions.sum(diagonal(x, offset, axis1, axis2), -1, dtype)


def matrix_diagonal(x: TensorLike, /, offset: int = 0) -> Tensor:
    """The diagonal of each matrix in a stack."""
    return diagonal(x, offset, -2, -1)


def matrix_trace(x: TensorLike, /, offset: int = 0, dtype: Any = None) -> Tensor:
    """The trace of each matrix in a stack."""
    return trace(x, offset, -2, -1, dtype)
