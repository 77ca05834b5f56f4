"""Activations and dropout."""

import math

from unified.core.convert import TensorLike, as_tensor, number
from unified.core.dtypes import float32
from unified.core.errors import ArgumentError
from unified.core.spec import as_axis
from unified.core.tensor import Tensor
from unified.ops.activations import LOG_SOFTMAX, SOFTMAX
from unified.ops.activations import softplus as _softplus
from unified.ops.creation import as_floating
from unified.ops.elementwise import erf, sigmoid, tanh
from unified.ops.logic import where
from unified.random import uniform
from unified.tracing.composite import composite


def softmax(input: TensorLike, dim: int = -1, *, axis: int | None = None) -> Tensor:
    """exp(x) / sum(exp(x)) along an axis."""
    x = as_floating(input)
    return SOFTMAX(x, axis=as_axis(dim if axis is None else axis, x.ndim), masked=False)


def log_softmax(input: TensorLike, dim: int = -1, *, axis: int | None = None) -> Tensor:
    """log(softmax(x)), without overflow."""
    x = as_floating(input)
    return LOG_SOFTMAX(x, axis=as_axis(dim if axis is None else axis, x.ndim))


def gelu(input: TensorLike, approximate: str = "none") -> Tensor:
    """x times the normal distribution function of x, or its "tanh" approximation."""
    return _gelu(input, approximate=approximate)


@composite
def _gelu(x: Tensor, *, approximate: str) -> Tensor:
    if approximate == "none":
        return x * (0.5 + 0.5 * erf(x * math.sqrt(0.5)))
    if approximate == "tanh":
        return x * (0.5 + 0.5 * tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    raise ArgumentError(f'approximate is "none" or "tanh", not {approximate!r}')


def silu(input: TensorLike) -> Tensor:
    """x * sigmoid(x)."""
    x = as_tensor(input)
    return x * sigmoid(x)


def leaky_relu(input: TensorLike, negative_slope: float = 0.01) -> Tensor:
    """x where it is positive, and `negative_slope * x` elsewhere."""
    x = as_tensor(input)
    return where(x > 0, x, x * negative_slope)


def softplus(input: TensorLike, beta: float = 1.0) -> Tensor:
    """log(1 + exp(beta * x)) / beta, without overflow."""
    return _softplus(input) if beta == 1 else _softplus(as_tensor(input) * beta) / beta


def dropout(input: TensorLike, p: float = 0.5, training: bool = True) -> Tensor:
    """Zero each element with probability `p`, and scale the rest so that the mean stays."""
    if not 0 <= p <= 1:
        raise ArgumentError(f"a dropout probability is from 0 to 1, got {p}")
    if not training or p == 0:
        return as_tensor(input)
    x = as_floating(input)
    return _dropout(x, number(p, float32), number(1 / (1 - p) if p < 1 else 0, x.dtype))


@composite
def _dropout(x: Tensor, p: Tensor, scale: Tensor) -> Tensor:
    return where(uniform(x.shape, dtype=float32) >= p, x * scale, 0)
