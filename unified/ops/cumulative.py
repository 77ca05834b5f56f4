"""Running sums and products, and differences."""

from typing import Any

import jax

from unified.core.convert import TensorLike, as_tensor, beside
from unified.core.dtypes import BOOL, FLOAT, KINDS, float32, promote
from unified.core.errors import AxisError
from unified.core.op import Family, Op
from unified.core.sizes import as_count, with_size
from unified.core.spec import as_axis
from unified.core.tensor import Tensor
from unified.ops.creation import full
from unified.ops.elementwise import NUMERIC
from unified.ops.reductions import accumulable
from unified.ops.shape import broadcast_to, concat, ravel
from unified.ops.slicing import along


def _widened(x: Any) -> Any:
    """Half precision would stop counting at 256 or 2048."""
    return x.astype(promote(x.dtype, float32)) if KINDS[x.dtype] == FLOAT else x


CUMSUM = Op(
    "cumulative_sum",
    lambda x, *, axis, reverse: jax.lax.cumsum(_widened(x), axis, reverse).astype(x.dtype),
    Family.LINEAR,
    kinds=NUMERIC,
)
CUMPROD = Op(
    "cumulative_prod",
    lambda x, *, axis: jax.lax.cumprod(_widened(x), axis).astype(x.dtype),
    kinds=NUMERIC,
)


def _prepared(x: TensorLike, axis: int | None, dtype: Any, initial: Any) -> tuple[Tensor, int]:
    x = accumulable(x, dtype)
    if axis is None:
        if x.ndim > 1:
            raise AxisError(f"a running total of shape {x.shape} needs an axis")
        x, axis = ravel(x), 0
    axis = as_axis(axis, x.ndim)
    if initial is not None:
        x = concat([full(with_size(x.shape, axis, 1), initial, x.dtype), x], axis)
    return x, axis


def cumulative_sum(
    x: TensorLike, /, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Tensor:
    """The running sum along `axis`; with `include_initial`, it starts with 0."""
    x, axis = _prepared(x, axis, dtype, 0 if include_initial else None)
    return CUMSUM(x, axis=axis, reverse=False)


def cumulative_prod(
    x: TensorLike, /, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Tensor:
    """The running product along `axis`; with `include_initial`, it starts with 1."""
    x, axis = _prepared(x, axis, dtype, 1 if include_initial else None)
    return CUMPROD(x, axis=axis)


def cumsum(x: TensorLike, /, axis: int | None = None, dtype: Any = None) -> Tensor:
    """The running sum along `axis`; by default, of the flattened tensor."""
    return cumulative_sum(ravel(x) if axis is None else x, axis, dtype)


def cumprod(x: TensorLike, /, axis: int | None = None, dtype: Any = None) -> Tensor:
    """The running product along `axis`; by default, of the flattened tensor."""
    return cumulative_prod(ravel(x) if axis is None else x, axis, dtype)


def diff(
    x: TensorLike, /, n: int = 1, axis: int = -1, prepend: TensorLike = None, append: Any = None
) -> Tensor:
    """The differences between neighbours along `axis`, taken `n` times."""
    x = as_tensor(x)
    axis = as_axis(axis, x.ndim)
    if prepend is not None or append is not None:
        parts = [beside(part, x) for part in (prepend, x, append) if part is not None]
        edge = with_size(x.shape, axis, 1)
        x = concat([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    for _ in range(as_count(n, "diff's n")):
        later, earlier = along(x, axis, slice(1, None)), along(x, axis, slice(-1))
        x = later != earlier if x.spec.kind == BOOL else later - earlier
    return x
