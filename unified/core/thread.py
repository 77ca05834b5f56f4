"""What each thread has of its own: its innermost context, its dtypes and its default device."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from unified.core.dtypes import FLOAT, KINDS, DType, as_dtype, bfloat16, float16, float32
from unified.core.errors import DTypeError

if TYPE_CHECKING:
    from unified.core.context import AbstractContext
    from unified.core.devices import Device


class ThreadState(threading.local):
    default_context: ClassVar[Callable[[], AbstractContext] | None] = None

    def __init__(self) -> None:
        self.float_dtype: DType = float32
        self.autocast: DType | None = None
        self.device: Device | None = None
        self.outer_devices: list[Device | None] = []
        if ThreadState.default_context:
            self.context: AbstractContext = ThreadState.default_context()

    def modes(self) -> tuple[Any, ...]:
        """The settings that change which ops the same Python code runs; part of a trace's key."""
        return (self.float_dtype, self.autocast)


current = ThreadState()


def install_default_context(factory: Callable[[], AbstractContext]) -> None:
    ThreadState.default_context = factory
    current.context = factory()


@contextlib.contextmanager
def default_dtype(dtype: Any) -> Iterator[None]:
    """Inside the block, Python floats, new layers and random draws get this dtype."""
    dtype = as_dtype(dtype)
    if KINDS[dtype] != FLOAT:
        raise DTypeError(f"the default dtype must be floating-point, not {dtype}")
    with in_modes((dtype, current.autocast)):
        yield


@contextlib.contextmanager
def autocast(dtype: Any = bfloat16, enabled: bool = True) -> Iterator[None]:
    """Inside the block, float32 matrix products and convolutions are computed in `dtype`.

    Their results are float32 again, so every tensor has the dtype that it would have outside. Their
    gradients are computed in `dtype` too, wherever they are asked for. With float16, use an
    `optim.LossScaler`. `enabled=False` gives full precision, also inside another such block.
    """
    if isinstance(dtype, str) and dtype.startswith(("cpu", "cuda", "gpu")):
        raise DTypeError("autocast takes a dtype and no device, as in un.autocast(un.bfloat16)")
    dtype = as_dtype(dtype)
    if dtype not in (bfloat16, float16, float32):
        raise DTypeError(f"autocast computes in bfloat16 or float16, not {dtype}")
    with in_modes((current.float_dtype, dtype if enabled and dtype != float32 else None)):
        yield


@contextlib.contextmanager
def in_modes(modes: tuple[Any, ...]) -> Iterator[None]:
    """Run with what `current.modes()` gave earlier, as code that is run again later must."""
    previous = current.modes()
    current.float_dtype, current.autocast = modes
    try:
        yield
    finally:
        current.float_dtype, current.autocast = previous
