"""Keeps a convolutional network in channels-last from end to end.

Users' tensors have channels first, so each convolution and pool stands between two transposes.
Moving the second one past the ops that follow lets it cancel the next layer's first.
"""

from collections.abc import Sequence
from typing import TypeAlias

from unified.core.op import Family, Op
from unified.core.program import Node, Program
from unified.graph.passes.barriers import BARRIER
from unified.graph.passes.rewriter import Rewriter, rewrite
from unified.ops.activations import BATCH_NORM, LOG_SOFTMAX, SOFTMAX
from unified.ops.creation import ASTYPE
from unified.ops.reductions import MAX, MEAN, MIN, SUM
from unified.ops.shape import BROADCAST, CONCAT, TRANSPOSE
from unified.ops.slicing import SLICE, UNSLICE

Axes: TypeAlias = tuple[int, ...]


def sink_transposes(program: Program) -> Program:
    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        if node.op is TRANSPOSE:
            return [_transposed(new, inputs[0], node.attrs[0])]
        orders = orders_of(new, inputs)
        ndim = max(map(len, orders), default=0)
        for channels in (2, 1):  # under vmap, they come one later
            if ndim > 2 * channels and (axes := from_last(channels, ndim)) in orders:
                return sunk(new, node, inputs, axes)
        return None

    return rewrite(program, rule)


def from_last(axis: int, ndim: int) -> Axes:
    """The transpose that moves the last axis to this place."""
    return (*range(axis), ndim - 1, *range(axis, ndim - 1))


def orders_of(new: Rewriter, inputs: list[int], among: set[int] | None = None) -> list[Axes]:
    """The axes of those transposes that made an input of the full size and rank."""
    size = max((new.specs[x].size for x in inputs), default=0)
    ndim = max((len(new.shape(x)) for x in inputs), default=0)
    full = [x for x in inputs if (new.specs[x].size, len(new.shape(x))) == (size, ndim)]
    makers = [new.maker(x, TRANSPOSE) for x in full if among is None or x in among]
    return [made.attrs[0] for made in makers if made]


def _transposed(new: Rewriter, value: int, axes: Sequence[int]) -> int:
    if earlier := new.maker(value, TRANSPOSE):
        value, axes = earlier.inputs[0], [earlier.attrs[0][axis] for axis in axes]
    if list(axes) == sorted(axes):
        return value
    if spread := new.maker(value, BROADCAST):
        source = _transposed(new, new.with_rank(spread.inputs[0], len(axes)), axes)
        return new(BROADCAST, source, shape=tuple(new.shape(value)[axis] for axis in axes))
    return new(TRANSPOSE, value, axes=tuple(axes))


def sunk(
    new: Rewriter, node: Node, inputs: list[int], axes: Axes, store: Op | None = None
) -> list[int] | None:
    """The op on inputs that have this transpose undone, and the transpose after it, if it can be.

    `store` is applied to each input that must really be transposed.
    """
    op, attrs, result_axes = node.op, node.attrs, axes
    undo = tuple(map(axes.index, range(len(axes))))
    if op in (SUM, MEAN, MAX, MIN, BATCH_NORM):
        reduced = tuple(sorted(axes[axis] for axis in attrs[0]))
        if op is not BATCH_NORM and not attrs[1]:  # keepdims
            left = [axis for axis in axes if axis not in reduced]
            result_axes = tuple(sorted(left).index(axis) for axis in left)
        attrs = (reduced, *attrs[1:])
    elif op is CONCAT:
        attrs = (axes[attrs[0]],)
    elif op in (SOFTMAX, LOG_SOFTMAX):
        attrs = (axes[attrs[0]], *attrs[1:])
    elif op in (SLICE, UNSLICE) and attrs[1] == (attrs[3] if op is SLICE else new.shape(inputs[0])):
        attrs = tuple(tuple(sizes[axis] for axis in undo) for sizes in attrs)
    elif op.family is not Family.ELEMENTWISE and op not in (ASTYPE, BARRIER):
        return None
    inputs = [
        _transposed(new, new.with_rank(x, len(axes)), undo) if new.shape(x) else x for x in inputs
    ]
    if store:
        inputs = [new(store, x) if new.maker(x, TRANSPOSE) else x for x in inputs]
    return [_transposed(new, value, result_axes) for value in new.emit(op, inputs, attrs)]
