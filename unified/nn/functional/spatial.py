"""Convolution and pooling, on (batch, channels, *spatial) or without the batch axis."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from unified.core.convert import TensorLike
from unified.core.errors import ArgumentError, ShapeError
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.nn.functional.checks import check_shapes, misfit
from unified.nn.functional.linear import cast_for
from unified.ops.convolution import CONV
from unified.ops.pooling import MAX_POOL
from unified.ops.shape import moveaxis
from unified.ops.windows import Window
from unified.tracing.composite import composite

Sizes: TypeAlias = int | Sequence[int]


def per_axis(name: str, sizes: Sizes, rank: int, least: int = 1) -> Shape:
    """One integer for each spatial axis."""
    values = (sizes,) * rank if not isinstance(sizes, Sequence) else tuple(sizes)
    if len(values) != rank or min(values) < least:
        raise ArgumentError(
            f"{name} must be one or {rank} integers of at least {least}, got {sizes}"
        )
    return tuple(map(operator.index, values))


def _hashable(sizes: Any) -> Any:
    return tuple(sizes) if isinstance(sizes, list) else sizes


def _window(size: Sizes, stride: Sizes, padding: Sizes | str, dilation: Sizes, rank: int) -> Window:
    window = Window(
        per_axis("kernel_size", size, rank),
        per_axis("stride", stride, rank),
        (),
        per_axis("dilation", dilation, rank),
    )
    if padding == "same" and set(window.stride) == {1}:
        return window._replace(padding=tuple(((span - 1) // 2, span // 2) for span in window.span))
    if isinstance(padding, str) and padding != "valid":
        raise ArgumentError(
            f'padding is integers, "valid", or "same" with stride 1; got {padding!r}'
        )
    pads = per_axis("padding", 0 if isinstance(padding, str) else padding, rank, least=0)
    return window._replace(padding=tuple((pad, pad) for pad in pads))


def _channels_last(name: str, x: Tensor, rank: int, layer: Callable[[Tensor], Tensor]) -> Tensor:
    if x.ndim not in (rank + 1, rank + 2):
        raise ShapeError(f"{name} needs (batch, channels) and {rank} spatial axes, got {x.spec}")
    y = moveaxis(layer(moveaxis(x if x.ndim == rank + 2 else x[None], 1, -1)), -1, 1)
    return y if x.ndim == rank + 2 else y[0]


def _fitting(name: str, x: Tensor, window: Window) -> Window:
    sizes = zip(x.shape[-len(window.size) :], window.padding, window.span, strict=True)
    if any(size + sum(pads) < span for size, pads, span in sizes):
        raise misfit(name, x, why=f"a window of {window.span} does not fit in it")
    return window


@composite
def _conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    rank: int,
    geometry: tuple[Any, Any, Any],
    groups: int,
) -> Tensor:
    name = f"conv{rank}d"
    if weight.ndim != rank + 2 or groups < 1 or weight.shape[0] % groups:
        raise ShapeError(f"{name} cannot take {x.spec} and {weight.spec} in {groups} groups")
    check_shapes(name, weight, weight.shape[:1], bias=bias)

    def convolve(images: Tensor) -> Tensor:
        if images.shape[-1] != weight.shape[1] * groups:
            raise ShapeError(
                f"{name} cannot take {x.spec} and {weight.spec}: the weight is for "
                f"{weight.shape[1] * groups} channels, and the input has {images.shape[-1]}"
            )
        window = _fitting(name, x, _window(weight.shape[2:], *geometry, rank))
        y = CONV(images, weight, window=window, groups=groups)
        return y if bias is None else y + bias

    return _channels_last(name, cast_for(name, x, weight), rank, convolve)


@composite
def _max_pool(
    x: Tensor, *, rank: int, geometry: tuple[Any, Any, Any, Any], ceil_mode: bool
) -> Tensor:
    window = _window(*geometry, rank)
    if any(2 * low > span for (low, _), span in zip(window.padding, window.span, strict=True)):
        raise ArgumentError(f"a pool's padding is at most half its window, got {geometry[2]}")

    def pool(images: Tensor) -> Tensor:
        fitted = _rounded_up(window, images.shape[1:-1]) if ceil_mode else window
        return MAX_POOL.apply(images, window=_fitting(f"max_pool{rank}d", x, fitted))[0]

    return _channels_last(f"max_pool{rank}d", x, rank, pool)


def _rounded_up(window: Window, spatial: Shape) -> Window:
    """With room for a last window that is only partly filled, if it starts inside the input."""
    padding = []
    for size, (low, high), span, step in zip(
        spatial, window.padding, window.span, window.stride, strict=True
    ):
        extra = -(size + low + high - span) % step
        padding.append((low, high + extra * (high + extra < span)))
    return window._replace(padding=tuple(padding))


def _conv_of_rank(rank: int) -> Callable[..., Tensor]:
    def conv(
        input: TensorLike,
        weight: TensorLike,
        bias: TensorLike = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """Cross-correlation with `weight`, which is (out channels, in channels / groups, *size)."""
        geometry = tuple(map(_hashable, (stride, padding, dilation)))
        return _conv(input, weight, bias, rank=rank, geometry=geometry, groups=groups)

    conv.__name__ = conv.__qualname__ = f"conv{rank}d"
    return conv


def _max_pool_of_rank(rank: int) -> Callable[..., Tensor]:
    def max_pool(
        input: TensorLike,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
    ) -> Tensor:
        """The largest value in each window. Among equals, the first gets the gradient."""
        geometry = (kernel_size, kernel_size if stride is None else stride, padding, dilation)
        return _max_pool(
            input, rank=rank, geometry=tuple(map(_hashable, geometry)), ceil_mode=ceil_mode
        )

    max_pool.__name__ = max_pool.__qualname__ = f"max_pool{rank}d"
    return max_pool


conv1d, conv2d, conv3d = map(_conv_of_rank, (1, 2, 3))
max_pool1d, max_pool2d, max_pool3d = map(_max_pool_of_rank, (1, 2, 3))
