"""Max pooling with channels last. A maximum's place is its row-major index in the window."""

import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.dtypes import FLOAT
from unified.core.op import Family, Op
from unified.core.spec import Shape
from unified.ops.barrier import barrier
from unified.ops.windows import Window

_MAX_TAPS = 32


def _is_wide(shape: Shape, window: Window) -> bool:
    """Whether the windows do not overlap and, as in a global pool, have too many taps to unroll."""
    axes = zip(window.size, window.stride, window.positions(shape[1:-1]), strict=True)
    tiled = all(size == step or count == 1 for size, step, count in axes)
    return tiled and window.span == window.size and math.prod(window.size) > _MAX_TAPS


def _cells(x: Any, window: Window, fill: float = -jnp.inf) -> Any:
    """For wide windows, their contents: (batch, *positions, place, channels)."""
    counts, rank = window.positions(x.shape[1:-1]), len(window.size)
    axes = zip(x.shape[1:-1], counts, window.size, window.padding, strict=True)
    margins = [(low, count * size - n - low, 0) for n, count, size, (low, _) in axes]
    x = jax.lax.pad(x, jnp.array(fill, x.dtype), [(0, 0, 0), *margins, (0, 0, 0)])
    x = x.reshape(len(x), *itertools.chain(*zip(counts, window.size, strict=True)), x.shape[-1])
    x = jnp.moveaxis(x, range(2, 2 * rank + 1, 2), range(rank + 1, 2 * rank + 1))
    return x.reshape(len(x), *counts, math.prod(window.size), x.shape[-1])


def _max_pool(x: Any, *, window: Window) -> tuple[Any, Any]:
    """The first maximum wins, as in PyTorch; so does the first NaN."""
    if _is_wide(x.shape, window):
        cells = _cells(x, window)
        places = cells.argmax(-2).astype(jnp.int32)
        return jnp.take_along_axis(cells, places[..., None, :], -2)[..., 0, :], places
    taps = window.taps(x, -jnp.inf)
    out, places = taps[0], jnp.zeros(taps[0].shape, jnp.int8 if len(taps) < 128 else jnp.int32)
    for place, tap in enumerate(taps[1:], 1):  # not `tap == out`: XLA may round each its own way
        places = jnp.where(~(tap <= out) & ~jnp.isnan(out), place, places)
        out = jnp.maximum(out, tap)
    return out, places


def _pick(x: Any, places: Any, *, window: Window) -> Any:
    """The element at the given place in each window."""
    if _is_wide(x.shape, window):
        return jnp.take_along_axis(_cells(x, window, 0), places[..., None, :], -2)[..., 0, :]
    return sum(jnp.where(places == place, tap, 0) for place, tap in enumerate(window.taps(x)))


def _unpool(x: Any, places: Any, *, window: Window, shape: Shape) -> Any:
    """The transpose of `_pick`, without a scatter, which is 30 to 60 times slower on a CPU.

    The result is cut into cells the size of the stride. Each cell asks the few windows that reach
    it whether they chose one of its elements.
    """
    spatial, lows = shape[1:-1], [low for low, _ in window.padding]
    if _is_wide(shape, window):
        window = window._replace(stride=window.size)  # they differ only where it never moves
    cells = [
        -(-(n + low) // step) for n, low, step in zip(spatial, lows, window.stride, strict=True)
    ]
    reach = [-(-span // step) for span, step in zip(window.span, window.stride, strict=True)]
    margins = [
        (far - 1, n - got, 0) for far, n, got in zip(reach, cells, x.shape[1:], strict=False)
    ]
    padding = [(0, 0, 0), *margins, (0, 0, 0)]
    places = jax.lax.pad(places, jnp.array(-1, places.dtype), padding)
    x = jax.lax.pad(x, jnp.zeros((), x.dtype), padding)
    x, places = barrier(x), barrier(places)

    total: Any = 0
    for back in itertools.product(*map(range, reach)):
        view: list[Any] = [slice(None)]
        place: Any = 0
        inside: Any = True
        for axis, steps in enumerate(back):
            start = reach[axis] - 1 - steps
            view += [slice(start, start + cells[axis]), None]
            offset = jnp.arange(window.stride[axis], dtype=jnp.int32) + steps * window.stride[axis]
            offset = offset.reshape(-1, *[1] * (2 * (len(back) - axis) - 1))
            index, between = jnp.divmod(offset, window.dilation[axis])
            place = place * window.size[axis] + index
            inside &= (between == 0) & (index < window.size[axis])
        place = jnp.where(inside, place, -2).astype(places.dtype)
        total += jnp.where(places[*view] == place, x[*view], 0)
    covered = [n * step for n, step in zip(cells, window.stride, strict=True)]
    crop = [slice(low, low + n) for low, n in zip(lows, spatial, strict=True)]
    return jnp.reshape(total, (shape[0], *covered, shape[-1]))[:, *crop]


MAX_POOL = Op("max_pool", _max_pool, outputs=("out", "places"), kinds=(FLOAT,))
PICK = Op("pool_pick", _pick, Family.LINEAR)
UNPOOL = Op("unpool", _unpool, Family.LINEAR)
