"""Variables, the only mutable state."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from unified.core.context import PYTHON_EFFECT, VARIABLE_CREATED
from unified.core.convert import (
    TensorLike,
    as_tensor,
    beside,
    from_host,
    holds_tensor,
    to_own_memory,
)
from unified.core.devices import Device, as_place
from unified.core.dtypes import FLOAT, as_dtype
from unified.core.errors import DTypeError, ShapeError
from unified.core.op import Op
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.thread import current

# What a variable stores is a new tensor, so no gradient crosses an assignment.
ASSIGN = Op("assign", lambda x, *, spec: jnp.broadcast_to(x.astype(spec.dtype), spec.shape))


class Variable(Tensor):
    """A tensor whose value can be replaced. Tapes watch the trainable ones by themselves."""

    __slots__ = ("trainable", "value")

    def __init__(self, value: TensorLike, trainable: bool = True, dtype: Any = None) -> None:
        if hasattr(current, "context"):  # not yet, for the default generator's state
            current.context.notify(VARIABLE_CREATED, self)
        dtype = None if dtype is None else as_dtype(dtype)
        tensor = as_tensor(value) if holds_tensor([value]) else from_host(value, dtype)
        if dtype is not None and dtype != tensor.dtype:
            tensor = ASSIGN(tensor, spec=TensorSpec(tensor.shape, dtype))
        super().__init__(tensor.spec, None)
        # Computed now, so that a script's first step is the same program as its second.
        if place := tensor.place or current.device:
            self.value = Tensor(tensor.spec, place.put(tensor.computed(), self.spec), None, place)
            self.place = place
        else:
            self.value = Tensor(tensor.spec, to_own_memory(tensor.computed()))
        self.trainable = trainable and tensor.spec.kind >= FLOAT

    def move(self, device: Any) -> Self:
        """Keep this variable on `device` from now on. `to_device` gives a tensor instead."""
        place = as_place(device)
        if place != self.place:
            current.context.notify(PYTHON_EFFECT, "moves a variable to another device")
            value = Tensor(self.spec, self.computed(), None, self.place)
            current.context.sync()
            self.place = place
            current.context.write((self,), (value,))
            Device.moves += 1
        return self

    def computed(self) -> Any:
        return self.value.computed()

    def on_host(self) -> NDArray[Any]:
        return self.value.on_host()

    def _view(self) -> NDArray[Any]:
        return as_tensor(self)._view()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return as_tensor(self).__array__(dtype, copy)

    def assign(self, value: TensorLike) -> Self:
        """Replace the value with one of the same shape, or fill it with a scalar."""
        current.context.write((self,), (self.fitted(value),))
        return self

    def fitted(self, value: TensorLike, exact_shape: bool = False) -> Tensor:
        """`value` as a new tensor with this variable's spec."""
        tensor = beside(value, self)
        if tensor.shape != self.shape and (tensor.shape or exact_shape):
            raise ShapeError(f"cannot assign shape {tensor.shape} to a variable of {self.spec}")
        if tensor.spec.kind > self.spec.kind:
            raise DTypeError(f"cannot assign {tensor.spec} to a variable of {self.spec}")
        if isinstance(value, Tensor) or tensor.shape != self.shape or holds_tensor([value]):
            return ASSIGN(tensor, spec=self.spec)
        if tensor.spec is not self.spec:
            tensor = from_host(np.asarray(value), self.dtype)
        return Tensor(self.spec, to_own_memory(tensor.buffer))

    # Attached by unified.ops.methods, like the other augmented assignments.
    __iadd__: ClassVar[Callable[..., Any]]
    __isub__: ClassVar[Callable[..., Any]]
    __imul__: ClassVar[Callable[..., Any]]
    __itruediv__: ClassVar[Callable[..., Any]]

    def __copy__(self) -> Self:
        return type(self)(self, self.trainable)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.numpy(), self.trainable)


class SharedVariable(Variable):
    """One that threads take turns to advance, such as the position of a random stream."""

    __slots__ = ()
    lock = threading.RLock()  # taken before any queue's


NO_TURN = contextlib.nullcontext()


def turn_for(variables: Iterable[Tensor], effects: bool) -> contextlib.AbstractContextManager[Any]:
    """What to hold from reading these until writing them. An effect may wait for another thread."""
    shared = SharedVariable in map(type, variables)
    return SharedVariable.lock if shared and not effects else NO_TURN
