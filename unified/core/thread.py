"""What each thread has of its own: its innermost context and its default float dtype."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from unified.core.dtypes import FLOAT, KINDS, DType, as_dtype, float32
from unified.core.errors import DTypeError

if TYPE_CHECKING:
    from unified.core.context import AbstractContext


class ThreadState(threading.local):
    default_context: ClassVar[Callable[[], AbstractContext] | None] = None

    def __init__(self) -> None:
        self.float_dtype: DType = float32
        if ThreadState.default_context:
            self.context: AbstractContext = ThreadState.default_context()

    def modes(self) -> tuple[Any, ...]:
        """The settings that change which ops the same Python code runs; part of a trace's key."""
        return (self.float_dtype,)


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
    previous, current.float_dtype = current.float_dtype, dtype
    try:
        yield
    finally:
        current.float_dtype = previous
