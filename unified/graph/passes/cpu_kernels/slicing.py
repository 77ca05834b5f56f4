"""Ops that fill zeros in part."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.dtypes import int64
from unified.core.spec import Shape
from unified.graph.passes.cpu_kernels.alternative import LARGE, Use, alternative, is_large
from unified.ops.barrier import barrier
from unified.ops.indexing import SCATTER_ADD
from unified.ops.slicing import UNSLICE


def _unslice(x: Any, *, starts: Shape, sizes: Shape, steps: Shape, shape: Shape) -> Any:
    """A copy into zeros; XLA's own padding tests the bounds for each element."""
    return jax.lax.dynamic_update_slice(
        barrier(jnp.zeros(shape, x.dtype)), x.reshape(sizes), starts
    )


def _scatter_add(x: Any, indices: Any, *, size: int) -> Any:
    """With zeros of its own; for tables of one shape, XLA would make them once and copy them."""
    zero, indices = barrier((jnp.zeros((), x.dtype), indices))
    zeros = jnp.full((size, *x.shape[indices.ndim :]), zero)
    return zeros.at[indices.astype(int64)].add(x, mode="drop")


def _fills_large_table(use: Use) -> bool:
    x, indices = use.inputs
    return use.attrs["size"] * math.prod(x.shape[len(indices.shape) :]) >= LARGE // 2


def _pads_last_axis(use: Use) -> bool:
    attrs = use.attrs
    return is_large(use) and set(attrs["steps"]) == {1} and attrs["sizes"][-1] < attrs["shape"][-1]


ALTERNATIVES = [
    alternative(UNSLICE, _pads_last_axis, _unslice),
    alternative(SCATTER_ADD, _fills_large_table, _scatter_add),
]
