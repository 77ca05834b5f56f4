"""Rules for matrix factorisations.

They are simplest for the direction of steepest ascent, so each conjugates what it takes and gives.
`cholesky` and `eigh` only ever get the Hermitian part of a matrix, and the gradient of taking that
part makes theirs Hermitian.
"""

import math
from collections.abc import Callable

import unified as un
from gradients.registry import register
from unified import Op, Tensor
from unified.linalg.stacks import adjoint
from unified.ops.linalg import (
    CHOLESKY,
    EIG,
    EIGH,
    EIGH_RESOLVENT,
    INVERSE_GAPS,
    LU,
    QR,
    SOLVE,
    SOLVE_TRIANGULAR,
    SVD,
    SVD_RESOLVENT,
)

Pair = tuple[Tensor, Tensor | None]


def _column_dots(x: Tensor, y: Tensor) -> Tensor:
    return un.sum(un.conj(x) * y, -2, keepdims=True)


def _halve_diagonal(x: Tensor) -> Tensor:
    return un.where(un.eye(x.shape[-1], dtype=un.bool), x / 2, x)


def _thin(g: Tensor, basis: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """The first columns of a unitary matrix, with a gradient that stands for all its columns.

    The others are free to turn among themselves; they are taken to move no more than they must.
    """
    if basis.shape[-1] == rank:
        return g, basis
    first, others = basis[..., :rank], basis[..., rank:]
    return g[..., :rank] - others @ (adjoint(g[..., rank:]) @ first), first


def _cholesky(g: Tensor, out: Tensor) -> Tensor:
    def divide(x: Tensor) -> Tensor:
        return SOLVE_TRIANGULAR(out, x, lower=True, transposed=True, unit=False)

    return adjoint(divide(adjoint(divide(_halve_diagonal(un.tril(out.mT @ g))))))


def _qr(g: tuple[Tensor, Tensor], q: Tensor, r: Tensor) -> Tensor:
    rank = min(q.shape[-2], r.shape[-1])
    to_q, q = _thin(un.conj(g[0]), q, rank)
    to_r, r = un.conj(g[1])[..., :rank, :], r[..., :rank, :]
    rest = []
    if r.shape[-1] > rank:  # the columns beyond the square are only multiplied by q.H
        rest = [un.conj(q @ to_r[..., rank:])]
        to_q = to_q + q @ (r[..., rank:] @ adjoint(to_r[..., rank:]))
        to_r, r = to_r[..., :rank], r[..., :rank]
    upper = _halve_diagonal(un.triu(to_r @ adjoint(r) - adjoint(q) @ to_q))
    pushed = adjoint(to_q + q @ (upper + adjoint(upper)))
    square = SOLVE_TRIANGULAR(r, pushed, lower=False, transposed=False, unit=False).mT
    return un.concat([square, *rest], -1) if rest else square


def _eigh(g: Pair, a: Tensor, values: Tensor, vectors: Tensor) -> Tensor:
    moved = vectors * g[0][..., None, :]
    if g[1] is not None:
        moved = moved + EIGH_RESOLVENT(a, values, vectors, un.conj(g[1]))
    return un.conj(moved) @ vectors.mT


def _across(x: Tensor, y: Tensor, a: Tensor) -> Tensor:
    """The gradient of `a`, when that of [[0, a], [a.H, 0]] is x @ y.H."""
    (x_top, x_bottom), (y_top, y_bottom) = (un.split(z, [a.shape[-2]], -2) for z in (x, y))
    return x_top @ adjoint(y_bottom) + y_top @ adjoint(x_bottom)


def _svd(
    g: tuple[Tensor | None, Tensor, Tensor | None], a: Tensor, u: Tensor, values: Tensor, vh: Tensor
) -> Tensor:
    to_u, to_values, to_vh = g
    rank = values.shape[-1]
    if to_u is None and to_vh is None:
        return un.conj((u[..., :rank] * to_values[..., None, :]) @ vh[..., :rank, :])
    to_u, u = _thin(un.zeros_like(u) if to_u is None else un.conj(to_u), u, rank)
    to_v, v = _thin(un.zeros_like(vh.mT) if to_vh is None else to_vh.mT, adjoint(vh), rank)
    vectors, push = un.concat([u, v], -2) / math.sqrt(2), un.concat([to_u, to_v], -2) * math.sqrt(2)
    moved = vectors * to_values[..., None, :] + SVD_RESOLVENT(a, values, vectors, push)
    return un.conj(_across(moved, vectors, a))


def _register_resolvent(op: Op, to_matrix: Callable[[Tensor, Tensor, Tensor], Tensor]) -> None:
    """With m = values[j] - a and v its null vector, column j of the result changes by

    pinv(m) @ (db - dm @ out - dv * (v.H @ b)) - v * (dv.H @ out).
    """

    def back(g: Tensor, a: Tensor, values: Tensor, vectors: Tensor) -> Tensor:
        return op(a, values, vectors, un.conj(g))

    def to_vectors(
        g: Tensor, a: Tensor, values: Tensor, vectors: Tensor, b: Tensor, out: Tensor
    ) -> Tensor:
        along_b = back(g, a, values, vectors) * _column_dots(b, vectors)
        return -un.conj(along_b + out * _column_dots(un.conj(g), vectors))

    register(
        op,
        lambda g, a, values, vectors, out: un.conj(to_matrix(back(g, a, values, vectors), out, a)),
        lambda g, a, values, vectors, out: (
            -_column_dots(back(g, a, values, vectors), out)[..., 0, :]
        ),
        to_vectors,
        lambda g, a, values, vectors: un.conj(back(g, a, values, vectors)),
    )


def _eig(g: Pair, values: Tensor, vectors: Tensor) -> Tensor:
    to_values, to_vectors = g
    pushed = to_values[..., None] * vectors.mT
    if to_vectors is not None:
        # Each vector keeps length 1, so a push along it does nothing.
        along = un.sum(to_vectors * vectors, -2, keepdims=True)
        turns = vectors.mT @ (to_vectors - un.conj(vectors) * along)
        pushed = pushed + (turns * INVERSE_GAPS(values)) @ vectors.mT
    return SOLVE(vectors, pushed, *LU.apply(vectors), transposed=True)


def _inverse_gaps(g: Tensor, out: Tensor) -> Tensor:
    slopes = g * out * out
    return un.sum(slopes, -1) - un.sum(slopes, -2)


register(CHOLESKY, _cholesky)
register(QR, _qr)
register(EIGH, _eigh, unused_gradients=(1,))
register(SVD, _svd, unused_gradients=(0, 2))
register(EIG, _eig, unused_gradients=(1,))
register(INVERSE_GAPS, _inverse_gaps)
_register_resolvent(EIGH_RESOLVENT, lambda x, y, a: x @ adjoint(y))
_register_resolvent(SVD_RESOLVENT, _across)
