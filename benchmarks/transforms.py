"""Times per-example gradients, Jacobians and Hessian-vector products against torch.func and JAX.

Every framework gets the same float32 network and data, in a process of its own. The exit status
is 1 if their results disagree.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from benchmarks import process
from benchmarks.__main__ import CPU_ONLY
from benchmarks.arrays import Arrays
from benchmarks.measure import steady_seconds
from benchmarks.report import table


class Workload(NamedTuple):
    transform: str
    widths: tuple[int, ...]
    batch: int
    channels: tuple[int, ...] = ()  # of 3 x 3 convolutions with stride 2, on 31 x 31 images


WORKLOADS = {
    "per-example-small": Workload("per_example", (32, 32, 32, 10), 32),
    "per-example-large": Workload("per_example", (784, 256, 256, 10), 128),
    "per-example-conv": Workload("per_example", (32 * 7 * 7, 10), 128, (3, 16, 32)),
    "jacobian-small": Workload("jacobian", (16, 32, 32, 16), 1),
    "jacobian-large": Workload("jacobian", (512, 1024, 1024, 512), 1),
    "hvp-small": Workload("hvp", (32, 32, 32, 10), 32),
    "hvp-large": Workload("hvp", (784, 1024, 1024, 10), 256),
}


class Library(NamedTuple):
    """What the workloads need, as each framework spells it."""

    tensor: Callable
    linear: Callable
    conv: Callable
    tanh: Callable
    cross_entropy: Callable
    vmap: Callable
    grad: Callable
    jvp: Callable
    jacobian: Callable
    compile: Callable
    wait: Callable


def _unified(traced: bool) -> Library:
    import gradients as gr
    import unified as un

    return Library(
        *(un.asarray, un.nn.linear, un.nn.conv2d, un.tanh, un.nn.cross_entropy),
        *(un.vmap, gr.grad, gr.jvp, gr.jacobian),
        compile=partial(un.function, strict=True) if traced else lambda fn: fn,
        wait=lambda result: un.sync(),
    )


def _torch() -> Library:
    import torch
    from torch import func
    from torch.nn import functional

    return Library(
        *(torch.tensor, functional.linear, functional.conv2d, torch.tanh, functional.cross_entropy),
        *(func.vmap, func.grad, func.jvp, func.jacrev),
        compile=lambda fn: fn,
        wait=lambda result: None,
    )


def _jax() -> Library:
    import jax
    import jax.numpy as jnp

    def conv(x: Any, w: Any, b: Any, stride: int) -> Any:
        return jax.lax.conv(x, w, (stride, stride), "VALID") + b[:, None, None]

    def cross_entropy(logits: Any, labels: Any) -> Any:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()

    return Library(
        *(jnp.asarray, lambda x, w, b: x @ w.T + b, conv, jnp.tanh, cross_entropy),
        *(jax.vmap, jax.grad, jax.jvp, jax.jacrev),
        compile=jax.jit,
        wait=jax.block_until_ready,
    )


FRAMEWORKS = {
    "torch.func": (_torch, "torch"),
    "unified": (partial(_unified, False), "jax"),
    "jax.jit": (_jax, "jax"),
    "un.function": (partial(_unified, True), "jax"),
}
RATIOS = {
    "eager vs torch.func": ("unified", "torch.func"),
    "traced vs jax.jit": ("un.function", "jax.jit"),
}


def transformed(library: Library, transform: str) -> Callable:
    """A function of (weights, inputs, labels, direction) that gives a list of tensors."""
    _, linear, conv, tanh, cross_entropy, vmap, grad, jvp, jacobian, _, _ = library

    def network(weights: list, x: Any) -> Any:
        for w, b in zip(weights[:-2:2], weights[1::2], strict=False):
            x = tanh(linear(x, w, b) if w.ndim == 2 else conv(x, w, b, 2))
        return linear(x.reshape(len(x), -1) if x.ndim == 4 else x, *weights[-2:])

    def loss(weights: list, x: Any, y: Any) -> Any:
        return cross_entropy(network(weights, x), y)

    def per_example(weights: list, x: Any, y: Any, direction: list) -> list:
        one = grad(lambda weights, x, y: loss(weights, x[None], y[None]))
        return vmap(one, (None, 0, 0))(weights, x, y)

    def input_jacobian(weights: list, x: Any, y: Any, direction: list) -> list:
        return [jacobian(lambda x: network(weights, x))(x[0])]

    def hvp(weights: list, x: Any, y: Any, direction: list) -> list:
        return jvp(grad(lambda weights: loss(weights, x, y)), (weights,), (direction,))[1]

    return {"per_example": per_example, "jacobian": input_jacobian, "hvp": hvp}[transform]


def measure(framework: str, name: str, seconds: float) -> dict[str, Any]:
    """The median time in ms, and the size of a random projection of each result."""
    library, workload, make = FRAMEWORKS[framework][0](), WORKLOADS[name], Arrays(False)
    transform, widths, batch, channels = workload
    weights, direction = (list(map(library.tensor, _weights(workload, make))) for _ in range(2))
    x = make.images(batch, channels[0], 31) if channels else make.uniform(batch, widths[0])
    x, y = library.tensor(x), library.tensor(make.integers(batch, below=widths[-1]))
    call = partial(library.compile(transformed(library, transform)), weights, x, y, direction)
    sketch = [float(np.linalg.norm(a @ make.uniform(a.shape[-1]))) for a in map(np.asarray, call())]
    return {"ms": 1e3 * steady_seconds(lambda: library.wait(call()), seconds), "sketch": sketch}


def _weights(workload: Workload, make: Arrays) -> list[np.ndarray]:
    layers = [make.conv(*pair, 3) for pair in pairwise(workload.channels)]
    layers += [make.linear(*pair) for pair in pairwise(workload.widths)]
    return [x for layer in layers for x in layer]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.transforms", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS))
    parser.add_argument("--seconds", type=float, default=1.0, help="for each figure (default: 1)")
    options = parser.parse_args()
    results: dict[str, dict] = {framework: {} for framework in FRAMEWORKS}
    for name, (framework, (_, module)) in product(options.workloads, FRAMEWORKS.items()):
        arguments = framework, name, options.seconds
        outcome = process.call(measure, *arguments, requires=[module], env=CPU_ONLY)
        if outcome.status != "ok":
            print(f"{outcome.log}error: {name}, {framework}: {outcome.reason}", file=sys.stderr)
            return 1
        results[framework][name] = outcome.value

    rows, ratios = [["workload (ms)", *results, *RATIOS]], []
    for name in options.workloads:
        ms = {framework: result[name]["ms"] for framework, result in results.items()}
        ratios.append([ms[peer] / ms[ours] for ours, peer in RATIOS.values()])
        rows.append([name, *(f"{x:.3g}" for x in ms.values()), *(f"{x:.2f}x" for x in ratios[-1])])
    means = [f"{statistics.geometric_mean(x):.2f}x" for x in zip(*ratios, strict=True)]
    print(table([*rows, ["geometric mean", *[""] * len(results), *means]]))

    status = 0
    for name in options.workloads:
        sketches = [result[name]["sketch"] for result in results.values()]
        if not np.allclose(sketches, sketches[0], rtol=1e-3, atol=0):
            print(f"error: the results of {name} disagree: {sketches}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
