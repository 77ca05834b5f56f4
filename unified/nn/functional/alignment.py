"""Connectionist temporal classification."""

import math

from unified.control.flow import scan
from unified.core.convert import TensorLike, as_tensor
from unified.core.dtypes import FLOAT, int64
from unified.core.errors import ArgumentError, DTypeError
from unified.core.tensor import Tensor
from unified.nn.functional.checks import check_shapes, misfit, widened
from unified.nn.functional.losses import reduced
from unified.ops.checks import check_indices
from unified.ops.creation import arange, full
from unified.ops.elementwise import logaddexp, maximum
from unified.ops.indexing import take_along_axis
from unified.ops.logic import isinf, where
from unified.ops.shape import concat, stack
from unified.ops.special import logsumexp
from unified.tracing.composite import composite


def ctc_loss(
    log_probs: TensorLike,
    targets: TensorLike,
    input_lengths: TensorLike,
    target_lengths: TensorLike,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """The negative log-probability of the targets, summed over all their alignments.

    `log_probs` is (steps, batch, classes), and `targets` is (batch, longest), padded with anything.
    "mean" first divides each loss by its target's length. A target that is too long for its input
    has an infinite loss, or 0 with `zero_infinity`, and no gradient.
    """
    scores, labels = as_tensor(log_probs), as_tensor(targets)
    steps, lengths = as_tensor(input_lengths), as_tensor(target_lengths)
    if scores.ndim != 3 or labels.ndim != 2 or labels.shape[0] != scores.shape[1]:
        why = "it needs (steps, batch, classes), and targets padded to (batch, longest)"
        raise misfit("ctc_loss", scores, labels, why=why)
    if scores.spec.kind != FLOAT:
        raise misfit("ctc_loss", scores, why="the input must be floats", kind=DTypeError)
    if not 0 <= blank < scores.shape[2]:
        raise ArgumentError(f"blank must be one of the {scores.shape[2]} classes, got {blank}")
    check_shapes("ctc_loss", scores, labels.shape[:1], input_lengths=steps, target_lengths=lengths)
    check_indices(steps, 0, scores.shape[0] + 1, "input length")
    check_indices(lengths, 0, labels.shape[1] + 1, "target length")
    labels = where(arange(labels.shape[1]) < lengths[:, None], labels, blank)
    check_indices(labels, 0, scores.shape[2], "class label")

    losses = _losses(widened(scores), labels.astype(int64), steps, lengths, blank=blank)
    losses = where(isinf(losses), 0 if zero_infinity else math.inf, losses)
    if reduction == "mean":
        losses = losses / maximum(lengths, 1)
    return reduced(losses, reduction).astype(scores.dtype)


@composite
def _losses(
    scores: Tensor, labels: Tensor, steps: Tensor, lengths: Tensor, *, blank: int
) -> Tensor:
    """The forward algorithm. Its states are the labels, with a blank before and after each."""
    batch, longest = labels.shape
    blanks = full((batch, longest + 1), blank)
    states = stack([blanks, concat([labels, blanks[:, :1]], 1)], 2).reshape(batch, 2 * longest + 2)
    states = states[:, :-1]
    may_skip = states != _shifted(states, 2, blank)  # never past a label, nor between equal ones
    live = (arange(scores.shape[0])[:, None] < steps)[..., None]
    emitted = where(live, take_along_axis(scores, states[None], 2), 0)  # padding may hold NaN

    def advance(alpha: Tensor, x: tuple[Tensor, Tensor]) -> tuple[Tensor, None]:
        emission, goes_on = x
        skipping = where(may_skip, _shifted(alpha, 2, -math.inf), -math.inf)
        arriving = logaddexp(logaddexp(alpha, _shifted(alpha, 1, -math.inf)), skipping)
        return where(goes_on, arriving + emission, alpha), None

    places = arange(states.shape[1])
    start = where(places == 0, 0, full(states.shape, -math.inf, dtype=scores.dtype))
    alpha, _ = scan(advance, start, (emitted, live))
    past_the_end = 2 * lengths[:, None].astype(int64) - places
    return -logsumexp(where((past_the_end == 0) | (past_the_end == 1), alpha, -math.inf), 1)


def _shifted(x: Tensor, count: int, fill: float) -> Tensor:
    return concat([full((x.shape[0], count), fill, dtype=x.dtype), x], 1)[:, :-count]
