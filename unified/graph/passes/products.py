"""Stores the transposed left operand of a large product, such as a weight's gradient.

YNNPACK cannot read it transposed, and Eigen, which can, is slower: 6% of a transformer's step.
"""

import math
from collections.abc import Sequence

from unified.core.program import Node, Program
from unified.graph.passes.barriers import BARRIER
from unified.graph.passes.rewriter import Rewriter, rewrite
from unified.ops.contraction import CONTRACT
from unified.ops.shape import TRANSPOSE

_LONG = 512
_WIDE = 1 << 14


def store_left_operands(program: Program) -> Program:
    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        if node.op is not CONTRACT:
            return None
        x, y, out = node.attrs[0]
        sizes = dict(zip(x + y, new.shape(inputs[0]) + new.shape(inputs[1]), strict=True))
        free = [label for label in out if (label in x) != (label in y)]
        if not free:
            return None
        if free[0] in y:
            x, y, inputs = y, x, inputs[::-1]
        batch = [label for label in out if label not in free]
        rows = [label for label in x if label in free]
        inner = [label for label in x if label not in out]
        columns = [label for label in y if label in free]
        if not (inner and columns) or x.index(rows[0]) < x.index(inner[0]):
            return None
        length, area = (math.prod(sizes[label] for label in group) for group in (inner, free))
        if length < _LONG or area < _WIDE:
            return None
        order = "".join(batch + rows + inner)
        left = new(BARRIER, new(TRANSPOSE, inputs[0], axes=tuple(map(x.index, order))))
        return new.emit(CONTRACT, (left, inputs[1]), ((order, y, out), *node.attrs[1:]))

    return rewrite(program, rule)
