"""A tensor's shape and dtype, without its value."""

from __future__ import annotations

import functools
import keyword
import math
import operator
import threading
import weakref
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeAlias

from unified.core import formulas
from unified.core.dtypes import KINDS, DType, as_dtype, float32
from unified.core.errors import AxisError, DTypeError, ShapeError
from unified.core.symbolic import as_integer

Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
Axes: TypeAlias = int | Iterable[int] | None

_INTEGERS, _SEQUENCES = {int}, (tuple, list)
_RESERVED = {"_", *keyword.kwlist, *formulas.FUNCTIONS}


class TensorSpec:
    """A shape and a dtype. Equal specs are one object, so they hash and compare by identity.

    In a signature, a size may be None or a name, for an unknown one, and the shape may be None.
    """

    __slots__ = ("__weakref__", "dtype", "kind", "shape")
    shape: Shape
    dtype: DType
    kind: int

    def __new__(cls, shape: ShapeLike | Iterable[Any] | None, dtype: Any = float32) -> TensorSpec:
        sizes: Any = None
        if (
            type(shape) is tuple
            and _INTEGERS.issuperset(map(type, shape))
            and min(shape, default=0) >= 0
        ):
            sizes = shape
        elif isinstance(shape, _SEQUENCES):
            sizes = tuple(
                [_as_name(n) if n is None or type(n) is str else _as_size(n, shape) for n in shape]
            )
        elif shape is not None:
            sizes = tuple([_as_size(n, shape) for n in as_shape(shape)])
        return spec_of(sizes, as_dtype(dtype))

    @property
    def is_known(self) -> bool:
        """Whether it has neither an unknown rank, nor None or a name for a size."""
        return self.shape is not None and all(isinstance(size, int) for size in self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __reduce__(self) -> tuple[Any, ...]:
        return spec_of, (self.shape, self.dtype)

    def __repr__(self) -> str:
        return f"{self.dtype}{'(...)' if self.shape is None else self.shape}"


def _as_name(name: str | None) -> str | None:
    if name is None or (name.isascii() and name.isidentifier() and name not in _RESERVED):
        return name
    raise ShapeError(f"{name!r} cannot name a size; use a word such as 'batch'")


def _as_size(size: Any, shape: Any) -> int:
    try:
        size = as_integer(size)
    except TypeError:
        raise DTypeError(f"a shape is an integer or a tuple of integers, not {shape!r}") from None
    if size < 0:
        raise ShapeError(f"shape {shape} has a negative size")
    return size


_specs: weakref.WeakValueDictionary[tuple[Shape, DType], TensorSpec] = weakref.WeakValueDictionary()
_specs_lock = threading.RLock()


@functools.lru_cache(maxsize=4096)
def spec_of(shape: Shape, dtype: DType) -> TensorSpec:
    """`TensorSpec` for a shape and dtype that need no checking."""
    spec = object.__new__(TensorSpec)
    spec.shape, spec.dtype, spec.kind = shape, dtype, KINDS[dtype]
    with _specs_lock:
        return _specs.setdefault((shape, dtype), spec)


def as_shape(shape: Any) -> Shape:
    if type(shape) is tuple and _INTEGERS.issuperset(map(type, shape)):
        return shape
    try:
        if isinstance(shape, _SEQUENCES) or getattr(shape, "shape", None):
            return tuple([n if type(n) is int else as_integer(n) for n in shape])
        return (as_integer(shape),)
    except TypeError:
        raise DTypeError(f"a shape is an integer or a tuple of integers, not {shape!r}") from None


def as_axis(axis: Any, ndim: int) -> int:
    """`axis` counted from the front."""
    if type(axis) is int and -ndim <= axis < ndim:
        return axis % ndim
    if not hasattr(axis, "__index__") or getattr(axis, "shape", ()) != ():
        raise DTypeError(f"an axis is an integer, not {getattr(axis, 'spec', axis)!r}")
    if not -ndim <= axis < ndim:
        raise AxisError(f"axis {axis} is out of range for a tensor with {ndim} axes")
    return operator.index(axis) % ndim


def as_axes(axes: Axes, ndim: int) -> tuple[int, ...]:
    """`axes` counted from the front, in the order given; None stands for all of them."""
    if axes is None:
        return tuple(range(ndim))
    if type(axes) is int or not isinstance(axes, (tuple, list, range)):
        return (as_axis(axes, ndim),)
    result = tuple([as_axis(axis, ndim) for axis in axes])
    if len(set(result)) < len(result):
        raise AxisError(f"axes {axes} name an axis twice")
    return result
