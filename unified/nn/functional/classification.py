"""Losses over classes, which are on axis 1."""

from unified.core.convert import TensorLike, as_tensor
from unified.core.dtypes import FLOAT, int64
from unified.core.errors import DTypeError, ShapeError
from unified.core.tensor import Tensor
from unified.nn.functional.activations import log_softmax
from unified.nn.functional.checks import check_probability, check_shapes, misfit, widened
from unified.nn.functional.losses import reduced, times
from unified.ops.activations import CROSS_ENTROPY
from unified.ops.checks import check_indices
from unified.ops.creation import arange
from unified.ops.indexing import GATHER
from unified.ops.logic import where
from unified.ops.shape import expand_dims
from unified.tracing.composite import composite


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
    if target.spec.kind != FLOAT or target.spec.shape != logits.spec.shape or not target.ndim:
        _check_labels("cross_entropy", logits, target, ignore_index)
    return _cross_entropy(
        logits, target, weight, ignored=ignore_index, reduction=reduction, smoothing=label_smoothing
    )


def nll_loss(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """`cross_entropy` for log-probabilities in place of logits."""
    scores, labels = as_tensor(input), as_tensor(target)
    _check_labels("nll_loss", scores, labels, ignore_index)
    return _nll_loss(scores, labels, weight, ignored=ignore_index, reduction=reduction)


def _check_labels(name: str, scores: Tensor, labels: Tensor, ignored: int) -> None:
    shape = scores.spec.shape
    axis = int(len(shape) > 1)
    fits = shape and labels.spec.shape == shape[:axis] + shape[axis + 1 :]
    if not fits or labels.spec.kind == FLOAT:
        why = "for (batch, classes, ...) it needs integer labels (batch, ...)"
        why += ", or probabilities of the same shape" * (name == "cross_entropy")
        if fits:
            why += "; use labels.astype(un.int64)"
        elif labels.shape == shape[:-1] and len(shape) > 2:
            why += "; if the classes are last, use un.moveaxis(logits, -1, 1)"
        raise misfit(name, scores, labels, why=why, kind=DTypeError if fits else ShapeError)
    check_indices(labels, 0, shape[axis], "class label", allowed=ignored)


def _class_axis(name: str, scores: Tensor, target: Tensor, weight: Tensor | None) -> int:
    if scores.spec.kind != FLOAT:
        raise misfit(name, scores, target, why="the input must be floats", kind=DTypeError)
    axis = int(scores.ndim > 1)
    check_shapes(name, scores, (scores.shape[axis],), weight=weight)
    return axis


def _by_class(values: Tensor, scores: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (scores.ndim - 2))


def _over_labels(
    losses: Tensor,
    labels: Tensor,
    weight: Tensor | None,
    ignored: int,
    reduction: str,
    extra: Tensor | None = None,
) -> Tensor:
    """Each loss times its class's weight, plus `extra`; a mean is over the counted weights."""
    counted = labels.astype(int64) != ignored
    total = counted.sum()
    if weight is not None:
        weights = where(counted, GATHER(weight.astype(losses.dtype), labels), 0)
        losses, total = losses * weights, widened(weights).sum()
    return reduced(where(counted, losses if extra is None else losses + extra, 0), reduction, total)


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
    axis = _class_axis("cross_entropy", logits, target, weight)
    check_probability("label_smoothing", smoothing)
    surprise = -log_softmax(logits, axis)
    if weight is not None:
        surprise = surprise * _by_class(weight.astype(logits.dtype), logits)
    if target.spec.kind == FLOAT:
        target = target.astype(logits.dtype) * (1 - smoothing) + smoothing / logits.shape[axis]
        return reduced(times(target, surprise).sum(axis), reduction)
    losses, extra = CROSS_ENTROPY(logits, target, axis=axis), None
    if smoothing:
        losses, extra = losses * (1 - smoothing), surprise.mean(axis) * smoothing
    return _over_labels(losses, target, weight, ignored, reduction, extra)


@composite
def _nll_loss(
    scores: Tensor, labels: Tensor, weight: Tensor | None, *, ignored: int, reduction: str
) -> Tensor:
    axis = _class_axis("nll_loss", scores, labels, weight)
    chosen = expand_dims(labels, axis) == _by_class(arange(scores.shape[axis]), scores)
    return _over_labels(-where(chosen, scores, 0).sum(axis), labels, weight, ignored, reduction)
