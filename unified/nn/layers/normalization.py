"""Normalisation layers."""

from typing import ClassVar

import numpy as np

from unified.core.convert import TensorLike, as_tensor
from unified.core.dtypes import float32, promote
from unified.core.errors import ArgumentError
from unified.core.spec import ShapeLike, as_shape
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.nn import init
from unified.nn.functional.checks import misfit
from unified.nn.functional.normalization import (
    batch_norm,
    group_norm,
    instance_norm,
    layer_norm,
    rms_norm,
)
from unified.nn.module import Module
from unified.nn.parameters import Buffer, Parameter


def _affine(
    shape: ShapeLike, affine: bool, bias: bool
) -> tuple[Parameter | None, Parameter | None]:
    if not affine:
        return None, None
    return init.filled(shape, 1), init.filled(shape, 0) if bias else None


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
        self.weight, self.bias = _affine(normalized_shape, elementwise_affine, bias)

    def forward(self, input: TensorLike) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """Divides by the root mean square over the last axes, then scales."""

    def __init__(
        self, normalized_shape: ShapeLike, eps: float | None = None, elementwise_affine: bool = True
    ) -> None:
        self.normalized_shape, self.eps = as_shape(normalized_shape), eps
        self.weight, _ = _affine(normalized_shape, elementwise_affine, bias=False)

    def forward(self, x: TensorLike) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(Module):
    """Normalises each group of channels of each example, then scales and shifts each channel."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ArgumentError(f"{num_groups} groups do not divide {num_channels} channels")
        self.num_groups, self.num_channels, self.eps = num_groups, num_channels, eps
        self.weight, self.bias = _affine(num_channels, affine, bias)

    def forward(self, input: TensorLike) -> Tensor:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class _ChannelNorm(Module):
    ranks: ClassVar[tuple[int, ...]]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        bias: bool = True,
    ) -> None:
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.weight, self.bias = _affine(num_features, affine, bias)
        tracks, dtype = track_running_stats, current.float_dtype
        self.running_mean = Buffer(np.zeros(num_features, dtype)) if tracks else None
        self.running_var = Buffer(np.ones(num_features, dtype)) if tracks else None
        self.num_batches_tracked = Buffer(np.zeros((), np.int64)) if tracks else None

    def _checked(self, input: TensorLike) -> Tensor:
        x = as_tensor(input)
        if x.ndim not in self.ranks:
            why = f"it needs {' or '.join(map(str, self.ranks))} axes"
            raise misfit(type(self).__name__, x, why=why)
        return x


class _BatchNorm(_ChannelNorm):
    def forward(self, input: TensorLike) -> Tensor:
        x, count = self._checked(input), self.num_batches_tracked
        rate: float | Tensor = self.momentum or 0.0
        if self.momentum is None and count is not None:  # the plain average of all batches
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


class _InstanceNorm(_ChannelNorm):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, bias=bias)

    def forward(self, input: TensorLike) -> Tensor:
        x = self._checked(input)
        batched, own = x.ndim == self.ranks[-1], self.training or self.running_mean is None
        state = self.running_mean, self.running_var, self.weight, self.bias
        y = instance_norm(x if batched else x[None], *state, own, self.momentum or 0.0, self.eps)
        return y if batched else y[0]


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each example of (batch, channels, length)."""

    ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Normalises each channel of each example of (batch, channels, height, width)."""

    ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Normalises each channel of each example of (batch, channels, depth, height, width)."""

    ranks = (4, 5)
