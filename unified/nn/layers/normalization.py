"""Normalisation layers."""

from typing import ClassVar

import numpy as np

from unified.core.convert import TensorLike, as_tensor
from unified.core.dtypes import float32, promote
from unified.core.errors import ShapeError
from unified.core.spec import ShapeLike, as_shape
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.nn import init
from unified.nn.functional.normalization import batch_norm, layer_norm
from unified.nn.module import Buffer, Module


class LayerNorm(Module):
    """Normalises over the last axes, then scales and shifts."""

    def __init__(
        self,
        normalized_shape: ShapeLike,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        self.normalized_shape, self.eps = as_shape(normalized_shape), eps
        self.weight = init.parameter(np.ones(self.normalized_shape)) if elementwise_affine else None
        self.bias = (
            init.parameter(np.zeros(self.normalized_shape)) if elementwise_affine and bias else None
        )

    def forward(self, x: TensorLike) -> Tensor:
        return layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class _BatchNorm(Module):
    ranks: ClassVar[tuple[int, ...]]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.weight = init.parameter(np.ones(num_features)) if affine else None
        self.bias = init.parameter(np.zeros(num_features)) if affine else None
        tracks, dtype = track_running_stats, current.float_dtype
        self.running_mean = Buffer(np.zeros(num_features, dtype)) if tracks else None
        self.running_var = Buffer(np.ones(num_features, dtype)) if tracks else None
        self.num_batches_tracked = Buffer(np.zeros((), np.int64)) if tracks else None

    def forward(self, x: TensorLike) -> Tensor:
        x = as_tensor(x)
        if x.ndim not in self.ranks:
            axes = " or ".join(map(str, self.ranks))
            raise ShapeError(f"{type(self).__name__} needs an input with {axes} axes, got {x.spec}")
        count, momentum = self.num_batches_tracked, self.momentum
        # Without a momentum, the running statistics are the plain average of all batches.
        rate: float | Tensor = momentum or 0.0
        if momentum is None and count is not None:
            rate = 1 / (count + 1).astype(promote(x.dtype, float32))
        statistics, training = (self.running_mean, self.running_var), self.training or count is None
        y = batch_norm(x, *statistics, self.weight, self.bias, training, rate, self.eps)
        if self.training and count is not None:
            count += 1
        return y


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of (batch, channels) or (batch, channels, length)."""

    ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalises each channel of (batch, channels, height, width)."""

    ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Normalises each channel of (batch, channels, depth, height, width)."""

    ranks = (5,)
