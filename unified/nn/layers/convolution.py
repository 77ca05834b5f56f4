"""Convolution layers."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from unified.core.convert import TensorLike, as_tensor
from unified.core.errors import ArgumentError
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.nn import init
from unified.nn.functional import convolution
from unified.nn.functional.checks import check_choice, misfit
from unified.nn.functional.resizing import PADDING_MODES, pad
from unified.nn.functional.spatial import Sizes, per_axis, spatial_shape, window_of
from unified.nn.module import Module


class _Windowed(Module):
    rank: ClassVar[int]
    function: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes,
        padding: Sizes | str,
        dilation: Sizes,
        groups: int,
    ) -> None:
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ArgumentError(
                f"{groups} groups do not divide {in_channels} and {out_channels} channels"
            )
        window = window_of(self.rank, kernel_size, stride, padding, dilation)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size, self.stride = window.size, window.stride
        self.padding = padding if isinstance(padding, str) else tuple(x for x, _ in window.padding)
        self.dilation, self.groups = window.dilation, groups


class _Conv(_Windowed):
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
        padding_mode: str = "zeros",
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups)
        check_choice("padding_mode", padding_mode, "zeros", *PADDING_MODES)
        self.padding_mode = padding_mode
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight, self.bias = init.weight_and_bias(shape, out_channels if bias else None)

    def forward(self, input: TensorLike) -> Tensor:
        padding: Sizes | str = self.padding
        if self.padding_mode != "zeros":
            window = window_of(self.rank, self.kernel_size, self.stride, padding, self.dilation)
            input, padding = pad(input, sum(window.padding[::-1], ()), self.padding_mode), 0
        return type(self).function(
            input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )


class _ConvTranspose(_Windowed):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups)
        self.output_padding = per_axis("output_padding", output_padding, self.rank, least=0)
        shape = (in_channels, out_channels // groups, *self.kernel_size)
        self.weight, self.bias = init.weight_and_bias(shape, out_channels if bias else None)

    def forward(self, input: TensorLike, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size`, if given, decides the output padding."""
        x = as_tensor(input)
        extra = self.output_padding if output_size is None else self._padding_for(x, output_size)
        return type(self).function(
            x, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation
        )

    def _padding_for(self, x: Tensor, output_size: Sequence[int]) -> Shape:
        name, rank = type(self).__name__, self.rank
        window = window_of(rank, self.kernel_size, self.stride, self.padding, self.dilation)
        least = window.covered(spatial_shape(name, x, rank))
        wanted = per_axis("output_size", output_size[-rank:], rank)
        extras = tuple(size - smallest for size, smallest in zip(wanted, least, strict=True))
        if not all(0 <= extra < step for extra, step in zip(extras, self.stride, strict=True)):
            why = f"output_size must be less than a stride above {least}, got {wanted}"
            raise misfit(name, x, why=why)
        return extras


class Conv1d(_Conv):
    """A convolution over (batch, channels, length)."""

    rank, function = 1, convolution.conv1d


class Conv2d(_Conv):
    """A convolution over (batch, channels, height, width)."""

    rank, function = 2, convolution.conv2d


class Conv3d(_Conv):
    """A convolution over (batch, channels, depth, height, width)."""

    rank, function = 3, convolution.conv3d


class ConvTranspose1d(_ConvTranspose):
    """The transpose of `Conv1d`, in which a stride enlarges."""

    rank, function = 1, convolution.conv_transpose1d


class ConvTranspose2d(_ConvTranspose):
    """The transpose of `Conv2d`, in which a stride enlarges."""

    rank, function = 2, convolution.conv_transpose2d


class ConvTranspose3d(_ConvTranspose):
    """The transpose of `Conv3d`, in which a stride enlarges."""

    rank, function = 3, convolution.conv_transpose3d
