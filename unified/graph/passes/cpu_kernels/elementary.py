"""Circular functions and powers in float32 as plain arithmetic; XLA calls the C library.

Working in float64 keeps them within two units in the last place, even at the float32 that is
nearest to a root.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from unified.core.dtypes import float32, float64, int32, int64
from unified.core.op import OPS
from unified.graph.passes.cpu_kernels.alternative import Alternative, alternative, is_large_float32
from unified.ops import special, trigonometry  # noqa: F401  (they fill OPS)

_INVERSE_PI = 0x517CC1B727220A94FE13ABE8FA9A6EE06DB14ACC9E21C820FF  # times 2 ** 200
_PIECE_BITS = 28  # so that a piece times a float32 is exact in float64
_PIECES = [
    math.ldexp(_INVERSE_PI >> (200 - bits) & (2**_PIECE_BITS - 1), -bits)
    for bits in range(_PIECE_BITS, 200, _PIECE_BITS)
]
_MANTISSA_BITS = 52
_SQRT_HALF_BITS = np.float64(math.sqrt(0.5)).view(int64)
_SINE = [(-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(7)]
_ARCTANGENT = [(-1) ** k / (2 * k + 1) for k in range(10)]


def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """The constant term comes first."""
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def sin_pi(x: Any) -> Any:
    """sin(pi * x) of a float64, to nine digits."""
    whole = jnp.round(x)
    x = jnp.where(whole == 2 * jnp.floor(whole / 2), x - whole, whole - x)
    return x * polynomial(x * x, _SINE)


def _half_turns(x: Any) -> Any:
    """x / pi, less an even number. Dropping each piece's whole turns loses no digits."""
    first, *products = [x * piece for piece in _PIECES]
    total = first - 2 * jnp.round(first / 2)
    for product in products:
        total += product - 2 * jnp.round(product / 2)
    return total


def _sin(x: Any) -> Any:
    return jnp.where(x == 0, x, sin_pi(_half_turns(x)))


def _cos(x: Any) -> Any:
    return sin_pi(_half_turns(x) + 0.5)


def _atan2(y: Any, x: Any) -> Any:
    """Mirrors the point to within pi / 8 of the x axis or the diagonal, for a short series."""
    low, high = jnp.minimum(abs(x), abs(y)), jnp.maximum(abs(x), abs(y))
    diagonal = (low > math.tan(math.pi / 8) * high) | (low == math.inf)
    ratio = jnp.where(diagonal, low - high, low) / jnp.where(diagonal, low + high, high)
    ratio = jnp.where(low == high, 0, ratio)
    angle = ratio * polynomial(ratio * ratio, _ARCTANGENT) + jnp.where(diagonal, math.pi / 4, 0)
    angle = jnp.where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    return jnp.copysign(jnp.where(jnp.signbit(x), math.pi - angle, angle), y)


def log(x: Any) -> Any:
    """Of a positive, finite float64, to twelve digits."""
    bits = jax.lax.bitcast_convert_type(x, int64)
    exponent = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    near_one = jax.lax.bitcast_convert_type(bits - (exponent << _MANTISSA_BITS), float64)
    ratio = (near_one - 1) / (near_one + 1)
    series = 2 * ratio * polynomial(-ratio * ratio, _ARCTANGENT[:7])
    return exponent.astype(int32).astype(float64) * math.log(2) + series


def _pow(x: Any, y: Any) -> Any:
    size = abs(x)
    logarithm = jnp.where(size == 0, -math.inf, jnp.where(size < math.inf, log(size), size))
    result = jnp.where((y == 0) | (size == 1), 1, jnp.exp(y * logarithm))
    whole = y == jnp.floor(y)
    result = jnp.where(jnp.signbit(x) & whole & (y != 2 * jnp.floor(y / 2)), -result, result)
    return jnp.where((x < 0) & (x > -math.inf) & ~whole, math.nan, result)


def _other_leg(x: Any) -> Any:
    return jnp.sqrt((1 - x) * (1 + x))


def in_float64(name: str, function: Callable[..., Any]) -> Alternative:
    def kernel(*inputs: Any) -> Any:
        return function(*[x.astype(float64) for x in inputs]).astype(float32)

    return alternative(OPS[name], is_large_float32, kernel)


ALTERNATIVES = [
    in_float64("pow", _pow),
    in_float64("sin", _sin),
    in_float64("cos", _cos),
    in_float64("tan", lambda x: _sin(x) / _cos(x)),
    in_float64("atan2", _atan2),
    in_float64("atan", lambda x: _atan2(x, 1.0)),
    in_float64("asin", lambda x: _atan2(x, _other_leg(x))),
    in_float64("acos", lambda x: _atan2(_other_leg(x), x)),
]
