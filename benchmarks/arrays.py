"""Weights and batches made in NumPy: the same numbers for every framework, in its own layout."""

import math
from itertools import pairwise

import numpy as np

from benchmarks.frameworks import Batch, Layer, Params


class Arrays:
    """Draws in PyTorch's layout, and transposes for a framework that keeps channels last."""

    def __init__(self, channels_last: bool) -> None:
        self.channels_last = channels_last
        self.rng = np.random.default_rng(0)

    def uniform(self, *shape: int, bound: float = 1.0) -> np.ndarray:
        return (2 * self.rng.random(shape, dtype=np.float32) - 1) * bound

    def integers(self, *shape: int, below: int) -> np.ndarray:
        return self.rng.integers(below, size=shape)

    def images(self, count: int, channels: int, side: int) -> np.ndarray:
        return self._lay_out(self.uniform(count, channels, side, side), (0, 2, 3, 1))

    def linear(self, inputs: int, outputs: int) -> Layer:
        weight, bias = self._layer(outputs, inputs)
        return self._lay_out(weight, (1, 0)), bias

    def linears(self, *widths: int) -> Params:
        return {f"linear{i}": self.linear(*pair) for i, pair in enumerate(pairwise(widths))}

    def conv(self, inputs: int, outputs: int, size: int) -> Layer:
        weight, bias = self._layer(outputs, inputs, size, size)
        return self._lay_out(weight, (2, 3, 1, 0)), bias

    def linear_over_image(self, channels: int, side: int, outputs: int) -> Layer:
        """A layer whose inputs are in the order in which this layout flattens an image."""
        weight, bias = self.conv(channels, outputs, side)
        return weight.reshape((-1, outputs) if self.channels_last else (outputs, -1)), bias

    def norm(self, width: int) -> Layer:
        return np.ones(width, np.float32), np.zeros(width, np.float32)

    def labelled(self, inputs: list[np.ndarray], count: int, classes: int) -> list[Batch]:
        """Pairs every input with each of four draws of `count` labels.

        The labels contradict each other, so however many steps a fast framework fits into its
        time, it cannot memorise the pool and end up computing with zeros.
        """
        labels = [self.integers(count, below=classes) for _ in range(4)]
        return [(x, y) for y in labels for x in inputs]

    def _layer(self, outputs: int, *inputs: int) -> Layer:
        bound = 1 / math.sqrt(math.prod(inputs))
        return self.uniform(outputs, *inputs, bound=bound), self.uniform(outputs, bound=bound)

    def _lay_out(self, array: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
        return array.transpose(axes).copy() if self.channels_last else array
