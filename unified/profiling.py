"""`un.profile()`: where the time goes, by op and by source line."""

import os
from collections.abc import Sequence
from time import perf_counter
from typing import Literal, NamedTuple, Self

from unified.core.context import PYTHON_EFFECT, AbstractContext, contexts
from unified.core.errors import ArgumentError, user_line
from unified.core.monitoring import COMPILES
from unified.core.op import Attrs, Op
from unified.core.tensor import Tensor


class Row(NamedTuple):
    op: str
    line: str
    calls: int
    seconds: float
    bytes: int  # of all the outputs


class Profile(AbstractContext):
    """Runs each op alone and times it. Print it for a table.

    Outside a profile, ops are fused, and the whole takes less than the sum shown here.
    """

    def __init__(self) -> None:
        self.compile_seconds = 0.0  # in no row
        self._rows: dict[tuple[str, str], Row] = {}

    def __enter__(self) -> Self:
        super().__enter__()
        self.parent.notify(PYTHON_EFFECT, "takes a profile")
        return self

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        compiles = COMPILES.value()
        outputs, seconds = _timed(self.parent, op, inputs, attrs)
        if COMPILES.value() > compiles and not op.has_effect(attrs):
            root = contexts(self)[-1]  # so that no tape sees the op twice
            first, seconds = seconds, _timed(root, op, inputs, attrs)[1]
            self.compile_seconds += max(first - seconds, 0)
        row = Row(op.name, user_line(), 1, seconds, sum(x.spec.nbytes for x in outputs))
        _add(self._rows, row)
        return outputs

    def rows(self, by: Literal["both", "op", "line"] = "both") -> list[Row]:
        """Slowest first. The field that they are not grouped by is empty."""
        if by not in ("both", "op", "line"):
            raise ArgumentError(f'by is "both", "op" or "line", not {by!r}')
        merged: dict[tuple[str, str], Row] = {}
        for row in self._rows.values():
            _add(merged, row._replace(op=row.op * (by != "line"), line=row.line * (by != "op")))
        return sorted(merged.values(), key=lambda row: -row.seconds)

    def table(self, by: Literal["both", "op", "line"] = "both", limit: int = 20) -> str:
        rows = self.rows(by)
        total = sum(row.seconds for row in rows)
        width = max([2, *(len(row.op) for row in rows[:limit])])
        lines = [f"{'ms':>9} {'share':>6} {'calls':>7} {'MB out':>9}  {'op':{width}}  line"]
        for op, line, calls, seconds, size in rows[:limit]:
            numbers = f"{1e3 * seconds:9.3f} {seconds / total:6.1%} {calls:7} {size / 1e6:9.2f}"
            lines.append(f"{numbers}  {op:{width}}  {line.removeprefix(os.getcwd() + os.sep)}")
        hidden = f", with {len(rows) - limit} more rows" if len(rows) > limit else ""
        lines.append(
            f"{1e3 * total:9.3f} ms in all{hidden}; {self.compile_seconds:.2f} s more to compile"
        )
        return "\n".join(line.rstrip() for line in lines)

    def __repr__(self) -> str:
        return self.table()


def _timed(
    context: AbstractContext, op: Op, inputs: Sequence[Tensor], attrs: Attrs
) -> tuple[Sequence[Tensor], float]:
    context.sync()
    start = perf_counter()
    outputs = context.execute(op, inputs, attrs)
    context.sync()
    return outputs, perf_counter() - start


def _add(rows: dict[tuple[str, str], Row], row: Row) -> None:
    op, line, calls, seconds, size = rows.get(row[:2], Row(*row[:2], 0, 0, 0))
    rows[op, line] = Row(op, line, calls + row.calls, seconds + row.seconds, size + row.bytes)


def profile() -> Profile:
    """`with un.profile() as p: ...`, then `print(p)`."""
    return Profile()
