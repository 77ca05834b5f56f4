"""From Python numbers, lists and other libraries' arrays to tensors."""

from typing import Any, TypeAlias

import jax
import numpy as np
from numpy.typing import NDArray

from unified.core import dtypes
from unified.core.dtypes import BOOL, COMPLEX, FLOAT, INTEGER, KINDS, NUMBER_KINDS, DType
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.spec import spec_of
from unified.core.tensor import Tensor
from unified.core.thread import current

TensorLike: TypeAlias = Any  # a tensor, variable, Python number, nested list or foreign array

_SMALL_BYTES = 16384  # below this, a launch copies an array faster than we can align it
_ALIGNMENT = 64  # XLA uses aligned host memory in place
_PYTHON_TYPES = (bool, int, float, complex)
_SCALAR_SPECS = {dtype: spec_of((), dtype) for dtype in KINDS}
_INTEGER_RANGES = {
    dtype: range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
    for dtype, kind in KINDS.items()
    if kind == INTEGER
}


def as_tensor(x: TensorLike) -> Tensor:
    """`x` itself, a variable's current value, or a copy of host data."""
    if type(x) is Tensor:
        return x
    if isinstance(x, Tensor):
        return current.context.read((x,))[0]  # type: ignore[arg-type]
    return from_host(x)


def as_operands(x: TensorLike, y: TensorLike) -> tuple[Tensor, Tensor]:
    """Both as tensors; a number takes the other's dtype unless it is of a higher kind."""
    if isinstance(y, int | float | complex | np.generic):
        x = as_tensor(x)
        return x, beside(y, x)
    y = as_tensor(y)
    return beside(x, y), y


def beside(x: TensorLike, other: Tensor) -> Tensor:
    """`x` as an operand next to `other`."""
    if isinstance(x, np.generic) and x.dtype in KINDS:
        x = x.item()  # so that `scores / np.sqrt(width)` stays float32
    kind = NUMBER_KINDS.get(type(x))
    if kind is None:
        return as_tensor(x)
    if kind <= other.spec.kind:
        return number(x, other.spec.dtype)
    return number(x, dtype_beside(kind, other.spec.dtype))


def dtype_beside(kind: int, dtype: DType) -> DType:
    """The dtype of a Python number of this kind, next to a tensor of `dtype`."""
    if kind <= KINDS[dtype]:
        return dtype
    return dtypes.promote(dtype, dtypes.complex64) if KINDS[dtype] == FLOAT else default_for(kind)


def default_for(kind: int) -> DType:
    if kind == COMPLEX:
        return dtypes.promote(current.float_dtype, dtypes.complex64)
    return (dtypes.bool_, dtypes.int64, current.float_dtype)[kind]


def number(value: Any, dtype: DType) -> Tensor:
    """A scalar that stays a Python number until it is launched."""
    spec = _SCALAR_SPECS[dtype]
    value = _PYTHON_TYPES[spec.kind](value)
    if spec.kind == INTEGER and value not in _INTEGER_RANGES[dtype]:
        raise ArgumentError(f"{value} does not fit in {dtype}")
    return Tensor(spec, value)


def from_host(x: Any, dtype: DType | None = None) -> Tensor:
    """A tensor holding what `x` holds now, whatever happens to `x` later."""
    kind = NUMBER_KINDS.get(type(x))
    if kind is not None:
        return number(x, default_for(kind) if dtype is None else dtype)
    if type(x) is not np.ndarray:
        if isinstance(x, jax.Array) and (dtype is None or dtype == x.dtype):
            with jax.enable_x64(True):  # a copy, since its owner may donate or delete it
                return Tensor(
                    spec_of(x.shape, dtypes.as_dtype(x.dtype)), jax.numpy.array(x, x.dtype)
                )
        x, dtype = _as_array(x, dtype)
    if dtype is None:
        dtype = x.dtype if x.dtype in KINDS else _native_dtype(x)
    return Tensor(spec_of(x.shape, dtype), _private_copy(x, dtype))


def _as_array(x: Any, dtype: DType | None) -> tuple[NDArray[Any], DType | None]:
    if isinstance(x, np.ma.MaskedArray):
        raise DTypeError("a tensor has no mask; pass the masked array's .filled(value)")
    if not isinstance(x, list | tuple | range):
        return np.asarray(x), dtype
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise ShapeError(f"ragged lists cannot be a tensor: {error}") from None
    kind = KINDS.get(array.dtype, BOOL)
    if dtype is not None and KINDS[dtype] == INTEGER and array.dtype != object:
        try:
            return np.asarray(x, dtype), dtype  # exact, where a detour through floats is not
        except OverflowError as error:
            raise ArgumentError(str(error)) from None
    if dtype is None and kind >= FLOAT and not _holds_arrays(x):
        dtype = default_for(kind)
    return array, dtype


def _holds_arrays(x: Any) -> bool:
    while isinstance(x, list | tuple) and x:
        x = x[0]
    return hasattr(x, "dtype")


def _native_dtype(x: NDArray[Any]) -> DType:
    if x.dtype.kind in "OSUT":
        what = "strings" if x.dtype.kind != "O" else "an object array"
        if x.dtype.kind == "O" and not x.shape:
            what = repr(type(x.item()).__name__)
        raise DTypeError(f"a tensor holds bools or numbers, and cannot be made from {what}")
    return dtypes.as_dtype(x.dtype)


def _private_copy(x: NDArray[Any], dtype: DType) -> Any:
    if x.dtype != dtype:
        _native_dtype(x)
    nbytes = x.size * dtype.itemsize
    if nbytes <= _SMALL_BYTES:
        return x.astype(dtype, order="C")
    memory = np.empty(nbytes + _ALIGNMENT, np.uint8)
    copy = np.ndarray(x.shape, dtype, memory, -memory.ctypes.data % _ALIGNMENT)
    copy[...] = x
    return copy if jax.default_backend() == "cpu" else to_device_memory(copy)


def to_device_memory(buffer: Any) -> Any:
    """A NumPy buffer as a JAX array, for values that many launches will read."""
    if type(buffer) is not np.ndarray or buffer.size == 1:  # so importing starts no backend
        return buffer
    with jax.enable_x64(True):
        return jax.device_put(buffer)
