"""Sorting, and searching in what is sorted. NaN counts as larger than any number."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from unified.core.convert import TensorLike, as_operands, as_tensor
from unified.core.dtypes import FLOAT, KINDS, int64, promote
from unified.core.errors import ArgumentError, ShapeError
from unified.core.op import Op
from unified.core.sizes import as_count
from unified.core.spec import as_axis
from unified.core.tensor import Tensor
from unified.ops.elementwise import REAL
from unified.ops.indexing import gather_along, take
from unified.ops.shape import ravel


def _argsort(x: Any, *, axis: int, descending: bool) -> Any:
    return jnp.argsort(x, axis, descending=descending).astype(int64)


def _top_k(x: Any, *, k: int, axis: int) -> tuple[Any, Any]:
    keys = jnp.moveaxis(x, axis, -1)
    if KINDS[x.dtype] == FLOAT:  # XLA would put a NaN whose sign bit is set last
        keys = jnp.where(jnp.isnan(keys), jnp.nan, keys)
    values, indices = jax.lax.top_k(keys, k)
    return jnp.moveaxis(values, -1, axis), jnp.moveaxis(indices, -1, axis).astype(int64)


def _searchsorted(x: Any, values: Any, *, side: str) -> Any:
    dtype = promote(x.dtype, values.dtype)
    return jnp.searchsorted(x.astype(dtype), values.astype(dtype), side).astype(int64)


ARGSORT = Op("argsort", _argsort, kinds=REAL)
TOP_K = Op("top_k", _top_k, outputs=("values", "indices"), kinds=REAL)
SEARCHSORTED = Op("searchsorted", _searchsorted, kinds=REAL)


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


def argsort(
    x: TensorLike, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """The indices that sort `x` along `axis`. Equal elements always keep their order."""
    x, axis = (ravel(x), 0) if axis is None else (as_tensor(x), axis)
    return ARGSORT(x, axis=as_axis(axis, x.ndim), descending=bool(descending))


def sort(
    x: TensorLike, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """`x` sorted along `axis`; with None, flattened first."""
    x, axis = (ravel(x), 0) if axis is None else (as_tensor(x), axis)
    return gather_along(x, argsort(x, axis, descending=descending), as_axis(axis, x.ndim))


def top_k(x: TensorLike, k: int, /, axis: int = -1) -> TopK:
    """The `k` largest elements along `axis`, largest first, and their indices."""
    x, k = as_tensor(x), as_count(k, "top_k's k")
    axis = as_axis(axis, x.ndim)
    if k > x.shape[axis]:
        raise ShapeError(f"top_k cannot take {k} elements from axis {axis} of shape {x.shape}")
    return TopK(*TOP_K.apply(x, k=k, axis=axis))


def searchsorted(
    x1: TensorLike, x2: TensorLike, /, side: str = "left", sorter: TensorLike = None
) -> Tensor:
    """Where each element of `x2` would go in the sorted vector `x1`, or in `x1[sorter]`."""
    x1, x2 = as_operands(x1, x2)
    if side not in ("left", "right"):
        raise ArgumentError(f'side is "left" or "right", not {side!r}')
    if x1.ndim != 1:
        raise ShapeError(f"searchsorted searches a vector, not shape {x1.shape}")
    return SEARCHSORTED(x1 if sorter is None else take(x1, sorter), x2, side=side)
