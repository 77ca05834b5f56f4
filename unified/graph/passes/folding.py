"""Starts a large sum in the loop that computes its terms.

YNNPACK's sum is quick on a tensor in memory, but it has the terms written out for it first, and
each operand that is broadcast as well. Adding a few slices first halves a mixture model's step.
It also takes in the elementwise ops around the sum, and runs them slowly on short rows.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.dtypes import float32, float64
from unified.core.op import Family, Op
from unified.core.program import Node, Program
from unified.core.spec import Shape
from unified.graph.passes.barriers import BARRIER
from unified.graph.passes.rewriter import Rewriter, rewrite
from unified.ops.activations import BATCH_NORM, normalized
from unified.ops.barrier import barrier
from unified.ops.creation import ASTYPE
from unified.ops.reductions import MEAN, SUM

_LARGE = 1 << 13  # elements
_FEWEST, _MOST = 4, 12  # parts; XLA does not fuse an op into many more users
_VECTOR = 16


def _cut(shape: Shape, axes: Shape) -> tuple[int, int] | None:
    """Into how many parts to cut which axis, if one is short or has a fair divisor."""
    cuts = [
        (parts, axis)
        for axis in axes
        for parts in range(2, _MOST + 1)
        if shape[axis] % parts == 0 and parts >= min(_FEWEST, shape[axis])
        if shape[-1] >= _VECTOR * (2 * parts if axis == len(shape) - 1 else 1)
    ]
    return max(cuts, default=None)


def _sum(x: Any, *, axes: Shape, keepdims: bool) -> Any:
    cut = _cut(x.shape, axes)
    assert cut  # or the pass would have left the op alone
    count, axis = cut
    if axis == x.ndim - 1:
        parts = jnp.split(x, count, axis)
    else:  # neighbours, which are on one device
        parts = [jax.lax.slice_in_dim(x, i, None, count, axis) for i in range(count)]
    x = barrier(functools.reduce(jnp.add, parts))
    return barrier(SUM.kernel(x, axes=axes, keepdims=keepdims))


def _mean(x: Any, *, axes: Shape, keepdims: bool) -> Any:
    return _sum(x, axes=axes, keepdims=keepdims) / math.prod(x.shape[axis] for axis in axes)


def _norm(x: Any, weight: Any, *, axes: Shape, eps: float) -> Any:
    return normalized(x, weight, axes, eps, functools.partial(_mean, axes=axes, keepdims=True))


_FOLDED = {
    SUM: Op("folded_sum", _sum, internal=True),
    MEAN: Op("folded_mean", _mean, internal=True),
    BATCH_NORM: Op("folded_norm", _norm, outputs=BATCH_NORM.outputs, internal=True),
}


def fold_sums(program: Program) -> Program:
    fused = {
        node.outputs[0]
        for node in program.nodes
        if node.op.family is Family.ELEMENTWISE or node.op is ASTYPE
    }

    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        if node.op not in _FOLDED:
            return None
        spec, folded = new.specs[inputs[0]], _FOLDED[node.op]
        if spec.size < _LARGE or spec.dtype not in (float32, float64):
            return None
        cut = _cut(spec.shape, node.attrs[0])
        is_whole = cut and cut[0] == spec.shape[cut[1]]
        if cut and (is_whole or node.op is BATCH_NORM or node.inputs[0] in fused):
            return new.emit(folded, inputs, node.attrs)
        if node.op is not BATCH_NORM and spec.shape[-1] < 2 * _VECTOR:
            (total,) = new.emit(node.op, [new(BARRIER, inputs[0])], node.attrs)
            return [new(BARRIER, total)]
        return None

    return rewrite(program, rule)
