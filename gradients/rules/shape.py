"""Rules for the ops that move elements."""

from collections.abc import Sequence

from gradients.registry import register
from unified import Tensor, TensorSpec


def _concat(g: Tensor, xs_spec: Sequence[TensorSpec], axis: int, index: int) -> Tensor:
    start = sum(spec.shape[axis] for spec in xs_spec[:index])
    return g[(slice(None),) * axis + (slice(start, start + xs_spec[index].shape[axis]),)]


register("reshape", lambda g, x_spec: g.reshape(x_spec.shape))
register("transpose", lambda g, axes: g.transpose([axes.index(i) for i in range(len(axes))]))
register("broadcast_to", lambda g: g)
register("concat", _concat)
