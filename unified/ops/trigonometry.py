"""The circular and hyperbolic functions. Angles are in radians."""

import math

import jax.numpy as jnp

from unified.core.convert import TensorLike
from unified.core.tensor import Tensor
from unified.ops.creation import asarray
from unified.ops.declare import binary, unary
from unified.ops.elementwise import REAL, imag, multiply, real

tan = unary("tan", jnp.tan, "The tangent.", floating=True)
asin = unary("asin", jnp.asin, "The inverse sine.", floating=True)
acos = unary("acos", jnp.acos, "The inverse cosine.", floating=True)
atan = unary("atan", jnp.atan, "The inverse tangent.", floating=True)
sinh = unary("sinh", jnp.sinh, "The hyperbolic sine.", floating=True)
cosh = unary("cosh", jnp.cosh, "The hyperbolic cosine.", floating=True)
asinh = unary("asinh", jnp.asinh, "The inverse hyperbolic sine.", floating=True)
acosh = unary("acosh", jnp.acosh, "The inverse hyperbolic cosine.", floating=True)
atanh = unary("atanh", jnp.atanh, "The inverse hyperbolic tangent.", floating=True)
atan2 = binary("atan2", jnp.atan2, "The angle whose tangent is x / y.", REAL, floating=True)
hypot = binary("hypot", jnp.hypot, "sqrt(x**2 + y**2), without overflow.", REAL, floating=True)


def angle(x: TensorLike, /) -> Tensor:
    """The angle of a complex number, from -pi to pi."""
    x = asarray(x)
    return atan2(imag(x), real(x))


def deg2rad(x: TensorLike, /) -> Tensor:
    """Degrees as radians."""
    return multiply(x, math.pi / 180)


def rad2deg(x: TensorLike, /) -> Tensor:
    """Radians as degrees."""
    return multiply(x, 180 / math.pi)
