"""The models, each written once against `Adapter`. To add one, write a class and list it below."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from benchmarks.arrays import Arrays
from benchmarks.frameworks import Adapter, Batch, Params, Tensor

INPUTS = 2  # distinct inputs in a pool of batches
CLASSES = 10


class Workload(Protocol):
    def weights(self, make: Arrays) -> Params: ...

    def batches(self, make: Arrays) -> list[Batch]:
        """The pool that the steps go round."""

    def loss(self, ops: Adapter, params: Params, /, *batch: Tensor) -> Tensor: ...


def perceptron(ops: Adapter, params: Params, x: Tensor, activation: Callable) -> Tensor:
    last = len(params) - 1
    for i in range(last):
        x = activation(ops.linear(x, *params[f"linear{i}"]))
    return ops.linear(x, *params[f"linear{last}"])


def pooled(ops: Adapter, images: Tensor) -> Tensor:
    return ops.mean(images, (1, 2) if ops.CHANNELS_LAST else (2, 3))


def graph_batches(make: Arrays, nodes: int, edges: int, width: int) -> list[Batch]:
    """Features, labels, senders and receivers."""
    inputs = [make.uniform(nodes, width) for _ in range(INPUTS)]
    ends = tuple(make.integers(2, edges, below=nodes))
    return [(*batch, *ends) for batch in make.labelled(inputs, nodes, CLASSES)]


def recur(ops: Adapter, cell: Callable, state: Tensor, xs: Tensor) -> tuple[Tensor, Tensor]:
    """The last state and each step's output: by a Python loop, unless the adapter has a scan."""
    if hasattr(ops, "scan"):
        return ops.scan(cell, state, xs)
    outputs = []
    for t in range(xs.shape[0]):
        state, output = cell(state, xs[t])
        outputs.append(output)
    return state, outputs


@dataclass(frozen=True)
class MLP:
    widths: tuple[int, ...]
    batch: int

    def weights(self, make: Arrays) -> Params:
        return make.linears(*self.widths)

    def batches(self, make: Arrays) -> list[Batch]:
        inputs = [make.uniform(self.batch, self.widths[0]) for _ in range(INPUTS)]
        return make.labelled(inputs, self.batch, self.widths[-1])

    def loss(self, ops: Adapter, params: Params, x: Tensor, labels: Tensor) -> Tensor:
        return ops.cross_entropy(perceptron(ops, params, x, ops.relu), labels)


@dataclass(frozen=True)
class LSTM:
    """A sequence classifier whose cell is written by hand, in a Python loop."""

    steps: int
    hidden: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        n = self.hidden
        return {
            "input": make.linear(n, 4 * n),
            "recurrent": make.linear(n, 4 * n),
            "head": make.linear(n, CLASSES),
        }

    def batches(self, make: Arrays) -> list[Batch]:
        inputs = [make.uniform(self.steps, self.batch, self.hidden) for _ in range(INPUTS)]
        return make.labelled(inputs, self.batch, CLASSES)

    def loss(self, ops: Adapter, params: Params, xs: Tensor, labels: Tensor) -> Tensor:
        n = self.hidden

        def cell(state: Tensor, x: Tensor) -> tuple[Tensor, None]:
            h, c = state
            gates = ops.linear(x, *params["input"]) + ops.linear(h, *params["recurrent"])
            i = ops.sigmoid(gates[:, :n])
            f = ops.sigmoid(gates[:, n : 2 * n])
            g = ops.tanh(gates[:, 2 * n : 3 * n])
            o = ops.sigmoid(gates[:, 3 * n :])
            c = f * c + i * g
            return (o * ops.tanh(c), c), None

        (h, _), _ = recur(ops, cell, (ops.zeros((self.batch, n)),) * 2, xs)
        return ops.cross_entropy(ops.linear(h, *params["head"]), labels)


@dataclass(frozen=True)
class PINN:
    """Solves u'' = sin(pi x) with u(-1) = u(1) = 0, so the loss holds a second derivative."""

    hidden: tuple[int, ...]
    points: int

    def weights(self, make: Arrays) -> Params:
        return make.linears(1, *self.hidden, 1)

    def batches(self, make: Arrays) -> list[Batch]:
        edges = np.array([[-1], [1]], np.float32)
        inputs = [make.uniform(self.points, 1) for _ in range(INPUTS)]
        return [(x, np.sin(np.pi * x), edges) for x in inputs]

    def loss(self, ops: Adapter, params: Params, x: Tensor, f: Tensor, edges: Tensor) -> Tensor:
        def u(x: Tensor) -> Tensor:
            return perceptron(ops, params, x, ops.tanh)

        curvature = ops.derivative(lambda x: ops.derivative(u, x), x)
        return ops.mean((curvature - f) ** 2) + ops.mean(u(edges) ** 2)


