"""The p-norm as an op of its own, so that it neither overflows nor has a NaN gradient at 0."""

from typing import Any

import jax.numpy as jnp

from unified.core.op import Op
from unified.ops.linalg import INEXACT

_SAFE = 1e9  # from the inverse of this up to it, squares can be summed in float32


def _norm(x: Any, *, axes: tuple[int, ...], power: float) -> Any:
    sizes, tiny = jnp.abs(x), jnp.finfo(x.dtype).tiny
    if power > 0:
        scale = sizes.max(axes, keepdims=True, initial=0)
    else:
        scale = sizes.min(axes, keepdims=True, initial=jnp.inf)
    scale = jnp.clip(scale, tiny, 1 / tiny)
    if power != 2:
        return scale * ((sizes / scale) ** power).sum(axes, keepdims=True) ** (1 / power)
    scale = jnp.where((scale > 1 / _SAFE) & (scale < _SAFE), 1, scale)  # so that 5, 12 gives 13
    # Without the maximum, XLA would square a constant scale first, and that overflows.
    scaled = jnp.maximum(sizes * (1 / scale), 0)
    return scale * jnp.sqrt(jnp.square(scaled).sum(axes, keepdims=True))


NORM = Op("norm", _norm, kinds=INEXACT)
