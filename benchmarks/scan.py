"""`un.scan` against `jax.jit` of `lax.scan` over 1,000 steps: `python -m benchmarks.scan`."""

import os
import statistics
from collections.abc import Callable
from functools import partial
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import gradients as gr
import unified as un
from benchmarks.arrays import Arrays
from benchmarks.measure import steady_seconds

STEPS, BATCH, WIDTH = 1000, 16, 64
FIRST_CALLS = 3  # each with another length, so that nothing is compiled already
ROUNDS = 3
JAX = SimpleNamespace(
    scan=jax.lax.scan, sigmoid=jax.nn.sigmoid, tanh=jnp.tanh, split=jnp.split, concat=jnp.concat
)


def moving_average(xp: Any, decay: Any, xs: Any) -> Any:
    def step(mean: Any, x: Any) -> Any:
        mean = decay * mean + (1 - decay) * x
        return mean, mean

    return (xp.scan(step, xs[0], xs)[1] ** 2).mean()


def rnn(xp: Any, w: Any, xs: Any) -> Any:
    def step(h: Any, x: Any) -> Any:
        h = xp.tanh(h @ w + x)
        return h, h

    return (xp.scan(step, xs[0], xs)[1] ** 2).mean()


def lstm(xp: Any, w: Any, xs: Any) -> Any:
    def step(state: Any, x: Any) -> Any:
        h, c = state
        i, f, g, o = xp.split(xp.concat([h, x], axis=1) @ w, 4, axis=1)
        c = xp.sigmoid(f) * c + xp.sigmoid(i) * xp.tanh(g)
        h = xp.sigmoid(o) * xp.tanh(c)
        return (h, c), h

    return (xp.scan(step, (xs[0], xs[0]), xs)[1] ** 2).mean()


# The loss, its parameter's shape, and the shape of one step's input.
WORKLOADS = [
    (moving_average, (), ()),
    (rnn, (WIDTH, WIDTH), (BATCH, WIDTH)),
    (lstm, (2 * WIDTH, 4 * WIDTH), (BATCH, WIDTH)),
]


def contenders(loss: Callable[..., Any], gradient: bool) -> dict[str, tuple[Any, Any]]:
    """Each one's function, and how it makes an array."""
    theirs, ours = partial(loss, JAX), partial(loss, un)
    if gradient:
        theirs, ours = jax.grad(theirs), gr.grad(ours)
    return {
        "jax": (jax.jit(theirs), jnp.asarray),
        "traced": (un.function(ours, strict=True), un.asarray),
        "eager": (ours, un.asarray),
    }


def compare(loss: Callable[..., Any], w_shape: Any, x_shape: Any, gradient: bool) -> str:
    make, calls, first_s = Arrays(channels_last=False), {}, {}
    w, xs = make.uniform(*w_shape, bound=0.2), make.uniform(STEPS + 3 * FIRST_CALLS, *x_shape)
    for number, (name, (fn, array)) in enumerate(contenders(loss, gradient).items()):

        def call(*arguments: Any, fn: Any = fn) -> Any:
            return np.asarray(fn(*arguments))

        times = []
        for extra in range(1, FIRST_CALLS + 1):
            arguments = array(np.asarray(w)), array(xs[: STEPS + number * FIRST_CALLS + extra])
            start = perf_counter()
            call(*arguments)
            times.append(perf_counter() - start)
        first_s[name] = statistics.median(times)
        calls[name] = partial(call, array(np.asarray(w)), array(xs[:STEPS]))
    for run in calls.values():
        np.testing.assert_allclose(run(), calls["jax"](), rtol=1e-3, atol=1e-6)
    rounds = [[steady_seconds(run, 0.2) for run in calls.values()] for _ in range(ROUNDS)]
    cells = [f"{1e3 * seconds:.3g}" for seconds in np.median(rounds, axis=0)]
    cells += [f"{1e3 * seconds:.0f}" for seconds in first_s.values()]
    return " | ".join([loss.__name__ + ", gradient" * gradient, *cells])


def main() -> None:
    os.environ["UNIFIED_CACHE_DIR"] = ""
    jax.config.update("jax_enable_compilation_cache", False)
    print("| ms | lax.scan | traced | eager | first call: lax.scan | traced | eager |")
    print("|---" * 7 + "|")
    for workload in WORKLOADS:
        for gradient in (False, True):
            print(f"| {compare(*workload, gradient)} |", flush=True)


if __name__ == "__main__":
    main()
