"""Models that people write from plain ops, with few ready-made layers."""

from dataclasses import dataclass

from benchmarks.arrays import Arrays
from benchmarks.frameworks import Adapter, Batch, Params, Tensor
from benchmarks.workloads import CLASSES, INPUTS, Workload, perceptron


@dataclass(frozen=True)
class Mixer:
    """Perceptrons across the patches and across the channels, in turn."""

    blocks: int
    patches: int
    width: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        params = {"head": make.linear(self.width, CLASSES)}
        for i in range(self.blocks):
            for axis, n in (("patch", self.patches), ("channel", self.width)):
                params |= {
                    f"{axis}_norm{i}": make.norm(self.width),
                    f"{axis}_up{i}": make.linear(n, 2 * n),
                    f"{axis}_down{i}": make.linear(2 * n, n),
                }
        return params

    def batches(self, make: Arrays) -> list[Batch]:
        inputs = [make.uniform(self.batch, self.patches, self.width) for _ in range(INPUTS)]
        return make.labelled(inputs, self.batch, CLASSES)

    def loss(self, ops: Adapter, params: Params, x: Tensor, labels: Tensor) -> Tensor:
        def mix(x: Tensor, axis: str, i: int) -> Tensor:
            h = ops.gelu(ops.linear(x, *params[f"{axis}_up{i}"]))
            return ops.linear(h, *params[f"{axis}_down{i}"])

        for i in range(self.blocks):
            h = ops.layer_norm(x, (self.width,), *params[f"patch_norm{i}"])
            x = x + ops.transpose(mix(ops.transpose(h, (0, 2, 1)), "patch", i), (0, 2, 1))
            h = ops.layer_norm(x, (self.width,), *params[f"channel_norm{i}"])
            x = x + mix(h, "channel", i)
        return ops.cross_entropy(ops.linear(ops.mean(x, 1), *params["head"]), labels)


