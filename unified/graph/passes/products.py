"""Chooses how a product whose left operand is transposed, such as a weight's gradient, is taken.

YNNPACK cannot read that operand, and Eigen, which can, is slower on large ones: storing it takes 6%
off a transformer's step. Both vectorise along the columns, so a few of those are better as rows.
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
_FEW = 8


def orient_products(program: Program) -> Program:
    return rewrite(program, _orient)


def _orient(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
    if node.op is not CONTRACT:
        return None
    x, y, out = node.attrs[0]
    sizes = dict(zip(x + y, new.shape(inputs[0]) + new.shape(inputs[1]), strict=True))
    free = [label for label in out if (label in x) != (label in y)]
    if free and free[0] in y:
        x, y, inputs = y, x, inputs[::-1]
    batch = "".join(label for label in out if label not in free)
    rows, columns = ("".join(label for label in own if label in free) for own in (x, y))
    inner = "".join(label for label in x if label not in out)
    if not (rows and inner and columns) or x.index(rows[0]) < x.index(inner[0]):
        return None
    height, length, width = (math.prod(sizes[a] for a in group) for group in (rows, inner, columns))
    if 1 < width < _FEW and height >= 4 * width:
        swapped = batch + columns + rows
        product = new(CONTRACT, *inputs[::-1], labels=(y, x, swapped))
        return [new(TRANSPOSE, new(BARRIER, product), axes=tuple(map(swapped.index, out)))]
    if length < _LONG or height * width < _WIDE:
        return None
    order = batch + rows + inner
    left = new(BARRIER, new(TRANSPOSE, inputs[0], axes=tuple(map(x.index, order))))
    return [new(CONTRACT, left, inputs[1], labels=(order, y, out))]
