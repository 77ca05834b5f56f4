"""A tensor's shape and dtype, without its value."""

from __future__ import annotations

import functools
import math
import operator
import threading
import weakref
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeAlias

from unified.core.dtypes import KINDS, DType, as_dtype, float32
from unified.core.errors import AxisError, DTypeError, ShapeError

Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
Axes: TypeAlias = int | Iterable[int] | None


class TensorSpec:
    """A shape and a dtype. Equal specs are one object, so they hash and compare by identity."""

    __slots__ = ("__weakref__", "dtype", "kind", "shape")
    shape: Shape
    dtype: DType
    kind: int

    def __new__(cls, shape: ShapeLike, dtype: Any = float32) -> TensorSpec:
        sizes = as_shape(shape)
        if any(size < 0 for size in sizes):
            raise ShapeError(f"shape {sizes} has a negative size")
        return spec_of(sizes, as_dtype(dtype))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __reduce__(self) -> tuple[Any, ...]:
        return spec_of, (self.shape, self.dtype)

    def __repr__(self) -> str:
        return f"{self.dtype}{self.shape}"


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
    try:
        if isinstance(shape, tuple | list) or getattr(shape, "shape", None):
            return tuple(map(operator.index, shape))
        return (operator.index(shape),)
    except TypeError:
        raise DTypeError(f"a shape is an integer or a tuple of integers, not {shape!r}") from None


def as_axis(axis: Any, ndim: int) -> int:
    """`axis` counted from the front."""
    if not hasattr(axis, "__index__"):
        raise DTypeError(f"an axis is an integer, not {axis!r}")
    if not -ndim <= axis < ndim:
        raise AxisError(f"axis {axis} is out of range for a tensor with {ndim} axes")
    return operator.index(axis) % ndim


def as_axes(axes: Axes, ndim: int) -> tuple[int, ...]:
    """`axes` counted from the front, in the order given; None stands for all of them."""
    if axes is None:
        return tuple(range(ndim))
    if not isinstance(axes, tuple | list | range):
        return (as_axis(axes, ndim),)
    result = tuple([as_axis(axis, ndim) for axis in axes])
    if len(set(result)) < len(result):
        raise AxisError(f"axes {axes} name an axis twice")
    return result
