"""Keeps a convolutional network in channels-last from end to end.

Users' tensors have channels first, so each convolution and pool stands between two transposes.
Moving the second one past the ops that follow lets it cancel the next layer's first.
"""

from collections.abc import Sequence

from unified.core.op import Family
from unified.core.program import Node, Program
from unified.graph.passes.rewriter import Rewriter, rewrite
from unified.ops.activations import BATCH_NORM
from unified.ops.creation import ASTYPE
from unified.ops.reductions import MAX, MEAN, MIN, SUM
from unified.ops.shape import BROADCAST, CONCAT, RESHAPE, TRANSPOSE


def sink_transposes(program: Program) -> Program:
    return rewrite(program, _sink)


def _transposed(new: Rewriter, value: int, axes: Sequence[int]) -> int:
    if earlier := new.maker(value, TRANSPOSE):
        value, axes = earlier.inputs[0], [earlier.attrs[0][axis] for axis in axes]
    if list(axes) == sorted(axes):
        return value
    if spread := new.maker(value, BROADCAST):
        source = _transposed(new, _with_rank(new, spread.inputs[0], len(axes)), axes)
        return new(BROADCAST, source, shape=tuple(new.shape(value)[axis] for axis in axes))
    return new(TRANSPOSE, value, axes=tuple(axes))


def _with_rank(new: Rewriter, value: int, ndim: int) -> int:
    shape = new.shape(value)
    return (
        value
        if len(shape) == ndim
        else new(RESHAPE, value, shape=(1,) * (ndim - len(shape)) + shape)
    )


def _sink(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
    op, attrs = node.op, node.attrs
    if op is TRANSPOSE:
        return [_transposed(new, inputs[0], attrs[0])]
    ndim = max((len(new.shape(value)) for value in inputs), default=0)
    makers = [new.maker(value, TRANSPOSE) for value in inputs]
    first = (0, ndim - 1, *range(1, ndim - 1))  # from channels last to channels first
    mapped = (0, 1, ndim - 1, *range(2, ndim - 1))  # the same under vmap
    if ndim > 4 and any(made and made.attrs[0] == mapped for made in makers):
        first = mapped
    sunk = [x for x, made in zip(inputs, makers, strict=True) if made and made.attrs[0] == first]
    if (
        ndim < 3
        or not sunk
        or max(new.specs[x].size for x in sunk) < max(new.specs[x].size for x in inputs)
    ):
        return None

    result_axes = first
    if op in (SUM, MEAN, MAX, MIN, BATCH_NORM):
        reduced = tuple(sorted(first[axis] for axis in attrs[0]))
        if op is not BATCH_NORM and not attrs[1]:  # keepdims
            left = [axis for axis in first if axis not in reduced]
            result_axes = tuple(sorted(left).index(axis) for axis in left)
        attrs = (reduced, *attrs[1:])
    elif op is CONCAT:
        attrs = (first[attrs[0]],)
    elif op.family is not Family.ELEMENTWISE and op is not ASTYPE:
        return None
    last = tuple(map(first.index, range(ndim)))
    inputs = [
        _transposed(new, _with_rank(new, x, ndim), last) if new.shape(x) else x for x in inputs
    ]
    return [_transposed(new, value, result_axes) for value in new.emit(op, inputs, attrs)]
