"""Losses on predictions and targets of one shape. `reduction` is "mean", "sum" or "none"."""

import math

from unified.core.convert import TensorLike, as_tensor
from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.nn.functional.checks import broadcasts_to, check_choice, misfit, widened
from unified.nn.functional.declare import layer_function
from unified.ops.activations import softplus
from unified.ops.checks import check
from unified.ops.creation import as_floating
from unified.ops.elementwise import exp, log, log1p, stop_gradient
from unified.ops.logic import clip, isinf, where


def reduced(losses: Tensor, reduction: str, total_weight: Tensor | None = None) -> Tensor:
    check_choice("reduction", reduction, "mean", "sum", "none")
    if reduction != "mean":
        return losses.sum() if reduction == "sum" else losses
    if total_weight is None:
        return losses.mean()
    return (widened(losses).sum() / total_weight).astype(losses.dtype)


def paired(name: str, prediction: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Both in the prediction's float dtype. Broadcasting here is nearly always a mistake."""
    if prediction.shape != target.shape:
        raise misfit(name, prediction, target, why="the shapes must be equal; reshape one")
    prediction = as_floating(prediction)
    return prediction, target.astype(prediction.dtype)


def times(probability: Tensor, surprise: Tensor) -> Tensor:
    """The product, in which 0 times infinity is 0."""
    return probability * where((probability == 0) & isinf(surprise), 0, surprise)


def _weighted(name: str, losses: Tensor, weight: Tensor | None) -> Tensor:
    if weight is not None and not broadcasts_to(weight.shape, losses.shape):
        raise misfit(name, losses, weight, why="a weight must broadcast to the input's shape")
    return losses if weight is None else losses * weight.astype(losses.dtype)


@layer_function
def mse_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """The squared difference."""
    x, y = paired("mse_loss", input, target)
    return reduced((x - y) ** 2, reduction)


@layer_function
def l1_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """The absolute difference."""
    x, y = paired("l1_loss", input, target)
    return reduced(abs(x - y), reduction)


def _rounded_abs(x: Tensor, radius: float) -> Tensor:
    near = abs(x) < radius
    return where(near, where(near, x, 0) ** 2 / (2 * radius), abs(x) - radius / 2)


@layer_function
def smooth_l1_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """The absolute difference, with a parabola in place of its kink within `beta`."""
    if beta < 0:
        raise ArgumentError(f"smooth_l1_loss needs beta >= 0, got {beta}")
    x, y = paired("smooth_l1_loss", input, target)
    return reduced(_rounded_abs(x - y, beta) if beta else abs(x - y), reduction)


@layer_function
def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """Half the squared difference within `delta`, and a straight line beyond."""
    if delta <= 0:
        raise ArgumentError(f"huber_loss needs delta > 0, got {delta}")
    x, y = paired("huber_loss", input, target)
    return reduced(delta * _rounded_abs(x - y, delta), reduction)


@layer_function
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    *,
    eps: float = 1e-8,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood of counts. `full` adds Stirling's term for log(target!)."""
    x, y = paired("poisson_nll_loss", input, target)
    losses = exp(x) - y * x if log_input else x - y * log(x + eps)
    if full:
        n = where(y > 1, y, 1)
        losses += where(y > 1, n * log(n) - n + 0.5 * log(2 * math.pi * n), 0)
    return reduced(losses, reduction)


@layer_function
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood under a normal distribution. `var` may lack the last axis."""
    x, y = paired("gaussian_nll_loss", input, target)
    variance = var[..., None] if var.shape == x.shape[:-1] and x.ndim else var
    if not broadcasts_to(variance.shape, x.shape):
        raise misfit("gaussian_nll_loss", x, var, why="the variance must broadcast to the input")
    variance = variance.astype(x.dtype)
    # The floor is for the value alone, or a variance below it could never grow again.
    variance = stop_gradient(clip(variance, eps)) + (variance - stop_gradient(variance))
    losses = 0.5 * (log(variance) + (x - y) ** 2 / variance)
    return reduced(losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)


def binary_cross_entropy(
    input: TensorLike, target: TensorLike, weight: TensorLike = None, reduction: str = "mean"
) -> Tensor:
    """For probabilities. A logarithm of 0 counts as -100, so the loss stays finite."""
    p = as_tensor(input)
    check(
        ~((p < 0) | (p > 1)),
        "binary_cross_entropy needs probabilities; logits go to binary_cross_entropy_with_logits",
    )
    return _binary_cross_entropy(p, target, weight, reduction)


@layer_function
def _binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None, reduction: str
) -> Tensor:
    p, y = paired("binary_cross_entropy", input, target)
    yes = where(p == 0, -100, log(where(p == 0, 1, p)))
    no = where(p == 1, -100, log1p(-where(p == 1, 0, p)))
    losses = -(y * clip(yes, -100) + (1 - y) * no)
    return reduced(_weighted("binary_cross_entropy", losses, weight), reduction)


@layer_function
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of sigmoid(input), exact for any logit."""
    name = "binary_cross_entropy_with_logits"
    x, y = paired(name, input, target)
    losses = _weighted(name, times(y, softplus(-x)), pos_weight) + times(1 - y, softplus(x))
    return reduced(_weighted(name, losses, weight), reduction)


@layer_function
def kl_div(
    input: Tensor, target: Tensor, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """target * (log(target) - input), for log-probabilities in `input`.

    The divergence itself is the reduction "batchmean": the sum, over the size of the first axis.
    """
    check_choice("reduction", reduction, "batchmean", "mean", "sum", "none")
    log_q, y = paired("kl_div", input, target)
    if log_target:
        p, log_p = exp(y), where(y == -math.inf, 0, y)
    else:
        p, log_p = y, log(where(y == 0, 1, y))
    losses = times(p, log_p - log_q)
    if reduction == "batchmean":
        return losses.sum() / math.prod(losses.shape[:1])
    return reduced(losses, reduction)
