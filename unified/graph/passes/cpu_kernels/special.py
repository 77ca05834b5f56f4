"""The gamma family in float32: a few steps up by the recurrence, then Stirling's series.

Arguments below one half are reflected to 1 - x.
"""

import math
from typing import Any

import jax.numpy as jnp

from unified.core.dtypes import float32, float64
from unified.graph.passes.cpu_kernels.alternative import alternative, is_large_float32
from unified.graph.passes.cpu_kernels.elementary import in_float64, log, polynomial, sin_pi
from unified.ops.special import POLYGAMMA

_STEPS = 6
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730}


def _lgamma(x: Any) -> Any:
    reflected = x < 0.5
    z = jnp.where(reflected, 1 - x, x)
    skipped = math.prod(z + step for step in range(_STEPS))
    skipped *= jnp.where(reflected, math.pi / abs(sin_pi(x)), 1)
    z += _STEPS
    tail = polynomial(1 / z**2, [b / (n * (n - 1)) for n, b in _BERNOULLI.items()]) / z
    result = (z - 0.5) * log(z) - z + math.log(2 * math.pi) / 2 + tail - log(skipped)
    result = jnp.where((x == 1) | (x == 2), 0, jnp.where(reflected, -result, result))
    return jnp.where(reflected & (x == jnp.floor(x)) | (x == math.inf), math.inf, result)


def _trigamma(x: Any, *, order: int) -> Any:
    x = x.astype(float64)
    reflected = x < 0.5
    z = jnp.where(reflected, 1 - x, x)
    inverse = 1 / (z + _STEPS)
    result = inverse + inverse**2 / 2 + inverse**3 * polynomial(inverse**2, [*_BERNOULLI.values()])
    result += sum(1 / (z + step) ** 2 for step in range(_STEPS))
    return jnp.where(reflected, (math.pi / sin_pi(x)) ** 2 - result, result).astype(float32)


ALTERNATIVES = [
    in_float64("lgamma", _lgamma),
    alternative(
        POLYGAMMA, lambda use: is_large_float32(use) and use.attrs["order"] == 1, _trigamma
    ),
]
