"""Runs elementwise ops on flat inputs where the last axis is too short to fill a vector.

XLA vectorises only along that axis, so Adam on (512, 512, 3, 3) weights takes four times as long.
"""

from collections.abc import Sequence

from unified.core.op import Family
from unified.core.program import Node, Program
from unified.graph.passes.barriers import BARRIER
from unified.graph.passes.rewriter import Rewriter, rewrite
from unified.ops.shape import RESHAPE

_SHORT, _LARGE = 16, 1 << 13


def flatten_short_rows(program: Program) -> Program:
    flat: dict[int, int] = {}  # in the new program

    def flattened(new: Rewriter, value: int) -> int:
        if new.shape(value) and value not in flat:  # without barriers, XLA undoes the reshapes
            flat[value] = new(BARRIER, new(RESHAPE, value, shape=(new.specs[value].size,)))
        return flat.get(value, value)

    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        spec = program.specs[node.outputs[0]]
        if node.op.family is not Family.ELEMENTWISE or len(node.outputs) > 1 or spec.size < _LARGE:
            return None
        row = [size for size in spec.shape if size != 1][-1]
        if row >= _SHORT or any(new.shape(x) not in ((), spec.shape) for x in inputs):
            return None
        if not any(new.shape(x) and (x < program.arity or x in flat) for x in inputs):
            return None  # among broadcasts, as in a layer, flat loops would be extra ones
        (result,) = new.emit(node.op, [flattened(new, x) for x in inputs], node.attrs)
        shaped = new(RESHAPE, new(BARRIER, result), shape=spec.shape)
        flat[shaped] = result
        return [shaped]

    return rewrite(program, rule)