@dataclass(frozen=True)
class CNN:
    """Two rounds of 3 x 3 convolution and 2 x 2 pooling over 28 x 28 images."""

    channels: tuple[int, int]
    batch: int

    def weights(self, make: Arrays) -> Params:
        first, second = self.channels
        return {
            "conv0": make.conv(1, first, size=3),
            "conv1": make.conv(first, second, size=3),
            "head": make.linear_over_image(second, side=5, outputs=CLASSES),
        }

    def batches(self, make: Arrays) -> list[Batch]:
        inputs = [make.images(self.batch, channels=1, side=28) for _ in range(INPUTS)]
        return make.labelled(inputs, self.batch, CLASSES)

    def loss(self, ops: Adapter, params: Params, x: Tensor, labels: Tensor) -> Tensor:
        x = ops.max_pool2d(ops.relu(ops.conv2d(x, *params["conv0"])), 2)
        x = ops.max_pool2d(ops.relu(ops.conv2d(x, *params["conv1"])), 2)
        logits = ops.linear(ops.reshape(x, (self.batch, -1)), *params["head"])
        return ops.cross_entropy(logits, labels)


@dataclass(frozen=True)
class Transformer:
    """A pre-norm causal language model."""

    layers: int
    width: int
    heads: int
    vocabulary: int
    batch: int
    length: int

    def weights(self, make: Arrays) -> Params:
        n = self.width
        params = {"embeddings": (make.uniform(self.vocabulary, n), make.uniform(self.length, n))}
        for i in range(self.layers):
            params |= {
                f"attention_norm{i}": make.norm(n),
                f"query{i}": make.linear(n, n),
                f"key{i}": make.linear(n, n),
                f"value{i}": make.linear(n, n),
                f"output{i}": make.linear(n, n),
                f"mlp_norm{i}": make.norm(n),
                f"up{i}": make.linear(n, 4 * n),
                f"down{i}": make.linear(4 * n, n),
            }
        return params | {"norm": make.norm(n), "head": make.linear(n, self.vocabulary)}

    def batches(self, make: Arrays) -> list[Batch]:
        shape = (self.batch, self.length)
        inputs = [make.integers(*shape, below=self.vocabulary) for _ in range(INPUTS)]
        return make.labelled(inputs, self.batch * self.length, self.vocabulary)

    def loss(self, ops: Adapter, params: Params, tokens: Tensor, labels: Tensor) -> Tensor:
        table, positions = params["embeddings"]
        x = ops.embedding(tokens, table) + positions
        for i in range(self.layers):
            x = self.block(ops, params, i, x)
        logits = ops.linear(ops.layer_norm(x, (self.width,), *params["norm"]), *params["head"])
        return ops.cross_entropy(ops.reshape(logits, (-1, self.vocabulary)), labels)

    def block(self, ops: Adapter, params: Params, i: int, x: Tensor) -> Tensor:
        by_head = (self.batch, self.length, self.heads, self.width // self.heads)
        h = ops.layer_norm(x, (self.width,), *params[f"attention_norm{i}"])
        q = ops.reshape(ops.linear(h, *params[f"query{i}"]), by_head)
        k = ops.reshape(ops.linear(h, *params[f"key{i}"]), by_head)
        v = ops.reshape(ops.linear(h, *params[f"value{i}"]), by_head)
        h = ops.reshape(ops.causal_attention(q, k, v), x.shape)
        x = x + ops.linear(h, *params[f"output{i}"])

        h = ops.layer_norm(x, (self.width,), *params[f"mlp_norm{i}"])
        h = ops.gelu(ops.linear(h, *params[f"up{i}"]))
        return x + ops.linear(h, *params[f"down{i}"])


WORKLOADS: dict[str, Workload] = {
    "mlp-small": MLP(widths=(64, 64, 64, 64, 10), batch=32),
    "lstm": LSTM(steps=32, hidden=64, batch=16),
    "pinn": PINN(hidden=(32, 32, 32), points=256),
    "mlp-medium": MLP(widths=(784, 256, 256, 10), batch=128),
    "cnn": CNN(channels=(16, 32), batch=64),
    "transformer": Transformer(layers=4, width=128, heads=4, vocabulary=256, batch=16, length=64),
    "mlp-large": MLP(widths=(1024, 2048, 2048, 10), batch=512),
}
