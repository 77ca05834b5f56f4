"""Transposes a weight once where a Python loop multiplies a few rows by it at each step.

YNNPACK packs it for each product, and takes longer over (out, in): up to 15% of a recurrent step.
"""

from collections.abc import Sequence

from unified.core.program import Node, Program
from unified.graph.passes.barriers import BARRIER
from unified.graph.passes.rewriter import Rewriter, rewrite, users
from unified.ops.contraction import CONTRACT
from unified.ops.shape import TRANSPOSE

_MANY, _FEW_ROWS = 8, 64


def transpose_weights(program: Program) -> Program:
    used_by = users(program)

    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        if node.op is not CONTRACT or len(used_by[node.inputs[1]]) < _MANY:
            return None
        x, y, out = node.attrs[0]
        is_linear = len(x) == len(y) == 2 and (x[1], out) == (y[1], x[0] + y[0])
        if not is_linear or not 1 < new.shape(inputs[0])[0] <= _FEW_ROWS:
            return None
        weight = new(BARRIER, new(TRANSPOSE, inputs[1], axes=(1, 0)))
        return [new(CONTRACT, inputs[0], weight, labels=(x, y[::-1], out))]

    return rewrite(program, rule)
