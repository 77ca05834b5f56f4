"""Measures one workload on one framework, in the current process."""

import importlib
import resource
import statistics
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import cycle
from time import perf_counter
from typing import TypedDict

from benchmarks.arrays import Arrays
from benchmarks.frameworks import FRAMEWORKS
from benchmarks.fresh_workloads import FRESH_WORKLOADS
from benchmarks.hand_written_workloads import HAND_WRITTEN_WORKLOADS
from benchmarks.held_out_workloads import HELD_OUT_WORKLOADS
from benchmarks.wide_workloads import WIDE_WORKLOADS
from benchmarks.workloads import WORKLOADS

INFERENCE = {
    f"{name}-infer-{batch}": replace(WORKLOADS[name], batch=batch)
    for name, large in {"mlp-medium": 1024, "lstm": 256, "cnn": 256, "transformer": 32}.items()
    for batch in (1, large)
}
SUITES = {
    "core": WORKLOADS,
    "wide": WIDE_WORKLOADS,
    "hand-written": HAND_WRITTEN_WORKLOADS,
    "fresh": FRESH_WORKLOADS,
    "held-out": HELD_OUT_WORKLOADS,
    "inference": INFERENCE,
}
ALL_WORKLOADS = {name: x for suite in SUITES.values() for name, x in suite.items()}
COMPARED_STEPS = 6


class Measurement(TypedDict):
    version: str
    step_ms: float
    first_step_s: float  # from NumPy weights to the first loss: set-up, tracing and compiling
    memory_mb: float
    first_losses: list[float]
    last_loss: float


def measure(workload_name: str, framework_name: str, seconds: float) -> Measurement:
    workload, framework = ALL_WORKLOADS[workload_name], FRAMEWORKS[framework_name]
    adapter = importlib.import_module(f"benchmarks.frameworks.{framework.adapter}")
    imported_mb = peak_memory_mb()
    make = Arrays(adapter.CHANNELS_LAST)
    weights, batches = workload.weights(make), cycle(workload.batches(make))

    start = perf_counter()
    build = adapter.inference_step if workload_name in INFERENCE else adapter.training_step
    step = build(partial(workload.loss, adapter), weights, framework.traced)
    del weights  # the framework has its own copy
    losses = [step(next(batches))]
    first_step_s = perf_counter() - start

    losses += [step(next(batches)) for _ in range(COMPARED_STEPS - 1)]
    step_s = steady_seconds(lambda: step(next(batches)), seconds)
    return Measurement(
        version=adapter.VERSION,
        step_ms=1e3 * step_s,
        first_step_s=first_step_s,
        memory_mb=peak_memory_mb() - imported_mb,
        first_losses=losses,
        last_loss=step(next(batches)),
    )


def steady_seconds(fn: Callable[[], object], budget: float) -> float:
    """The median time of `fn` over `budget` seconds, after a quarter as long to warm up."""
    _time_calls(fn, budget / 4, at_least=1)
    return statistics.median(_time_calls(fn, budget, at_least=5))


def peak_memory_mb() -> float:
    """The most memory that this process has had resident."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def _time_calls(fn: Callable[[], object], budget: float, at_least: int) -> list[float]:
    times: list[float] = []
    deadline = perf_counter() + budget
    while (start := perf_counter()) < deadline or len(times) < at_least:
        fn()
        times.append(perf_counter() - start)
    return times
