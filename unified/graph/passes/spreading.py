"""Broadcasts as late as possible.

The gradient of a sum is a broadcast, which would be written out for YNNPACK's next reduction.
"""

import math
from collections.abc import Sequence

from unified.core.dtypes import float32, float64
from unified.core.op import OPS, Family
from unified.core.program import Node, Program
from unified.core.spec import spec_of
from unified.graph.passes.rewriter import Rewriter, rewrite
from unified.ops.creation import CONSTANT, constant_attrs
from unified.ops.reductions import SUM
from unified.ops.shape import BROADCAST

_MULTIPLY = OPS["multiply"]


def sink_broadcasts(program: Program) -> Program:
    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        makers = [new.maker(value, BROADCAST) for value in inputs]
        spec = program.specs[node.outputs[0]]
        if not any(makers) or len(node.outputs) > 1:
            return None
        sources = [made.inputs[0] if made else x for x, made in zip(inputs, makers, strict=True)]
        if node.op.family is Family.ELEMENTWISE:
            (result,) = new.emit(node.op, sources, node.attrs)
        elif node.op is SUM and spec.dtype in (float32, float64) and new.specs[inputs[0]].size:
            result = _sum_of_copies(new, sources[0], new.shape(inputs[0]), *node.attrs)
        else:
            return None
        return [result if new.specs[result] is spec else new(BROADCAST, result, shape=spec.shape)]

    return rewrite(program, rule)


def _sum_of_copies(
    new: Rewriter, x: int, shape: tuple[int, ...], axes: tuple[int, ...], keepdims: bool
) -> int:
    x = new.with_rank(x, len(shape))
    total = new(SUM, x, axes=axes, keepdims=keepdims)
    copies = math.prod(shape[axis] // new.shape(x)[axis] for axis in axes)
    (factor,) = new.emit(CONSTANT, (), constant_attrs(copies, spec_of((), new.specs[x].dtype)))
    return new(_MULTIPLY, total, factor)
