"""New tensors, and changes of dtype."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from unified.core.convert import TensorLike, as_tensor, default_for, from_host
from unified.core.dtypes import COMPLEX, FLOAT, INTEGER, KINDS, DType, as_dtype, bool_
from unified.core.errors import ArgumentError, DTypeError
from unified.core.op import Attrs, Family, Op
from unified.core.spec import ShapeLike, TensorSpec
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.ops.shape import broadcast_to, stack


def _constant(*, value: bytes, spec: TensorSpec) -> Any:
    return jnp.full(spec.shape, np.frombuffer(value, spec.dtype)[0])


def _astype(x: Any, *, dtype: DType) -> Any:
    if KINDS[x.dtype] == COMPLEX and KINDS[dtype] in (INTEGER, FLOAT):
        raise DTypeError(f"a cast to {dtype} would drop the imaginary part; use un.real or un.abs")
    return x != 0 if dtype == bool_ else x.astype(dtype)


CONSTANT = Op("constant", _constant)
IOTA = Op("iota", lambda *, size, dtype: jnp.arange(size, dtype=dtype))
ASTYPE = Op("astype", _astype, Family.LINEAR)


def constant_attrs(value: Any, spec: TensorSpec) -> Attrs:
    return np.array(value, spec.dtype).tobytes(), spec  # as bytes, 0.0 is not -0.0 and NaN is NaN


def constant(value: Any, spec: TensorSpec) -> Tensor:
    """A literal in the program. A value that may change between steps belongs in `full`."""
    return current.context.execute(CONSTANT, (), constant_attrs(value, spec))[0]


def asarray(x: TensorLike, /, dtype: Any = None) -> Tensor:
    """A tensor from a number, nested lists, an array or a variable. Host data is copied."""
    dtype = None if dtype is None else as_dtype(dtype)
    if isinstance(x, list | tuple) and _holds_tensor(x):
        x = stack([asarray(item, dtype) for item in x])
    if not isinstance(x, Tensor):
        return from_host(x, dtype)
    return as_tensor(x) if dtype is None else astype(x, dtype)


def _holds_tensor(items: list[Any] | tuple[Any, ...], depth: int = 0) -> bool:
    kinds = set(map(type, items))
    if any(issubclass(kind, Tensor) for kind in kinds):
        return True
    if depth == 64 or not kinds & {list, tuple}:  # NumPy refuses anything deeper
        return False
    return any(_holds_tensor(item, depth + 1) for item in items if isinstance(item, list | tuple))


def astype(x: TensorLike, dtype: Any, /) -> Tensor:
    """`x` in another dtype."""
    x = as_tensor(x)
    return x if x.spec.dtype is dtype or x.spec.dtype == dtype else ASTYPE(x, dtype=as_dtype(dtype))


def as_floating(x: TensorLike) -> Tensor:
    """`x`, with bools and integers cast to the default float dtype."""
    x = as_tensor(x)
    return x if x.spec.kind >= FLOAT else astype(x, current.float_dtype)


def _spec(shape: ShapeLike, dtype: Any) -> TensorSpec:
    return TensorSpec(shape, current.float_dtype if dtype is None else dtype)


def zeros(shape: ShapeLike, dtype: Any = None) -> Tensor:
    """A tensor filled with 0."""
    return constant(0, _spec(shape, dtype))


def ones(shape: ShapeLike, dtype: Any = None) -> Tensor:
    """A tensor filled with 1."""
    return constant(1, _spec(shape, dtype))


def full(shape: ShapeLike, fill_value: TensorLike, dtype: Any = None) -> Tensor:
    """A tensor filled with `fill_value`."""
    return broadcast_to(asarray(fill_value, dtype), shape)


def _like(x: TensorLike, dtype: Any) -> tuple[ShapeLike, Any]:
    x = x if isinstance(x, Tensor) else as_tensor(x)
    return x.shape, x.dtype if dtype is None else dtype


def zeros_like(x: TensorLike, /, dtype: Any = None) -> Tensor:
    """Zeros with the shape and dtype of `x`."""
    return zeros(*_like(x, dtype))


def ones_like(x: TensorLike, /, dtype: Any = None) -> Tensor:
    """Ones with the shape and dtype of `x`."""
    return ones(*_like(x, dtype))


def full_like(x: TensorLike, /, fill_value: TensorLike, dtype: Any = None) -> Tensor:
    """`fill_value` with the shape and dtype of `x`."""
    shape, dtype = _like(x, dtype)
    return full(shape, fill_value, dtype)


def arange(
    start: float, /, stop: float | None = None, step: float = 1, dtype: Any = None
) -> Tensor:
    """The values from `start` up to, and not including, `stop`."""
    if step == 0:
        raise ArgumentError("arange needs a step other than 0")
    if stop is None and step == 1 and type(start) is int:
        return IOTA(
            size=max(start, 0), dtype=default_for(INTEGER) if dtype is None else as_dtype(dtype)
        )
    values = np.arange(0, start, step) if stop is None else np.arange(start, stop, step)
    return from_host(values, default_for(KINDS[values.dtype]) if dtype is None else as_dtype(dtype))


def linspace(
    start: complex, stop: complex, /, num: int, dtype: Any = None, endpoint: bool = True
) -> Tensor:
    """`num` evenly spaced values."""
    values = np.linspace(start, stop, num, endpoint=endpoint)
    return from_host(values, default_for(KINDS[values.dtype]) if dtype is None else as_dtype(dtype))


def eye(n_rows: int, n_cols: int | None = None, /, k: int = 0, dtype: Any = None) -> Tensor:
    """Ones on the `k`-th diagonal, and zeros elsewhere."""
    spec = _spec((n_rows, n_rows if n_cols is None else n_cols), dtype)
    return astype(arange(spec.shape[0])[:, None] + k == arange(spec.shape[1]), spec.dtype)
