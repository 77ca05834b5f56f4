"""Rules for the ops that replace some elements. What is overwritten gets no gradient."""

import unified as un
from gradients.registry import register
from unified import Tensor
from unified.ops.indexing import GATHER
from unified.ops.updating import DYNAMIC_SLICE, DYNAMIC_UPDATE_SLICE, SCATTER


def _scattered_rows(g: Tensor, indices: Tensor) -> Tensor:
    """Of the rows sent to one index, only the last was kept."""
    order = un.arange(indices.size).reshape(indices.shape)
    kept = GATHER(SCATTER(un.zeros(g.shape[0], order.dtype), indices, order), indices) == order
    return un.where(kept.reshape(kept.shape + (1,) * (g.ndim - 1)), GATHER(g, indices), 0)


register(
    DYNAMIC_SLICE,
    lambda g, x_spec, starts, axes: DYNAMIC_UPDATE_SLICE(
        un.zeros(x_spec.shape, g.dtype), g, *starts, axes=axes
    ),
    None,
)
register(
    DYNAMIC_UPDATE_SLICE,
    lambda g, update_spec, starts, axes: DYNAMIC_UPDATE_SLICE(
        g, un.zeros(update_spec.shape, g.dtype), *starts, axes=axes
    ),
    lambda g, update_spec, starts, axes: DYNAMIC_SLICE(
        g, *starts, axes=axes, sizes=update_spec.shape
    ),
    None,
)
register(
    SCATTER,
    lambda g, indices, update_spec: SCATTER(g, indices, un.zeros(update_spec.shape, g.dtype)),
    None,
    _scattered_rows,
)
