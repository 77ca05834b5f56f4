"""Times one eager training step of each example beside PyTorch, a process for each."""

import argparse
import sys

import numpy as np

from benchmarks import process
from benchmarks.examples.timing import NAMES, measure
from benchmarks.report import table


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.examples", description=__doc__)
    parser.add_argument("--examples", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--seconds", type=float, default=2.0)
    options = parser.parse_args()
    rows, status = [["example", "Unified (ms)", "PyTorch (ms)", "speed-up"]], 0
    for name in options.examples:
        outcomes = [process.call(measure, name, ours, options.seconds) for ours in (True, False)]
        if failed := [outcome for outcome in outcomes if outcome.reason]:
            sys.exit(f"{name}: {failed[0].reason}\n{failed[0].log}")
        (ours, losses), (theirs, expected) = (outcome.value for outcome in outcomes)
        if not np.allclose(losses, expected, rtol=0, atol=1e-3):
            print(f"error: {name}'s losses are {losses}, PyTorch's {expected}", file=sys.stderr)
            status = 1
        rows.append([name, f"{ours * 1e3:.3g}", f"{theirs * 1e3:.3g}", f"{theirs / ours:.2f}x"])
    print(table(rows))
    return status


if __name__ == "__main__":
    sys.exit(main())
