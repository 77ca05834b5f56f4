"""Keeps costly work out of the loops in which XLA broadcasts, on a CPU.

An outer product, such as a weight's gradient for each example, would compute its operands again
for every element. And a loop that adds a bias along a short last axis is not vectorised well: with
tanh inside, it takes four times as long as the two loops apart.
"""

import math
from collections.abc import Sequence

from unified.core.op import OPS
from unified.core.program import Node, Program
from unified.graph.passes.barriers import BARRIER
from unified.graph.passes.rewriter import Rewriter, rewrite
from unified.ops.contraction import CONTRACT

_LARGE = 1 << 16  # elements
_SHORT = 15
_ADD = OPS["add"]
_COSTLY = {OPS[name] for name in ("tanh", "sigmoid", "exp", "erf")}


def split_broadcasts(program: Program) -> Program:
    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        if not node.outputs or program.specs[node.outputs[0]].size < _LARGE:
            return None
        if _is_outer_product(new, node, inputs) or _follows_short_bias(new, node, inputs):
            return new.emit(node.op, [new(BARRIER, x) for x in inputs], node.attrs)
        return None

    return rewrite(program, rule)


def _is_outer_product(new: Rewriter, node: Node, inputs: list[int]) -> bool:
    if node.op is not CONTRACT:
        return False
    x, y, out = node.attrs[0]
    sizes = zip(x, new.shape(inputs[0]), strict=True)
    inner = math.prod(size for label, size in sizes if label not in out)
    return inner == 1 and not set(y) <= set(x) and not set(x) <= set(y)


def _follows_short_bias(new: Rewriter, node: Node, inputs: list[int]) -> bool:
    addition = new.maker(inputs[0], _ADD) if node.op in _COSTLY else None
    if addition is None:
        return False
    return 1 < min(new.specs[x].size for x in addition.inputs) == new.shape(inputs[0])[-1] <= _SHORT
