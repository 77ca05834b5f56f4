"""From Python numbers, lists and other libraries' arrays to tensors."""

import gc
from typing import Any, TypeAlias

import jax
import jax.dlpack
import numpy as np
from numpy.typing import NDArray

from unified.core import dtypes
from unified.core.devices import copy_to, implied_device
from unified.core.dtypes import COMPLEX, FLOAT, INTEGER, KINDS, NUMBER_KINDS, DType
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.interrupts import uninterrupted
from unified.core.spec import TensorSpec, spec_of
from unified.core.symbolic import FORMULAS
from unified.core.tensor import Tensor
from unified.core.thread import current

TensorLike: TypeAlias = Any  # a tensor, variable, Python number, nested list or foreign array

SMALL_BYTES = 16384  # below this, a launch copies an array faster than we can align it
_WORTH_OWNING = 1 << 18  # bytes
_ALIGNMENT = 64  # XLA uses aligned host memory in place
_PYTHON_TYPES = (bool, int, float, complex)
_NUMBERS, _SEQUENCES = (*_PYTHON_TYPES, np.generic), (list, tuple)  # a union is built on each use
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
    if isinstance(x, _SEQUENCES) and holds_tensor(x):
        return Tensor._from_nested(x)
    return from_host(x)


def holds_tensor(items: list[Any] | tuple[Any, ...], depth: int = 0) -> bool:
    kinds = set(map(type, items))
    if any(issubclass(kind, Tensor) for kind in kinds):
        return True
    if depth == 64 or not kinds & {list, tuple}:  # NumPy refuses anything deeper
        return False
    return any(holds_tensor(item, depth + 1) for item in items if isinstance(item, list | tuple))


def as_operands(x: TensorLike, y: TensorLike) -> tuple[Tensor, Tensor]:
    """Both as tensors; a number takes the other's dtype unless it is of a higher kind."""
    if type(x) is Tensor:
        return x, beside(y, x)
    if isinstance(y, _NUMBERS):
        x = as_tensor(x)
        return x, beside(y, x)
    y = as_tensor(y)
    return beside(x, y), y


def beside(x: TensorLike, other: Tensor) -> Tensor:
    """`x` as an operand next to `other`."""
    if type(x) is float and other.spec.kind == FLOAT:  # as below, in a third of the time
        return Tensor(_SCALAR_SPECS[other.spec.dtype], x)
    kind = NUMBER_KINDS.get(type(x))
    if kind is None:
        if isinstance(x, np.generic) and x.dtype in KINDS:
            return beside(x.item(), other)  # so that `scores / np.sqrt(width)` stays float32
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
    if (type(value) is float and spec.kind == FLOAT) or type(value) in FORMULAS:
        return Tensor(spec, value)
    try:
        value = _PYTHON_TYPES[spec.kind](value)
    except (TypeError, ValueError, OverflowError):
        raise ArgumentError(f"{value} does not fit in {dtype}") from None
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
            spec = spec_of(x.shape, dtypes.as_dtype(x.dtype))  # a copy: its owner may delete it
            if isinstance(x, jax.core.Tracer):
                return Tensor(spec, x)
            return Tensor(spec, copy_to(x, spec, implied_device().everywhere))
        x, dtype = _as_array(x, dtype)
    if dtype is None:
        dtype = x.dtype if x.dtype in KINDS else _native_dtype(x)
    return Tensor(spec_of(x.shape, dtype), _private_copy(x, dtype))


def _as_array(x: Any, dtype: DType | None) -> tuple[NDArray[Any], DType | None]:
    if isinstance(x, np.ma.MaskedArray):
        raise DTypeError("a tensor has no mask; pass the masked array's .filled(value)")
    if not isinstance(x, list | tuple | range):
        return _foreign_array(x), dtype
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise ShapeError(f"ragged lists cannot be a tensor: {error}") from None
    kind = KINDS.get(array.dtype)
    if array.dtype.kind in "ufO" and _beyond_int64(x, array):
        kind = INTEGER
    if kind is None or (dtype is None and _holds_arrays(x)):
        return array, dtype
    dtype = default_for(kind) if dtype is None else dtype
    if array.dtype == dtype or (KINDS[dtype] != INTEGER and array.dtype != object):
        return array, dtype
    check_castable(array.dtype, dtype)
    try:
        return np.asarray(x, dtype), dtype  # exact, where a detour through floats is not
    except (OverflowError, ValueError) as error:
        raise ArgumentError(f"the list does not fit in {dtype}: {error}") from None


def _beyond_int64(x: Any, array: NDArray[Any]) -> bool:
    """Whether NumPy chose its dtype only because some of these Python integers are huge."""
    if not array.size or (array.dtype != object and not float(array.max()) >= 2**63):
        return False
    return all(type(item) is int for item in np.asarray(x, object).flat)


def _foreign_array(x: Any) -> NDArray[Any]:
    try:
        return np.asarray(x)
    except TypeError:
        if not hasattr(x, "__dlpack__"):
            raise
    with jax.enable_x64(True):  # PyTorch's bfloat16, or memory on an accelerator
        return np.asarray(jax.dlpack.from_dlpack(x))


def _holds_arrays(x: Any) -> bool:
    while isinstance(x, list | tuple) and x:
        x = x[0]
    return hasattr(x, "dtype")


def check_castable(source: DType, target: DType) -> None:
    if source.kind == "c" and KINDS[target] in (INTEGER, FLOAT):
        raise DTypeError(f"a cast to {target} would drop the imaginary part; use un.real or un.abs")


def _native_dtype(x: NDArray[Any]) -> DType:
    if x.dtype.kind in "OSUT":
        what = "strings" if x.dtype.kind != "O" else "an object array"
        if x.dtype.kind == "O" and not x.shape:
            what = repr(type(x.item()).__name__)
        raise DTypeError(f"a tensor holds bools or numbers, and cannot be made from {what}")
    return dtypes.as_dtype(x.dtype)


def _private_copy(x: NDArray[Any], dtype: DType) -> Any:
    if x.dtype != dtype:
        check_castable(_native_dtype(x), dtype)
    if x.size * dtype.itemsize <= SMALL_BYTES:
        return x.astype(dtype, order="C")
    copy = aligned_empty(spec_of(x.shape, dtype))
    copy[...] = x
    return copy


def aligned_empty(spec: TensorSpec) -> NDArray[Any]:
    """Host memory that XLA can use in place."""
    memory = np.empty(spec.nbytes + _ALIGNMENT, np.uint8)
    return np.ndarray(spec.shape, spec.dtype, memory, -memory.ctypes.data % _ALIGNMENT)


def to_device_memory(buffer: Any) -> Any:
    """A NumPy buffer as a JAX array, for values that many launches will read."""
    if type(buffer) is not np.ndarray or buffer.size == 1:  # so importing starts no backend
        return buffer
    return device_put(buffer)


def to_own_memory(buffer: Any) -> Any:
    """The same for a variable. On a CPU, XLA uses NumPy's memory in place but cannot update it
    there, so the first step would hold the weights and the optimizer's state twice.
    """
    if type(buffer) is not np.ndarray or buffer.nbytes < _WORTH_OWNING:
        return to_device_memory(buffer)
    array = device_put(device_put(buffer), may_alias=False).block_until_ready()
    gc.collect(0)  # JAX lets go of the host memory of dead arrays at a collection
    return array


@uninterrupted
def device_put(array: Any, may_alias: bool | None = None) -> jax.Array:
    with jax.enable_x64(True):
        return jax.device_put(array, may_alias=may_alias)
