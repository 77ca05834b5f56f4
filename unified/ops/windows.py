"""The geometry of sliding windows. Tensors here have channels last: (batch, *spatial, channels)."""

import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from unified.core.errors import ShapeError
from unified.core.spec import Shape
from unified.ops.barrier import barrier, in_row_order


class Window(NamedTuple):
    """One entry for each spatial axis."""

    size: Shape
    stride: Shape
    padding: tuple[tuple[int, int], ...]
    dilation: Shape

    @property
    def span(self) -> Shape:
        return tuple(
            (size - 1) * gap + 1 for size, gap in zip(self.size, self.dilation, strict=True)
        )

    @property
    def places(self) -> list[Shape]:
        """Within the window, in row-major order."""
        return list(itertools.product(*map(range, self.size)))

    def positions(self, spatial: Shape) -> Shape:
        """How many times the window fits along each axis."""
        axes = zip(spatial, self.padding, self.span, self.stride, strict=True)
        counts = tuple((size + sum(pads) - span) // step + 1 for size, pads, span, step in axes)
        if min(counts) < 1:
            raise ShapeError(f"a window of {self.span} does not fit in {spatial}")
        return counts

    def covered(self, counts: Shape) -> Shape:
        """The smallest sizes in which the window fits this many times."""
        axes = zip(counts, self.padding, self.span, self.stride, strict=True)
        return tuple((count - 1) * step + span - sum(pads) for count, pads, span, step in axes)

    def padded(self, x: Any) -> tuple[Any, "Window"]:
        """`x` with its zeros in memory, and the window that is left to apply."""
        padding = [(0, 0, 0), *((low, high, 0) for low, high in self.padding), (0, 0, 0)]
        x = barrier(jax.lax.pad(x, jnp.zeros((), x.dtype), padding))
        return x, self._replace(padding=((0, 0),) * len(self.size))

    def rows(self, shape: Shape) -> tuple[Any, Any]:
        """With no padding, and a row of channels for each pixel: the row at each position's first
        place, and how far from it each place is.
        """
        pixels = jnp.arange(math.prod(shape[:-1]), dtype=jnp.int32).reshape(shape[:-1])
        places = np.array(self.places) * self.dilation
        offsets = np.ravel_multi_index(tuple(places.T), shape[1:-1]).astype(np.int32)
        return in_row_order(self.taps(pixels)[0]).ravel(), offsets

    def taps(self, x: Any, fill: Any = 0, first_axis: int = 1) -> list[Any]:
        """For each place in the window, in row-major order, what it sees at every position."""
        axes = slice(first_axis, first_axis + len(self.size))
        counts = self.positions(x.shape[axes])
        padding = [(0, 0, 0)] * x.ndim
        padding[axes] = [(low, high, 0) for low, high in self.padding]
        x = jax.lax.pad(x, jnp.array(fill, x.dtype), padding)
        taps = []
        for place in self.places:
            starts, stops, strides = [0] * x.ndim, list(x.shape), [1] * x.ndim
            starts[axes] = [i * gap for i, gap in zip(place, self.dilation, strict=True)]
            reach = zip(starts[axes], counts, self.stride, strict=True)
            stops[axes] = [start + (count - 1) * step + 1 for start, count, step in reach]
            strides[axes] = self.stride
            taps.append(jax.lax.slice(x, starts, stops, strides))
        return taps


def pixels_at(x: Any, rows: Any) -> Any:
    """The channels of the pixels that `Window.rows` numbers so."""
    return x.reshape(-1, x.shape[-1]).at[rows].get(mode="clip", wrap_negative_indices=False)
