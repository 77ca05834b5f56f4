"""Losses for ranking and embedding. A `target` is 1 or -1 for each pair."""

from unified.core.tensor import Tensor
from unified.nn.functional.checks import check_shapes
from unified.nn.functional.declare import layer_function
from unified.nn.functional.distances import pairwise_distance
from unified.nn.functional.losses import paired, reduced
from unified.ops.activations import softplus
from unified.ops.elementwise import minimum, rsqrt
from unified.ops.logic import clip, where


@layer_function
def soft_margin_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """log(1 + exp(-target * input))."""
    x, y = paired("soft_margin_loss", input, target)
    return reduced(softplus(-y * x), reduction)


@layer_function
def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    """max(0, margin - target * (input1 - input2))."""
    x1, x2 = paired("margin_ranking_loss", input1, input2)
    _, y = paired("margin_ranking_loss", x1, target)
    return reduced(clip(margin - y * (x1 - x2), 0), reduction)


@layer_function
def hinge_embedding_loss(
    input: Tensor, target: Tensor, margin: float = 1.0, reduction: str = "mean"
) -> Tensor:
    """For distances: the distance where the target is 1, and max(0, margin - it) where it is -1."""
    x, y = paired("hinge_embedding_loss", input, target)
    return reduced(where(y != -1, x, 0) + where(y != 1, clip(margin - x, 0), 0), reduction)


@layer_function
def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    """1 - cosine where the target is 1, and max(0, cosine - margin) where it is -1."""
    x1, x2 = paired("cosine_embedding_loss", input1, input2)
    check_shapes("cosine_embedding_loss", x1, x1.shape[:-1], target=target)
    cosine = (x1 * x2).sum(-1) * rsqrt((x1**2).sum(-1) + 1e-12) * rsqrt((x2**2).sum(-1) + 1e-12)
    losses = where(target == 1, 1 - cosine, where(target == -1, clip(cosine - margin, 0), 0))
    return reduced(losses, reduction)


@layer_function
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin + the anchor's distance to the positive - its distance to the negative).

    With `swap`, the positive's distance to the negative counts instead where it is smaller.
    """
    check_shapes("triplet_margin_loss", anchor, anchor.shape, positive=positive, negative=negative)
    near, far = (pairwise_distance(anchor, x, p, eps) for x in (positive, negative))
    if swap:
        far = minimum(far, pairwise_distance(positive, negative, p, eps))
    return reduced(clip(margin + near - far, 0), reduction)
