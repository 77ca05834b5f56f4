"""Convolutions with a group for each channel, as loops that are vectorised along the channels."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.dtypes import float32, promote
from unified.core.spec import Shape
from unified.graph.passes.cpu_kernels.alternative import Use, alternative, image_shape
from unified.ops.barrier import barrier, in_row_order
from unified.ops.convolution import CONV, CONV_TO_INPUT, CONV_TO_WEIGHT
from unified.ops.windows import Window, pixels_at

_MAX_TAPS = 128  # each place in the window is written out
_FOLD = 16


def _conv(x: Any, w: Any, *, window: Window, groups: int) -> Any:
    """A sum of shifted copies, each times one weight for each channel. Stored for its users."""
    dtype = promote(x.dtype, w.dtype)
    wide = promote(dtype, float32)
    weights = in_row_order(w.astype(wide).reshape(groups, -1).T)
    x, window = window.padded(x.astype(wide))
    terms = map(jnp.multiply, window.taps(x), weights)
    return barrier(functools.reduce(jnp.add, terms).astype(dtype))


def _to_input(y: Any, w: Any, *, window: Window, groups: int, shape: Shape) -> Any:
    """The same with the weights mirrored, on `y` spread out by the stride."""
    gaps = [(0, 0, step - 1) for step in (1, *window.stride, 1)]
    y = jax.lax.pad(y, jnp.zeros((), y.dtype), gaps)
    axes = zip(shape[1:-1], y.shape[1:-1], window.span, window.padding, strict=True)
    padding = tuple((span - 1 - low, size - own + low) for size, own, span, (low, _) in axes)
    mirrored = window._replace(stride=(1,) * len(padding), padding=padding)
    return _conv(y, jnp.flip(w, range(2, w.ndim)), window=mirrored, groups=groups)


def _to_weight(x: Any, y: Any, *, window: Window, groups: int) -> Any:
    """One loop adds up a few positions for all taps, so that the products are never stored."""
    dtype = promote(x.dtype, y.dtype)
    wide = promote(dtype, float32)
    x, window = window.padded(x.astype(wide))
    corners, offsets = window.rows(x.shape)
    fold = max(count for count in range(1, _FOLD + 1) if corners.size % count == 0)
    corners, y = corners.reshape(-1, fold, 1), y.reshape(-1, fold, 1, groups)
    products = [pixels_at(x, corners[:, i] + offsets) * y[:, i] for i in range(fold)]
    total = barrier(functools.reduce(jnp.add, products)).sum(0)
    return total.T.reshape(groups, 1, *window.size).astype(dtype)


def _is_depthwise(use: Use, outputs_axis: int = 0) -> bool:
    shape, outputs = image_shape(use), use.inputs[1].shape[outputs_axis]
    few_taps = math.prod(use.attrs["window"].size) <= _MAX_TAPS
    return 1 < use.attrs["groups"] == shape[-1] == outputs and all(shape) and few_taps


ALTERNATIVES = [
    alternative(CONV, _is_depthwise, _conv),
    alternative(CONV_TO_INPUT, _is_depthwise, _to_input),
    alternative(CONV_TO_WEIGHT, functools.partial(_is_depthwise, outputs_axis=-1), _to_weight),
]
