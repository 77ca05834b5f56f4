"""What a steady step does not show: starting up, changing shapes, and reading every value.

    python -m benchmarks.cliffs [NAME ...]

Each figure comes from a process of its own, with an empty cache on disk unless it says otherwise.
"""

import argparse
import importlib
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from time import perf_counter

import numpy as np

from benchmarks import process
from benchmarks.arrays import Arrays
from benchmarks.frameworks import FRAMEWORKS
from benchmarks.measure import measure, steady_seconds
from benchmarks.report import table
from benchmarks.wide_workloads import LongAttention


def call(function, *args, cache=""):
    outcome = process.call(function, *args, env={"UNIFIED_CACHE_DIR": cache})
    assert outcome.status == "ok", outcome.reason + outcome.log
    return outcome.value


def adapter_of(name):
    return importlib.import_module(f"benchmarks.frameworks.{FRAMEWORKS[name].adapter}")


def importing():
    def seconds(module):
        start = perf_counter()
        subprocess.run([sys.executable, "-c", f"import {module}"], check=True)
        return perf_counter() - start

    rounds = [[seconds(module) for module in ("unified", "jax")] for _ in range(9)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    yield "import (s)", ours, "jax", theirs


def second_run():
    for workload in ("mlp-small", "lstm", "cnn", "transformer"):
        with tempfile.TemporaryDirectory() as cache:
            first, second = (call(measure, workload, "unified", 0, cache=cache) for _ in range(2))
        label = f"{workload}, first step of a second run (s)"
        yield label, second["first_step_s"], "first run", first["first_step_s"]


def time_unrolled(name):
    ops, make = adapter_of(name), Arrays(False)

    def loss(params, x):
        for _ in range(500):
            x = ops.tanh(ops.linear(x, *params["cell"]))
        return ops.mean(x**2)

    start = perf_counter()
    ops.training_step(loss, {"cell": make.linear(32, 32)}, True)((make.uniform(16, 32),))
    return perf_counter() - start


def unrolled():
    ours, theirs = (call(time_unrolled, name) for name in ("un.function", "jax.jit"))
    yield "first step of a loop of 500 cells (s)", ours, "jax.jit", theirs


def time_lengths(name):
    ops, model = adapter_of(name), LongAttention(width=32, heads=2, batch=4, length=0)
    make = Arrays(ops.CHANNELS_LAST)

    def loss(params, x, labels):
        return replace(model, length=x.shape[1]).loss(ops, params, x, labels)

    step = ops.training_step(loss, model.weights(make), FRAMEWORKS[name].traced)
    batches = [replace(model, length=length).batches(make)[0] for length in range(8, 208)]
    start = perf_counter()
    losses = [step(batches[i]) for i in make.integers(2000, below=len(batches))]
    return perf_counter() - start, losses[:20]


def lengths():
    ours, losses = call(time_lengths, "unified")
    for peer in ("torch", "jax.jit"):
        theirs, expected = call(time_lengths, peer)
        np.testing.assert_allclose(losses, expected, rtol=1e-3)
        yield "2,000 steps of attention over 200 lengths (s)", ours, peer, theirs


def time_reading(name):
    ops = adapter_of(name)
    start = ops.zeros((16, 16))

    def hundred_ops():
        x = start
        for _ in range(50):
            np.asarray(x := ops.tanh(x))
            np.asarray(x := x + start)

    return 1e4 * steady_seconds(hundred_ops, 1.0)


def reading():
    yield (
        "an op, then its value (us)",
        call(time_reading, "unified"),
        "jax",
        call(time_reading, "jax"),
    )


def time_sampling(name):
    return importlib.import_module("benchmarks.examples.sampling").per_token(name)


def sampling():
    theirs, expected = call(time_sampling, "torch")
    for mode in ("eager", "traced"):
        ours, tokens = call(time_sampling, mode)
        assert tokens == expected, (tokens, expected)
        yield f"a token of distilgpt2, {mode} (ms)", ours, "torch", theirs


CLIFFS = {f.__name__: f for f in (importing, second_run, unrolled, lengths, reading, sampling)}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cliffs")
    parser.add_argument("names", nargs="*", choices=[[], *CLIFFS], metavar="NAME")
    rows = [["case", "Unified", "beside", "its figure", "theirs over ours"]]
    for name in parser.parse_args().names or CLIFFS:
        for label, ours, peer, theirs in CLIFFS[name]():
            rows.append([label, f"{ours:.3g}", peer, f"{theirs:.3g}", f"{theirs / ours:.2f}x"])
    print(table(rows))


if __name__ == "__main__":
    main()
