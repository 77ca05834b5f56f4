"""Convolution and pooling layers."""

from typing import ClassVar

from unified.core.convert import TensorLike
from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.nn import init
from unified.nn.functional import spatial
from unified.nn.functional.spatial import Sizes, per_axis
from unified.nn.module import Module


class _Conv(Module):
    rank: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ArgumentError(
                f"{groups} groups do not divide {in_channels} and {out_channels} channels"
            )
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = per_axis("kernel_size", kernel_size, self.rank)
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight, self.bias = init.weight_and_bias(shape, bias)

    def forward(self, x: TensorLike) -> Tensor:
        conv = (spatial.conv1d, spatial.conv2d, spatial.conv3d)[self.rank - 1]
        return conv(
            x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


class Conv1d(_Conv):
    """A convolution over (batch, channels, length)."""

    rank = 1


class Conv2d(_Conv):
    """A convolution over (batch, channels, height, width)."""

    rank = 2


class Conv3d(_Conv):
    """A convolution over (batch, channels, depth, height, width)."""

    rank = 3


class _MaxPool(Module):
    rank: ClassVar[int]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.dilation, self.ceil_mode = dilation, ceil_mode

    def forward(self, x: TensorLike) -> Tensor:
        pool = (spatial.max_pool1d, spatial.max_pool2d, spatial.max_pool3d)[self.rank - 1]
        return pool(x, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)


class MaxPool1d(_MaxPool):
    """The largest value in each window of (batch, channels, length)."""

    rank = 1


class MaxPool2d(_MaxPool):
    """The largest value in each window of (batch, channels, height, width)."""

    rank = 2


class MaxPool3d(_MaxPool):
    """The largest value in each window of (batch, channels, depth, height, width)."""

    rank = 3
