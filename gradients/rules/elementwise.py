"""Rules for arithmetic and the elementary functions."""

import math

import unified as un
from gradients.registry import not_differentiable, register
from unified import Tensor
from unified.core.dtypes import COMPLEX

not_differentiable("stop_gradient", "assign", "constant", "iota", "random")
not_differentiable("floor", "ceil", "round", "trunc", "floor_divide")

register("astype", lambda g: g)
register("add", lambda g: g, lambda g: g)
register("subtract", lambda g: g, lambda g: -g)
register("multiply", lambda g, y: g * y, lambda g, x: g * x)
register("divide", lambda g, y: g / y, lambda g, y, out: -(g / y) * out)
register("remainder", lambda g: g, lambda g, x, y: -g * (x // y))
register("positive", lambda g: g)
register("negative", lambda g: -g)
register("sqrt", lambda g, out: g / (2 * out))
register("rsqrt", lambda g, out: g * -0.5 * out**3)
register("exp", lambda g, out: g * out)
register("expm1", lambda g, x: g * un.exp(x))
register("log", lambda g, x: g / x)
register("log1p", lambda g, x: g / (1 + x))
register("log2", lambda g, x: g / (x * math.log(2)))
register("log10", lambda g, x: g / (x * math.log(10)))
register("copysign", lambda g, x, out: g * (un.sign(x) * un.sign(out)), None)
register("nextafter", lambda g: g, None)
register("sin", lambda g, x: g * un.cos(x))
register("cos", lambda g, x: -g * un.sin(x))
register("tanh", lambda g, out: g * (1 - out**2))
register("sigmoid", lambda g, out: g * (out * (1 - out)))
register("erf", lambda g, x: g * (2 / math.sqrt(math.pi) * un.exp(-(x**2))))
register("abs", lambda g, x: g * un.conj(un.sign(x)))
register("conj", lambda g: un.conj(g))
register("real", lambda g: g)
register("imag", lambda g: g * -1j)
register(
    "integer_pow",
    lambda g, x, exponent: g * (exponent * x ** (exponent - 1)) if exponent else un.zeros_like(g),
)


def _sign(g: Tensor, x: Tensor) -> Tensor:
    """A complex sign turns with its argument; a real one is flat."""
    if x.spec.kind != COMPLEX:
        return un.zeros_like(g)
    unit, radius = un.sign(x), un.where(x == 0, math.inf, un.abs(x))
    return (g - un.conj(unit) * un.real(g * unit)) / radius


def _pow_base(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    y = y.astype(g.dtype)
    return g * (y * x ** un.where((y == 0) & (x == 0), 0, y - 1))  # 0 ** 0 is flat, not 0 * inf


def _pow_exponent(g: Tensor, x: Tensor, out: Tensor) -> Tensor:
    return g * out * un.log(un.where(x == 0, 1, x).astype(g.dtype))


def _share(g: Tensor, loses: Tensor, ties: Tensor) -> Tensor:
    return un.where(loses, 0, un.where(ties, g / 2, g))


register("sign", _sign)
register("pow", _pow_base, _pow_exponent)
register(
    "maximum", lambda g, x, y: _share(g, x < y, x == y), lambda g, x, y: _share(g, y < x, x == y)
)
register(
    "minimum", lambda g, x, y: _share(g, x > y, x == y), lambda g, x, y: _share(g, y > x, x == y)
)


def _softmax_weight(x: Tensor, y: Tensor) -> Tensor:
    """exp(x) / (exp(x) + exp(y)). Equal infinities share evenly, where x - y would be NaN."""
    tied = un.isinf(x) & (x == y)
    return un.sigmoid(un.where(tied, 0, x) - un.where(tied, 0, y))


register(
    "logaddexp",
    lambda g, x, y: g * _softmax_weight(x, y),
    lambda g, x, y: g * _softmax_weight(y, x),
)
