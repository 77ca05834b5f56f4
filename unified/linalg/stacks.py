"""What all functions on stacks of matrices do to their input."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from unified.core.dtypes import FLOAT, float32, int8, promote
from unified.core.errors import ArgumentError, ShapeError, user_line
from unified.core.tensor import Tensor
from unified.core.thread import autocast, current
from unified.ops.checks import CHECK_RANGE, Complaint
from unified.ops.creation import astype
from unified.ops.elementwise import conj
from unified.ops.shape import matrix_transpose
from unified.tracing.composite import composite

Result = TypeVar("Result")


class LinAlgError(ArgumentError, np.linalg.LinAlgError):
    """A matrix is singular, or not positive definite."""


def refuse(failed: Tensor, reason: str) -> None:
    """Raise if `failed` is true anywhere, no later than the next read, as for a bad index."""
    complaint = Complaint(LinAlgError, reason, user_line())
    CHECK_RANGE.apply(astype(failed, int8), low=0, high=1, allowed=None, complaint=complaint)


def adjoint(x: Tensor) -> Tensor:
    return conj(matrix_transpose(x))


def hermitian_part(x: Tensor) -> Tensor:
    return x / 2 + adjoint(x) / 2


def require_matrices(name: str, x: Tensor, square: bool = False) -> None:
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        kind = "square matrix" if square else "matrix"
        raise ShapeError(f"{name} needs a {kind}, or a stack of them, and got shape {x.shape}")


def in_floating_point(function: Callable[..., Result]) -> Callable[..., Result]:
    """A composite that gets its tensors in one floating-point dtype, of at least single precision.

    For half-precision input, its real results are rounded to that again.
    """

    @functools.wraps(function)
    def widened(*inputs: Tensor, **options: Any) -> Any:
        dtype = promote(*[x.dtype for x in inputs])
        if all(x.spec.kind < FLOAT for x in inputs):
            dtype = current.float_dtype
        wide = promote(dtype, float32)

        def narrowed(x: Tensor) -> Tensor:
            return astype(x, dtype) if x.dtype == wide else x

        with autocast(enabled=False):
            result: Any = function(*[astype(x, wide) for x in inputs], **options)
        return narrowed(result) if isinstance(result, Tensor) else tuple(map(narrowed, result))

    return composite(widened)
