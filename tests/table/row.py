"""One row of the table, and the inputs that rows are made of."""

import dataclasses
from collections.abc import Callable

import numpy as np


@dataclasses.dataclass
class Row:
    """`function` on tensors must equal `reference` on arrays. Either may return a tuple.

    Gradients are checked for all floating-point inputs, so keep those away from kinks.
    """

    name: str
    function: Callable
    reference: Callable
    makers: tuple
    differentiable: bool = True

    def inputs(self):
        generator = np.random.default_rng(0)
        return [np.asarray(make(generator)) for make in self.makers]

    def __str__(self):
        return self.name


def row(name, function, reference, *makers, differentiable=True):
    return Row(name, function, reference, makers, differentiable)


def real(*shape):
    return lambda generator: generator.normal(size=shape)


def between(low, high, *shape):
    return lambda generator: generator.uniform(low, high, shape)


def positive(*shape):
    return between(0.5, 2, *shape)


def complexes(*shape):
    return lambda generator: generator.normal(size=shape) + 1j * generator.normal(size=shape)


def integers(low, high, *shape):
    return lambda generator: generator.integers(low, high, shape)


def bools(*shape):
    return lambda generator: generator.random(shape) < 0.5
