"""What a workload may ask of a framework, and the ways of running one that are compared.

Each sibling module is an `Adapter`. None is imported here, so a process loads only the framework
that it measures.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

Tensor = Any  # the framework's own type
Layer = tuple[Tensor, ...]  # (weight, bias), or one table
Params = dict[str, Layer]
Batch = tuple[np.ndarray, ...]
Loss = Callable[..., Tensor]  # (params, *batch) -> scalar
Step = Callable[[Batch], float]

LEARNING_RATE = 1e-3
# Keras adds epsilon before the bias correction, the others after. At the usual 1e-8 that shows in
# the losses; this is too small to.
ADAM_EPSILON = 1e-12
NORM_EPSILON = 1e-5


class Adapter(Protocol):
    """Beyond these, a workload uses only arithmetic operators, `.shape` and basic indexing.

    Adapters bind the framework's own function wherever one fits, so an op costs no extra call.
    """

    VERSION: str
    # True: (in, out) weights, HWIO filters, NHWC images. False: (out, in), OIHW, NCHW.
    CHANNELS_LAST: bool

    relu: Callable[[Tensor], Tensor]
    gelu: Callable[[Tensor], Tensor]  # exact, not the tanh approximation
    tanh: Callable[[Tensor], Tensor]
    sigmoid: Callable[[Tensor], Tensor]
    exp: Callable[[Tensor], Tensor]
    mean: Callable[..., Tensor]  # of everything, or over the axes given
    sum: Callable[[Tensor, int], Tensor]
    log: Callable[[Tensor], Tensor]
    max: Callable[[Tensor, int], Tensor]
    softmax: Callable[[Tensor, int], Tensor]
    transpose: Callable[[Tensor, tuple[int, ...]], Tensor]
    concat: Callable[[list[Tensor], int], Tensor]
    segment_sum: Callable[[Tensor, Tensor, int], Tensor]  # (rows, their segments, how many)
    zeros: Callable[[tuple[int, ...]], Tensor]
    reshape: Callable[[Tensor, tuple[int, ...]], Tensor]

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor, /) -> Tensor: ...

    def embedding(self, indices: Tensor, table: Tensor, /) -> Tensor: ...

    def conv2d(self, x: Tensor, weight: Tensor, bias: Tensor, /) -> Tensor:
        """Stride 1, no padding."""

    def strided_conv2d(self, x: Tensor, weight: Tensor, stride: int, padding: int, /) -> Tensor: ...

    def batch_norm(self, x: Tensor, weight: Tensor, bias: Tensor, /) -> Tensor:
        """Of images, by the batch's own statistics."""

    def max_pool2d(self, x: Tensor, size: int, /) -> Tensor:
        """Windows do not overlap."""

    def layer_norm(
        self, x: Tensor, shape: tuple[int, ...], weight: Tensor, bias: Tensor, /
    ) -> Tensor:
        """Normalises the trailing axes, whose sizes are `shape`."""

    def causal_attention(self, q: Tensor, k: Tensor, v: Tensor, /) -> Tensor:
        """Inputs and result are (batch, time, heads, width)."""

    def cross_entropy(self, logits: Tensor, labels: Tensor, /) -> Tensor:
        """The mean over (n, classes) logits and (n,) integer labels."""

    def derivative(self, fn: Callable[[Tensor], Tensor], x: Tensor, /) -> Tensor:
        """The gradient of `sum(fn(x))` with respect to `x`, itself differentiable."""

    def training_step(self, loss: Loss, weights: Params, traced: bool, /) -> Step:
        """A function that takes one Adam step from a NumPy batch and returns the loss."""

    def inference_step(self, loss: Loss, weights: Params, traced: bool, /) -> Step:
        """The same with the forward pass alone."""


@dataclass(frozen=True)
class Framework:
    """One column of the tables: an adapter, run eagerly or traced."""

    adapter: str
    traced: bool
    requires: tuple[str, ...]

    @property
    def ours(self) -> bool:
        return self.adapter == "unified"


FRAMEWORKS = {
    "unified": Framework("unified", traced=False, requires=("unified", "gradients")),
    "torch": Framework("torch", traced=False, requires=("torch",)),
    "jax": Framework("jax", traced=False, requires=("jax", "optax")),
    "tf": Framework("tensorflow", traced=False, requires=("tensorflow", "keras")),
    "un.function": Framework("unified", traced=True, requires=("unified", "gradients")),
    "torch.compile": Framework("torch", traced=True, requires=("torch",)),
    "jax.jit": Framework("jax", traced=True, requires=("jax", "optax")),
    "tf.function": Framework("tensorflow", traced=True, requires=("tensorflow", "keras")),
    "jax.jit+scan": Framework("jax_scan", traced=True, requires=("jax", "optax")),
    "tf+xla": Framework("tensorflow_xla", traced=True, requires=("tensorflow", "keras")),
}


def map_params(fn: Callable[[Tensor], Tensor], params: Params) -> Params:
    return {name: tuple(map(fn, layer)) for name, layer in params.items()}


def leaves(params: Params) -> list[Tensor]:
    return [tensor for layer in params.values() for tensor in layer]
