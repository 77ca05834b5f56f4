"""Factors are unique only up to signs and phases, so rows use what does not depend on those."""

import numpy as np
import scipy.linalg

import unified as un
from tests.table.row import complexes, real, row
from tests.table.shape import shared


def adjoint(xp, x):
    return xp.conj(x).mT


def projectors(xp, columns):
    return columns[..., :, None, :] * xp.conj(columns[..., None, :, :])


def cholesky(xp, x):
    return xp.linalg.cholesky(x @ adjoint(xp, x) + xp.eye(x.shape[-1], dtype=x.dtype), upper=True)


def eigh(xp, x):
    values, vectors = xp.linalg.eigh(x + adjoint(xp, x))
    return values, projectors(xp, vectors)


def eig(xp, x):
    values, vectors = xp.linalg.eig(x)
    return xp.exp(values / 2).sum(-1) + 0j, (
        projectors(xp, vectors) * values[..., None, None, :]
    ).sum(-1) + 0j


def svd(xp, x):
    u, values, vh = xp.linalg.svd(x, full_matrices=False)
    return values, u[..., :, None, :] * vh.mT[..., None, :, :]


def null_space(xp, x):
    rest = xp.linalg.svd(x).Vh[x.shape[0] :]
    return adjoint(xp, rest) @ rest


def complete_qr(xp, x):
    q, r = xp.linalg.qr(x, mode="complete")
    return q[:, :2], projectors(xp, q[:, 2:]).sum(-1), r


def lstsq(xp, a, b):
    solution, _, _, values = xp.linalg.lstsq(a, b)
    return solution, values


def triangular(name, a, b, **options):
    def ours(a, b):
        return un.linalg.solve_triangular(a, b, **options)

    return row(name, ours, lambda a, b: scipy.linalg.solve_triangular(a, b, **options), a, b)


def einsum(subscripts, *shapes):
    makers = [real(*shape) for shape in shapes]
    return shared(f"einsum-{subscripts}", lambda xp, *xs: xp.einsum(subscripts, *xs), *makers)


def norms(xp, x):
    return tuple(xp.linalg.vector_norm(x, axis=-1, ord=p) for p in (2, 1, 3, 0.5, -1, np.inf))


def matrix_norms(xp, x):
    return tuple(xp.linalg.matrix_norm(x, ord=p) for p in ("fro", "nuc", 2, -1, np.inf))


ROWS = [
    shared("cholesky", cholesky, complexes(2, 3, 3)),
    shared("eigh", eigh, complexes(2, 3, 3)),
    shared("eig", eig, real(2, 3, 3)),
    shared("svd-tall", svd, complexes(2, 3, 2)),
    shared("svd-null-space", null_space, complexes(2, 4)),
    shared("qr-wide", lambda xp, x: tuple(xp.linalg.qr(x)), complexes(2, 2, 3)),
    shared("qr-complete", complete_qr, complexes(4, 2)),
    shared("det", lambda xp, x: xp.linalg.det(x), complexes(2, 3, 3)),
    shared("slogdet", lambda xp, x: tuple(xp.linalg.slogdet(x)), complexes(2, 3, 3)),
    shared("solve", lambda xp, a, b: xp.linalg.solve(a, b), complexes(2, 1, 3, 3), real(2, 3, 1)),
    shared("solve-empty", lambda xp, a, b: xp.linalg.solve(a, b), real(0, 0), real(2, 0, 3)),
    shared("matrix_power", lambda xp, x: xp.linalg.matrix_power(x, -3), real(3, 3)),
    shared("pinv", lambda xp, x: xp.linalg.pinv(x), complexes(2, 2, 3)),
    shared("lstsq", lstsq, real(4, 2), real(4)),
    triangular("solve_triangular", complexes(3, 3), real(3), lower=True, unit_diagonal=True),
    row("expm", un.linalg.expm, scipy.linalg.expm, complexes(2, 3, 3)),
    shared("vector_norm", norms, complexes(2, 3)),
    shared("matrix_norm", matrix_norms, real(2, 3)),
    shared("cross", lambda xp, x, y: xp.linalg.cross(x, y, axis=-2), real(3, 1), real(2, 3, 2)),
    shared("vecdot", lambda xp, x, y: xp.vecdot(x, y, axis=-2), complexes(3, 1), real(2, 3, 2)),
    shared(
        "tensordot",
        lambda xp, x, y: xp.tensordot(x, y, ((0, -1), (1, 0))),
        real(2, 4, 3),
        real(3, 2),
    ),
    shared("dot", lambda xp, x, y: xp.outer(xp.dot(x, y), x), real(3), real(2, 3, 2)),
    shared("kron", lambda xp, x, y: (xp.kron(x, y), xp.inner(x, y)), real(3), real(2, 3)),
    shared("diag", lambda xp, x: (xp.diag(xp.diag(x, 1), -1), xp.trace(x, -1)), real(3, 4)),
    einsum("...ij,jk,k...->i...", (2, 2, 3), (3, 4), (4, 1)),
    einsum("iij,j,->", (2, 2, 3), (1,), ()),
]
