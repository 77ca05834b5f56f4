"""Data types, which are NumPy's own, and the rules for mixing them."""

import builtins
import functools
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from unified.core.errors import DTypeError

DType: TypeAlias = np.dtype[Any]

bool_ = np.dtype("bool")
int8, int16, int32, int64 = (np.dtype(f"int{bits}") for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64))
float16, float32, float64 = (np.dtype(f"float{bits}") for bits in (16, 32, 64))
bfloat16: DType = np.dtype(jnp.bfloat16)
complex64, complex128 = np.dtype("complex64"), np.dtype("complex128")

# Kinds, ordered: a Python number takes a tensor's dtype unless it is of a higher kind.
BOOL, INTEGER, FLOAT, COMPLEX = range(4)
KIND_NAMES = ("bool", "integer", "floating-point", "complex")
KINDS: dict[DType, int] = {
    bool_: BOOL,
    **dict.fromkeys((int8, int16, int32, int64, uint8, uint16, uint32, uint64), INTEGER),
    **dict.fromkeys((float16, bfloat16, float32, float64), FLOAT),
    **dict.fromkeys((complex64, complex128), COMPLEX),
}
NUMBER_KINDS: dict[type, int] = {builtins.bool: BOOL, int: INTEGER, float: FLOAT, complex: COMPLEX}


def as_dtype(dtype: Any) -> DType:
    """`dtype` in native byte order, from anything that NumPy takes for one."""
    if dtype is None:  # NumPy would say float64
        raise DTypeError("None is not a dtype")
    try:
        result: DType = np.dtype(dtype).newbyteorder("=")
    except TypeError:
        hint = "; a shape is one tuple, as in un.zeros((3, 4))" * isinstance(dtype, int)
        raise DTypeError(f"{dtype!r} is not a dtype{hint}") from None
    if result not in KINDS:
        raise DTypeError(f"a tensor holds bools or numbers, not {result}")
    return result


@functools.lru_cache(maxsize=1024)
def promote(*dtypes: DType) -> DType:
    """The array API's promotion; an integer with a float gives that float."""
    with jax.enable_x64(True), jax.numpy_dtype_promotion("standard"):
        return np.dtype(functools.reduce(jnp.promote_types, dtypes))
