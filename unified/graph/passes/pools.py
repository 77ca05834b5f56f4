"""Does a max pool's backward work before the gradient is spread out, where it is smaller.

In a layer of convolution, ReLU and pool, that spares three passes over the largest tensor.
"""

from collections.abc import Sequence

from unified.core.op import OPS
from unified.core.program import Node, Program
from unified.graph.passes.rewriter import Rewriter, rewrite
from unified.ops.creation import CONSTANT
from unified.ops.pooling import MAX_POOL, UNPOOL
from unified.ops.reductions import SUM

_WHERE, _LESS_EQUAL = OPS["where"], OPS["less_equal"]


def unpool_last(program: Program) -> Program:
    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        spread = new.maker(inputs[-1], UNPOOL) if node.op in (_WHERE, SUM) else None
        pool = spread and new.maker(spread.inputs[1], MAX_POOL)
        if not spread or not pool or spread.attrs != (*pool.attrs, new.shape(pool.inputs[0])):
            return None
        if node.op is SUM:
            return _total(new, node, spread)
        return _masked(new, inputs[0], inputs[1], spread, pool)

    return rewrite(program, rule)


def _total(new: Rewriter, node: Node, spread: Node) -> Sequence[int] | None:
    """A bias's gradient. What a window of -inf sends to the padding would not have counted."""
    window, axes = spread.attrs[0], node.attrs[0]
    if any(map(any, window.padding)) or not set(range(1, len(window.size) + 1)) <= set(axes):
        return None
    return new.emit(SUM, spread.inputs[:1], node.attrs)


def _masked(new: Rewriter, mask: int, fill: int, spread: Node, pool: Node) -> Sequence[int] | None:
    """ReLU's gradient. It is zero but at the maxima, so only they need the test."""
    test, constant = new.maker(mask, _LESS_EQUAL), new.maker(fill, CONSTANT)
    is_zero = constant and not new.shape(fill) and not any(constant.attrs[0])
    if not test or not is_zero or test.inputs != (pool.inputs[0], fill):
        return None
    gradient, places = spread.inputs
    kept = new(_WHERE, new(_LESS_EQUAL, pool.outputs[0], fill), fill, gradient)
    return new.emit(UNPOOL, (kept, places), spread.attrs)
