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


def _sum_at_one_weight(x: Tensor, weight: Tensor, axes: Axes) -> Tensor:
    """The part of a sum over `axes` that can be taken before the weight is applied."""
    shared = [axis for axis in axes if weight.shape[axis] == 1]
    return x.sum(shared, keepdims=True) if shared else x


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
    level, tilt = (
        (_sum_at_one_weight(terms, weight, axes) * weight).sum(axes, keepdims=True) * -scale
        for terms in (g, g * centred)
    )
    tilt *= scale**2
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
    axes: Axes,
    eps: float,
) -> Tensor:
    terms = gradients[0].astype(mean.dtype) * (x - mean)
    return _sum_at_one_weight(terms, weight, axes) * un.rsqrt(variance + eps)


register("relu", lambda g, out: un.where(out <= 0, 0, g))
register("softplus", lambda g, x: g * un.sigmoid(x))
register("softmax", lambda g, out, axis: out * (g - un.sum(g * out, axis, keepdims=True)))
register("log_softmax", lambda g, out, axis: g - un.exp(out) * un.sum(g, axis, keepdims=True))
register("cross_entropy", _cross_entropy, None)
register("batch_norm", _normalized_input, _normalized_weight, unused_gradients=(1, 2))
register("layer_norm", _normalized_input, _normalized_weight, unused_gradients=(1, 2))
