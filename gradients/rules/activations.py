"""Closed-form rules for activations and normalisations."""

import math

import unified as un
from gradients.registry import register
from unified import Tensor
from unified.ops.activations import SOFTMAX

Axes = tuple[int, ...]


def _cross_entropy(g: Tensor, logits: Tensor, labels: Tensor, axis: int) -> Tensor:
    classes = un.arange(logits.shape[axis]).reshape([-1] + [1] * (logits.ndim - axis - 1))
    chosen = (un.expand_dims(labels, axis) == classes).astype(g.dtype)
    return un.expand_dims(g, axis) * (SOFTMAX(logits, axis=axis, masked=False) - chosen)


def _weighted_sum(x: Tensor, factor: Tensor, axes: Axes) -> Tensor:
    """`(x * factor).sum(axes, keepdims=True)`, summed first where the factor is constant.

    That lets a batch norm's gradients share their sums.
    """
    if constant := [axis for axis in axes if factor.shape[axis] == 1 != x.shape[axis]]:
        x = x.sum(constant, keepdims=True)
    return (x * factor).sum(axes, keepdims=True)


def _normalized_input(
    gradients: tuple[Tensor, Tensor | None, Tensor | None],
    x: Tensor,
    weight: Tensor,
    mean: Tensor,
    variance: Tensor,
    axes: Axes,
    eps: float,
) -> Tensor:
    g, g_mean, g_variance = gradients
    g, centred, scale = g.astype(mean.dtype), x - mean, un.rsqrt(variance + eps)
    count = math.prod(x.shape[axis] for axis in axes) or 1
    level = _weighted_sum(g, weight, axes) * -scale
    tilt = _weighted_sum(g * centred, weight, axes) * -(scale**3)
    if g_mean is not None:  # as in a second derivative, since this rule uses the statistics
        level += g_mean
    if g_variance is not None:
        tilt += 2 * g_variance
    return g * weight * scale + level / count + centred * (tilt / count)


def _normalized_weight(
    gradients: tuple[Tensor, ...],
    x: Tensor,
    weight: Tensor,
    mean: Tensor,
    variance: Tensor,
    eps: float,
) -> Tensor:
    terms = gradients[0].astype(mean.dtype) * (x - mean)
    shared = tuple(axis for axis, size in enumerate(weight.shape) if size == 1)
    return _weighted_sum(terms, un.rsqrt(variance + eps), shared)


register("relu", lambda g, out: un.where(out <= 0, 0, g))
register("softplus", lambda g, x: g * un.sigmoid(x))
register("softmax", lambda g, out, axis: out * (g - un.sum(g * out, axis, keepdims=True)))
register("log_softmax", lambda g, out, axis: g - un.exp(out) * un.sum(g, axis, keepdims=True))
register("cross_entropy", _cross_entropy, None)
register("batch_norm", _normalized_input, _normalized_weight, unused_gradients=(1, 2))
register("layer_norm", _normalized_input, _normalized_weight, unused_gradients=(1, 2))
