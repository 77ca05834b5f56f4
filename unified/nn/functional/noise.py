"""Layers that draw from the default generator. A new rate or temperature compiles nothing."""

from collections.abc import Callable

import numpy as np

from unified.core.convert import TensorLike, as_tensor, number
from unified.core.dtypes import float32
from unified.core.spec import Shape, as_axis
from unified.core.tensor import Tensor
from unified.nn.functional.activations import softmax
from unified.nn.functional.checks import check_probability, misfit, widened
from unified.nn.functional.declare import for_each_rank
from unified.ops.creation import arange, as_floating
from unified.ops.elementwise import log, stop_gradient
from unified.ops.logic import where
from unified.random import uniform
from unified.tracing.composite import composite


def dropout(
    input: TensorLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Zero each element with probability `p`, and scale the rest so that the mean stays."""
    x = as_tensor(input)
    return _dropped(x, p, training, x.spec.shape)


def _dropped(x: Tensor, p: float, training: bool, shape: Shape) -> Tensor:
    check_probability("a dropout probability", p)
    if not training or p == 0:
        return x
    x = as_floating(x)
    return _drop(x, number(p, float32), number(1 / (1 - p) if p < 1 else 0, x.dtype), shape=shape)


@composite
def _drop(x: Tensor, p: Tensor, scale: Tensor, *, shape: Shape) -> Tensor:
    return where(uniform(shape, dtype=float32) >= p, x * scale, 0)


def _channel_dropout(name: str, rank: int) -> Callable[..., Tensor]:
    def channel_dropout(
        input: TensorLike, p: float = 0.5, training: bool = True, inplace: bool = False
    ) -> Tensor:
        """Dropout of whole channels of (batch, channels, *spatial)."""
        x = as_tensor(input)
        if x.ndim not in (rank + 1, rank + 2):
            raise misfit(name, x, why=f"it needs (batch, channels) and {rank} spatial axes")
        spatial = min(rank, x.ndim - 2) if rank == 2 else rank  # as PyTorch reads three axes
        return _dropped(x, p, training, x.shape[:-spatial] + (1,) * spatial)

    return channel_dropout


dropout1d, dropout2d, dropout3d = for_each_rank(_channel_dropout, "dropout")


def gumbel_softmax(
    logits: TensorLike, tau: TensorLike = 1.0, hard: bool = False, *, dim: int = -1
) -> Tensor:
    """A soft sample from softmax(logits). With `hard` it is one-hot, with the soft gradient."""
    return _gumbel_softmax(as_floating(logits), tau, hard=hard, dim=dim)


@composite
def _gumbel_softmax(logits: Tensor, tau: Tensor, *, hard: bool, dim: int) -> Tensor:
    wide, axis = widened(logits), as_axis(dim, logits.ndim)
    noise = -log(-log(uniform(wide.shape, dtype=wide.dtype) + np.finfo(wide.dtype).tiny))
    soft = softmax((wide + noise) / tau, axis).astype(logits.dtype)
    if not hard:
        return soft
    classes = arange(soft.shape[axis]).reshape(-1, *[1] * (soft.ndim - axis - 1))
    chosen = classes == soft.argmax(axis, keepdims=True)
    return chosen.astype(soft.dtype) + (soft - stop_gradient(soft))
