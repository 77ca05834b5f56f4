"""Interpolation, padding, and moving pixels to and from channels."""

import math
from collections.abc import Sequence
from typing import Any

from unified.core.errors import ArgumentError
from unified.core.spec import Shape, as_axis, as_shape
from unified.core.tensor import Tensor
from unified.nn.functional.checks import cast_for, check_choice, misfit
from unified.nn.functional.declare import layer_function
from unified.nn.functional.spatial import Sizes, per_axis, spatial_shape, with_channels_last
from unified.ops import arranging
from unified.ops.resampling import resample

_SMOOTH_RANKS = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}
PADDING_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}  # NumPy's names


@layer_function
def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """(batch, channels, *spatial) resized to `size`, or by `scale_factor`.

    The modes are nearest, nearest-exact, area, linear, bilinear, bicubic and trilinear.
    """
    check_choice("mode", mode, "nearest", "nearest-exact", "area", *_SMOOTH_RANKS)
    rank = _SMOOTH_RANKS.get(mode, max(input.ndim - 2, 1))
    if input.ndim != rank + 2:
        why = f"mode {mode!r} needs (batch, channels) and {rank} spatial axes"
        raise misfit("interpolate", input, why=why)
    if mode not in _SMOOTH_RANKS and (align_corners is not None or antialias):
        raise ArgumentError(f"align_corners and antialias do not apply to mode {mode!r}")
    old = spatial_shape("interpolate", input, rank)
    new, steps = _resized(old, size, scale_factor)
    if align_corners:
        steps = [(a - 1) / (b - 1) if b > 1 else 0 for a, b in zip(old, new, strict=True)]
    elif recompute_scale_factor:
        steps = _resized(old, new, None)[1]

    options: list[tuple[Any, ...]]
    if mode.startswith("nearest"):
        method, options = "nearest", [(step, 0 if mode == "nearest" else 0.5) for step in steps]
    elif mode == "area":
        method, options = "area", [()] * rank
    elif antialias:
        method, options = "antialiased", [(step, mode == "bicubic") for step in steps]
    else:
        method, options = "smooth", [(s, bool(align_corners), mode == "bicubic") for s in steps]
    x = input if method == "nearest" else cast_for("interpolate", input)
    return with_channels_last(x, rank, lambda images: resample(images, method, new, options))


def _resized(old: Shape, size: Sizes | None, scale_factor: Any) -> tuple[Shape, list[float]]:
    """The new sizes, and how far apart the new elements are among the old."""
    if (size is None) == (scale_factor is None):
        raise ArgumentError("interpolate takes one of size and scale_factor")
    if size is not None:
        new = per_axis("size", size, len(old))
        return new, [a / b for a, b in zip(old, new, strict=True)]
    factors = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * len(old)
    new = tuple(math.floor(a * factor) for a, factor in zip(old, factors, strict=False))
    if len(factors) != len(old) or min(new) < 1:
        raise ArgumentError(
            f"scale_factor must be one or {len(old)} numbers that leave something of {old}, "
            f"got {scale_factor}"
        )
    return new, [1 / factor for factor in factors]


@layer_function
def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """`pad` is (before, after) for the last axis, then for the one before it, and so on.

    A negative width cuts. The modes are constant, reflect, replicate and circular.
    """
    check_choice("mode", mode, "constant", *PADDING_MODES)
    widths = as_shape(pad)
    if len(widths) % 2 or len(widths) > 2 * input.ndim:
        raise misfit("pad", input, why=f"{widths} is not a pair of widths for some of its axes")
    if value and mode != "constant":
        raise ArgumentError(f"pad takes no value in mode {mode!r}")
    pairs = [*zip(widths[::2], widths[1::2], strict=True), *[(0, 0)] * input.ndim]
    pairs = pairs[: input.ndim][::-1]
    if any(size + sum(pair) < 0 for size, pair in zip(input.shape, pairs, strict=True)):
        raise misfit("pad", input, why=f"{widths} cuts off more than there is")
    added = [(max(before, 0), max(after, 0)) for before, after in pairs]
    x = arranging.pad(input, added, PADDING_MODES.get(mode, mode), constant_values=value or 0)
    return x[*[slice(max(-before, 0), min(after, 0) or None) for before, after in pairs]]


@layer_function
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """(..., channels * r * r, height, width) to (..., channels, height * r, width * r)."""
    (r,) = per_axis("upscale_factor", upscale_factor, 1)
    if input.ndim < 3 or input.shape[-3] % r**2:
        raise misfit("pixel_shuffle", input, why=f"it needs (..., channels * {r * r}, h, w)")
    *batch, channels, height, width = input.shape
    cells = input.reshape(math.prod(batch) * channels // r**2, r, r, height, width)
    return cells.transpose(0, 3, 1, 4, 2).reshape(*batch, channels // r**2, height * r, width * r)


@layer_function
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    (r,) = per_axis("downscale_factor", downscale_factor, 1)
    if input.ndim < 3 or input.shape[-2] % r or input.shape[-1] % r:
        raise misfit("pixel_unshuffle", input, why=f"it needs (..., channels, h * {r}, w * {r})")
    *batch, channels, height, width = *input.shape[:-2], input.shape[-2] // r, input.shape[-1] // r
    cells = input.reshape(math.prod(batch) * channels, height, r, width, r)
    return cells.transpose(0, 2, 4, 1, 3).reshape(*batch, channels * r * r, height, width)


@layer_function
def unflatten(input: Tensor, dim: int, unflattened_size: Sequence[int]) -> Tensor:
    """One axis cut into several. One size may be -1."""
    axis = as_axis(dim, input.ndim)
    return input.reshape(*input.shape[:axis], *unflattened_size, *input.shape[axis + 1 :])
