"""Rules for slices and gathers. Each op and the one that undoes it are each other's gradient."""

from gradients.registry import not_differentiable, register
from unified.ops.indexing import GATHER, SCATTER_ADD
from unified.ops.slicing import SLICE, UNSLICE

not_differentiable("flat_index", "flat_index_along")

register(
    SLICE,
    lambda g, x_spec, starts, sizes, steps: UNSLICE(
        g, starts=starts, sizes=sizes, steps=steps, shape=x_spec.shape
    ),
)
register(
    UNSLICE,
    lambda g, x_spec, starts, sizes, steps: SLICE(
        g, starts=starts, sizes=sizes, steps=steps, shape=x_spec.shape
    ),
)
register(GATHER, lambda g, x_spec, indices: SCATTER_ADD(g, indices, size=x_spec.shape[0]), None)
register(SCATTER_ADD, lambda g, indices: GATHER(g, indices), None)
