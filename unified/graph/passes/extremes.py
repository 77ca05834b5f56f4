"""Stores a value whose maximum or minimum is taken, if anything else uses it too.

The gradient looks for the elements that equal the extreme. If XLA computed them a second time, with
a multiplication and an addition rounded as one, it might find none.
"""

from collections.abc import Sequence

from unified.core.dtypes import FLOAT
from unified.core.program import Node, Program
from unified.graph.passes.barriers import BARRIER
from unified.graph.passes.rewriter import Rewriter, rewrite, users
from unified.ops.reductions import MAX, MIN


def store_searched_values(program: Program) -> Program:
    searched = {node.inputs[0] for node in program.nodes if node.op in (MAX, MIN)}
    used_by = users(program) if searched else {}
    stored = {x for x in searched if len(used_by[x]) > 1 and program.specs[x].kind == FLOAT}

    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        pairs = zip(node.outputs, new.emit(node.op, inputs, node.attrs), strict=True)
        return [new(BARRIER, value) if old in stored else value for old, value in pairs]

    return rewrite(program, rule) if stored else program
