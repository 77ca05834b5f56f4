"""Closed-form rules for activations and normalisations."""

import math

import unified as un
from gradients.registry import register
from unified import Tensor
from unified.ops.activations import SOFTMAX


def _cross_entropy(g: Tensor, logits: Tensor, labels: Tensor, axis: int) -> Tensor:
    classes = un.arange(logits.shape[axis]).reshape([-1] + [1] * (logits.ndim - axis - 1))
    chosen = (un.expand_dims(labels, axis) == classes).astype(g.dtype)
    return un.expand_dims(g, axis) * (SOFTMAX(logits, axis=axis, masked=False) - chosen)


def _normalize(
    gradients: tuple[Tensor, Tensor | None, Tensor | None],
    out: Tensor,
    variance: Tensor,
    axes: tuple[int, ...],
    eps: float,
) -> Tensor:
    g, g_mean, g_variance = gradients
    scale = un.rsqrt(variance + eps)
    count = math.prod(out.shape[axis] for axis in axes) or 1
    result = scale * (g - g.mean(axes, keepdims=True) - out * (g * out).mean(axes, keepdims=True))
    if g_mean is not None:
        result += g_mean / count
    if g_variance is not None:  # as in a second derivative, since this rule uses the variance
        result += out * (2 / count * g_variance / scale)
    return result


register("relu", lambda g, out: un.where(out <= 0, 0, g))
register("softplus", lambda g, x: g * un.sigmoid(x))
register("softmax", lambda g, out, axis: out * (g - un.sum(g * out, axis, keepdims=True)))
register("log_softmax", lambda g, out, axis: g - un.exp(out) * un.sum(g, axis, keepdims=True))
register("cross_entropy", _cross_entropy, None)
register("batch_norm", _normalize, unused_gradients=(1, 2))
register("layer_norm", _normalize, unused_gradients=(1, 2))
