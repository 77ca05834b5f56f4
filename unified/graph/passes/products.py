"""Chooses which operand of a product stands on the left, and whether it is transposed first.

YNNPACK cannot read a transposed left operand, as in a weight's gradient, and Eigen, which can, is
slower on large ones: storing it takes 6% off a transformer's step. Both are up to three times
faster with the narrower operand on the left. YNNPACK copies the right one, which for a few rows
times a large weight takes as long as the product.
"""

import math
from collections.abc import Sequence

from unified.core.program import Node, Program
from unified.graph.passes.barriers import BARRIER, IN_ROW_ORDER
from unified.graph.passes.rewriter import Rewriter, rewrite
from unified.ops.contraction import CONTRACT
from unified.ops.convolution import CONV_TO_WEIGHT
from unified.ops.shape import RESHAPE, TRANSPOSE
from unified.ops.windows import Window

_LONG, _VERY_LONG = 128, 512
_WIDE, _LARGE = 1 << 14, 1 << 18
_FEW_COLUMNS, _FEW_ROWS = 8, 16


def orient_products(program: Program) -> Program:
    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        if node.op is CONV_TO_WEIGHT and _is_pointwise(*node.attrs):
            axes = "abcd"[: len(new.shape(inputs[0])) - 1]
            product = _oriented(new, inputs, axes + "i", axes + "o", "oi")
            return [new(RESHAPE, product, shape=program.specs[node.outputs[0]].shape)]
        return [_oriented(new, inputs, *node.attrs[0])] if node.op is CONTRACT else None

    return rewrite(program, rule)


def _is_pointwise(window: Window, groups: int) -> bool:
    return groups == max(window.size + window.stride) == 1 and not any(map(any, window.padding))


def _oriented(new: Rewriter, inputs: list[int], x: str, y: str, out: str) -> int:
    as_given = new(CONTRACT, *inputs, labels=(x, y, out))
    sizes = dict(zip(x + y, new.shape(inputs[0]) + new.shape(inputs[1]), strict=True))
    free = [label for label in out if (label in x) != (label in y)]
    if free and free[0] in y:
        x, y, inputs = y, x, inputs[::-1]
    batch = "".join(label for label in out if label not in free)
    rows, columns = ("".join(label for label in own if label in free) for own in (x, y))
    inner = "".join(label for label in x if label not in out)
    if not (rows and inner and columns):
        return as_given
    height, length, width = (math.prod(sizes[a] for a in group) for group in (rows, inner, columns))
    left_is_transposed = x.index(inner[0]) < x.index(rows[0])
    right_is_transposed = y.index(columns[0]) < y.index(inner[0])
    if left_is_transposed:
        is_long = length >= max(_LONG, 2 * height)
        swaps = height >= 2 * width if is_long else height >= 4 * width and width < _FEW_COLUMNS
    else:
        swaps = right_is_transposed and height <= _FEW_ROWS < width and length * width >= _LARGE
    if swaps and min(height, width) > 1:
        swapped = batch + columns + rows
        product = new(BARRIER, _oriented(new, inputs[::-1], y, x, swapped))
        return new(IN_ROW_ORDER, new(TRANSPOSE, product, axes=tuple(map(swapped.index, out))))
    is_large = height * width >= _WIDE and (length >= _VERY_LONG or right_is_transposed)
    if not (left_is_transposed and is_large):
        return as_given
    order = batch + rows + inner
    left = new(BARRIER, new(TRANSPOSE, inputs[0], axes=tuple(map(x.index, order))))
    return new(CONTRACT, left, inputs[1], labels=(order, y, out))
