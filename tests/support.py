"""What several test files share."""

import numpy as np

import gradients as gr
import unified as un


def assert_close(actual, expected, tolerance=1e-6):
    """For nests of tensors and arrays. Shapes must be equal: nothing broadcasts."""
    actual, expected = (x if isinstance(x, tuple) else (x,) for x in (actual, expected))
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def is_inexact(x):
    return x.dtype.kind in "fc"


def random_like(arrays, seed):
    """A direction: noise for each floating-point array, and None for the others."""
    generator = np.random.default_rng(seed)

    def noise(x):
        real, imaginary = generator.normal(size=(2, *x.shape))
        return np.asarray(real + 1j * imaginary if x.dtype.kind == "c" else real)

    return [noise(x) if is_inexact(x) else None for x in arrays]


def dot(xs, direction):
    """The real inner product, of tensors or of arrays."""
    pairs = [(x, np.conj(v)) for x, v in zip(xs, direction, strict=True) if v is not None]
    products = [(x * np.asarray(v)).sum() for x, v in pairs]
    return sum(un.real(x) if isinstance(x, un.Tensor) else x.real for x in products)


def slope(function, inputs, direction, step=1e-6):
    """Central differences."""

    def at(distance):
        pairs = zip(inputs, direction, strict=True)
        return float(
            function(*[x if v is None else np.asarray(x + distance * v) for x, v in pairs])
        )

    return (at(step) - at(-step)) / (2 * step)


def tape_slope(function, direction):
    """The function that gives `function`'s slope in this direction, by a tape."""

    def sloped(*inputs):
        inputs = [un.asarray(x) for x in inputs]
        with gr.Tape() as tape:
            tape.watch(inputs)
            result = function(*inputs)
        return dot(tape.gradient(result, inputs, unconnected="zero"), direction)

    return sloped


class OpLog(un.AbstractContext):
    """Lists the names of the ops that run."""

    def __init__(self):
        self.names = []

    def execute(self, op, inputs, attrs):
        self.names.append(op.name)
        return super().execute(op, inputs, attrs)
