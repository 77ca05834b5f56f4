"""Comparisons, logic, bits, and selection."""

from typing import Any

import jax.numpy as jnp

from unified.core.convert import TensorLike, as_operands, as_tensor
from unified.core.dtypes import BOOL, INTEGER, KINDS, promote
from unified.core.errors import DTypeError
from unified.core.op import Family, Op
from unified.core.tensor import Tensor
from unified.ops.creation import astype
from unified.ops.declare import binary, unary
from unified.ops.elementwise import REAL

BITS = (BOOL, INTEGER)

equal = binary("equal", jnp.equal, "x == y.")
not_equal = binary("not_equal", jnp.not_equal, "x != y.")
less = binary("less", jnp.less, "x < y.", REAL)
less_equal = binary("less_equal", jnp.less_equal, "x <= y.", REAL)
greater = binary("greater", jnp.greater, "x > y.", REAL)
greater_equal = binary("greater_equal", jnp.greater_equal, "x >= y.", REAL)
isnan = unary("isnan", jnp.isnan, "Where x is NaN.")
isinf = unary("isinf", jnp.isinf, "Where x is infinite.")
isfinite = unary("isfinite", jnp.isfinite, "Where x is neither NaN nor infinite.")
signbit = unary("signbit", jnp.signbit, "Where the sign bit is set, as it is in -0.0.", REAL)

logical_and = binary("logical_and", jnp.logical_and, "Where both are true.")
logical_or = binary("logical_or", jnp.logical_or, "Where either is true.")
logical_xor = binary("logical_xor", jnp.logical_xor, "Where exactly one is true.")
logical_not = unary("logical_not", jnp.logical_not, "Where x is false.")
bitwise_and = binary("bitwise_and", jnp.bitwise_and, "x & y.", BITS)
bitwise_or = binary("bitwise_or", jnp.bitwise_or, "x | y.", BITS)
bitwise_xor = binary("bitwise_xor", jnp.bitwise_xor, "x ^ y.", BITS)
bitwise_invert = unary("bitwise_invert", jnp.invert, "~x.", BITS)
bitwise_left_shift = binary("bitwise_left_shift", jnp.left_shift, "x << y.", (INTEGER,))
bitwise_right_shift = binary("bitwise_right_shift", jnp.right_shift, "x >> y.", (INTEGER,))


def _where(condition: Any, x: Any, y: Any) -> Any:
    if KINDS[condition.dtype] != BOOL:
        raise DTypeError("the condition must be bool; compare it with something first")
    dtype = promote(x.dtype, y.dtype)
    return jnp.where(condition, x.astype(dtype), y.astype(dtype))


WHERE = Op("where", _where, Family.ELEMENTWISE)


def where(condition: TensorLike, x: TensorLike, y: TensorLike, /) -> Tensor:
    """`x` where the condition holds, and `y` elsewhere."""
    return WHERE(condition, *as_operands(x, y))


# The kernels of maximum and minimum, with another rule at a tie.
_at_least = binary("clip_below", jnp.maximum, "x, but not below y.", REAL)
_at_most = binary("clip_above", jnp.minimum, "x, but not above y.", REAL)


def clip(x: TensorLike, /, min: TensorLike = None, max: TensorLike = None) -> Tensor:
    """`x` limited to [min, max]. At a bound the gradient goes to `x`, as in PyTorch."""
    x = as_tensor(x)
    if x.spec.kind == INTEGER:  # a bound that the dtype cannot even hold limits nothing
        limits = jnp.iinfo(x.dtype)
        min = None if type(min) is int and min <= limits.min else min
        max = None if type(max) is int and max >= limits.max else max
    kind, dtype = x.spec.kind, x.dtype
    x = x if min is None else _at_least(x, min)
    x = x if max is None else _at_most(x, max)
    return astype(x, dtype) if x.spec.kind == kind else x
