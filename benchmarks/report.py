"""Results as Markdown."""

import statistics
from collections.abc import Iterable, Sequence

from benchmarks.frameworks import FRAMEWORKS
from benchmarks.results import Result, Results

METRICS = {
    "step_ms": "Median time per step (ms)",
    "first_step_s": "Time to first step (s)",
    "memory_mb": "Peak memory above the import (MB)",
}

# Heading: ours, and the peers whose fastest it is set against.
RATIOS = {
    "eager vs torch": ("unified", ["torch"]),
    "eager vs best eager": ("unified", ["torch", "jax", "tf"]),
    "traced vs jax.jit": ("un.function", ["jax.jit"]),
    "traced vs torch.compile": ("un.function", ["torch.compile"]),
    "traced vs tf.function": ("un.function", ["tf.function"]),
    "traced vs best traced": ("un.function", ["jax.jit", "torch.compile", "tf.function"]),
    "traced vs experts too": (
        "un.function",
        ["jax.jit", "torch.compile", "tf.function", "jax.jit+scan", "tf+xla"],
    ),
}


def report(results: Results) -> str:
    sections = {title: _metric_table(results, metric) for metric, title in METRICS.items()}
    sections["Speed-up (the peer's time per step over ours)"] = _ratio_table(results)
    sections["Not measured"] = _absences(results)
    sections["Versions"] = _versions(results)
    return "\n\n".join(f"## {title}\n\n{body}" for title, body in sections.items() if body)


def table(rows: Sequence[Sequence[str]]) -> str:
    """A Markdown table that also reads well in a terminal. The first row is the header."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(row: Sequence[str]) -> str:
        cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
        return f"| {' | '.join(cells)} |"

    return "\n".join(map(line, [rows[0], rule, *rows[1:]]))


def cell(result: Result, metric: str) -> str:
    """Three significant figures, or why there is no figure."""
    value = result.median(metric)
    if value is None:
        return result.status
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def _metric_table(results: Results, metric: str) -> str:
    rows = [["workload", *next(iter(results.values()))]]
    for workload, row in results.items():
        rows.append([workload, *(cell(result, metric) for result in row.values())])
    return table(rows)


def _ratio_table(results: Results) -> str:
    columns = []
    for heading, (ours, peers) in RATIOS.items():
        ratios = [speed_up(row, ours, peers) for row in results.values()]
        if known := [ratio for ratio in ratios if ratio is not None]:
            cells = ["-" if ratio is None else f"{ratio:.2f}x" for ratio in ratios]
            mean = f"{statistics.geometric_mean(known):.2f}x"
            if len(known) < len(ratios):
                mean += f" ({len(known)} of {len(ratios)})"
            columns.append([heading, *cells, mean])
    labels = ["workload", *results, "geometric mean"]
    return table(list(zip(labels, *columns, strict=True))) if columns else ""


def speed_up(row: dict[str, Result], ours: str, peers: list[str]) -> float | None:
    times = {name: result.median("step_ms") for name, result in row.items() if result.rounds}
    theirs = [times[peer] for peer in peers if peer in times]
    return min(theirs) / times[ours] if theirs and ours in times else None


def _absences(results: Results) -> str:
    return _bullets(
        f"{name} fails on {workload}: {result.reason}"
        if result.status == "fails"
        else f"{name} is missing: {result.reason}"
        for workload, row in results.items()
        for name, result in row.items()
        if result.status != "ok"
    )


def _versions(results: Results) -> str:
    return _bullets(
        f"{FRAMEWORKS[name].adapter} {run['version']}"
        for row in results.values()
        for name, result in row.items()
        for run in result.rounds
    )


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in dict.fromkeys(lines))
