"""Models that were written after the others had been tuned for."""

from dataclasses import dataclass

from benchmarks.arrays import Arrays
from benchmarks.frameworks import Adapter, Batch, Params, Tensor
from benchmarks.workloads import CLASSES, INPUTS, Workload, perceptron


@dataclass(frozen=True)
class LeNet:
    """Two 5 x 5 convolutions with pooling, over 32 x 32 colour images."""

    channels: tuple[int, int]
    hidden: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        first, second = self.channels
        return {
            "conv0": make.conv(3, first, size=5),
            "conv1": make.conv(first, second, size=5),
            "hidden": make.linear_over_image(second, side=5, outputs=self.hidden),
            "head": make.linear(self.hidden, CLASSES),
        }

    def batches(self, make: Arrays) -> list[Batch]:
        inputs = [make.images(self.batch, channels=3, side=32) for _ in range(INPUTS)]
        return make.labelled(inputs, self.batch, CLASSES)

    def loss(self, ops: Adapter, params: Params, x: Tensor, labels: Tensor) -> Tensor:
        for name in ("conv0", "conv1"):
            x = ops.max_pool2d(ops.tanh(ops.conv2d(x, *params[name])), 2)
        h = ops.relu(ops.linear(ops.reshape(x, (self.batch, -1)), *params["hidden"]))
        return ops.cross_entropy(ops.linear(h, *params["head"]), labels)


@dataclass(frozen=True)
class Contrastive:
    """One encoder over two views, whose unit vectors must pick each other out of the batch."""

    widths: tuple[int, ...]
    batch: int

    def weights(self, make: Arrays) -> Params:
        return make.linears(*self.widths)

    def batches(self, make: Arrays) -> list[Batch]:
        views = [make.uniform(2, self.batch, self.widths[0]) for _ in range(INPUTS)]
        return [(*x, y) for x, y in make.labelled(views, self.batch, self.batch)]

    def loss(self, ops: Adapter, params: Params, a: Tensor, b: Tensor, labels: Tensor) -> Tensor:
        def unit(x: Tensor) -> Tensor:
            z = perceptron(ops, params, x, ops.gelu)
            return z / (ops.sum(z * z, 1)[:, None] + 1e-6) ** 0.5

        return ops.cross_entropy(unit(a) @ ops.transpose(unit(b), (1, 0)) / 0.1, labels)


@dataclass(frozen=True)
class Experts:
    """A soft mixture of stacked perceptrons."""

    experts: int
    width: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        n, count = self.width, self.experts
        stacks = [make.uniform(count, *s, bound=s[0] ** -0.5) for s in ((n, 2 * n), (2 * n, n))]
        return {
            "gate": make.linear(n, count),
            "stacks": (*stacks,),
            "head": make.linear(n, CLASSES),
        }

    def batches(self, make: Arrays) -> list[Batch]:
        inputs = [make.uniform(self.batch, self.width) for _ in range(INPUTS)]
        return make.labelled(inputs, self.batch, CLASSES)

    def loss(self, ops: Adapter, params: Params, x: Tensor, labels: Tensor) -> Tensor:
        up, down = params["stacks"]
        shares = ops.transpose(ops.softmax(ops.linear(x, *params["gate"]), 1), (1, 0))
        mixed = ops.sum(shares[:, :, None] * (ops.relu(x[None] @ up) @ down), 0)
        return ops.cross_entropy(ops.linear(x + mixed, *params["head"]), labels)


@dataclass(frozen=True)
class Decoder:
    """A plain recurrent cell that attends to a memory at each step, by additive scores."""

    steps: int
    memory: int
    width: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        n = self.width
        sizes = {"key": (n, n), "query": (n, n), "cell": (2 * n, n), "head": (n, CLASSES)}
        params = {name: make.linear(*pair) for name, pair in sizes.items()}
        return params | {"score": (make.uniform(n, bound=0.3),)}

    def batches(self, make: Arrays) -> list[Batch]:
        inputs = [make.uniform(self.batch, self.memory, self.width) for _ in range(INPUTS)]
        return make.labelled(inputs, self.steps * self.batch, CLASSES)

    def loss(self, ops: Adapter, params: Params, memory: Tensor, labels: Tensor) -> Tensor:
        keys, h, states = ops.linear(memory, *params["key"]), memory[:, -1], []
        for _ in range(self.steps):
            match = ops.tanh(keys + ops.linear(h, *params["query"])[:, None])
            weights = ops.softmax(ops.sum(match * params["score"][0], 2), 1)
            read = ops.sum(weights[:, :, None] * memory, 1)
            states.append(h := ops.tanh(ops.linear(ops.concat([h, read], 1), *params["cell"])))
        return ops.cross_entropy(ops.linear(ops.concat(states, 0), *params["head"]), labels)


@dataclass(frozen=True)
class ActorCritic:
    """A Gaussian policy's importance-weighted advantage, a value's error, and an entropy."""

    observed: int
    actions: int
    hidden: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        params = make.linears(self.observed, self.hidden, self.hidden, self.actions + 1)
        return params | {"spread": (make.uniform(self.actions, bound=0.1),)}

    def batches(self, make: Arrays) -> list[Batch]:
        shapes = (self.batch, self.observed), (self.batch, self.actions), (self.batch,)
        return [tuple(make.uniform(*x) for x in shapes) for _ in range(4 * INPUTS)]

    def loss(
        self, ops: Adapter, params: Params, x: Tensor, actions: Tensor, returns: Tensor
    ) -> Tensor:
        layers = {name: layer for name, layer in params.items() if name != "spread"}
        out, (spread,) = perceptron(ops, layers, x, ops.tanh), params["spread"]
        z = (actions - out[:, 1:]) / ops.exp(spread)
        ratio = ops.exp(ops.sum(-0.5 * z**2 - spread, 1) + 1)
        gain = ops.mean((ratio - ops.relu(ratio - 1.2)) * returns)
        return 1 + 0.5 * ops.mean((out[:, 0] - returns) ** 2) - gain - 0.01 * ops.mean(spread)


@dataclass(frozen=True)
class Particles:
    """Forces between all pairs of points, whose strength is a learned function of distance."""

    points: int
    bases: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        return {"radial": tuple(make.uniform(2, self.bases))}

    def batches(self, make: Arrays) -> list[Batch]:
        return [tuple(make.uniform(2, self.batch, self.points, 3)) for _ in range(4 * INPUTS)]

    def loss(self, ops: Adapter, params: Params, x: Tensor, forces: Tensor) -> Tensor:
        centres, heights = params["radial"]
        apart = x[:, :, None] - x[:, None]
        distance = (ops.sum(apart**2, 3) + 1e-3) ** 0.5
        strength = ops.sum(ops.exp(-((distance[..., None] - centres) ** 2)) * heights, 3)
        return ops.mean((ops.mean(apart * strength[..., None], 2) - forces) ** 2)


FRESH_WORKLOADS: dict[str, Workload] = {
    "lenet": LeNet(channels=(6, 16), hidden=120, batch=64),
    "contrastive": Contrastive(widths=(200, 320, 320, 64), batch=384),
    "experts": Experts(experts=6, width=112, batch=200),
    "decoder": Decoder(steps=14, memory=30, width=72, batch=20),
    "actor-critic": ActorCritic(observed=17, actions=6, hidden=64, batch=64),
    "particles": Particles(points=48, bases=8, batch=12),
}
