"""Linear systems, inverses and least squares."""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from unified.core.convert import TensorLike, as_tensor, beside
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.tensor import Tensor
from unified.linalg.diagonals import matrix_diagonal
from unified.linalg.stacks import in_floating_point, refuse, require_matrices
from unified.ops.creation import as_floating, astype, eye
from unified.ops.elementwise import conj, real
from unified.ops.linalg import LU, PINV, SOLVE, SOLVE_TRIANGULAR, SVD
from unified.ops.logic import where
from unified.ops.shape import broadcast_shapes, moveaxis


class LstsqResult(NamedTuple):
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


def _by_columns(name: str, a: Tensor, b: Tensor, solver: Callable[[Tensor], Tensor]) -> Tensor:
    """`solver`, which takes matrices, on a right side that is a vector or any stack of matrices."""
    if not b.ndim or b.shape[-2:][0] != a.shape[-2]:
        raise ShapeError(
            f"{name} cannot take shapes {a.shape} and {b.shape}: the right side must be a vector "
            f"of size {a.shape[-2]}, or matrices with that many rows; for a stack of vectors, "
            "pass b[..., None]"
        )
    try:
        broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise ShapeError(f"{name} cannot broadcast the stacks {a.shape} and {b.shape}") from None
    if b.ndim == 1:
        return solver(b[:, None])[..., 0]
    if a.ndim > 2 or b.ndim == 2:
        return solver(b)
    b = moveaxis(b, -2, 0)  # one wide system, where a stack would copy `a` for each
    solution = solver(b.reshape(len(b), math.prod(b.shape[1:])))
    return moveaxis(solution.reshape(len(solution), *b.shape[1:]), 0, -2)


def _has_zero_pivot(triangle: Tensor) -> Tensor:
    return (matrix_diagonal(triangle) == 0).any(-1)


@in_floating_point
def _solve(a: Tensor, b: Tensor | None = None, *, name: str) -> tuple[Tensor, Tensor]:
    require_matrices(name, a, square=True)
    factors, order = LU.apply(a)
    b = eye(a.shape[-1], dtype=a.dtype) if b is None else b
    solution = _by_columns(name, a, b, lambda b: SOLVE(a, b, factors, order, transposed=False))
    return solution, _has_zero_pivot(factors)


def solve(a: TensorLike, b: TensorLike, /, *, check: bool = True) -> Tensor:
    """The x with a @ x = b. `b` is a vector only if it has one axis.

    A singular matrix raises, or with `check=False` gives infinities and NaN.
    """
    solution, singular = _solve(a, b, name="solve")
    if check:
        refuse(singular, "solve got a singular matrix; lstsq takes those")
    return solution


def inv(x: TensorLike, /, *, check: bool = True) -> Tensor:
    """The inverse. A singular matrix raises, or with `check=False` gives infinities and NaN."""
    inverse, singular = _solve(x, name="inv")
    if check:
        refuse(singular, "inv got a singular matrix; pinv takes those")
    return inverse


@in_floating_point
def _solve_triangular(a: Tensor, b: Tensor, *, lower: bool, unit: bool) -> tuple[Tensor, Tensor]:
    def solver(b: Tensor) -> Tensor:
        return SOLVE_TRIANGULAR(a, b, lower=lower, transposed=False, unit=unit)

    require_matrices("solve_triangular", a, square=True)
    return _by_columns("solve_triangular", a, b, solver), _has_zero_pivot(a)


def solve_triangular(
    a: TensorLike,
    b: TensorLike,
    /,
    *,
    lower: bool | None = None,
    upper: bool | None = None,
    unit_diagonal: bool = False,
    check: bool = True,
) -> Tensor:
    """`solve`, reading only one triangle of `a`: the upper, unless `lower` or `upper` says no."""
    if lower is not None and upper is not None and bool(lower) == bool(upper):
        raise ArgumentError(f"solve_triangular cannot take lower={lower} with upper={upper}")
    lower = bool(lower) if upper is None else not upper
    solution, singular = _solve_triangular(a, b, lower=lower, unit=bool(unit_diagonal))
    if check and not unit_diagonal:
        refuse(singular, "solve_triangular got a matrix with 0 on its diagonal")
    return solution


def matrix_power(x: TensorLike, n: int, /) -> Tensor:
    """The product of `n` copies of `x`, or of its inverse if `n` is negative."""
    x = as_tensor(x)
    require_matrices("matrix_power", x, square=True)
    if not hasattr(n, "__index__"):
        raise DTypeError(f"the exponent of matrix_power is an integer, not {n!r}")
    n = operator.index(n)
    if n == 0:  # `where` keeps it connected to `x`, with a gradient of 0
        return where(False, x, eye(x.shape[-1], dtype=x.dtype))
    power = base = inv(x) if n < 0 else x
    for bit in f"{abs(n):b}"[1:]:
        power = power @ power @ base if bit == "1" else power @ power
    return power


def _with_tolerance(name: str, x: TensorLike, rtol: TensorLike) -> tuple[Tensor, Tensor]:
    x = as_floating(x)
    require_matrices(name, x)
    if rtol is None:
        rtol = max(x.shape[-2:]) * float(min(jnp.finfo(x.dtype).eps, np.finfo(np.float32).eps))
    return x, astype(beside(rtol, x), x.dtype)  # so that it never widens the result


def _significant(values: Tensor, rtol: Tensor) -> Tensor:
    return values > real(rtol)[..., None] * values[..., :1]


def _pseudo_inverse(x: Tensor, rtol: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """With the rank and the singular values."""
    u, values, vh = SVD.apply(x, full=False)
    kept = _significant(values, rtol)
    return PINV(x, u, where(kept, 1 / values, 0), vh), kept.sum(-1), values


@in_floating_point
def _pinv(x: Tensor, rtol: Tensor) -> Tensor:
    return _pseudo_inverse(x, rtol)[0]


@in_floating_point
def _matrix_rank(x: Tensor, rtol: Tensor) -> Tensor:
    return _significant(SVD.apply(x, full=False)[1], rtol).sum(-1)


@in_floating_point
def _lstsq(a: Tensor, b: Tensor, rtol: Tensor) -> tuple[Tensor, ...]:
    inverse, rank, values = _pseudo_inverse(a, rtol)

    def solver(b: Tensor) -> Tensor:
        rough = inverse @ b
        return rough + inverse @ (b - a @ rough)  # wins back what forming the inverse loses

    solution = _by_columns("lstsq", a, b, solver)
    error = a @ solution[..., None] - b[:, None] if b.ndim == 1 else a @ solution - b
    return solution, real(error * conj(error)).sum(-2), rank, values


def pinv(x: TensorLike, /, rtol: TensorLike = None) -> Tensor:
    """The pseudo-inverse. Singular values up to `rtol` times the largest count as 0.

    By default `rtol` is the longer side times the machine epsilon.
    """
    return _pinv(*_with_tolerance("pinv", x, rtol))


def matrix_rank(x: TensorLike, /, rtol: TensorLike = None) -> Tensor:
    """How many singular values are above `rtol` times the largest; the default is as in `pinv`."""
    return _matrix_rank(*_with_tolerance("matrix_rank", x, rtol))


def lstsq(a: TensorLike, b: TensorLike, /, rcond: TensorLike = None) -> LstsqResult:
    """The shortest x that minimises the length of a @ x - b. `rcond` is `pinv`'s `rtol`.

    `residuals` holds the sum of squared errors for each column of `b`, whatever the rank.
    """
    a, rtol = _with_tolerance("lstsq", a, rcond)
    return LstsqResult(*_lstsq(a, b, rtol))
