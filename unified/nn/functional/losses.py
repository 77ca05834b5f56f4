"""Losses. `reduction` is "mean", "sum" or "none"."""

from unified.core.convert import TensorLike, as_tensor
from unified.core.dtypes import FLOAT, int64
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.tensor import Tensor
from unified.nn.functional.activations import log_softmax
from unified.ops.activations import CROSS_ENTROPY
from unified.ops.checks import check_indices
from unified.ops.indexing import GATHER
from unified.ops.logic import where
from unified.tracing.composite import composite


def reduced(losses: Tensor, reduction: str, total_weight: Tensor | None = None) -> Tensor:
    if reduction == "mean":
        return losses.mean() if total_weight is None else losses.sum() / total_weight
    if reduction not in ("sum", "none"):
        raise ArgumentError(f'reduction is "mean", "sum" or "none", not {reduction!r}')
    return losses.sum() if reduction == "sum" else losses


def paired(name: str, prediction: Tensor, target: Tensor) -> Tensor:
    """The target in the prediction's dtype. Broadcasting here is nearly always a mistake."""
    if prediction.shape != target.shape:
        raise ShapeError(
            f"{name} cannot take {prediction.spec} and {target.spec}: the shapes must be equal"
        )
    return target.astype(prediction.dtype) if prediction.spec.kind >= FLOAT else target


def mse_loss(input: TensorLike, target: TensorLike, reduction: str = "mean") -> Tensor:
    """The squared difference."""
    return _mse_loss(input, target, reduction=reduction)


@composite
def _mse_loss(prediction: Tensor, target: Tensor, *, reduction: str) -> Tensor:
    return reduced((prediction - paired("mse_loss", prediction, target)) ** 2, reduction)


def cross_entropy(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The negative log-probability of `target` under the logits, whose classes are on axis 1.

    `target` holds class labels, or probabilities in the logits' shape. `weight` is one per class.
    """
    logits, target = as_tensor(input), as_tensor(target)
    shape, axis = logits.spec.shape, int(len(logits.spec.shape) > 1)
    soft = target.spec.kind == FLOAT
    if not shape or target.spec.shape != (shape if soft else shape[:axis] + shape[axis + 1 :]):
        error = DTypeError if soft and target.ndim < logits.ndim else ShapeError
        raise error(
            f"cross_entropy cannot take {logits.spec} and {target.spec}: for logits (batch, "
            "classes, ...) it needs integer labels (batch, ...), or probabilities of the same shape"
        )
    if not soft:
        check_indices(target, 0, shape[axis], "class label", allowed=ignore_index)
    return _cross_entropy(
        logits, target, weight, ignored=ignore_index, reduction=reduction, smoothing=label_smoothing
    )


@composite
def _cross_entropy(
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None,
    *,
    ignored: int,
    reduction: str,
    smoothing: float,
) -> Tensor:
    axis = int(logits.ndim > 1)
    classes = logits.shape[axis]
    if logits.spec.kind != FLOAT:
        raise DTypeError(
            f"cross_entropy cannot take {logits.spec} and {target.spec}: logits are floats"
        )
    if not 0 <= smoothing <= 1:
        raise ArgumentError(f"label_smoothing is from 0 to 1, got {smoothing}")
    surprise = -log_softmax(logits, axis)
    if weight is not None:
        if weight.shape != (classes,):
            raise ShapeError(
                f"cross_entropy needs a weight for each of {classes} classes, got {weight.spec}"
            )
        weight = weight.astype(logits.dtype)
        surprise = surprise * weight.reshape(classes, *[1] * (logits.ndim - axis - 1))
    if target.spec.kind == FLOAT:
        target = target.astype(logits.dtype) * (1 - smoothing) + smoothing / classes
        return reduced((surprise * target).sum(axis), reduction)

    counted = target.astype(int64) != ignored
    losses = CROSS_ENTROPY(logits, target, axis=axis)
    total = counted.sum()
    if weight is not None:
        weights = where(counted, GATHER(weight, target), 0)
        losses, total = losses * weights, weights.sum()
    if smoothing:
        losses = losses * (1 - smoothing) + surprise.mean(axis) * smoothing
    return reduced(where(counted, losses, 0), reduction, total)
