"""Factorisations, and what follows directly from one."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from unified.core.convert import TensorLike
from unified.core.errors import ArgumentError
from unified.core.op import Op
from unified.core.tensor import Tensor
from unified.linalg.stacks import (
    adjoint,
    hermitian_part,
    in_floating_point,
    refuse,
    require_matrices,
)
from unified.ops.determinants import DET, SLOGDET
from unified.ops.exponential import EXPM
from unified.ops.linalg import CHOLESKY, EIG, EIGH, QR, SVD
from unified.ops.logic import isfinite, isnan


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


@in_floating_point
def _of_square(x: Tensor, *, op: Op) -> Sequence[Tensor]:
    require_matrices(op.name, x, square=True)
    return op.apply(hermitian_part(x) if op is EIGH else x)


@in_floating_point
def _of_any_shape(x: Tensor, *, op: Op, full: bool) -> Sequence[Tensor]:
    require_matrices(op.name, x)
    return op.apply(x, full=full)


@in_floating_point
def _cholesky(x: Tensor, *, upper: bool) -> tuple[Tensor, Tensor]:
    require_matrices("cholesky", x, square=True)
    factor = CHOLESKY(hermitian_part(x))
    failed = isnan(factor[..., :1, :1]).any((-2, -1)) & isfinite(x).all((-2, -1))
    return adjoint(factor) if upper else factor, failed


def cholesky(x: TensorLike, /, *, upper: bool = False, check: bool = True) -> Tensor:
    """The lower triangular L with L @ L.H equal to the Hermitian part of `x`; with `upper`, L.H.

    A matrix that is not positive definite raises, or with `check=False` gives NaN.
    """
    factor, failed = _cholesky(x, upper=bool(upper))
    if check:
        refuse(failed, "cholesky got a matrix that is not positive definite; add to its diagonal")
    return factor


def qr(x: TensorLike, /, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Q with orthonormal columns, square if "complete", and upper triangular R: x = Q @ R."""
    if mode not in ("reduced", "complete"):
        raise ArgumentError(f'the mode of qr is "reduced" or "complete", not {mode!r}')
    return QRResult(*_of_any_shape(x, op=QR, full=mode == "complete"))


def svd(x: TensorLike, /, full_matrices: bool = True) -> SVDResult:
    """U, S and Vh, with S descending: x = U @ diag(S) @ Vh."""
    return SVDResult(*_of_any_shape(x, op=SVD, full=bool(full_matrices)))


def svdvals(x: TensorLike, /) -> Tensor:
    """The singular values, descending."""
    return svd(x, full_matrices=False).S


def eigh(x: TensorLike, /) -> EigResult:
    """The eigenvalues, ascending, and the eigenvectors, as columns, of `x`'s Hermitian part."""
    return EigResult(*_of_square(x, op=EIGH))


def eigvalsh(x: TensorLike, /) -> Tensor:
    """The eigenvalues of the Hermitian part of `x`, ascending."""
    return eigh(x).eigenvalues


def eig(x: TensorLike, /) -> EigResult:
    """The eigenvalues, and the eigenvectors as columns of length 1. Both are always complex."""
    return EigResult(*_of_square(x, op=EIG))


def eigvals(x: TensorLike, /) -> Tensor:
    """The eigenvalues, which are always complex."""
    return eig(x).eigenvalues


def det(x: TensorLike, /) -> Tensor:
    """The determinant. Its derivatives are right at singular matrices too."""
    return _of_square(x, op=DET)[0]


def slogdet(x: TensorLike, /) -> SlogdetResult:
    """The determinant's sign and the logarithm of its size; 0 and -inf for a singular matrix."""
    return SlogdetResult(*_of_square(x, op=SLOGDET))


def expm(x: TensorLike, /) -> Tensor:
    """The matrix exponential."""
    return _of_square(x, op=EXPM)[0]
