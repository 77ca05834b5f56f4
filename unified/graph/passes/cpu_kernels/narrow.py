"""Convolutions with few channels.

Eigen copies each window out before it multiplies, and a few outputs do not repay the copy. These
kernels copy less, and are 1.3 to 7 times faster.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.dtypes import float32, float64
from unified.core.spec import Shape
from unified.graph.passes.cpu_kernels.alternative import Alternative, Use, alternative, image_shape
from unified.ops.barrier import barrier, in_row_order
from unified.ops.contraction import CONTRACT
from unified.ops.convolution import (
    CONV,
    CONV_TO_INPUT,
    CONV_TO_WEIGHT,
    outputs_last,
    with_transposes,
)
from unified.ops.windows import Window

_MAX_TERMS, _MAX_SIDE = 32, 11  # each one is written out
_VERY_FEW, _FEW = 8, 16


def _by_terms(x: Any, w: Any, *, window: Window, groups: int) -> Any:
    """The sum written out, as one loop that is vectorised along the outputs."""
    x, window = window.padded(in_row_order(x))
    weights = in_row_order(outputs_last(w).reshape(-1, len(w)))
    channels = range(x.shape[-1])
    seen = [jax.lax.index_in_dim(tap, i, -1) for tap in window.taps(x) for i in channels]
    return barrier(functools.reduce(jnp.add, map(jnp.multiply, seen, weights)))


def _by_rows(x: Any, w: Any, *, window: Window, groups: int) -> Any:
    """Each row of the window has outputs of its own, which are then shifted and added."""
    outputs, rows, count = len(w), w.shape[2], window.positions(x.shape[1:-1])[0]
    w = jnp.moveaxis(w, 2, 0).reshape(rows * outputs, w.shape[1], *window.size[1:])
    lines, rest = jax.lax.collapse(x, 0, 2), Window._make(field[1:] for field in window)
    if rest.size:
        shares = CONV.kernel(lines, w, window=rest, groups=1)
    else:
        shares = CONTRACT.kernel(lines, w, labels=("pi", "oi", "po"))
    shares = shares.reshape(*x.shape[:2], *shares.shape[1:])

    def shifted(row: int) -> Any:
        share = shares[..., row * outputs : (row + 1) * outputs]
        low = window.padding[0][0] - row * window.dilation[0]
        padding = [(0, 0, 0), (low, count - x.shape[1] - low, 0), *[(0, 0, 0)] * (x.ndim - 2)]
        return jax.lax.pad(share, jnp.zeros((), x.dtype), padding)

    return barrier(functools.reduce(jnp.add, map(shifted, range(rows))))


def _in_blocks(x: Any, w: Any, *, window: Window, groups: int) -> Any:
    """A few neighbouring positions are one, with a wider window and the outputs of them all."""
    block, count = 4 if len(w) <= _VERY_FEW else 2, window.positions(x.shape[1:-1])[-1]
    (*strides, step), (*paddings, (low, high)) = window.stride, window.padding
    shifts = [[(0, 0)] * (w.ndim - 1) + [(i * step, (block - 1 - i) * step)] for i in range(block)]
    wide = jnp.concatenate([jnp.pad(w, shift) for shift in shifts])
    padding = (*paddings, (low, high + -count % block * step))
    whole = Window(wide.shape[2:], (*strides, block * step), padding, window.dilation)

    def quickly() -> Any:
        y = CONV.kernel(x, wide, window=whole, groups=1)
        return y.reshape(*y.shape[:-2], -1, len(w))[..., :count, :]

    # The zeros in the wider window would carry a NaN or an infinity to its neighbours.
    is_finite = jnp.isfinite(x.sum())
    return jax.lax.cond(is_finite, quickly, lambda: CONV.kernel(x, w, window=window, groups=1))


def _by_columns(x: Any, w: Any, *, window: Window, groups: int) -> Any:
    """One matrix product with the positions last. Its transpose gives an image's gradient."""
    columns = jnp.concatenate(window.taps(jnp.moveaxis(x, -1, 0), first_axis=2))
    rows = outputs_last(w).reshape(len(columns), len(w))
    product = CONTRACT.kernel(columns.reshape(len(columns), -1), rows, labels=("kp", "ko", "po"))
    return product.reshape(*columns.shape[1:], len(w))


def _kernel(channels: int, outputs: int, window: Window) -> Callable[..., Any] | None:
    taps = math.prod(window.size)
    if channels * taps <= _MAX_TERMS and (taps > 1 or channels < _FEW) and outputs >= 4:
        return _by_terms
    if len(window.size) == 3 and _has_rows(window):  # Eigen is three times slower on volumes
        return _by_rows
    if outputs > _FEW:
        return None
    if channels < _VERY_FEW:
        return _in_blocks if window.dilation[-1] == 1 < window.size[-1] else None
    return _by_rows if _has_rows(window) else None


