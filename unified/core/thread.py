"""What each thread has of its own: its innermost context, its dtypes and its default device."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

from unified.core.dtypes import FLOAT, KINDS, DType, as_dtype, bfloat16, float16, float32
from unified.core.errors import DTypeError

if TYPE_CHECKING:
    from unified.core.context import AbstractContext
    from unified.core.devices import Device

F = TypeVar("F", bound=Callable[..., Any])


class ThreadState(threading.local):
    default_context: ClassVar[Callable[[], AbstractContext] | None] = None

    def __init__(self) -> None:
        self.float_dtype: DType = float32
        self.autocast: DType | None = None
        self.device: Device | None = None
        self.outer_devices: tuple[Device | None, ...] = ()
        if ThreadState.default_context:
            self.context: AbstractContext = ThreadState.default_context()

    def modes(self) -> tuple[Any, ...]:
        """The settings that change which ops the same Python code runs; part of a trace's key."""
        return (self.float_dtype, self.autocast)


current = ThreadState()


def install_default_context(factory: Callable[[], AbstractContext]) -> None:
    ThreadState.default_context = factory
    current.context = factory()


class _RestoringExit:
    def __init__(self, method: Callable[..., None]) -> None:
        self._method = method

    def __get__(self, block: Any, owner: type | None = None) -> Any:
        if block is None or getattr(block, "entered", False):
            return self._method.__get__(block, owner)
        state, alarm = vars(current), list[Any]()
        before = state.copy()

        def restore(_: object) -> None:
            state.update(before)
            vars(block).pop("entered", None)

        end = functools.partial(self._end, block, alarm)
        alarm.append(weakref.ref(end, restore))
        return end

    def _end(self, block: Any, alarm: list[Any], *exception: object) -> None:
        self._method(block, *exception)
        alarm.clear()


def restoring(method: F) -> F:
    """For the `__exit__` of a block that changes `current`.

    Ctrl-C can stop `__enter__` half-way, or `__exit__` before its first line, and the block would
    stay open for good. `with` fetches `__exit__` first and lets go of it last, so if that object
    dies without having run to its end, `current` is put back.
    """
    return cast(F, _RestoringExit(method))


class Setting:
    """Changes some of `current` inside a `with` block, or inside a function that it decorates."""

    def __init__(self, **values: Any) -> None:
        self._values = values
        self._outer: list[dict[str, Any]] = []

    def __enter__(self) -> None:
        state = vars(current)
        self._outer.append({name: state[name] for name in self._values})
        state.update(self._values)

    @restoring
    def __exit__(self, *exception: object) -> None:
        vars(current).update(self._outer.pop())

    def __call__(self, function: F) -> F:
        @functools.wraps(function)
        def inside(*args: Any, **kwargs: Any) -> Any:
            with Setting(**self._values):
                return function(*args, **kwargs)

        return cast(F, inside)


def default_dtype(dtype: Any) -> Setting:
    """Inside the block, Python floats, new layers and random draws get this dtype."""
    dtype = as_dtype(dtype)
    if KINDS[dtype] != FLOAT:
        raise DTypeError(f"the default dtype must be floating-point, not {dtype}")
    return Setting(float_dtype=dtype)


def autocast(dtype: Any = bfloat16, enabled: bool = True) -> Setting:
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
    return Setting(autocast=dtype if enabled and dtype != float32 else None)


def in_modes(modes: tuple[Any, ...]) -> Setting:
    """Run with what `current.modes()` gave earlier, as code that is run again later must."""
    return Setting(float_dtype=modes[0], autocast=modes[1])
