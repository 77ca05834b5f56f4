"""Padding as a copy into zeros; XLA's own tests the bounds for each element."""

from typing import Any

import jax
import jax.numpy as jnp

from unified.core.spec import Shape
from unified.graph.passes.cpu_kernels.alternative import Use, alternative, is_large
from unified.ops.barrier import barrier
from unified.ops.slicing import UNSLICE


def _unslice(x: Any, *, starts: Shape, sizes: Shape, steps: Shape, shape: Shape) -> Any:
    return jax.lax.dynamic_update_slice(
        barrier(jnp.zeros(shape, x.dtype)), x.reshape(sizes), starts
    )


def _pads_last_axis(use: Use) -> bool:
    attrs = use.attrs
    return is_large(use) and set(attrs["steps"]) == {1} and attrs["sizes"][-1] < attrs["shape"][-1]


ALTERNATIVES = [alternative(UNSLICE, _pads_last_axis, _unslice)]
