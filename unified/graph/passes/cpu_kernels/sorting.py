"""XLA sorts one array of integers quickly, and anything else through a call for each comparison."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.dtypes import FLOAT, KINDS, float32, int32, int64
from unified.graph.passes.cpu_kernels.alternative import Use, across_cores, alternative, is_large
from unified.ops.sorting import ARGSORT, TOP_K

_INDEX_BITS = 31


def _ordered_integers(x: Any) -> Any:
    """Integers of at most 33 bits, in the order of `x`: the zeros are equal, and NaN is last."""
    if KINDS[x.dtype] != FLOAT:
        return x.astype(int64)
    x = x.astype(float32)
    size = jax.lax.bitcast_convert_type(jnp.abs(x), int32)
    signed = jnp.where(x == 0, 0, jnp.where(x < 0, -size, size))
    return jnp.where(jnp.isnan(x), jnp.iinfo(int32).max, signed).astype(int64)


def _argsort(x: Any, *, axis: int, descending: bool) -> Any:
    """Each key and its position are one integer, so ties keep their order by themselves."""
    keys = _ordered_integers(jnp.moveaxis(x, axis, -1))
    packed = ((-keys if descending else keys) << _INDEX_BITS) | jnp.arange(keys.shape[-1])
    packed = across_cores(functools.partial(jax.lax.sort, is_stable=False), packed, x.ndim - 1)
    return jnp.moveaxis(packed & (2**_INDEX_BITS - 1), -1, axis)


def _top_k(x: Any, *, k: int, axis: int) -> Any:
    return across_cores(functools.partial(TOP_K.kernel, k=k, axis=axis), x, axis)


def _fits(use: Use) -> bool:
    x = use.inputs[0]
    return x.dtype.itemsize <= 4 and x.shape[use.attrs["axis"]] <= 2**_INDEX_BITS


ALTERNATIVES = [alternative(ARGSORT, _fits, _argsort), alternative(TOP_K, is_large, _top_k)]
