"""More models, of other shapes and sizes, written before anything was tuned for them."""

from dataclasses import dataclass

from benchmarks.arrays import Arrays
from benchmarks.frameworks import Adapter, Batch, Params, Tensor
from benchmarks.workloads import CLASSES, INPUTS, Workload, graph_batches, perceptron, pooled, recur


@dataclass(frozen=True)
class GRU:
    """A character model: a cell in a Python loop, with a prediction at every step."""

    steps: int
    hidden: int
    vocabulary: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        n = self.hidden
        return {
            "table": (make.uniform(self.vocabulary, n),),
            "input": make.linear(n, 3 * n),
            "recurrent": make.linear(n, 3 * n),
            "head": make.linear(n, self.vocabulary),
        }

    def batches(self, make: Arrays) -> list[Batch]:
        inputs = [
            make.integers(self.steps, self.batch, below=self.vocabulary) for _ in range(INPUTS)
        ]
        return make.labelled(inputs, self.steps * self.batch, self.vocabulary)

    def loss(self, ops: Adapter, params: Params, tokens: Tensor, labels: Tensor) -> Tensor:
        n = self.hidden

        def cell(h: Tensor, token: Tensor) -> tuple[Tensor, Tensor]:
            a = ops.linear(ops.embedding(token, *params["table"]), *params["input"])
            b = ops.linear(h, *params["recurrent"])
            reset = ops.sigmoid(a[:, :n] + b[:, :n])
            keep = ops.sigmoid(a[:, n : 2 * n] + b[:, n : 2 * n])
            h = keep * h + (1 - keep) * ops.tanh(a[:, 2 * n :] + reset * b[:, 2 * n :])
            return h, h

        _, states = recur(ops, cell, ops.zeros((self.batch, n)), tokens)
        return ops.cross_entropy(ops.linear(ops.concat(states, 0), *params["head"]), labels)


@dataclass(frozen=True)
class DeepAndNarrow:
    """Residual blocks of a layer norm and one small layer."""

    depth: int
    width: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        params = {"head": make.linear(self.width, CLASSES)}
        for i in range(self.depth):
            params |= {
                f"norm{i}": make.norm(self.width),
                f"mix{i}": make.linear(self.width, self.width),
            }
        return params

    def batches(self, make: Arrays) -> list[Batch]:
        inputs = [make.uniform(self.batch, self.width) for _ in range(INPUTS)]
        return make.labelled(inputs, self.batch, CLASSES)

    def loss(self, ops: Adapter, params: Params, x: Tensor, labels: Tensor) -> Tensor:
        for i in range(self.depth):
            h = ops.layer_norm(x, (self.width,), *params[f"norm{i}"])
            x = x + 0.1 * ops.gelu(ops.linear(h, *params[f"mix{i}"]))
        return ops.cross_entropy(ops.linear(x, *params["head"]), labels)


@dataclass(frozen=True)
class ResNet:
    """A stem and strided residual blocks with batch norm, over 32 x 32 colour images."""

    channels: tuple[int, ...]
    batch: int

    def weights(self, make: Arrays) -> Params:
        params = {"head": make.linear(self.channels[-1], CLASSES)}
        convs = {"stem": (3, self.channels[0], 3)}
        for i, width in enumerate(self.channels[1:]):
            before = self.channels[i]
            convs |= {
                f"a{i}": (before, width, 3),
                f"b{i}": (width, width, 3),
                f"skip{i}": (before, width, 1),
            }
        for name, sizes in convs.items():
            params[name] = (make.conv(*sizes)[0], *make.norm(sizes[1]))
        return params

    def batches(self, make: Arrays) -> list[Batch]:
        inputs = [make.images(self.batch, channels=3, side=32) for _ in range(INPUTS)]
        return make.labelled(inputs, self.batch, CLASSES)

    def loss(self, ops: Adapter, params: Params, x: Tensor, labels: Tensor) -> Tensor:
        def conv(name: str, x: Tensor, stride: int, padding: int) -> Tensor:
            weight, *norm = params[name]
            return ops.batch_norm(ops.strided_conv2d(x, weight, stride, padding), *norm)

        x = ops.relu(conv("stem", x, 1, 1))
        for i in range(len(self.channels) - 1):
            h = conv(f"b{i}", ops.relu(conv(f"a{i}", x, 2, 1)), 1, 1)
            x = ops.relu(h + conv(f"skip{i}", x, 2, 0))
        return ops.cross_entropy(ops.linear(pooled(ops, x), *params["head"]), labels)


