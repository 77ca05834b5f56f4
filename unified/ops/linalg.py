"""Factorisations and solvers, on stacks of matrices in single or double precision."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.dtypes import COMPLEX, FLOAT, complex64, promote
from unified.core.op import Op

INEXACT = (FLOAT, COMPLEX)
# Smaller differences between eigenvalues, in units in the last place of the largest, are rounding.
_TIE_ULPS = 16

product = functools.partial(jnp.matmul, precision="highest")


def adjoint(x: Any) -> Any:
    return x.mT.conj()


def unless_not_finite(factorize: Callable[[Any], Any], a: Any) -> tuple[Any, ...]:
    """NaN for each matrix that holds a NaN or an infinity: LAPACK's iterations may never end."""
    finite = jnp.isfinite(a).all((-2, -1))
    factors = factorize(jnp.where(finite[..., None, None], a, 0))
    return tuple(
        jnp.where(jnp.expand_dims(finite, range(finite.ndim, x.ndim)), x, jnp.nan) for x in factors
    )


def _lu(a: Any) -> tuple[Any, Any]:
    factors, _, order = jax.lax.linalg.lu(a)
    return factors, order


def _solve_triangular(a: Any, b: Any, *, lower: bool, transposed: bool, unit: bool) -> Any:
    stack = jnp.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (jnp.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b))
    return jax.lax.linalg.triangular_solve(
        a, b, left_side=True, lower=lower, transpose_a=transposed, unit_diagonal=unit
    )


def _solve(a: Any, b: Any, factors: Any, order: Any, *, transposed: bool) -> Any:
    """`a` is here only to be differentiated: every derivative reuses its one factorisation."""

    def rows(x: Any, order: Any) -> Any:
        index = order.reshape((1,) * (x.ndim - order.ndim - 1) + order.shape + (1,))
        x = x.reshape((1,) * (index.ndim - x.ndim) + x.shape)
        return jnp.take_along_axis(x, index, -2, mode="promise_in_bounds")

    step = functools.partial(_solve_triangular, factors, transposed=transposed)
    if transposed:
        return rows(step(step(b, lower=False, unit=False), lower=True, unit=True), order.argsort())
    return step(step(rows(b, order), lower=True, unit=True), lower=False, unit=False)


def _svd(a: Any, *, full: bool) -> tuple[Any, ...]:
    return unless_not_finite(lambda a: jnp.linalg.svd(a, full_matrices=full), a)


def _eigh(a: Any) -> tuple[Any, ...]:
    return unless_not_finite(lambda a: jnp.linalg.eigh(a, symmetrize_input=False), a)


def _eig(a: Any) -> tuple[Any, ...]:
    if not a.size:
        empty = a.astype(promote(a.dtype, complex64))
        return empty.diagonal(0, -2, -1), empty
    return unless_not_finite(jnp.linalg.eig, a)


def _resolution(values: Any) -> Any:
    largest = jnp.abs(values).max(-1, initial=0)[..., None, None]
    return _TIE_ULPS * jnp.finfo(values.dtype).eps * largest


def _reciprocal(x: Any, values: Any) -> Any:
    return jnp.where(jnp.abs(x) <= _resolution(values), 0, 1 / x)


def _inverse_gaps(values: Any) -> Any:
    """1 / (values[j] - values[i]) at (i, j), and 0 where the two are equal to rounding."""
    return _reciprocal(values[..., None, :] - values[..., :, None], values)


def _eigh_resolvent(a: Any, values: Any, vectors: Any, b: Any) -> Any:
    """Column j is pinv(values[j] - a) @ b[:, j]: how eigenvector j answers a push.

    It is an op so that its derivative, too, involves no eigenvector but the j-th.
    """
    return product(vectors, product(adjoint(vectors), b) * _inverse_gaps(values))


def _svd_resolvent(a: Any, values: Any, vectors: Any, b: Any) -> Any:
    """The same for [[0, a], [a.H, 0]], whose eigenvectors are [u, v] and [u, -v], over sqrt(2).

    `vectors` holds the first kind. The eigenvalues are `values`, their negatives, and zeros.
    """
    rows, columns = values[..., :, None], values[..., None, :]
    (u, v), (top, bottom) = (jnp.split(x, [a.shape[-2]], -2) for x in (vectors, b))
    left, right = product(adjoint(u), top), product(adjoint(v), bottom)
    plus = (left + right) * _inverse_gaps(values)
    minus = (left - right) * _reciprocal(columns + rows, values)

    def half(basis: Any, weights: Any, push: Any, inside: Any) -> Any:
        if basis.shape[-2] == basis.shape[-1]:
            return product(basis, weights)
        inverse = _reciprocal(columns, values)  # for the part that lies outside the basis
        return product(basis, weights - 2 * inside * inverse) + push * inverse

    return jnp.concatenate(
        [half(u, plus + minus, top, left), half(v, plus - minus, bottom, right)], -2
    )


def _pinv(a: Any, u: Any, inverse_values: Any, vh: Any) -> Any:
    """As in `_solve`, the gradient goes straight to `a`; so repeated singular values do no harm."""
    return adjoint(product(u * inverse_values[..., None, :], vh))


def _matrix_op(name: str, kernel: Callable[..., Any], *outputs: str) -> Op:
    return Op(name, kernel, outputs=outputs or ("out",), kinds=INEXACT)


LU = _matrix_op("lu", _lu, "factors", "order")
SOLVE = Op("solve", _solve)
SOLVE_TRIANGULAR = _matrix_op("solve_triangular", _solve_triangular)
CHOLESKY = _matrix_op("cholesky", lambda a: jax.lax.linalg.cholesky(a, symmetrize_input=False))
QR = _matrix_op("qr", lambda a, *, full: jax.lax.linalg.qr(a, full_matrices=full), "q", "r")
SVD = _matrix_op("svd", _svd, "u", "values", "vh")
EIGH = _matrix_op("eigh", _eigh, "values", "vectors")
EIG = _matrix_op("eig", _eig, "values", "vectors")
PINV = _matrix_op("pinv", _pinv)
INVERSE_GAPS = _matrix_op("inverse_gaps", _inverse_gaps)
EIGH_RESOLVENT = _matrix_op("eigh_resolvent", _eigh_resolvent)
SVD_RESOLVENT = _matrix_op("svd_resolvent", _svd_resolvent)
