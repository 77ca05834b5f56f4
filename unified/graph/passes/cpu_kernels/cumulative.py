"""Running totals as a loop that advances many lines at once; XLA's tree makes several passes."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.dtypes import FLOAT, KINDS, float64, promote
from unified.graph.passes.cpu_kernels.alternative import (
    Use,
    alternative,
    is_large,
    is_large_float32,
)
from unified.ops.cumulative import CUMPROD, CUMSUM

_LANES = 64  # fewer lines do not fill the vector units
_BLOCK = 256
_TRIANGLE = 64

Combine = Callable[[Any, Any], Any]


def _looped(
    combine: Combine, unit: int, x: Any, axis: int, reverse: bool, start: Any = None
) -> Any:
    def step(total: Any, line: Any) -> tuple[Any, Any]:
        total = combine(total, line)
        return total, total.astype(x.dtype)

    lines = jnp.moveaxis(x, axis, 0)
    start = jnp.full(lines.shape[1:], unit, _wide(x)) if start is None else start
    return jnp.moveaxis(jax.lax.scan(step, start, lines, reverse=reverse)[1], 0, axis)


def _wide(x: Any) -> Any:
    """A loop's rounding errors add up, so it counts in double precision."""
    return promote(x.dtype, float64) if KINDS[x.dtype] >= FLOAT else x.dtype


def _in_blocks(x: Any, length: int, unit: int) -> Any:
    padding = [*[(0, 0)] * (x.ndim - 1), (0, -x.shape[-1] % length)]
    return jnp.pad(x, padding, constant_values=unit).reshape(*x.shape[:-1], -1, length)


def _shifted(totals: Any, unit: int, reverse: bool) -> Any:
    """What each block starts from: the total up to the block before it."""
    padded = jnp.pad(totals, [*[(0, 0)] * (totals.ndim - 1), (1, 1)], constant_values=unit)
    return padded[..., 2:] if reverse else padded[..., :-2]


def _running(combine: Any, unit: int, x: Any, axis: int, reverse: bool) -> Any:
    size = x.shape[axis]
    if x.size // size >= _LANES or size <= 4 * _BLOCK:
        return _looped(combine, unit, x, axis, reverse)
    # Blocks of a long line become lines, each starting from the total of the blocks before it.
    x = jnp.moveaxis(x, axis, -1)
    blocks = _in_blocks(x, _BLOCK, unit)
    totals = _running(combine, unit, combine.reduce(blocks.astype(_wide(x)), -1), -1, reverse)
    starts = _shifted(totals, unit, reverse)
    result = _looped(combine, unit, blocks, -1, reverse, starts).reshape(*x.shape[:-1], -1)
    return jnp.moveaxis(result[..., :size], -1, axis)


def _by_products(x: Any, *, axis: int, reverse: bool) -> Any:
    """Along the last axis, the totals within each block are a product with a triangle of ones."""
    blocks, size = _in_blocks(x, _TRIANGLE, 0), x.shape[-1]
    totals = _running(jnp.add, 0, blocks.sum(-1).astype(float64), -1, reverse).astype(x.dtype)
    starts = _shifted(totals, 0, reverse)

    def finite() -> Any:
        ones = jnp.tri(_TRIANGLE, dtype=x.dtype)
        within = jnp.dot(
            blocks.reshape(-1, _TRIANGLE), ones if reverse else ones.T, precision="highest"
        )
        result = within.reshape(blocks.shape) + starts[..., None]
        return result.reshape(*x.shape[:-1], -1)[..., :size]

    # An infinity times the triangle's zeros would spoil the totals before it.
    careful = functools.partial(_running, jnp.add, 0, x, axis, reverse)
    return jax.lax.cond(jnp.isfinite(totals).all(), finite, careful)


def _has_long_rows(use: Use) -> bool:
    shape = use.inputs[0].shape
    is_last = use.attrs["axis"] == len(shape) - 1
    return is_large_float32(use) and is_last and shape[-1] >= 2 * _TRIANGLE


ALTERNATIVES = [
    alternative(CUMSUM, _has_long_rows, _by_products),
    alternative(
        CUMSUM, is_large, lambda x, *, axis, reverse: _running(jnp.add, 0, x, axis, reverse)
    ),
    alternative(CUMPROD, is_large, lambda x, *, axis: _running(jnp.multiply, 1, x, axis, False)),
]