def _has_rows(window: Window) -> bool:
    return window.stride[0] == 1 and 1 < window.size[0] <= _MAX_SIDE


def best_conv(x: Any, w: Any, *, window: Window, groups: int) -> Any:
    kernel = x.size and w.size and _is_float(x, w) and _kernel(w.shape[1], len(w), window)
    return (kernel or CONV.kernel)(x, w, window=window, groups=groups)


def _to_input(y: Any, w: Any, *, window: Window, groups: int, shape: Shape) -> Any:
    """A convolution of `y`, whose outputs are the channels of all the inputs within one stride."""
    rank, channels, strides = len(window.size), shape[-1], window.stride
    sizes = tuple(size // step for size, step in zip(window.size, strides, strict=True))
    w = w.reshape(len(w), channels, *_interleaved(sizes, strides))
    w = w.transpose(*range(3, 2 * rank + 2, 2), 1, 0, *range(2, 2 * rank + 2, 2))
    w = jnp.flip(w.reshape(-1, y.shape[-1], *sizes), range(2, rank + 2))
    padding, crop = [], []
    for length, own, size, step, (low, _) in zip(
        shape[1:-1], y.shape[1:-1], sizes, strides, window.padding, strict=True
    ):
        first, last = min(low // step, size - 1), max((low + length - 1) // step, own - 1)
        padding.append((size - 1 - first, last + 1 - own))
        crop.append(slice(low - first * step, low - first * step + length))
    cells = best_conv(y, w, window=Window(sizes, (1,) * rank, (*padding,), (1,) * rank), groups=1)
    counts = cells.shape[1:-1]
    cells = cells.reshape(len(y), *counts, *strides, channels)
    x = jnp.moveaxis(cells, range(rank + 1, 2 * rank + 1), range(2, 2 * rank + 1, 2))
    return x.reshape(len(y), *map(math.prod, zip(counts, strides, strict=True)), -1)[:, *crop]


def _interleaved(first: Shape, second: Shape) -> list[int]:
    return [size for pair in zip(first, second, strict=True) for size in pair]


def _is_float(x: Any, y: Any) -> bool:
    """Narrower types would be summed in their own precision."""
    return x.dtype == y.dtype in (float32, float64)


def _is_plain(use: Use) -> bool:
    (x, other), window = use.inputs, use.attrs["window"]
    count, *spatial, channels = image_shape(use)
    is_roomy = all(map(operator.gt, spatial, window.size))  # or `patches` has a kernel
    is_full = count * channels * other.size > 0
    return use.attrs["groups"] == 1 and _is_float(x, other) and is_roomy and is_full


def _is_narrow(use: Use) -> bool:
    outputs, channels = use.inputs[1].shape[:2]
    return _is_plain(use) and _kernel(channels, outputs, use.attrs["window"]) is not None


def _fills_strides(use: Use) -> bool:
    window, (outputs, channels) = use.attrs["window"], use.inputs[1].shape[:2]
    pairs = zip(window.size, window.stride, strict=True)
    fills = max(window.dilation) == 1 and not any(size % step for size, step in pairs)
    gains = max(window.stride) > 1 or _kernel(outputs, channels, window) is not None
    return _is_plain(use) and fills and gains


def _is_to_image(use: Use) -> bool:
    window = use.attrs["window"]
    is_image = use.attrs["shape"][-1] <= 3 and max(window.size) <= _MAX_SIDE
    return _is_plain(use) and is_image and not (max(window.stride) > 1 and _fills_strides(use))


def _suits_rows(use: Use) -> bool:
    """For a weight's gradient Eigen takes the images for channels, and here each row is one."""
    (count, *spatial, channels), (_, *positions, outputs) = (x.shape for x in use.inputs)
    is_narrow = outputs <= 2 * channels and (outputs <= _FEW or count < _FEW)
    fits = _has_rows(use.attrs["window"]) and all(map(operator.le, positions, spatial))
    gains = len(spatial) == 3 or (len(spatial) == 2 and (is_narrow or count <= 2))
    return _is_plain(use) and fits and gains


_, _, _TO_WEIGHT_BY_ROWS = with_transposes("conv_by_rows", _by_rows, internal=True)
_, _TO_INPUT_BY_COLUMNS, _ = with_transposes("conv_by_columns", _by_columns, internal=True)
ALTERNATIVES = [
    alternative(CONV, _is_narrow, best_conv),
    Alternative(CONV_TO_INPUT, _is_to_image, _TO_INPUT_BY_COLUMNS),
    alternative(CONV_TO_INPUT, _fills_strides, _to_input),
    Alternative(CONV_TO_WEIGHT, _suits_rows, _TO_WEIGHT_BY_ROWS),
]
