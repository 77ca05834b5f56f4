"""Puts a long axis last where points with a few coordinates are broadcast against each other.

XLA vectorises only along the last axis: a mixture of Gaussians takes 1.8 times as long without
this. The transpose that undoes it sinks past the ops that follow.
"""

from collections.abc import Sequence

from unified.core.op import Family
from unified.core.program import Node, Program
from unified.graph.passes.barriers import IN_ROW_ORDER
from unified.graph.passes.layout import from_last, orders_of, sunk
from unified.graph.passes.rewriter import Rewriter, rewrite

_SHORT, _LONG, _LARGE = 16, 32, 1 << 13


def put_long_axes_last(program: Program) -> Program:
    turned: set[int] = set()  # in the new program: the transposes that undo it

    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        spec, orders = program.specs[node.outputs[0]], orders_of(new, inputs, turned)
        if node.op.family is Family.ELEMENTWISE and spec.size >= _LARGE and not orders:
            spreads = max(new.specs[x].size for x in inputs) < spec.size
            long = [axis for axis, size in enumerate(spec.shape) if size >= _LONG]
            if spreads and long and 1 < spec.shape[-1] < _SHORT:
                orders = [from_last(long[-1], len(spec.shape))]
        results = sunk(new, node, inputs, orders[0], IN_ROW_ORDER) if orders else None
        turned.update(results or ())
        return results

    return rewrite(program, rule)
