"""Times the cases on one framework, in the current process."""

import importlib
from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from benchmarks.measure import steady_seconds
from benchmarks.ops.cases import FAMILIES, SIZES, Case, Inputs


class Timing(TypedDict):
    microseconds: float
    norms: list[float]  # of the result and the gradients, to see that both sides do the same


class Unified:
    def __init__(self, case: Case, arrays: list[np.ndarray]) -> None:
        self.xp, self.gr = map(importlib.import_module, ("unified", "gradients"))
        self.function = case.unified
        self.inputs = [self.xp.asarray(x) for x in arrays]
        self.sources = [x for x in self.inputs if x.dtype.kind == "f"]

    def forward(self):
        out = self.function(self.xp, *self.inputs)
        self.xp.sync()
        return [out]

    def gradient(self, weights):
        with self.gr.Tape() as tape:
            tape.watch(self.sources)
            out = self.function(self.xp, *self.inputs)
        gradients = tape.gradient(out, self.sources, weights)
        self.xp.sync()
        return [out, *gradients]

    def as_array(self, x):
        return x.numpy()


class Torch:
    def __init__(self, case: Case, arrays: list[np.ndarray]) -> None:
        self.xp = importlib.import_module("torch")
        self.function = case.torch or case.unified
        self.inputs = [self.xp.asarray(x) for x in arrays]
        self.tracked = [x.detach().requires_grad_(x.is_floating_point()) for x in self.inputs]
        self.sources = [x for x in self.tracked if x.requires_grad]

    def forward(self):
        return [self.function(self.xp, *self.inputs)]

    def gradient(self, weights):
        out = self.function(self.xp, *self.tracked)
        # A sum's gradient would be only a view here, and every tensor of ours is written out.
        return [out, *(x.contiguous() for x in self.xp.autograd.grad(out, self.sources, weights))]

    def as_array(self, x):
        return x.numpy(force=True)


RUNNERS = {"unified": Unified, "torch": Torch}


def selected(names: list[str]) -> Iterator[tuple[str, Case]]:
    """The cases with these names, or in these families."""
    for family, cases in FAMILIES.items():
        yield from ((name, case) for name, case in cases.items() if {family, name} & set(names))


def measure(
    framework: str, names: list[str], sizes: list[str], seconds: float
) -> dict[str, dict[str, Timing]]:
    """By case, then by "large" or "large + gradient" and the like."""
    cases = list(selected(names))
    _measure_case(framework, cases[0][1], sizes[-1], seconds)  # the heap and the threads warm up
    return {
        name: {
            column: timing
            for size in sizes
            for column, timing in _measure_case(framework, case, size, seconds).items()
        }
        for name, case in cases
    }


def _measure_case(framework: str, case: Case, size: str, seconds: float) -> dict[str, Timing]:
    make = Inputs(SIZES[size])
    runner = RUNNERS[framework](case, case.inputs(make))

    def timed(step) -> Timing:
        results = [runner.as_array(x).astype(complex) for x in step()]
        norms = [float(np.sqrt(np.square(np.abs(x)).sum())) for x in results]
        return Timing(microseconds=1e6 * steady_seconds(step, seconds), norms=norms)

    timings = {size: timed(runner.forward)}
    if case.differentiable:
        out = runner.as_array(runner.forward()[0])
        weights = make.generator.standard_normal(out.shape).astype(out.dtype)
        weights = runner.xp.asarray(weights)
        timings[f"{size} + gradient"] = timed(lambda: runner.gradient(weights))
    return timings
