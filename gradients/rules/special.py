"""Rules for the special functions."""

import math

import jax.numpy as jnp

import unified as un
from gradients.registry import register
from unified import Tensor
from unified.ops.activations import SOFTMAX
from unified.ops.special import POLYGAMMA


def _logsumexp(g: Tensor, x: Tensor, axis: int) -> Tensor:
    """Not exp(x - out): rounding `out` would make the weights of [1e9, 1e9] total 2."""
    finite = un.where(x == math.inf, float(jnp.finfo(x.dtype).max), x)
    return g * SOFTMAX(finite, axis=axis, masked=True)


def _xlogy_x(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return g * un.log(un.where((x == 0) & (y <= 0), 1, y).astype(g.dtype))


def _xlogy_y(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return g * x / un.where((x == 0) & (y == 0), 1, y)


register("erfc", lambda g, x: g * (-2 / math.sqrt(math.pi) * un.exp(-(x**2))))
register("erfinv", lambda g, out: g * (math.sqrt(math.pi) / 2 * un.exp(out**2)))
register("lgamma", lambda g, x: g * un.digamma(x))
register("digamma", lambda g, x: g * POLYGAMMA(x, order=1))
register(POLYGAMMA, lambda g, x, order: g * POLYGAMMA(x, order=order + 1))
register("xlogy", _xlogy_x, _xlogy_y)
register("logsumexp", _logsumexp)
