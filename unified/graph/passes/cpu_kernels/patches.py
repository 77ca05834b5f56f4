"""Convolutions as one matrix product with the windows' contents, where XLA's own kernels lose.

XLA takes a naive loop for an image smaller than the window, up to 100 times slower; multiplies by
inserted zeros in a strided gradient; and transposes the weights, which may be most of the data.
And Eigen wakes another thread, which takes longer than a small convolution does.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from unified.core.dtypes import promote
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
from unified.ops.windows import Window, pixels_at

_MAX_TAPS = 64  # each place in the window is written out
_SMALL = 1 << 20  # multiplications


def _product(x: Any, y: Any, labels: str) -> Any:
    return CONTRACT.kernel(x, y, labels=tuple(labels.split()))


def _patches(x: Any, window: Window) -> Any:
    """(position, channel and place in the window), which is the weights' own order."""
    taps = window.taps(x)
    patches = barrier(jnp.stack(taps, -1)) if len(taps) > 1 else taps[0]
    return patches.reshape(-1, x.shape[-1] * len(taps))


def _conv(x: Any, w: Any, *, window: Window, groups: int) -> Any:
    y = _product(_patches(x, window), w.reshape(len(w), -1), "pi oi po")
    return y.reshape(len(x), *window.positions(x.shape[1:-1]), len(w))


def _small_conv(x: Any, w: Any, *, window: Window, groups: int) -> Any:
    """In two kernels, on the thread that calls them."""
    x, window = window.padded(x)
    corners, offsets = window.rows(x.shape)
    patches, w = pixels_at(x, corners[:, None] + offsets), outputs_last(w)
    y = _product(patches, in_row_order(w).reshape(len(offsets), -1, w.shape[-1]), "pti tio po")
    return y.reshape(len(x), *window.positions(x.shape[1:-1]), -1)


def _to_weight(x: Any, y: Any, *, window: Window, groups: int) -> Any:
    w = _product(y.reshape(-1, y.shape[-1]), _patches(x, window), "po pi oi")
    return w.reshape(len(w), x.shape[-1], *window.size)


def _to_input(y: Any, w: Any, *, window: Window, groups: int, shape: Shape) -> Any:
    """Each place's share is shifted and added to the inputs that it saw, a stride apart."""
    dtype, rows = promote(y.dtype, w.dtype), y.reshape(-1, len(w))
    if len(rows) < len(w):  # whichever is smaller is read across
        shares = barrier(_product(rows, w.reshape(len(w), -1), "po oi pi"))
        shares = jnp.moveaxis(shares.reshape(*y.shape[:-1], shape[-1], -1), -1, 0)
    else:
        shares = barrier(_product(rows, jnp.moveaxis(w, 1, -1).reshape(len(w), -1), "po oi pi"))
        shares = jnp.split(shares.reshape(*y.shape[:-1], -1), math.prod(window.size), -1)
    counts = [-(-size // step) for size, step in zip(shape[1:-1], window.stride, strict=True)]
    zeros = jnp.zeros((shape[0], *counts, shape[-1]), dtype)
    phases = dict.fromkeys(itertools.product(*map(range, window.stride)), zeros)
    for share, place in zip(shares, window.places, strict=True):
        axes = zip(place, window.dilation, window.padding, window.stride, strict=True)
        shifts, phase = zip(
            *[divmod(i * gap - low, step) for i, gap, (low, _), step in axes], strict=True
        )
        sizes = list(zip(shifts, counts, y.shape[1:-1], strict=True))
        padding = [(shift, count - own - shift, 0) for shift, count, own in sizes]
        if all(-own < shift < count for shift, count, own in sizes):  # or it saw only padding
            phases[phase] += jax.lax.pad(
                share, jnp.zeros((), dtype), [(0, 0, 0), *padding, (0, 0, 0)]
            )
    parts = list(phases.values())
    for axis, step in reversed(list(enumerate(window.stride, 1))):
        woven = [jnp.stack(parts[i : i + step], axis + 1) for i in range(0, len(parts), step)]
        parts = [jax.lax.collapse(x, axis, axis + 2) for x in woven]
    return jax.lax.slice(parts[0], (0,) * len(shape), shape)


def _padded_first(x: Any, w: Any, *, window: Window, groups: int) -> Any:
    """Then the image is no smaller than the window, nor than the output."""
    x, window = window.padded(x)
    return CONV.kernel(x, w, window=window, groups=groups)


class _Sizes(NamedTuple):
    fits: bool  # for the kernels above
    taps: int
    area: int  # of one image
    positions: int  # of the window in it
    strided: bool
    weighty: bool  # the weights are larger than the patches
    small: bool


def _when(condition: Callable[[_Sizes], bool], outputs_axis: int = 0) -> Callable[[Use], bool]:
    def applies(use: Use) -> bool:
        window, outputs = use.attrs["window"], use.inputs[1].shape[outputs_axis]
        count, *spatial, channels = image_shape(use)
        taps, positions = math.prod(window.size), math.prod(window.positions(spatial))
        fits = use.attrs["groups"] == 1 and taps <= _MAX_TAPS
        strided, weighty = max(window.stride) > 1, count * positions <= outputs
        small = count * positions * taps * channels * outputs <= _SMALL
        sizes = _Sizes(fits, taps, math.prod(spatial), positions, strided, weighty, small)
        return bool(count * channels * outputs * sizes.area) and condition(sizes)

    return applies


_PADDED, _, _PADDED_TO_WEIGHT = with_transposes("padded_conv", _padded_first, internal=True)
ALTERNATIVES = [
    alternative(
        CONV, _when(lambda x: x.fits and (x.taps == 1 or (x.weighty and x.area < x.taps))), _conv
    ),
    alternative(CONV, _when(lambda x: x.fits and x.small), _small_conv),
    Alternative(CONV, _when(lambda x: x.area < x.taps), _PADDED),
    alternative(
        CONV_TO_WEIGHT,
        _when(
            lambda x: x.fits and (x.strided if x.taps == 1 else x.weighty and x.area < x.taps), -1
        ),
        _to_weight,
    ),
    Alternative(CONV_TO_WEIGHT, _when(lambda x: x.area < x.positions, -1), _PADDED_TO_WEIGHT),
    alternative(
        CONV_TO_INPUT,
        _when(lambda x: x.fits and (x.taps == 1 or x.strided or x.weighty or x.positions < x.taps)),
        _to_input,
    ),
]
