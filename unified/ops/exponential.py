"""The matrix exponential: scale down, sum a Taylor series, and square back up."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.op import Op
from unified.ops.linalg import INEXACT, product

_TERMS = {32: 12, 64: 20}  # by precision: at norm 1, the next term is below rounding
_SAFE_BITS = 24  # a norm up to 2 ** this has a fourth power in float32


def _log2_norm(a: Any) -> Any:
    return jnp.log2(jnp.abs(a).sum(-2, keepdims=True).max(-1, keepdims=True))


def _halvings(log2_norm: Any) -> Any:
    return jnp.where(jnp.isfinite(log2_norm), jnp.maximum(jnp.ceil(log2_norm), 0), 0).astype(int)


def _expm(a: Any) -> Any:
    if not a.size:
        return a

    def halved(x: Any, times: Any) -> Any:
        return x * jnp.ldexp(jnp.ones((), a.real.dtype), -times)

    first = _halvings(_log2_norm(a) - _SAFE_BITS)
    powers = [jnp.eye(a.shape[-1], dtype=a.dtype), halved(a, first)]
    for _ in range(3):
        powers.append(product(powers[-1], powers[1]))
    # Powers bound the series' tail more tightly than the norm does, and each squaring costs digits.
    second = _halvings(jnp.maximum(_log2_norm(powers[3]) / 3, _log2_norm(powers[4]) / 4))
    *low, fourth = (halved(power, k * second) for k, power in enumerate(powers))
    blocks = [
        sum(power * (1 / math.factorial(start + k)) for k, power in enumerate(low))
        for start in range(0, _TERMS[jnp.finfo(a.dtype).bits], len(low))
    ]
    series = blocks.pop()
    for block in reversed(blocks):
        series = product(series, fourth) + block
    squarings = first + second
    return jax.lax.fori_loop(
        0, squarings.max(), lambda i, x: jnp.where(i < squarings, product(x, x), x), series
    )


EXPM = Op("expm", _expm, kinds=INEXACT)
