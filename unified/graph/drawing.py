"""Draws boxes and arrows: as Graphviz source, and as SVG, for which nothing need be installed."""

import html
import itertools
from collections.abc import Sequence

from unified.graph.text import Box

MAX_DRAWN = 500  # beyond this many boxes, a notebook shows the text

_FILLS = {
    "parameter": "#cfe3fa",
    "variable": "#fde7bd",
    "constant": "#eeeeee",
    "op": "#ffffff",
    "result": "#d3efd0",
}
_LONGEST = 80
_CHARACTER, _LINE, _MARGIN, _GAP = 7.3, 15, 8, 26  # in pixels, for a 12-pixel monospaced font


def _printable(line: str) -> str:
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
    return line if len(line) <= _LONGEST else f"{line[: _LONGEST // 2]}...{line[-_LONGEST // 2 :]}"


def to_dot(boxes: Sequence[Box]) -> str:
    def escaped(line: str) -> str:
        return html.escape(_printable(line), quote=False).replace("\\", "\\\\").replace('"', '\\"')

    lines = ["digraph {", '  node [shape=box, style="rounded,filled", fontname="monospace"];']
    for i, box in enumerate(boxes):
        label = "\\n".join(map(escaped, box.lines))
        lines.append(f'  n{i} [label="{label}", fillcolor="{_FILLS[box.kind]}"];')
        lines += [f"  n{source} -> n{i};" for source in box.sources]
    return "\n".join([*lines, "}"])


def _levels(boxes: Sequence[Box]) -> list[int]:
    """Each box is below its sources; one without any is just above its first user."""
    levels: list[int] = []
    first_use: dict[int, int] = {}
    for box in boxes:
        levels.append(max((levels[source] + 1 for source in box.sources), default=0))
        for source in box.sources:
            first_use[source] = min(first_use.get(source, levels[-1]), levels[-1])
    return [levels[i] if box.sources else first_use.get(i, 1) - 1 for i, box in enumerate(boxes)]


class _Layout:
    """Places are the boxes, then the points where an arrow passes a level between two boxes."""

    def __init__(self, boxes: Sequence[Box]) -> None:
        self.texts = [list(map(_printable, box.lines)) for box in boxes]
        self.levels = _levels(boxes)
        self.widths = [max(map(len, text)) * _CHARACTER + 2 * _MARGIN for text in self.texts]
        self.above: list[list[int]] = [[] for _ in boxes]
        passing: dict[tuple[int, int], int] = {}  # the arrows from one box share their way
        for i, box in enumerate(boxes):
            for source in box.sources:
                place = source
                for level in range(self.levels[source] + 1, self.levels[i]):
                    if passing.setdefault((source, level), len(self.levels)) == len(self.levels):
                        self.levels.append(level)
                        self.widths.append(0)
                        self.above.append([place])
                    place = passing[source, level]
                self.above[i].append(place)
        self.rows: list[list[int]] = [[] for _ in range(max(self.levels) + 1)]
        self.below: list[list[int]] = [[] for _ in self.levels]
        for place, level in enumerate(self.levels):
            self.rows[level].append(place)
            for source in self.above[place]:
                self.below[source].append(place)
        self.x = [0.0] * len(self.levels)
        for _ in range(4):
            for row in self.rows:
                self._align(row, self.above)
            for row in reversed(self.rows):
                self._align(row, self.below)

    def _align(self, row: list[int], neighbours: list[list[int]]) -> None:
        """Move each place towards its neighbours, as far as the others in its row let it."""
        x, wanted = self.x, {}
        for place in row:
            near = [x[other] for other in neighbours[place]] or [x[place]]
            wanted[place] = sum(near) / len(near)
        row.sort(key=wanted.__getitem__)
        edge = -1e9
        for place in row:
            x[place] = max(wanted[place], edge + _GAP / 2 + self.widths[place] / 2)
            edge = x[place] + self.widths[place] / 2
        drift = sum(x[place] - wanted[place] for place in row) / max(len(row), 1)
        for place in row:
            x[place] -= drift


def to_svg(boxes: Sequence[Box]) -> str:
    layout = _Layout(boxes)
    x, widths, levels = layout.x, layout.widths, layout.levels
    sizes = [len(text) * _LINE + _MARGIN for text in layout.texts]
    heights = [max((sizes[p] for p in row if p < len(boxes)), default=0) for row in layout.rows]
    tops = list(itertools.accumulate([h + _GAP for h in heights], initial=_MARGIN))
    left = min(c - w / 2 for c, w in zip(x, widths, strict=True)) - _MARGIN
    width = max(c + w / 2 for c, w in zip(x, widths, strict=True)) + _MARGIN - left
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{tops[-1]}" '
        f'viewBox="{left:.0f} 0 {width:.0f} {tops[-1]}" font-family="monospace" font-size="12" '
        f'text-anchor="middle"><rect x="{left:.0f}" width="100%" height="100%" fill="white"/>'
    ]
    for place, sources in enumerate(layout.above):
        for i, source in enumerate(sorted(sources, key=x.__getitem__)):
            end = x[place] + (i - (len(sources) - 1) / 2) * min(14, widths[place] / len(sources))
            start = tops[levels[source]] + (sizes[source] if source < len(boxes) else 0)
            low = tops[levels[place]]
            high, middle = low - _GAP, low - _GAP * 0.6
            head = " m-3 -5 l3 5 l3 -5" * (place < len(boxes))
            parts.append(
                f'<path d="M{x[source]:.0f} {start} V{high} C{x[source]:.0f} {middle:.0f} '
                f'{end:.0f} {middle:.0f} {end:.0f} {low - 5} V{low}{head}" '
                'fill="none" stroke="#666"/>'
            )
    for i, (box, text) in enumerate(zip(boxes, layout.texts, strict=True)):
        top = tops[levels[i]]
        parts.append(
            f'<rect x="{x[i] - widths[i] / 2:.0f}" y="{top}" width="{widths[i]:.0f}" '
            f'height="{sizes[i]}" rx="5" fill="{_FILLS[box.kind]}" stroke="#444"/>'
        )
        for row, line in enumerate(text, 1):
            parts.append(f'<text x="{x[i]:.0f}" y="{top + row * _LINE}">{html.escape(line)}</text>')
    return "\n".join([*parts, "</svg>"])
