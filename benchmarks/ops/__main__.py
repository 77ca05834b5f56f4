"""Times eager float32 ops on the CPU, alone and with their gradients, beside PyTorch.

A cell is our time in microseconds, then that time over PyTorch's. Each framework has its own
process. The exit status is 1 if one fails, or if the two compute different things.
"""

import argparse
import sys
from collections.abc import Iterator

import numpy as np

from benchmarks import process
from benchmarks.__main__ import CPU_ONLY
from benchmarks.ops.cases import FAMILIES, SIZES
from benchmarks.ops.measure import RUNNERS, Timing, measure, selected
from benchmarks.report import table

LIMIT = 2  # the ratio that a large case should stay within
Timings = dict[str, dict[str, Timing]]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ops", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"single cases, or: {', '.join(FAMILIES)}")
    add("--sizes", nargs="+", choices=SIZES, default=["small", "large"])
    add("--seconds", type=float, default=0.05, help="how long a cell is timed (default: 0.05)")
    options = parser.parse_args()
    for name in options.names:
        if not any(selected([name])):
            parser.error(f"there is no family or case named {name!r}")
    options.names = options.names or list(FAMILIES)
    return options


def report(ours: Timings, theirs: Timings, sizes: list[str]) -> str:
    columns = [size + suffix for size in sizes for suffix in ("", " + gradient")]
    rows, slow = [["case", *columns]], []
    for name, timings in ours.items():
        cells = dict.fromkeys(columns, "-")
        for column, timing in timings.items():
            ratio = timing["microseconds"] / theirs[name][column]["microseconds"]
            cells[column] = f"{timing['microseconds']:.0f} ({ratio:.2f})"
            if ratio > LIMIT and column.startswith("large"):
                slow.append(name)
        rows.append([name, *cells.values()])
    summary = f"\n\nLarge cases over {LIMIT} times PyTorch's time: {', '.join(dict.fromkeys(slow))}"
    return table(rows) + (summary if slow else "")


def disagreements(ours: Timings, theirs: Timings) -> Iterator[str]:
    for name, case in selected(list(ours)):
        for column, timing in ours.get(name, {}).items():
            norms, expected = timing["norms"], theirs[name][column]["norms"]
            same = np.allclose(norms, expected, rtol=1e-3, atol=0) or not case.comparable
            if not same or not np.isfinite(norms).all():
                yield f"{name}, {column}: our norms are {norms}, and PyTorch's {expected}"


def main() -> int:
    options, results = parse_options(), []
    for framework in RUNNERS:
        arguments = framework, options.names, options.sizes, options.seconds
        outcome = process.call(measure, *arguments, requires=[framework], env=CPU_ONLY)
        if outcome.status != "ok":
            print(f"{outcome.log}error: {framework}: {outcome.reason}", file=sys.stderr)
            return 1
        results.append(outcome.value)
    print(report(*results, options.sizes))
    errors = list(disagreements(*results))
    for error in errors:
        print(f"error: {error}", file=sys.stderr)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
