"""Models that nothing is tuned for. Whoever tunes for one moves it out, and writes another."""

from dataclasses import dataclass

from benchmarks.arrays import Arrays
from benchmarks.frameworks import Adapter, Batch, Params, Tensor
from benchmarks.workloads import CLASSES, INPUTS, Workload, graph_batches, pooled, recur


@dataclass(frozen=True)
class AllConvolutional:
    """Convolutions with batch norm, every second one strided, over 24 x 24 colour images."""

    channels: tuple[int, ...]
    batch: int

    def weights(self, make: Arrays) -> Params:
        pairs = enumerate(zip((3, *self.channels), self.channels, strict=False))
        params = {f"conv{i}": (make.conv(*pair, 3)[0], *make.norm(pair[1])) for i, pair in pairs}
        return params | {"head": make.linear(self.channels[-1], CLASSES)}

    def batches(self, make: Arrays) -> list[Batch]:
        inputs = [make.images(self.batch, channels=3, side=24) for _ in range(INPUTS)]
        return make.labelled(inputs, self.batch, CLASSES)

    def loss(self, ops: Adapter, params: Params, x: Tensor, labels: Tensor) -> Tensor:
        for i in range(len(self.channels)):
            weight, *norm = params[f"conv{i}"]
            x = ops.gelu(ops.batch_norm(ops.strided_conv2d(x, weight, 1 + i % 2, 1), *norm))
        return ops.cross_entropy(ops.linear(pooled(ops, x), *params["head"]), labels)


@dataclass(frozen=True)
class Perceiver:
    """A few learned vectors that attend to a long input, several times over."""

    rounds: int
    latents: int
    length: int
    width: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        n = self.width
        params = {name: make.linear(n, n) for name in ("query", "key", "value", "mix")}
        params |= {"latents": (make.uniform(self.latents, n),), "norm": make.norm(n)}
        return params | {"head": make.linear(n, CLASSES)}

    def batches(self, make: Arrays) -> list[Batch]:
        inputs = [make.uniform(self.batch, self.length, self.width) for _ in range(INPUTS)]
        return make.labelled(inputs, self.batch, CLASSES)

    def loss(self, ops: Adapter, params: Params, x: Tensor, labels: Tensor) -> Tensor:
        keys = ops.transpose(ops.linear(x, *params["key"]), (0, 2, 1))
        values, h = ops.linear(x, *params["value"]), params["latents"][0] + x[:, :1]
        for _ in range(self.rounds):
            normed = ops.layer_norm(h, (self.width,), *params["norm"])
            queries = ops.linear(normed, *params["query"])
            h = h + ops.softmax(queries @ keys * self.width**-0.5, 2) @ values
            h = h + ops.relu(ops.linear(h, *params["mix"]))
        return ops.cross_entropy(ops.linear(ops.mean(h, 1), *params["head"]), labels)


@dataclass(frozen=True)
class MinimalGates:
    """A recurrent cell with one gate, in a Python loop."""

    steps: int
    features: int
    hidden: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        both, n = self.features + self.hidden, self.hidden
        layers = {"gate": (both, n), "new": (both, n), "head": (n, CLASSES)}
        return {name: make.linear(*sizes) for name, sizes in layers.items()}

    def batches(self, make: Arrays) -> list[Batch]:
        inputs = [make.uniform(self.steps, self.batch, self.features) for _ in range(INPUTS)]
        return make.labelled(inputs, self.batch, CLASSES)

    def loss(self, ops: Adapter, params: Params, xs: Tensor, labels: Tensor) -> Tensor:
        def cell(h: Tensor, x: Tensor) -> tuple[Tensor, None]:
            gate = ops.sigmoid(ops.linear(ops.concat([x, h], 1), *params["gate"]))
            new = ops.tanh(ops.linear(ops.concat([x, gate * h], 1), *params["new"]))
            return h + gate * (new - h), None

        h, _ = recur(ops, cell, ops.zeros((self.batch, self.hidden)), xs)
        return ops.cross_entropy(ops.linear(h, *params["head"]), labels)


@dataclass(frozen=True)
class EdgeAttention:
    """Each node takes a mean of its neighbours, weighted by learned scores."""

    rounds: int
    nodes: int
    edges: int
    width: int

    def weights(self, make: Arrays) -> Params:
        n, params = self.width, {"head": make.linear(self.width, CLASSES)}
        return params | {f"round{i}": make.linear(n, n) for i in range(self.rounds)}

    def batches(self, make: Arrays) -> list[Batch]:
        return graph_batches(make, self.nodes, self.edges, self.width)

    def loss(
        self, ops: Adapter, params: Params, x: Tensor, labels: Tensor, *ends: Tensor
    ) -> Tensor:
        for i in range(self.rounds):
            h = ops.linear(x, *params[f"round{i}"])
            sent, own = (ops.embedding(end, h) for end in ends)
            scores = ops.exp(ops.mean(sent * own, 1))[:, None]
            total, mass = (ops.segment_sum(y, ends[1], self.nodes) for y in (scores * sent, scores))
            x = ops.tanh(x + total / (mass + 1))
        return ops.cross_entropy(ops.linear(x, *params["head"]), labels)


@dataclass(frozen=True)
class Triples:
    """A knowledge graph: a subject and a relation pick their object out of all entities."""

    entities: int
    relations: int
    rank: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        counts = self.entities, self.relations
        return {"tables": tuple(make.uniform(n, self.rank, bound=0.5) for n in counts)}

    def batches(self, make: Arrays) -> list[Batch]:
        counts = self.entities, self.relations
        pairs = [[make.integers(self.batch, below=n) for n in counts] for _ in range(INPUTS)]
        return [(*x, y) for x, y in make.labelled(pairs, self.batch, self.entities)]

    def loss(
        self, ops: Adapter, params: Params, subjects: Tensor, relations: Tensor, objects: Tensor
    ) -> Tensor:
        subject, relation = map(ops.embedding, (subjects, relations), params["tables"])
        scores = (subject * relation) @ ops.transpose(params["tables"][0], (1, 0))
        return ops.cross_entropy(scores, objects)


HELD_OUT_WORKLOADS: dict[str, Workload] = {
    "all-conv": AllConvolutional(channels=(20, 20, 40, 40, 80), batch=24),
    "perceiver": Perceiver(rounds=3, latents=20, length=180, width=56, batch=12),
    "minimal-gates": MinimalGates(steps=25, features=11, hidden=70, batch=36),
    "edge-attention": EdgeAttention(rounds=2, nodes=900, edges=5000, width=36),
    "triples": Triples(entities=1500, relations=30, rank=50, batch=150),
}
