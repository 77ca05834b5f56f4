"""The immutable tensor. `unified.ops.methods` attaches its operators and NumPy's methods."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from unified.core.callers import is_loading_method
from unified.core.devices import Device, implied_device, local
from unified.core.dtypes import INTEGER, DType
from unified.core.errors import ArgumentError, DTypeError, GradientError, ShapeError
from unified.core.spec import Shape, TensorSpec
from unified.core.thread import current

next_serial = itertools.count().__next__
_Method: TypeAlias = Callable[..., "Tensor"]


class Owner(Protocol):
    """Whatever made a tensor that has no value yet."""

    def resolve(self, tensor: Tensor) -> None:
        """Give `tensor` its value, or raise the reason why it has none."""


class Tensor:
    """An immutable n-dimensional array. Make one with `un.asarray`."""

    __slots__ = ("__weakref__", "buffer", "owner", "place", "serial", "spec")
    __array_priority__ = 100

    def __init__(
        self, spec: TensorSpec, buffer: Any = None, owner: Any = None, place: Device | None = None
    ) -> None:
        if type(spec) is not TensorSpec:
            raise DTypeError("un.Tensor is only the type; make a tensor with un.asarray(values)")
        self.spec = spec
        # A JAX array, a NumPy array that nobody else holds, a Python number, or None: ask `owner`.
        self.buffer = buffer
        self.owner: Owner = owner
        self.place = place  # None if it was never put on a device
        self.serial = next_serial()  # unlike id(), never reused

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def ndim(self) -> int:
        return len(self.spec.shape)

    @property
    def size(self) -> int:
        if is_loading_method(sys._getframe(1)):
            raise DTypeError("x.size is the number of elements; use x.shape or x.shape[axis]")
        return math.prod(self.spec.shape)

    @property
    def device(self) -> Device:
        return self.place.base if self.place else implied_device()

    @property
    def itemsize(self) -> int:
        return self.spec.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.spec.nbytes

    def computed(self) -> Any:
        """The buffer, once the work that it waits for has run. No context sees this read."""
        if self.buffer is None:
            self.owner.resolve(self)
        return self.buffer

    def on_host(self) -> NDArray[Any]:
        """The value, which must not be written to. No context sees this read."""
        if self.buffer is None:
            self.owner.resolve(self)
        return np.asarray(local(self.buffer) if self.place else self.buffer, self.spec.dtype)

    def _view(self) -> NDArray[Any]:
        current.context.observe(self)
        return self.on_host()

    def numpy(self) -> NDArray[Any]:
        """A copy of the value. No gradient flows through it."""
        return self._view().copy()

    def tolist(self) -> Any:
        return self._view().tolist()

    def item(self) -> Any:
        if self.spec.shape and self.spec.size != 1:
            raise ShapeError(
                f"a tensor of shape {self.shape} is not one number; reduce it first, "
                "with sum, mean, any or all"
            )
        return self._view().item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.spec.kind != INTEGER or self.spec.shape:
            raise DTypeError(f"only an integer scalar can be an index, not {self.spec}")
        return int(self.item())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if current.context.tracks(self):
            raise GradientError(
                "NumPy would cut the gradient of this tensor, which a tape tracks; use the `un` "
                "function of the same name, or call .numpy() if no gradient should flow"
            )
        if copy is False:
            raise ArgumentError("a tensor cannot change, so NumPy gets a copy; drop copy=False")
        return np.array(self._view(), dtype)

    def __len__(self) -> int:
        if not self.spec.shape:
            raise DTypeError("a scalar tensor has no length")
        return self.spec.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __copy__(self) -> Tensor:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self.spec, self.numpy())

    def __format__(self, format_spec: str) -> str:
        return format(self.item(), format_spec) if format_spec else repr(self)

    def __repr__(self) -> str:
        name = type(self).__name__
        try:
            value = self._summary() or np.array2string(
                self._view(), separator=", ", threshold=40, prefix=f"{name}("
            )
        except Exception as error:  # a debugger must be able to show any tensor
            value = f"<no value: {error}>"
        return f"{name}({value}, shape={self.shape}, dtype={self.dtype}, device={self.device})"

    def _summary(self) -> str | None:
        if self.place is None:
            return None
        current.context.observe(self)
        return self.place.summary(self.computed())

    # Attached by unified.ops.methods.
    __add__: ClassVar[_Method]
    __radd__: ClassVar[_Method]
    __sub__: ClassVar[_Method]
    __rsub__: ClassVar[_Method]
    __mul__: ClassVar[_Method]
    __rmul__: ClassVar[_Method]
    __truediv__: ClassVar[_Method]
    __rtruediv__: ClassVar[_Method]
    __floordiv__: ClassVar[_Method]
    __rfloordiv__: ClassVar[_Method]
    __mod__: ClassVar[_Method]
    __rmod__: ClassVar[_Method]
    __pow__: ClassVar[_Method]
    __rpow__: ClassVar[_Method]
    __matmul__: ClassVar[_Method]
    __rmatmul__: ClassVar[_Method]
    __and__: ClassVar[_Method]
    __rand__: ClassVar[_Method]
    __or__: ClassVar[_Method]
    __ror__: ClassVar[_Method]
    __xor__: ClassVar[_Method]
    __rxor__: ClassVar[_Method]
    __lshift__: ClassVar[_Method]
    __rlshift__: ClassVar[_Method]
    __rshift__: ClassVar[_Method]
    __rrshift__: ClassVar[_Method]
    __neg__: ClassVar[_Method]
    __pos__: ClassVar[_Method]
    __abs__: ClassVar[_Method]
    __invert__: ClassVar[_Method]
    __lt__: ClassVar[_Method]
    __le__: ClassVar[_Method]
    __gt__: ClassVar[_Method]
    __ge__: ClassVar[_Method]
    __getitem__: ClassVar[_Method]
    __eq__: ClassVar[_Method]  # type: ignore[assignment]
    __ne__: ClassVar[_Method]  # type: ignore[assignment]
    __contains__: ClassVar[Callable[..., bool]]
    __divmod__: ClassVar[Callable[..., tuple[Tensor, Tensor]]]
    __round__: ClassVar[_Method]
    __array_namespace__: ClassVar[Callable[..., Any]]
    __dlpack__: ClassVar[Callable[..., Any]]
    __dlpack_device__: ClassVar[Callable[..., tuple[int, int]]]
    _from_nested: ClassVar[_Method]
    all: ClassVar[_Method]
    any: ClassVar[_Method]
    argmax: ClassVar[_Method]
    argmin: ClassVar[_Method]
    argsort: ClassVar[_Method]
    astype: ClassVar[_Method]
    clip: ClassVar[_Method]
    conj: ClassVar[_Method]
    copy: ClassVar[_Method]
    cumprod: ClassVar[_Method]
    cumsum: ClassVar[_Method]
    diagonal: ClassVar[_Method]
    dot: ClassVar[_Method]
    flatten: ClassVar[_Method]
    max: ClassVar[_Method]
    mean: ClassVar[_Method]
    min: ClassVar[_Method]
    prod: ClassVar[_Method]
    ravel: ClassVar[_Method]
    repeat: ClassVar[_Method]
    reshape: ClassVar[_Method]
    round: ClassVar[_Method]
    squeeze: ClassVar[_Method]
    std: ClassVar[_Method]
    sum: ClassVar[_Method]
    swapaxes: ClassVar[_Method]
    take: ClassVar[_Method]
    to_device: ClassVar[_Method]
    trace: ClassVar[_Method]
    transpose: ClassVar[_Method]
    var: ClassVar[_Method]
    nonzero: ClassVar[Callable[..., tuple[Tensor, ...]]]
    __setitem__: ClassVar[Callable[..., None]]
    at: Any
    T: Tensor
    mT: Tensor
    real: Tensor
    imag: Tensor
