"""Rules for solvers, determinants and the matrix exponential."""

from collections.abc import Sequence

import unified as un
from gradients.registry import not_differentiable, register
from unified import Tensor
from unified.core.dtypes import COMPLEX
from unified.linalg.stacks import adjoint
from unified.ops.determinants import COFACTORS, DET, SLOGDET
from unified.ops.exponential import EXPM
from unified.ops.linalg import LU, PINV, SOLVE, SOLVE_TRIANGULAR


def _to_matrix(to_b: Tensor, out: Tensor, transposed: bool) -> Tensor:
    """The gradient for a system's matrix, given that for its right side."""
    return -(out @ to_b.mT if transposed else to_b @ out.mT)


def _solve_b(g: Tensor, a: Tensor, factors: Tensor, order: Tensor, transposed: bool) -> Tensor:
    return SOLVE(a, g, factors, order, transposed=not transposed)


def _solve_a(
    g: Tensor, a: Tensor, factors: Tensor, order: Tensor, out: Tensor, transposed: bool
) -> Tensor:
    return _to_matrix(_solve_b(g, a, factors, order, transposed), out, transposed)


def _triangular_b(g: Tensor, a: Tensor, lower: bool, transposed: bool, unit: bool) -> Tensor:
    return SOLVE_TRIANGULAR(a, g, lower=lower, transposed=not transposed, unit=unit)


def _triangular_a(
    g: Tensor, a: Tensor, out: Tensor, lower: bool, transposed: bool, unit: bool
) -> Tensor:
    whole = _to_matrix(_triangular_b(g, a, lower, transposed, unit), out, transposed)
    return un.tril(whole, k=-int(unit)) if lower else un.triu(whole, k=int(unit))


def _pinv(g: Tensor, a: Tensor, out: Tensor) -> Tensor:
    """Golub and Pereyra's derivative at constant rank. No product is larger than `a`."""
    if a.shape[-2] < a.shape[-1]:
        return _pinv(g.mT, a.mT, out.mT).mT
    g, out_h = g.mT, adjoint(out)
    off_columns, off_rows = g - a @ (out @ g), g - (g @ out) @ a
    off_columns = off_columns @ (out @ out_h)
    return un.conj(off_columns + out_h @ (out @ off_rows)) - ((out @ g) @ out).mT


def _slogdet(g: tuple[Tensor | None, Tensor], a: Tensor, sign: Tensor) -> Tensor:
    to_sign, weight = g
    if to_sign is not None and a.spec.kind == COMPLEX:
        weight = weight + 1j * un.imag(to_sign * sign)
    identity = un.eye(a.shape[-1], dtype=a.dtype)
    return weight[..., None, None] * SOLVE(a, identity, *LU.apply(a), transposed=False).mT


def _cofactors_direction(g: Tensor, a: Tensor, directions: Sequence[Tensor], index: int) -> Tensor:
    """A derivative is symmetric in its directions, so `g` takes this one's place."""
    return COFACTORS(a, *directions[:index], g, *directions[index + 1 :])


def _expm(g: Tensor, a: Tensor) -> Tensor:
    """The corner of the exponential of [[a.T, g], [0, a.T]]; a large `g` would cost digits."""
    size = a.shape[-1]
    scale = un.sum(un.abs(un.stop_gradient(g)), (-2, -1), keepdims=True)
    scale = un.where(scale == 0, 1, scale)
    rows = [un.concat([a.mT, g / scale], -1), un.concat([un.zeros_like(a), a.mT], -1)]
    return EXPM(un.concat(rows, -2))[..., :size, size:] * scale


not_differentiable(LU)  # only `solve` reads it, and that differentiates the matrix itself
register(SOLVE, _solve_a, _solve_b, None, None)
register(SOLVE_TRIANGULAR, _triangular_a, _triangular_b)
register(PINV, _pinv, None, None, None)
register(DET, lambda g, a: g[..., None, None] * COFACTORS(a))
register(COFACTORS, lambda g, a, directions: COFACTORS(a, *directions, g), _cofactors_direction)
register(SLOGDET, _slogdet, unused_gradients=(0,))
register(EXPM, _expm)
