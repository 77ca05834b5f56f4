"""Activations and normalisations that are ops of their own, for a stable or cheaper gradient."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.dtypes import FLOAT, float32, promote
from unified.core.op import Op
from unified.ops.declare import unary
from unified.ops.elementwise import REAL

relu = unary("relu", lambda x: jnp.maximum(x, jnp.zeros((), x.dtype)), "max(x, 0).", REAL)
softplus = unary("softplus", lambda x: jnp.logaddexp(x, 0), "log(1 + exp(x)).", REAL, floating=True)


def _shifted(x: Any, axis: int, masked: bool = False) -> Any:
    """`x` less its maximum, in at least float32."""
    x = x.astype(promote(x.dtype, float32))
    return x - x.max(axis, keepdims=True, initial=jnp.finfo(x.dtype).min if masked else -jnp.inf)


def _softmax(x: Any, *, axis: int, masked: bool) -> Any:
    """With `masked`, a row that is all -inf gives zeros instead of NaN."""
    weights = jnp.exp(_shifted(x, axis, masked))
    total = weights.sum(axis, keepdims=True)
    return (weights * (1 / (jnp.maximum(total, 1) if masked else total))).astype(x.dtype)


def _log_softmax(x: Any, *, axis: int) -> Any:
    shifted = _shifted(x, axis)
    return (shifted - jnp.log(jnp.exp(shifted).sum(axis, keepdims=True))).astype(x.dtype)


def _cross_entropy(logits: Any, labels: Any, *, axis: int) -> Any:
    shifted = _shifted(logits, axis)
    index = jnp.expand_dims(labels.astype(jnp.int64), axis)
    chosen = jnp.take_along_axis(shifted, index, axis, mode="clip").squeeze(axis)
    return (jnp.log(jnp.exp(shifted).sum(axis)) - chosen).astype(logits.dtype)


def _normalize(x: Any, weight: Any, *, axes: tuple[int, ...], eps: float) -> tuple[Any, Any, Any]:
    """The weight has as many axes as `x`. It is in here so that both gradients share their sums."""
    return normalized(x, weight, axes, eps, lambda squares: squares.mean(axes, keepdims=True))


def normalized(
    x: Any, weight: Any, axes: tuple[int, ...], eps: float, average: Callable[[Any], Any]
) -> tuple[Any, Any, Any]:
    wide = x.astype(promote(x.dtype, float32))
    mean = wide.mean(axes, keepdims=True)
    variance = average(jnp.square(wide - mean))  # two passes: no cancellation
    return ((wide - mean) * jax.lax.rsqrt(variance + eps) * weight).astype(x.dtype), mean, variance


SOFTMAX = Op("softmax", _softmax, kinds=(FLOAT,))
LOG_SOFTMAX = Op("log_softmax", _log_softmax, kinds=(FLOAT,))
CROSS_ENTROPY = Op("cross_entropy", _cross_entropy)
BATCH_NORM, LAYER_NORM = (
    Op(name, _normalize, outputs=("out", "mean", "variance"), kinds=(FLOAT,))
    for name in ("batch_norm", "layer_norm")
)