@dataclass(frozen=True)
class LongAttention:
    """One causal attention layer with a joint projection, over long sequences."""

    width: int
    heads: int
    batch: int
    length: int

    def weights(self, make: Arrays) -> Params:
        return {
            "qkv": make.linear(self.width, 3 * self.width),
            "head": make.linear(self.width, CLASSES),
        }

    def batches(self, make: Arrays) -> list[Batch]:
        inputs = [make.uniform(self.batch, self.length, self.width) for _ in range(INPUTS)]
        return make.labelled(inputs, self.batch * self.length, CLASSES)

    def loss(self, ops: Adapter, params: Params, x: Tensor, labels: Tensor) -> Tensor:
        by_head = (self.batch, self.length, 3, self.heads, self.width // self.heads)
        qkv = ops.reshape(ops.linear(x, *params["qkv"]), by_head)
        h = ops.causal_attention(qkv[:, :, 0], qkv[:, :, 1], qkv[:, :, 2])
        h = ops.reshape(x, (-1, self.width)) + ops.reshape(h, (-1, self.width))
        return ops.cross_entropy(ops.linear(h, *params["head"]), labels)


@dataclass(frozen=True)
class Flow:
    """A normalising flow of affine couplings."""

    couplings: int
    features: int
    hidden: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        half, params = self.features // 2, {}
        for i in range(self.couplings):
            params |= {
                f"in{i}": make.linear(half, self.hidden),
                f"out{i}": make.linear(self.hidden, 2 * half),
            }
        return params

    def batches(self, make: Arrays) -> list[Batch]:
        return [(make.uniform(self.batch, self.features),) for _ in range(4 * INPUTS)]

    def loss(self, ops: Adapter, params: Params, x: Tensor) -> Tensor:
        half, log_det = self.features // 2, 0.0
        for i in range(self.couplings):
            h = ops.linear(ops.tanh(ops.linear(x[:, :half], *params[f"in{i}"])), *params[f"out{i}"])
            scale = ops.tanh(h[:, :half])
            x = ops.concat([x[:, half:] * ops.exp(scale) + h[:, half:], x[:, :half]], 1)
            log_det = log_det + ops.sum(scale, 1)
        return ops.mean(0.5 * ops.sum(x**2, 1) - log_det) + self.features


@dataclass(frozen=True)
class GraphNetwork:
    """Rounds of messages along random edges."""

    rounds: int
    nodes: int
    edges: int
    width: int

    def weights(self, make: Arrays) -> Params:
        n, params = self.width, {"head": make.linear(self.width, CLASSES)}
        for i in range(self.rounds):
            params |= {f"message{i}": make.linear(n, n), f"update{i}": make.linear(2 * n, n)}
        return params

    def batches(self, make: Arrays) -> list[Batch]:
        return graph_batches(make, self.nodes, self.edges, self.width)

    def loss(
        self,
        ops: Adapter,
        params: Params,
        x: Tensor,
        labels: Tensor,
        senders: Tensor,
        receivers: Tensor,
    ) -> Tensor:
        for i in range(self.rounds):
            messages = ops.embedding(senders, ops.linear(x, *params[f"message{i}"]))
            received = ops.segment_sum(messages, receivers, self.nodes) * (self.nodes / self.edges)
            x = ops.relu(ops.linear(ops.concat([x, received], 1), *params[f"update{i}"]))
        return ops.cross_entropy(ops.linear(x, *params["head"]), labels)


@dataclass(frozen=True)
class Factorisation:
    """Ratings as products of a user's and an item's factors."""

    users: int
    items: int
    rank: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        return {
            "factors": tuple(
                make.uniform(n, self.rank, bound=0.2) for n in (self.users, self.items)
            )
        }

    def batches(self, make: Arrays) -> list[Batch]:
        pairs = [
            [make.integers(self.batch, below=n) for n in (self.users, self.items)]
            for _ in range(INPUTS)
        ]
        return [(*pair, make.uniform(self.batch)) for _ in range(4) for pair in pairs]

    def loss(
        self, ops: Adapter, params: Params, users: Tensor, items: Tensor, ratings: Tensor
    ) -> Tensor:
        left, right = map(ops.embedding, (users, items), params["factors"])
        return ops.mean((ops.sum(left * right, 1) - ratings) ** 2) + 0.01 * ops.mean(
            left**2 + right**2
        )


@dataclass(frozen=True)
class Autoencoder:
    """A perceptron that reproduces its input; no size is a round number."""

    widths: tuple[int, ...]
    batch: int

    def weights(self, make: Arrays) -> Params:
        return make.linears(*self.widths)

    def batches(self, make: Arrays) -> list[Batch]:
        return [(make.uniform(self.batch, self.widths[0]),) for _ in range(4 * INPUTS)]

    def loss(self, ops: Adapter, params: Params, x: Tensor) -> Tensor:
        return ops.mean((perceptron(ops, params, x, ops.sigmoid) - x) ** 2)


WIDE_WORKLOADS: dict[str, Workload] = {
    "gru": GRU(steps=40, hidden=96, vocabulary=65, batch=24),
    "deep-narrow": DeepAndNarrow(depth=40, width=24, batch=48),
    "resnet": ResNet(channels=(16, 32, 64, 128), batch=32),
    "long-attention": LongAttention(width=128, heads=4, batch=4, length=384),
    "flow": Flow(couplings=8, features=6, hidden=48, batch=200),
    "graph": GraphNetwork(rounds=3, nodes=2000, edges=10000, width=48),
    "factorisation": Factorisation(users=6040, items=3706, rank=40, batch=2048),
    "autoencoder": Autoencoder(widths=(301, 173, 29, 173, 301), batch=77),
}
