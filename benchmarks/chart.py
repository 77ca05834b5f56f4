"""The speed-ups as a picture."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.report import RATIOS, speed_up
from benchmarks.results import Results

SHOWN = {"eager vs best eager": "o", "traced vs jax.jit": "s", "traced vs experts too": "^"}


def draw(results: Results, path: Path) -> None:
    figure = Figure(figsize=(7, 1.2 + 0.28 * len(results)), layout="constrained")
    axes = figure.subplots()
    for heading, marker in SHOWN.items():
        ratios = [speed_up(row, *RATIOS[heading]) or float("nan") for row in results.values()]
        axes.plot(ratios, list(results), marker, label=heading)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="the peer's time per step over ours")
    axes.set_xticks([0.5, 1, 2, 4, 8, 16], ["0.5x", "1x", "2x", "4x", "8x", "16x"])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
