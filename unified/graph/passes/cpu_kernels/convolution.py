"""Convolutions with so few channels in a group that XLA's own kernels are slow."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.dtypes import float32, promote
from unified.core.spec import Shape
from unified.graph.passes.cpu_kernels.alternative import Alternative, Use, alternative
from unified.ops.barrier import barrier
from unified.ops.contraction import CONTRACT
from unified.ops.convolution import CONV, CONV_TO_INPUT, CONV_TO_WEIGHT, with_transposes
from unified.ops.windows import Window

_MAX_SIDE, _MAX_TAPS = 11, 128  # each place in the window is written out
_FEW = 16


def _conv_by_columns(x: Any, w: Any, *, window: Window, groups: int) -> Any:
    """One matrix product with the windows' contents: 2.8 times faster for one input channel."""
    columns, rows = _matrices(x, w, window)
    product = CONTRACT.kernel(columns.reshape(len(columns), -1), rows, labels=("kp", "ko", "po"))
    return product.reshape(*columns.shape[1:], len(w))


def _conv_to_few(x: Any, w: Any, *, window: Window, groups: int) -> Any:
    """The same, with the positions last: a few outputs would not fill a vector."""
    columns, rows = _matrices(x, w, window)
    product = CONTRACT.kernel(
        barrier(rows.T), columns.reshape(len(columns), -1), labels=("ok", "kp", "op")
    )
    return barrier(product).T.reshape(*columns.shape[1:], len(w))


def _matrices(x: Any, w: Any, window: Window) -> tuple[Any, Any]:
    columns = jnp.concatenate(window.taps(jnp.moveaxis(x, -1, 0), first_axis=2))
    return columns, w.transpose(*range(2, w.ndim), 1, 0).reshape(len(columns), len(w))


def _depthwise(x: Any, w: Any, *, window: Window, groups: int) -> Any:
    """A sum of shifted copies, each times one weight for each channel. Stored for its users."""
    dtype = promote(x.dtype, w.dtype)
    wide = promote(dtype, float32)
    weights = barrier(w.astype(wide).reshape(groups, -1).T)
    taps = _taps(x.astype(wide), window)
    return barrier(functools.reduce(jnp.add, map(jnp.multiply, taps, weights)).astype(dtype))


def _taps(x: Any, window: Window) -> list[Any]:
    """Padded once, in memory: XLA would otherwise test the bounds at each read of each tap."""
    x, window = window.padded(x)
    return window.taps(x)


def _depthwise_to_input(y: Any, w: Any, *, window: Window, groups: int, shape: Shape) -> Any:
    """The same with the weights mirrored, on `y` spread out by the stride."""
    gaps = [(0, 0, step - 1) for step in (1, *window.stride, 1)]
    y = jax.lax.pad(y, jnp.zeros((), y.dtype), gaps)
    axes = zip(shape[1:-1], y.shape[1:-1], window.span, window.padding, strict=True)
    padding = tuple((span - 1 - low, size - own + low) for size, own, span, (low, _) in axes)
    mirrored = window._replace(stride=(1,) * len(padding), padding=padding)
    return _depthwise(y, jnp.flip(w, range(2, w.ndim)), window=mirrored, groups=groups)


def _input_shape(use: Use) -> Shape:
    return use.attrs.get("shape") or use.inputs[0].shape


def _few_channels(use: Use) -> bool:
    shape, window = _input_shape(use), use.attrs["window"]
    return (
        use.attrs["groups"] == 1 and shape[-1] <= 3 and all(shape) and max(window.size) <= _MAX_SIDE
    )


def _few_terms(use: Use) -> bool:
    terms = math.prod(use.attrs["window"].size) * _input_shape(use)[-1]
    return _few_channels(use) and terms <= _FEW


def _few_outputs(use: Use) -> bool:
    return _few_channels(use) and 0 < use.inputs[1].shape[0] < _FEW


def _is_depthwise(use: Use) -> bool:
    shape, outputs = _input_shape(use), use.inputs[1].shape[0]
    few_taps = math.prod(use.attrs["window"].size) <= _MAX_TAPS
    return 1 < use.attrs["groups"] == shape[-1] == outputs and all(shape) and few_taps


_BY_COLUMNS = with_transposes("conv_by_columns", _conv_by_columns, internal=True)
ALTERNATIVES = [
    alternative(CONV, _few_outputs, _conv_to_few),
    Alternative(CONV, _few_terms, _BY_COLUMNS[0]),
    Alternative(CONV_TO_INPUT, _few_channels, _BY_COLUMNS[1]),
    Alternative(CONV_TO_WEIGHT, _few_terms, _BY_COLUMNS[2]),
    alternative(CONV, _is_depthwise, _depthwise),
    alternative(CONV_TO_INPUT, _is_depthwise, _depthwise_to_input),
]
