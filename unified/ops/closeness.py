"""Comparing whole tensors, and replacing values that are not finite."""

import math

from unified.core.convert import TensorLike, as_operands, as_tensor
from unified.core.dtypes import COMPLEX, FLOAT, float64
from unified.core.tensor import Tensor
from unified.ops import reductions
from unified.ops.creation import astype
from unified.ops.elementwise import imag, real
from unified.ops.logic import isfinite, isnan, where
from unified.ops.typeinfo import finfo


def isclose(
    x: TensorLike, y: TensorLike, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Where `abs(x - y) <= atol + rtol * abs(y)`. An infinity is close only to itself."""
    x, y = (v if v.spec.kind >= FLOAT else astype(v, float64) for v in as_operands(x, y))
    close = (x == y) | (isfinite(y) & (abs(x - y) <= atol + rtol * abs(y)))
    return close | (isnan(x) & isnan(y)) if equal_nan else close


def allclose(
    x: TensorLike, y: TensorLike, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `isclose` holds everywhere, as a bool scalar."""
    return reductions.all(isclose(x, y, rtol, atol, equal_nan))


def array_equal(x: TensorLike, y: TensorLike, /) -> Tensor:
    """Whether the shapes and all the elements are equal, as a bool scalar."""
    x, y = as_operands(x, y)
    return reductions.all(x == y) if x.shape == y.shape else as_tensor(False)


def nan_to_num(
    x: TensorLike, /, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """`x` with numbers for NaN and the infinities; by default 0 and the dtype's limits."""
    x = as_tensor(x)
    if x.spec.kind == COMPLEX:
        re, im = (nan_to_num(f(x), nan=nan, posinf=posinf, neginf=neginf) for f in (real, imag))
        return re + 1j * im
    if x.spec.kind < FLOAT:
        return x
    finite = where(x == math.inf, finfo(x).max if posinf is None else posinf, x)
    finite = where(x == -math.inf, finfo(x).min if neginf is None else neginf, finite)
    return where(isnan(x), nan, finite)
