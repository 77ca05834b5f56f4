"""What the runs found: medians over rounds, and whether the frameworks computed the same thing."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field

from benchmarks.frameworks import FRAMEWORKS
from benchmarks.measure import Measurement
from benchmarks.process import Outcome

LOSS_TOLERANCE = 2e-4  # relative; rounding alone sets the peers up to 3e-5 apart


@dataclass
class Result:
    """The rounds of one workload on one framework. One that goes wrong spoils them all."""

    status: str = "ok"
    reason: str = ""
    rounds: list[Measurement] = field(default_factory=list)

    def add(self, outcome: Outcome) -> None:
        self.status, self.reason = outcome.status, outcome.reason
        if outcome.status == "ok":
            self.rounds.append(outcome.value)
        else:
            self.rounds.clear()

    def median(self, metric: str) -> float | None:
        return statistics.median(run[metric] for run in self.rounds) if self.rounds else None


Results = dict[str, dict[str, Result]]  # by workload, then by framework


def problems(results: Results) -> Iterator[str]:
    """Reasons to reject the run. A peer that is missing or fails is not one."""
    for workload, row in results.items():
        for name, result in row.items():
            if FRAMEWORKS[name].ours and result.status != "ok":
                yield f"{workload}: {name} did not run"
            if not all(math.isfinite(run["last_loss"]) for run in result.rounds):
                yield f"{workload}: the loss on {name} did not stay finite"
        for name, losses, reference, expected in _comparisons(row):
            pairs = zip(losses, expected, strict=True)
            if not all(math.isclose(a, b, rel_tol=LOSS_TOLERANCE) for a, b in pairs):
                yield f"{workload}: {name} gives {_show(losses)}, {reference} {_show(expected)}"


def _comparisons(row: dict[str, Result]) -> Iterator[tuple[str, list[float], str, list[float]]]:
    runs = [(name, run["first_losses"]) for name, result in row.items() for run in result.rounds]
    runs.sort(key=lambda run: FRAMEWORKS[run[0]].ours)  # a peer is the reference, if one ran
    for run in runs[1:]:
        yield *run, *runs[0]


def _show(losses: list[float]) -> str:
    return "[" + ", ".join(f"{loss:.6g}" for loss in losses) + "]"
