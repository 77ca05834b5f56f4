"""Makes XLA store the values that it would otherwise compute again for each of their users.

On a CPU, XLA fuses a chain of cheap ops into every op that uses it. In a recurrent network the
chain grows with each step; stopping that halves an LSTM's step and quarters its compile.
"""

import collections
from collections.abc import Sequence

from unified.core.op import Family, Op
from unified.core.program import Node, Program
from unified.graph.passes.rewriter import Rewriter, rewrite, users
from unified.ops.barrier import barrier, in_row_order
from unified.ops.convolution import CONV_TO_WEIGHT
from unified.ops.creation import ASTYPE
from unified.ops.pooling import MAX_POOL, UNPOOL
from unified.ops.random import RANDOM
from unified.ops.reductions import SUM
from unified.ops.shape import BROADCAST, CONCAT, RESHAPE, TRANSPOSE
from unified.ops.slicing import SLICE

BARRIER = Op("barrier", lambda x: barrier(x), internal=True)
IN_ROW_ORDER = Op("in_row_order", in_row_order, internal=True)

_SMALL_PART, _LARGE = 1 << 13, 1 << 16  # elements
_DEPTH_IF_LARGE, _DEPTH_IF_SMALL = 3, 7  # one more small kernel costs more than a few ops
_DEEPEST = 32  # the time to compile one fused chain grows faster than its length squared
_FREE = (RESHAPE, BROADCAST, SLICE, ASTYPE)


def stop_recomputation(program: Program) -> Program:
    used_by = users(program)
    depth: dict[int, int] = collections.defaultdict(int)  # fusable ops since a stored value

    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        if node.op is CONV_TO_WEIGHT:  # or its transposes would compute them again
            inputs = [new(BARRIER, x) if depth[x] else x for x in inputs]
        if node.op is RESHAPE and _scrambles(new, inputs[0], node.attrs[0]):
            inputs = [new(IN_ROW_ORDER, inputs[0])]
        joined = new.maker(inputs[0], CONCAT) if node.op is SUM else None
        if joined and len(joined.inputs) > 2 and new.specs[joined.inputs[0]].size <= _SMALL_PART:
            inputs = [new(BARRIER, inputs[0])]  # or XLA would sum each part by itself
        first, *others = new.emit(node.op, inputs, node.attrs)
        if node.op.family is Family.ELEMENTWISE or node.op in _FREE:
            depth[first] = max(depth[value] for value in inputs) + (node.op not in _FREE)
        elif node.op is RANDOM:
            depth[first] = _DEPTH_IF_SMALL
        shared = sum(user is not None for user in used_by[node.outputs[0]]) > 1
        size = new.specs[first].size
        limit = _DEPTH_IF_LARGE if size >= _LARGE else _DEPTH_IF_SMALL
        costly = depth[first] >= _DEEPEST or (shared and depth[first] >= limit and size > 1)
        # A pool would be fused into the transposes inside the next convolution.
        return [new(BARRIER, first) if costly or node.op in (MAX_POOL, UNPOOL) else first, *others]

    return rewrite(program, rule)


def _scrambles(new: Rewriter, value: int, shape: tuple[int, ...]) -> bool:
    """Whether it flattens a transpose, which in one loop would divide for each element's index."""
    is_large = new.specs[value].size >= _SMALL_PART
    return bool(is_large and new.maker(value, TRANSPOSE)) and shape[-1] > new.shape(value)[-1]
