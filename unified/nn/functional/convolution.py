"""Convolution, and its transpose."""

from collections.abc import Callable

from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.nn.functional.checks import cast_for, check_shapes, misfit
from unified.nn.functional.declare import for_each_rank, layer_function
from unified.nn.functional.spatial import (
    Sizes,
    check_fit,
    per_axis,
    spatial_shape,
    window_of,
    with_channels_last,
)
from unified.ops.convolution import CONV, CONV_TO_INPUT


def _check_weight(name: str, rank: int, x: Tensor, weight: Tensor, groups: int, reads: int) -> None:
    """The weight's axis `reads` is for the input's channels; its axis 1 is for one group."""
    spatial_shape(name, x, rank)
    if weight.ndim != rank + 2 or groups < 1 or weight.shape[0] % groups:
        why = f"the weight needs {rank + 2} axes, the first of which divides into {groups} groups"
        raise misfit(name, x, weight, why=why)
    wanted, channels = weight.shape[reads] * (groups if reads else 1), x.shape[-rank - 1]
    if channels != wanted:
        why = f"the weight is for {wanted} channels, and the input has {channels}"
        if x.shape[-1] == wanted:
            why += f"; if its channels are last, use un.moveaxis(x, -1, {x.ndim - rank - 1})"
        raise misfit(name, x, weight, why=why)


def _conv(name: str, rank: int) -> Callable[..., Tensor]:
    @layer_function
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """Cross-correlation with `weight`, which is (out channels, in channels / groups, *size)."""
        _check_weight(name, rank, input, weight, groups, reads=1)
        check_shapes(name, weight, weight.shape[:1], bias=bias)
        window = window_of(rank, weight.shape[2:], stride, padding, dilation)
        check_fit(name, input, window)

        def convolve(images: Tensor) -> Tensor:
            y = CONV(images, weight, window=window, groups=groups)
            return y if bias is None else y + bias

        return with_channels_last(cast_for(name, input, weight), rank, convolve)

    return conv


def _conv_transpose(name: str, rank: int) -> Callable[..., Tensor]:
    @layer_function
    def conv_transpose(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
    ) -> Tensor:
        """The transpose of a convolution; `weight` is (in channels, out channels / groups, *size).

        Several sizes convolve to the same one: the result is the smallest plus `output_padding`.
        """
        _check_weight(name, rank, input, weight, groups, reads=0)
        channels = weight.shape[1] * groups
        check_shapes(name, weight, (channels,), bias=bias)
        pads = per_axis("padding", padding, rank, least=0)
        extras = per_axis("output_padding", output_padding, rank, least=0)
        window = window_of(rank, weight.shape[2:], stride, pads, dilation)
        if any(map(int.__ge__, extras, map(max, window.stride, window.dilation))):
            raise ArgumentError(
                f"output_padding must be less than the stride or the dilation, got {output_padding}"
            )
        window = window._replace(
            padding=tuple((pad, pad - extra) for pad, extra in zip(pads, extras, strict=True))
        )
        sizes = window.covered(input.shape[-rank:])
        if min(sizes) < 1:
            raise misfit(name, input, weight, why=f"a padding of {padding} leaves no output")

        def spread(images: Tensor) -> Tensor:
            shape = (images.shape[0], *sizes, channels)
            y = CONV_TO_INPUT(images, weight, window=window, groups=groups, shape=shape)
            return y if bias is None else y + bias

        return with_channels_last(cast_for(name, input, weight), rank, spread)

    return conv_transpose


conv1d, conv2d, conv3d = for_each_rank(_conv, "conv")
conv_transpose1d, conv_transpose2d, conv_transpose3d = for_each_rank(
    _conv_transpose, "conv_transpose"
)
