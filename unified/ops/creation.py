"""New tensors, and changes of dtype."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from unified.core.convert import (
    TensorLike,
    as_operands,
    as_tensor,
    beside,
    check_castable,
    default_for,
    from_host,
    holds_tensor,
    number,
)
from unified.core.dtypes import (
    FLOAT,
    INTEGER,
    KINDS,
    NUMBER_KINDS,
    DType,
    as_dtype,
    bool_,
    int64,
    promote,
    uint64,
)
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.op import Attrs, Family, Op
from unified.core.sizes import as_count
from unified.core.spec import ShapeLike, TensorSpec, as_shape
from unified.core.symbolic import Size
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.ops.shape import broadcast_to, stack
from unified.ops.transfer import created_on
from unified.ops.typeinfo import result_type


def _constant(*, value: bytes, spec: TensorSpec) -> Any:
    return jnp.full(spec.shape, np.frombuffer(value, spec.dtype)[0])


def _astype(x: Any, *, dtype: DType) -> Any:
    check_castable(x.dtype, dtype)
    return x != 0 if dtype == bool_ else x.astype(dtype)


CONSTANT = Op("constant", _constant)
IOTA = Op("iota", lambda *, size, dtype: jnp.arange(size).astype(dtype))
ASTYPE = Op("astype", _astype, Family.LINEAR)


def constant_attrs(value: Any, spec: TensorSpec) -> Attrs:
    return np.array(value, spec.dtype).tobytes(), spec  # as bytes, 0.0 is not -0.0 and NaN is NaN


def constant(value: Any, spec: TensorSpec) -> Tensor:
    """A literal in the program. A value that may change between steps belongs in `full`."""
    return current.context.execute(CONSTANT, (), constant_attrs(value, spec))[0]


def asarray(
    x: TensorLike, /, dtype: Any = None, *, device: Any = None, copy: bool | None = None
) -> Tensor:
    """A tensor from a number, nested lists, an array or a variable.

    Host data is always copied, and a tensor never needs to be; `copy=False` raises on a copy.
    """
    dtype = None if dtype is None else as_dtype(dtype)
    if copy is False and not (isinstance(x, Tensor) and (dtype is None or dtype == x.dtype)):
        raise ArgumentError("copy=False needs a tensor that has the wanted dtype already")
    if isinstance(x, Tensor):
        return astype(x, x.spec.dtype if dtype is None else dtype, device=device)
    if type(x) is np.ndarray or not isinstance(x, list | tuple) or not holds_tensor(x):
        return created_on(from_host(x, dtype), device)
    dtype = result_type(*_leaves(x)) if dtype is None else dtype
    return stack([asarray(item, dtype, device=device) for item in x])


def _leaves(x: Any) -> list[Any]:
    if isinstance(x, list | tuple):
        return [leaf for item in x for leaf in _leaves(item)]
    return [x if type(x) in NUMBER_KINDS or isinstance(x, Tensor) else as_tensor(x)]


def copy(x: TensorLike, /) -> Tensor:
    """The value that `x` has now."""
    return as_tensor(x)


def astype(x: TensorLike, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Tensor:
    """`x` in another dtype. No tensor can change, so `copy` makes no difference."""
    x = as_tensor(x) if device is None else created_on(as_tensor(x), device)
    if x.spec.dtype is dtype:
        return x
    dtype = as_dtype(dtype)
    return x if x.spec.dtype == dtype else ASTYPE(x, dtype=dtype)


def as_floating(x: TensorLike) -> Tensor:
    """`x`, with bools and integers cast to the default float dtype."""
    x = as_tensor(x)
    return x if x.spec.kind >= FLOAT else astype(x, current.float_dtype)


def conformed(value: TensorLike, like: Tensor, complaint: Callable[[TensorSpec], str]) -> Tensor:
    """`value` in the dtype of `like`. It must have its shape, and be of no higher kind."""
    x = beside(value, like)
    if x.shape != like.shape:
        raise ShapeError(complaint(x.spec))
    if x.spec.kind > like.spec.kind:
        raise DTypeError(complaint(x.spec))
    return astype(x, like.dtype)


def _spec(shape: ShapeLike, dtype: Any) -> TensorSpec:
    return TensorSpec(as_shape(shape), current.float_dtype if dtype is None else dtype)


def zeros(shape: ShapeLike, dtype: Any = None, *, device: Any = None) -> Tensor:
    """A tensor filled with 0."""
    return created_on(constant(0, _spec(shape, dtype)), device)


def ones(shape: ShapeLike, dtype: Any = None, *, device: Any = None) -> Tensor:
    """A tensor filled with 1."""
    return created_on(constant(1, _spec(shape, dtype)), device)


def full(
    shape: ShapeLike, fill_value: TensorLike, dtype: Any = None, *, device: Any = None
) -> Tensor:
    """A tensor filled with `fill_value`."""
    return broadcast_to(asarray(fill_value, dtype, device=device), shape)


def _like(x: TensorLike, dtype: Any, device: Any) -> tuple[ShapeLike, Any, Any]:
    x = x if isinstance(x, Tensor) else as_tensor(x)
    return x.shape, x.dtype if dtype is None else dtype, x.place if device is None else device


def zeros_like(x: TensorLike, /, dtype: Any = None, *, device: Any = None) -> Tensor:
    """Zeros with the shape and dtype of `x`."""
    shape, dtype, device = _like(x, dtype, device)
    return zeros(shape, dtype, device=device)


def ones_like(x: TensorLike, /, dtype: Any = None, *, device: Any = None) -> Tensor:
    """Ones with the shape and dtype of `x`."""
    shape, dtype, device = _like(x, dtype, device)
    return ones(shape, dtype, device=device)


def full_like(
    x: TensorLike, /, fill_value: TensorLike, dtype: Any = None, *, device: Any = None
) -> Tensor:
    """`fill_value` with the shape and dtype of `x`."""
    shape, dtype, device = _like(x, dtype, device)
    return full(shape, fill_value, dtype, device=device)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    dtype: Any = None,
    *,
    device: Any = None,
) -> Tensor:
    """The values from `start` up to, and not including, `stop`."""
    return created_on(_arange(start, stop, step, dtype), device)


def _arange(start: float, stop: float | None, step: float, dtype: Any) -> Tensor:
    bounds = [_real_number(x) for x in ((0, start, step) if stop is None else (start, stop, step))]
    if bounds[2] == 0:
        raise ArgumentError("arange needs a step other than 0")
    if Size in map(type, bounds):
        size = max(-((bounds[0] - bounds[1]) // bounds[2]), 0)
        steps = IOTA(size=size, dtype=int64) * bounds[2] + bounds[0]
        return steps if dtype is None else astype(steps, dtype)
    if float in map(type, bounds):
        return from_host(
            np.arange(*bounds), default_for(FLOAT) if dtype is None else as_dtype(dtype)
        )
    values, dtype = range(*bounds), default_for(INTEGER) if dtype is None else as_dtype(dtype)
    if values:
        number(values[0], dtype), number(values[-1], dtype)  # these raise if they do not fit
    if (values.start, values.step) == (0, 1):
        return IOTA(size=len(values), dtype=dtype)
    # In 64 bits that wrap around, which is exact for any integers that fit.
    wrapped = np.arange(len(values), dtype=uint64) * (values.step % 2**64) + values.start % 2**64
    return from_host(wrapped if dtype == uint64 else wrapped.view(int64), dtype)


def _real_number(x: Any) -> Any:
    x = x.item() if hasattr(x, "item") else x
    if not isinstance(x, int | float):
        raise DTypeError(f"arange takes real numbers, not {x!r}")
    if isinstance(x, float) and not math.isfinite(x):
        raise ArgumentError(f"arange takes finite numbers, not {x}")
    return x


def linspace(
    start: TensorLike,
    stop: TensorLike,
    /,
    num: int = 50,
    dtype: Any = None,
    endpoint: bool = True,
    *,
    device: Any = None,
) -> Tensor:
    """`num` evenly spaced values. Ends that are tensors get gradients."""
    num = as_count(num, "linspace's num")
    if isinstance(start, Tensor) or isinstance(stop, Tensor):
        start, stop = map(as_floating, as_operands(start, stop))
        way = np.linspace(0, 1, num, endpoint).reshape(num, *[1] * max(start.ndim, stop.ndim))
        own = promote(start.dtype, stop.dtype)
        return asarray(
            start * from_host(1 - way, own) + stop * from_host(way, own), dtype, device=device
        )
    values = np.linspace(start, stop, num, endpoint)
    return asarray(
        values, default_for(KINDS[values.dtype]) if dtype is None else dtype, device=device
    )


def eye(
    n_rows: int, n_cols: int | None = None, /, k: int = 0, dtype: Any = None, *, device: Any = None
) -> Tensor:
    """Ones on the `k`-th diagonal, and zeros elsewhere."""
    spec = _spec((n_rows, n_rows if n_cols is None else n_cols), dtype)
    return astype(
        arange(spec.shape[0])[:, None] + k == arange(spec.shape[1]), spec.dtype, device=device
    )
