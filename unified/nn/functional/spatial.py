"""What the layers on (batch, channels, *spatial) share. Each also works without the batch axis."""

import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from unified.core.errors import ArgumentError
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.nn.functional.checks import misfit
from unified.ops.shape import moveaxis
from unified.ops.windows import Window

Sizes: TypeAlias = int | Sequence[int]


def per_axis(name: str, sizes: Any, rank: int, least: int = 1) -> Shape:
    """One integer for each spatial axis."""
    values = tuple(sizes) if isinstance(sizes, Sequence) else (sizes,)
    values *= rank if len(values) == 1 else 1
    if len(values) != rank or not all(
        isinstance(value, numbers.Integral) and int(value) >= least for value in values
    ):
        raise ArgumentError(
            f"{name} must be one or {rank} integers of at least {least}, got {sizes!r}"
        )
    return tuple(map(operator.index, values))


def window_of(
    rank: int, size: Sizes, stride: Sizes, padding: Sizes | str, dilation: Sizes = 1
) -> Window:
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


def spatial_shape(name: str, x: Tensor, rank: int) -> Shape:
    if x.ndim not in (rank + 1, rank + 2) or not all(x.shape[-rank:]):
        why = f"it needs (batch, channels) and {rank} spatial axes that are not empty"
        raise misfit(name, x, why=why)
    return x.shape[-rank:]


def check_fit(name: str, x: Tensor, window: Window) -> None:
    sizes = zip(spatial_shape(name, x, len(window.size)), window.padding, window.span, strict=True)
    if any(size + sum(pads) < span for size, pads, span in sizes):
        raise misfit(name, x, why=f"a window of {window.span} does not fit in it")


def with_channels_last(x: Tensor, rank: int, layer: Callable[[Tensor], Tensor]) -> Tensor:
    """`layer` between the two transposes that the layout pass cancels between layers."""
    batched = x.ndim == rank + 2
    y = moveaxis(layer(moveaxis(x if batched else x[None], 1, -1)), -1, 1)
    return y if batched else y[0]
