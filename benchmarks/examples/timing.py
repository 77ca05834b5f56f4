"""Measures one side of one pair, in the current process."""

from benchmarks.examples.pairs import PAIRS
from benchmarks.measure import steady_seconds

NAMES = list(PAIRS)


def measure(name: str, ours: bool, seconds: float) -> tuple[float, list[float]]:
    """The time of a steady step, and the first losses."""
    pair = PAIRS[name]()
    step, batches = pair.step if ours else pair.twin_step, pair.batches()
    warm_up = 40 if name == "tree_lstm" else 3  # until new trees no longer compile
    losses = [float(step(*next(batches))) for _ in range(warm_up)]
    return steady_seconds(lambda: float(step(*next(batches))), seconds), losses[:3]
