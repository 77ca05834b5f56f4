"""Rules for the circular and hyperbolic functions."""

import math

import unified as un
from gradients.registry import register
from unified import Tensor
from unified.core.dtypes import COMPLEX


def _radius(x: Tensor, y: Tensor) -> Tensor:
    """To divide by: infinite at the origin, so that the slopes there are 0."""
    radius = un.hypot(x, y)
    return un.where(radius == 0, math.inf, radius)


def _asinh(g: Tensor, x: Tensor) -> Tensor:
    return g / (un.sqrt(1 + x**2) if x.spec.kind == COMPLEX else un.hypot(x, 1))


# (1 - x) * (1 + x) keeps its digits near 1, where 1 - x**2 loses them.
register("asin", lambda g, x: g * un.rsqrt((1 - x) * (1 + x)))
register("acos", lambda g, x: -g * un.rsqrt((1 - x) * (1 + x)))
register("atanh", lambda g, x: g / ((1 - x) * (1 + x)))
register("acosh", lambda g, x: g * (un.rsqrt(x - 1) * un.rsqrt(x + 1)))
register("asinh", _asinh)
register("atan", lambda g, x: g / (1 + x**2))
register("tan", lambda g, out: g * (1 + out**2))
register("sinh", lambda g, x: g * un.cosh(x))
register("cosh", lambda g, x: g * un.sinh(x))
register("hypot", lambda g, x, y: g * (x / _radius(x, y)), lambda g, x, y: g * (y / _radius(x, y)))
register(
    "atan2",
    lambda g, x, y: g * (y / _radius(x, y) / _radius(x, y)),
    lambda g, x, y: -g * (x / _radius(x, y) / _radius(x, y)),
)
