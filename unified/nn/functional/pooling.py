"""Max, average and adaptive pooling."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from unified.core.errors import ArgumentError
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.nn.functional.checks import cast_for
from unified.nn.functional.declare import for_each_rank, layer_function
from unified.nn.functional.spatial import (
    Sizes,
    check_fit,
    per_axis,
    spatial_shape,
    window_of,
    with_channels_last,
)
from unified.ops.pooling import MAX_POOL
from unified.ops.resampling import resample
from unified.ops.windows import Window

OutputSizes: TypeAlias = int | Sequence[int | None]


def _fitted(name: str, x: Tensor, window: Window, ceil_mode: bool) -> Window:
    if any(2 * low > span for (low, _), span in zip(window.padding, window.span, strict=True)):
        lows = tuple(low for low, _ in window.padding)
        raise ArgumentError(f"a pool's padding is at most half its window, got {lows}")
    if ceil_mode:
        window = _rounded_up(window, spatial_shape(name, x, len(window.size)))
    check_fit(name, x, window)
    return window


def _rounded_up(window: Window, spatial: Shape) -> Window:
    """With room for a last window that is only partly filled, if it starts inside the input."""
    padding = []
    for size, (low, high), span, step in zip(
        spatial, window.padding, window.span, window.stride, strict=True
    ):
        extra = -(size + low + high - span) % step
        padding.append((low, high + extra * (high + extra < span)))
    return window._replace(padding=tuple(padding))


def _output_sizes(sizes: OutputSizes, spatial: Shape) -> Shape:
    """None keeps an axis as it is."""
    if isinstance(sizes, Sequence) and len(sizes) == len(spatial):
        sizes = [old if new is None else new for new, old in zip(sizes, spatial, strict=True)]
    return per_axis("output_size", sizes, len(spatial))


def _max_pool(name: str, rank: int) -> Callable[..., Tensor]:
    @layer_function
    def max_pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        *,
        ceil_mode: bool = False,
    ) -> Tensor:
        """The largest value in each window. Among equals, the first gets the gradient."""
        steps = kernel_size if stride is None else stride
        window = window_of(rank, kernel_size, steps, padding, dilation)
        window = _fitted(name, input, window, ceil_mode)
        x = cast_for(name, input)
        return with_channels_last(x, rank, lambda images: MAX_POOL(images, window=window))

    return max_pool


def _avg_pool(name: str, rank: int) -> Callable[..., Tensor]:
    @layer_function
    def avg_pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each window; with `divisor_override`, its sum over that number."""
        if divisor_override == 0:
            raise ArgumentError("divisor_override cannot be 0")
        window = window_of(rank, kernel_size, kernel_size if stride is None else stride, padding)
        window = _fitted(name, input, window, ceil_mode)
        counts = window.positions(input.shape[-rank:])
        divisor = "none" if divisor_override else "padded" if count_include_pad else "inside"
        axes = zip(window.size, window.stride, window.padding, strict=True)
        options = [(size, step, low, divisor) for size, step, (low, _) in axes]
        x = cast_for(name, input)
        y = with_channels_last(x, rank, lambda x: resample(x, "window", counts, options))
        return y / divisor_override if divisor_override else y

    return avg_pool


def _adaptive_avg_pool(name: str, rank: int) -> Callable[..., Tensor]:
    @layer_function
    def adaptive_avg_pool(input: Tensor, output_size: OutputSizes) -> Tensor:
        """The means of nearly equal bins, as many along each axis as `output_size` says."""
        counts = _output_sizes(output_size, spatial_shape(name, input, rank))
        x = cast_for(name, input)
        if set(counts) == {1}:
            return x.mean(range(-rank, 0), keepdims=True)
        return with_channels_last(x, rank, lambda x: resample(x, "area", counts, [()] * rank))

    return adaptive_avg_pool


def _adaptive_max_pool(name: str, rank: int) -> Callable[..., Tensor]:
    @layer_function
    def adaptive_max_pool(input: Tensor, output_size: OutputSizes) -> Tensor:
        """The maxima of nearly equal bins, as many along each axis as `output_size` says."""
        spatial = spatial_shape(name, input, rank)
        counts = _output_sizes(output_size, spatial)
        widths = [
            max(math.ceil((i + 1) * size / count) - i * size // count for i in range(count))
            for size, count in zip(spatial, counts, strict=True)
        ]

        def pool(images: Tensor) -> Tensor:
            sizes = [count * width for count, width in zip(counts, widths, strict=True)]
            bins = resample(images, "bins", sizes, [(width,) for width in widths])
            return MAX_POOL(bins, window=window_of(rank, widths, widths, 0))

        return with_channels_last(cast_for(name, input), rank, pool)

    return adaptive_max_pool


max_pool1d, max_pool2d, max_pool3d = for_each_rank(_max_pool, "max_pool")
avg_pool1d, avg_pool2d, avg_pool3d = for_each_rank(_avg_pool, "avg_pool")
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = for_each_rank(
    _adaptive_avg_pool, "adaptive_avg_pool"
)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = for_each_rank(
    _adaptive_max_pool, "adaptive_max_pool"
)
