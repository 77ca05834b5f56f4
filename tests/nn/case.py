"""A layer to build in both libraries, and the inputs to call it on."""

import dataclasses
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Case:
    """An argument that is a `Case` is built too; one that is a function makes an array."""

    name: str
    arguments: tuple
    options: dict[str, Any]
    inputs: tuple = ()
    keywords: dict[str, Any] = dataclasses.field(default_factory=dict)
    training: bool = True
    tolerance: float = 1e-9

    def on(self, *inputs, **keywords):
        return dataclasses.replace(self, inputs=inputs, keywords=keywords)

    def eval(self):
        return dataclasses.replace(self, training=False)

    def within(self, tolerance):
        return dataclasses.replace(self, tolerance=tolerance)

    def build(self, namespace, tensor):
        def made(x):
            return x.build(namespace, tensor) if isinstance(x, Case) else drawn(x, tensor)

        options = {name: made(x) for name, x in self.options.items()}
        layer = getattr(namespace, self.name)(*map(made, self.arguments), **options)
        return layer.train(self.training)

    def __str__(self):
        options = [f"{k}={v}" if not callable(v) else k for k, v in self.options.items()]
        plain = [str(x) for x in self.arguments if not callable(x)]
        words = [self.name, *plain, *options, *self.keywords, *["eval"] * (not self.training)]
        return "-".join(words).replace(" ", "")


def layer(name, *arguments, **options):
    return Case(name, arguments, options)


def drawn(x, tensor, generator=None):
    """`x` with each function in it replaced by the tensor that it makes."""
    generator = generator or np.random.default_rng(0)
    if isinstance(x, tuple):
        return tuple(drawn(item, tensor, generator) for item in x)
    if isinstance(x, dict):
        return {name: drawn(item, tensor, generator) for name, item in x.items()}
    return tensor(np.asarray(x(generator))) if callable(x) else x


def fixed(values):
    return lambda generator: np.array(values)
