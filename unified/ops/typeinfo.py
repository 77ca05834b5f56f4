"""Questions about dtypes."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np

from unified.core.convert import default_for, dtype_beside
from unified.core.dtypes import (
    BOOL,
    COMPLEX,
    FLOAT,
    INTEGER,
    KINDS,
    NUMBER_KINDS,
    DType,
    as_dtype,
    promote,
)
from unified.core.errors import ArgumentError, DTypeError

_GROUPS = {
    "bool": {dtype for dtype in KINDS if KINDS[dtype] == BOOL},
    "signed integer": {dtype for dtype in KINDS if dtype.kind == "i"},
    "unsigned integer": {dtype for dtype in KINDS if dtype.kind == "u"},
    "integral": {dtype for dtype in KINDS if KINDS[dtype] == INTEGER},
    "real floating": {dtype for dtype in KINDS if KINDS[dtype] == FLOAT},
    "complex floating": {dtype for dtype in KINDS if KINDS[dtype] == COMPLEX},
    "numeric": {dtype for dtype in KINDS if KINDS[dtype] != BOOL},
}


@dataclasses.dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        return self.smallest_normal


@dataclasses.dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(x: Any) -> DType:
    return as_dtype(x if isinstance(x, type) else getattr(x, "dtype", x))


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a floating-point or complex dtype, or of a tensor's, as Python numbers."""
    dtype = _dtype_of(type)
    if KINDS[dtype] < FLOAT:
        raise DTypeError(f"finfo describes floating-point dtypes, not {dtype}; see iinfo")
    info = jnp.finfo(dtype)
    eps, high, low, tiny = map(float, (info.eps, info.max, info.min, info.smallest_normal))
    return FloatInfo(info.bits, eps, high, low, tiny, np.dtype(info.dtype))


def iinfo(type: Any, /) -> IntegerInfo:
    """The limits of an integer dtype, or of a tensor's."""
    dtype = _dtype_of(type)
    if KINDS[dtype] != INTEGER:
        raise DTypeError(f"iinfo describes integer dtypes, not {dtype}; see finfo")
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that arithmetic on these tensors, dtypes and Python numbers gives."""
    if not arrays_and_dtypes:
        raise ArgumentError("result_type needs at least one tensor, dtype or number")
    kinds = [NUMBER_KINDS[type(x)] for x in arrays_and_dtypes if type(x) in NUMBER_KINDS]
    dtypes = [_dtype_of(x) for x in arrays_and_dtypes if type(x) not in NUMBER_KINDS]
    if not dtypes:
        return default_for(max(kinds))
    return dtype_beside(max(kinds, default=BOOL), promote(*dtypes))


def can_cast(from_: Any, to: Any, /) -> bool:
    """Whether promotion leads from one dtype to the other."""
    return promote(_dtype_of(from_), as_dtype(to)) == as_dtype(to)


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether `dtype` is `kind`: a dtype, a name like "real floating", or a tuple of either."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, item) for item in kind)
    if not isinstance(kind, str):
        return as_dtype(dtype) == as_dtype(kind)
    if kind not in _GROUPS:
        raise ArgumentError(f"a kind of dtype is one of {list(_GROUPS)}, not {kind!r}")
    return as_dtype(dtype) in _GROUPS[kind]
