"""Average pooling and interpolation: along one axis, each output is a weighted sum of a few inputs.

A method lists the indices and weights. The transpose is the same kind of list, so neither
direction scatters, and unlike a dense matrix it does not spread a NaN along the axis.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np

from unified.core.dtypes import float32, promote
from unified.core.op import Family, Op
from unified.core.tensor import Tensor

# Indices and weights, each (outputs, taps). An index with a weight of 0 may be out of range.
Taps: TypeAlias = tuple[np.ndarray, np.ndarray]

_MAX_UNROLLED = 16


def _sums(starts: np.ndarray, stops: np.ndarray, divisors: Any) -> Taps:
    indices = starts + np.arange((stops - starts).max())
    return indices, (indices < stops) / divisors


def _window(size: int, at: np.ndarray, width: int, step: int, pad: int, divisor: str) -> Taps:
    starts = at * step - pad
    first, last = np.maximum(starts, 0), np.minimum(starts + width, size)
    padded = np.minimum(starts + width, size + pad) - starts
    return _sums(first, last, {"none": 1, "padded": padded, "inside": last - first}[divisor])


def _area(size: int, at: np.ndarray) -> Taps:
    starts, stops = at * size // len(at), -(-(at + 1) * size // len(at))
    return _sums(starts, stops, stops - starts)


def _bins(size: int, at: np.ndarray, width: int) -> Taps:
    """The elements of each of `_area`'s bins in turn, its last repeated to fill `width`."""
    indices, weights = _area(size, at[: len(at) // width])
    indices = np.maximum.accumulate(np.where(weights > 0, indices, 0), axis=1)
    return indices.reshape(-1, 1), np.ones(at.shape)


def _nearest(size: int, at: np.ndarray, step: float, offset: float) -> Taps:
    places = (at + offset).astype(np.float32) * np.float32(step)  # rounded as in PyTorch
    return np.minimum(places.astype(int), size - 1), np.ones(at.shape)


def _filter(distances: np.ndarray, cubic: bool, a: float) -> np.ndarray:
    """A triangle, or Keys's cubic with the slope `a` at a distance of 1."""
    d = np.abs(distances)
    if not cubic:
        return np.maximum(1 - d, 0)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) ** 2
    return np.where(d < 1, near, np.where(d < 2, far, 0))


def _smooth(size: int, at: np.ndarray, step: float, corners: bool, cubic: bool) -> Taps:
    """Past an edge, the edge's value goes on."""
    places = at * step if corners else (at + 0.5) * step - 0.5
    indices = np.floor(places).astype(int) + np.arange(-cubic, 2 + cubic)
    return indices.clip(0, size - 1), _filter(indices - places, cubic, -0.75)


def _antialiased(size: int, at: np.ndarray, step: float, cubic: bool) -> Taps:
    """The filter widens with the step, and what lies past an edge is left out."""
    places, stretch = (at + 0.5) * step - 0.5, max(step, 1)
    reach = math.ceil(stretch * (1 + cubic))
    indices = np.floor(places).astype(int) + np.arange(1 - reach, reach + 1)
    weights = _filter((indices - places) / stretch, cubic, -0.5) * (indices >= 0) * (indices < size)
    return indices, weights / weights.sum(1, keepdims=True)


_METHODS: dict[str, Callable[..., Taps]] = {
    "window": _window,
    "area": _area,
    "bins": _bins,
    "nearest": _nearest,
    "smooth": _smooth,
    "antialiased": _antialiased,
}


def _transposed(taps: Taps, size: int) -> Taps:
    outputs, places = np.nonzero(taps[1])
    order = np.argsort(taps[0][outputs, places], kind="stable")
    outputs, places = outputs[order], places[order]
    inputs = taps[0][outputs, places]
    slots = np.arange(len(inputs)) - np.searchsorted(inputs, inputs)
    indices, weights = (np.zeros((size, slots.max() + 1), dtype) for dtype in (int, float))
    indices[inputs, slots], weights[inputs, slots] = outputs, taps[1][outputs, places]
    return indices, weights


def _resample(
    x: Any, *, axis: int, method: str, sizes: tuple[int, int], options: tuple[Any, ...], back: bool
) -> Any:
    """From the first of `sizes` to the second; with `back`, the transpose of that."""
    taps = _METHODS[method](sizes[0], np.arange(sizes[1])[:, None], *options)
    indices, weights = _transposed(taps, sizes[0]) if back else taps
    indices = indices.clip(0, x.shape[axis] - 1).astype(np.int32)
    after = (1,) * (x.ndim - axis - 1)

    def taken(indices: np.ndarray) -> Any:
        return x.at[*[slice(None)] * axis, indices].get(mode="promise_in_bounds")

    def weighted(indices: np.ndarray, weights: np.ndarray) -> Any:
        weights = weights.reshape(*weights.shape, *after)
        terms = taken(indices) * weights.astype(promote(x.dtype, float32))
        return terms if weights.all() else jnp.where(weights != 0, terms, 0)

    if weights.shape[1] == 1 and (weights == 1).all():  # so this works on integers too
        return taken(indices[:, 0])
    if weights.shape[1] > _MAX_UNROLLED:
        return weighted(indices, weights).sum(axis + 1).astype(x.dtype)
    terms = map(weighted, indices.T, weights.T)
    return sum(terms, next(terms)).astype(x.dtype)


RESAMPLE = Op("resample", _resample, Family.LINEAR)


def resample(
    x: Tensor, method: str, sizes: Sequence[int], options: Sequence[tuple[Any, ...]]
) -> Tensor:
    """Along each spatial axis of (batch, *spatial, channels), to a size and with its options."""
    for axis, (size, own) in enumerate(zip(sizes, options, strict=True), 1):
        if size != x.shape[axis] or method == "window":
            pair = x.shape[axis], size
            x = RESAMPLE(x, axis=axis, method=method, sizes=pair, options=own, back=False)
    return x
