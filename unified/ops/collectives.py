"""Ops across the devices of `ParallelDevice.map`, each the other's transpose.

The map replaces them by plain ops, so their kernels serve only to give shapes.
"""

import jax.numpy as jnp

from unified.core.op import Family, Op

ALL_GATHER = Op(
    "all_gather", lambda x, *, count: jnp.broadcast_to(x, (count, *x.shape)), Family.LINEAR
)
# Device i gets the sum of every device's row i.
REDUCE_SCATTER = Op("reduce_scatter", lambda x, *, count: x[0] * count, Family.LINEAR)
