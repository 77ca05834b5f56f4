"""Arithmetic and the elementary functions."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.convert import TensorLike, as_operands, as_tensor
from unified.core.dtypes import BOOL, COMPLEX, FLOAT, INTEGER, KINDS, float64, promote
from unified.core.errors import DTypeError
from unified.core.op import Family, Op
from unified.core.tensor import Tensor
from unified.ops.creation import astype
from unified.ops.declare import binary, unary

NUMERIC = (INTEGER, FLOAT, COMPLEX)
REAL = (BOOL, INTEGER, FLOAT)


def _subtract(x: Any, y: Any) -> Any:
    if KINDS[x.dtype] == BOOL:
        raise DTypeError("bools have no difference; use ^")
    return x - y


def _divide(x: Any, y: Any) -> Any:
    """XLA multiplies by the reciprocal of a broadcast `y`, so 49 / 49 would fall short of 1."""
    if y.size < math.prod(jnp.broadcast_shapes(x.shape, y.shape)):
        y = jnp.where(jnp.isnan(x), x, y)  # the same quotient, but no longer a broadcast
    return x / y


def _floor_divide(x: Any, y: Any) -> Any:
    if KINDS[x.dtype] != FLOAT:
        return jnp.where(y == 0, 0, x // y)  # as in NumPy
    return jnp.where((x == 0) | jnp.isinf(x) | jnp.isinf(y), x / y, x // y)


def _remainder(x: Any, y: Any) -> Any:
    rest = x % y
    return jnp.where(rest == 0, jnp.copysign(rest, y), rest) if KINDS[x.dtype] == FLOAT else rest


def _power(x: Any, y: Any) -> Any:
    if KINDS[x.dtype] != INTEGER:
        return jnp.power(x, y)

    # By squaring, since JAX reads only six bits of an integer exponent.
    def step(bit: Any, state: tuple[Any, Any]) -> tuple[Any, Any]:
        result, base = state
        return jnp.where((y >> bit.astype(y.dtype)) & 1 == 1, result * base, result), base * base

    result, _ = jax.lax.fori_loop(0, 8 * x.dtype.itemsize, step, (jnp.ones_like(x * y), x))
    return jnp.where((y < 0) & (jnp.abs(x) != 1), 0, result)  # cut towards 0, as in PyTorch


def _sign(x: Any) -> Any:
    return jnp.where(x == 0, 0, jnp.sign(x))  # XLA's sign of -0.0 is -0.0


def _integer_pow(x: Any, *, exponent: int) -> Any:
    if exponent < 0 and KINDS[x.dtype] == INTEGER:
        raise DTypeError("integers have no negative powers; cast to a float dtype first")
    return jax.lax.integer_pow(x, exponent)


add = binary("add", jnp.add, "x + y.")
subtract = binary("subtract", _subtract, "x - y.")
multiply = binary("multiply", jnp.multiply, "x * y.")
divide = binary("divide", _divide, "x / y, in floating point.", floating=True)
floor_divide = binary("floor_divide", _floor_divide, "x // y; 0 for integers over 0.", REAL)
remainder = binary("remainder", _remainder, "x % y, with the sign of y.", REAL)
maximum = binary("maximum", jnp.maximum, "The larger of x and y; NaN if either is.", REAL)
minimum = binary("minimum", jnp.minimum, "The smaller of x and y; NaN if either is.", REAL)
logaddexp = binary("logaddexp", jnp.logaddexp, "log(exp(x) + exp(y)).", REAL, floating=True)
copysign = binary("copysign", jnp.copysign, "abs(x) with the sign of y.", REAL, floating=True)
nextafter = binary("nextafter", jnp.nextafter, "The float after x towards y.", REAL, floating=True)
_pow = binary("pow", _power, "x ** y.")

negative = unary("negative", jnp.negative, "-x.", NUMERIC)
positive = unary("positive", jnp.positive, "+x: a new tensor with the same value.", NUMERIC)
abs = unary("abs", jnp.abs, "The absolute value; real for complex input.")
sign = unary("sign", _sign, "x / abs(x), and 0 at 0.", NUMERIC)
floor = unary("floor", jnp.floor, "The largest integer not above x.", REAL)
ceil = unary("ceil", jnp.ceil, "The smallest integer not below x.", REAL)
trunc = unary("trunc", jnp.trunc, "The nearest integer towards 0.", REAL)
_round = unary("round", jnp.round, "The nearest integer.", NUMERIC)
sqrt = unary("sqrt", jnp.sqrt, "The square root.", floating=True)
rsqrt = unary("rsqrt", jax.lax.rsqrt, "1 / sqrt(x).", floating=True)
exp = unary("exp", jnp.exp, "e ** x.", floating=True)
expm1 = unary("expm1", jnp.expm1, "exp(x) - 1, accurate near 0.", floating=True)
log = unary("log", jnp.log, "The natural logarithm.", floating=True)
log1p = unary("log1p", jnp.log1p, "log(1 + x), accurate near 0.", floating=True)
log2 = unary("log2", jnp.log2, "The logarithm to base 2.", floating=True)
log10 = unary("log10", jnp.log10, "The logarithm to base 10.", floating=True)
sin = unary("sin", jnp.sin, "The sine.", floating=True)
cos = unary("cos", jnp.cos, "The cosine.", floating=True)
tanh = unary("tanh", jnp.tanh, "The hyperbolic tangent.", floating=True)
sigmoid = unary("sigmoid", jax.lax.logistic, "1 / (1 + exp(-x)).", floating=True)
erf = unary("erf", jax.lax.erf, "The error function.", REAL, floating=True)
stop_gradient = unary("stop_gradient", lambda x: x, "x, as a constant for every derivative.")
_conj = unary("conj", jnp.conj, "The complex conjugate.")
_real = unary("real", jnp.real, "The real part.")
imag = unary("imag", jnp.imag, "The imaginary part.")

INTEGER_POW = Op("integer_pow", _integer_pow, Family.ELEMENTWISE, kinds=NUMERIC)
_MAX_STATIC_EXPONENT = 8  # beyond it, an exponent is likely a step count, and must not recompile


def pow(x: TensorLike, y: TensorLike, /) -> Tensor:
    """x ** y."""
    if type(y) in (int, float) and y <= _MAX_STATIC_EXPONENT and y % 1 == 0:
        x = as_tensor(x)
        exact = x.spec.kind >= FLOAT or (x.spec.kind == INTEGER and type(y) is int)
        if exact and (y >= -_MAX_STATIC_EXPONENT or x.spec.kind == INTEGER):
            return INTEGER_POW(x, exponent=int(y))
    if type(y) is float and y in (0.5, -0.5) and (x := as_tensor(x)).spec.kind == FLOAT:
        return sqrt(x) if y > 0 else rsqrt(x)  # as in PyTorch, and several times faster
    return _pow(*as_operands(x, y))


def exp2(x: TensorLike, /) -> Tensor:
    """2 ** x."""
    return _pow(2.0, x)


def round(x: TensorLike, /, decimals: int = 0) -> Tensor:
    """The nearest number with this many decimals; halves go to the even one."""
    x = as_tensor(x)
    if not decimals or (decimals > 0 and x.spec.kind == INTEGER):
        return _round(x)
    wide = astype(x, promote(x.dtype, float64))
    if decimals < 0:
        return astype(_round(wide / 10.0**-decimals) * 10.0**-decimals, x.dtype)
    return astype(_round(wide * 10.0**decimals) / 10.0**decimals, x.dtype)


def square(x: TensorLike, /) -> Tensor:
    """x * x."""
    return INTEGER_POW(x, exponent=2)


def reciprocal(x: TensorLike, /) -> Tensor:
    """1 / x."""
    return divide(1, x)


def conj(x: TensorLike, /) -> Tensor:
    """The complex conjugate."""
    x = as_tensor(x)
    return _conj(x) if x.spec.kind == COMPLEX else x


def real(x: TensorLike, /) -> Tensor:
    """The real part."""
    x = as_tensor(x)
    return _real(x) if x.spec.kind == COMPLEX else x