@dataclass(frozen=True)
class Llama:
    """Blocks with RMS norm, rotary positions, softmax attention and a gated perceptron."""

    blocks: int
    width: int
    heads: int
    batch: int
    length: int

    def weights(self, make: Arrays) -> Params:
        n, params = self.width, {"head": make.linear(self.width, CLASSES)}
        for i in range(self.blocks):
            shapes = [(n, n)] * 4 + [(n, 3 * n), (n, 3 * n), (3 * n, n)]
            params[f"block{i}"] = tuple(make.uniform(*s, bound=s[0] ** -0.5) for s in shapes)
            params[f"gains{i}"] = make.norm(n)[0], make.norm(n)[0]
        return params

    def batches(self, make: Arrays) -> list[Batch]:
        inputs = [make.uniform(self.batch, self.length, self.width) for _ in range(INPUTS)]
        turns = tuple(make.uniform(2, self.length, self.width // self.heads // 2))
        return [(*x, *turns) for x in make.labelled(inputs, self.batch * self.length, CLASSES)]

    def loss(
        self, ops: Adapter, params: Params, x: Tensor, labels: Tensor, cos: Tensor, sin: Tensor
    ) -> Tensor:
        size = self.width // self.heads

        def norm(x: Tensor, gain: Tensor) -> Tensor:
            return x * (ops.mean(x**2, 2)[:, :, None] + 1e-5) ** -0.5 * gain

        def by_head(x: Tensor) -> Tensor:
            return ops.transpose(ops.reshape(x, (*x.shape[:2], self.heads, size)), (0, 2, 1, 3))

        def turned(x: Tensor) -> Tensor:
            a, b = x[..., : size // 2], x[..., size // 2 :]
            return ops.concat([a * cos - b * sin, a * sin + b * cos], 3)

        for i in range(self.blocks):
            query, key, value, output, gate, up, down = params[f"block{i}"]
            h = norm(x, params[f"gains{i}"][0])
            q, k, v = turned(by_head(h @ query)), turned(by_head(h @ key)), by_head(h @ value)
            h = ops.softmax(q @ ops.transpose(k, (0, 1, 3, 2)) * size**-0.5, -1) @ v
            x = x + ops.reshape(ops.transpose(h, (0, 2, 1, 3)), x.shape) @ output
            h = norm(x, params[f"gains{i}"][1])
            g = h @ gate
            x = x + (g * ops.sigmoid(g) * (h @ up)) @ down
        logits = ops.linear(ops.reshape(x, (-1, self.width)), *params["head"])
        return ops.cross_entropy(logits, labels)


@dataclass(frozen=True)
class VAE:
    """A variational autoencoder whose noise comes with the batch."""

    pixels: int
    hidden: int
    latent: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        sizes = {
            "encode": (self.pixels, self.hidden),
            "mean": (self.hidden, self.latent),
            "log_variance": (self.hidden, self.latent),
            "decode": (self.latent, self.hidden),
            "paint": (self.hidden, self.pixels),
        }
        return {name: make.linear(*pair) for name, pair in sizes.items()}

    def batches(self, make: Arrays) -> list[Batch]:
        return [
            (abs(make.uniform(self.batch, self.pixels)), make.uniform(self.batch, self.latent))
            for _ in range(4 * INPUTS)
        ]

    def loss(self, ops: Adapter, params: Params, x: Tensor, noise: Tensor) -> Tensor:
        h = ops.relu(ops.linear(x, *params["encode"]))
        mean, log_variance = ops.linear(h, *params["mean"]), ops.linear(h, *params["log_variance"])
        h = ops.relu(ops.linear(mean + noise * ops.exp(0.5 * log_variance), *params["decode"]))
        p = ops.sigmoid(ops.linear(h, *params["paint"]))
        error = x * ops.log(p + 1e-6) + (1 - x) * ops.log(1 - p + 1e-6)
        divergence = mean**2 + ops.exp(log_variance) - 1 - log_variance
        return ops.mean(0.5 * ops.sum(divergence, 1) - ops.sum(error, 1))


@dataclass(frozen=True)
class Recommender:
    """A table for each field, the products of all pairs of them, and a perceptron."""

    fields: int
    rows: int
    width: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        tables = tuple(make.uniform(self.rows, self.width, bound=0.2) for _ in range(self.fields))
        return {"tables": tables} | make.linears(self.fields * (self.fields + self.width), 128, 2)

    def batches(self, make: Arrays) -> list[Batch]:
        inputs = [make.integers(self.batch, self.fields, below=self.rows) for _ in range(INPUTS)]
        return make.labelled(inputs, self.batch, 2)

    def loss(self, ops: Adapter, params: Params, ids: Tensor, labels: Tensor) -> Tensor:
        flat = ops.concat([ops.embedding(ids[:, i], x) for i, x in enumerate(params["tables"])], 1)
        fields = ops.reshape(flat, (self.batch, self.fields, self.width))
        pairs = ops.reshape(fields @ ops.transpose(fields, (0, 2, 1)), (self.batch, -1))
        h = ops.relu(ops.linear(ops.concat([flat, pairs], 1), *params["linear0"]))
        return ops.cross_entropy(ops.linear(h, *params["linear1"]), labels)


@dataclass(frozen=True)
class NeuralODE:
    """Runge-Kutta steps along a learned field."""

    steps: int
    widths: tuple[int, ...]
    batch: int

    def weights(self, make: Arrays) -> Params:
        return make.linears(*self.widths)

    def batches(self, make: Arrays) -> list[Batch]:
        return [tuple(make.uniform(2, self.batch, self.widths[0])) for _ in range(4 * INPUTS)]

    def loss(self, ops: Adapter, params: Params, y: Tensor, target: Tensor) -> Tensor:
        dt = 1 / self.steps
        for _ in range(self.steps):
            k1 = perceptron(ops, params, y, ops.tanh)
            k2 = perceptron(ops, params, y + dt / 2 * k1, ops.tanh)
            k3 = perceptron(ops, params, y + dt / 2 * k2, ops.tanh)
            k4 = perceptron(ops, params, y + dt * k3, ops.tanh)
            y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return ops.mean((y - target) ** 2)


@dataclass(frozen=True)
class PointCloud:
    """A perceptron on each point, then the maximum over the points."""

    widths: tuple[int, ...]
    points: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        return make.linears(*self.widths) | {"head": make.linear(self.widths[-1], CLASSES)}

    def batches(self, make: Arrays) -> list[Batch]:
        inputs = [make.uniform(self.batch, self.points, self.widths[0]) for _ in range(INPUTS)]
        return make.labelled(inputs, self.batch, CLASSES)

    def loss(self, ops: Adapter, params: Params, x: Tensor, labels: Tensor) -> Tensor:
        for i in range(len(self.widths) - 1):
            x = ops.relu(ops.linear(x, *params[f"linear{i}"]))
        return ops.cross_entropy(ops.linear(ops.max(x, 1), *params["head"]), labels)


@dataclass(frozen=True)
class Mixture:
    """The likelihood of a mixture of Gaussians, all by broadcasting."""

    components: int
    features: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        means, log_scales = make.uniform(2, self.components, self.features, bound=0.5)
        return {"mixture": (means, log_scales, make.uniform(self.components))}

    def batches(self, make: Arrays) -> list[Batch]:
        return [(make.uniform(self.batch, self.features),) for _ in range(4 * INPUTS)]

    def loss(self, ops: Adapter, params: Params, x: Tensor) -> Tensor:
        means, log_scales, logits = params["mixture"]
        z = (x[:, None] - means) * ops.exp(-log_scales)
        log_p = ops.log(ops.softmax(logits, 0)) - ops.sum(0.5 * z**2 + log_scales, 2)
        top = ops.max(log_p, 1)
        return -ops.mean(top + ops.log(ops.sum(ops.exp(log_p - top[:, None]), 1)))


@dataclass(frozen=True)
class SkipGram:
    """Word vectors with negative samples."""

    words: int
    width: int
    samples: int
    batch: int

    def weights(self, make: Arrays) -> Params:
        return {"vectors": tuple(make.uniform(2, self.words, self.width, bound=0.2))}

    def batches(self, make: Arrays) -> list[Batch]:
        shapes = (self.batch, 1), (self.batch, self.samples)
        pairs = [[make.integers(*x, below=self.words) for x in shapes] for _ in range(INPUTS)]
        return [(*x, y) for x, y in make.labelled(pairs, self.batch, self.samples)]

    def loss(
        self, ops: Adapter, params: Params, centres: Tensor, others: Tensor, labels: Tensor
    ) -> Tensor:
        centre, other = map(ops.embedding, (centres, others), params["vectors"])
        return ops.cross_entropy(ops.sum(centre * other, 2), labels)


HAND_WRITTEN_WORKLOADS: dict[str, Workload] = {
    "mixer": Mixer(blocks=3, patches=49, width=96, batch=32),
    "llama": Llama(blocks=2, width=192, heads=6, batch=8, length=96),
    "vae": VAE(pixels=784, hidden=400, latent=20, batch=100),
    "recommender": Recommender(fields=13, rows=1000, width=16, batch=512),
    "neural-ode": NeuralODE(steps=8, widths=(2, 50, 2), batch=64),
    "point-cloud": PointCloud(widths=(3, 64, 64, 256), points=512, batch=16),
    "mixture": Mixture(components=24, features=12, batch=1000),
    "skip-gram": SkipGram(words=10_000, width=100, samples=11, batch=512),
}
