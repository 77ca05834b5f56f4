"""Which of the user's code a call ran, and what it called."""

import functools
import gc
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeAlias, TypeVar

from unified.core.errors import warn
from unified.core.op import Op
from unified.tracing.purity import Origin, advice, is_pure, label, origin

Codes: TypeAlias = dict[tuple[CodeType, int], tuple[CodeType, dict[str, Any]]]  # with its globals

_WATCHER = "unified.tracing.watcher"
_ANYWHERE = ("weakref", "_weakrefset")  # their callbacks run in the middle of any code
_KERNEL_TRACERS = {id(Op.infer.__code__), id(Op.lower.__code__)}

F = TypeVar("F", bound=Callable[..., Any])


def traces_kernels(function: F) -> F:
    """Marks a function that hands a kernel to JAX: what it runs is no part of a recorded call."""
    _KERNEL_TRACERS.add(id(function.__code__))
    return function


class Obstacle(NamedTuple):
    """Why a call cannot be replayed. `what` reads on from "it"."""

    what: str
    line: str


def profiled(
    on_event: Callable[[FrameType, str, Any], None], function: Callable[..., Any], *args: Any
) -> Any:
    """Call `function` with this profiler. Unlike a `with` block, Ctrl-C cannot leave it on."""
    previous: Any = sys.getprofile()
    # cProfile is no function, so setprofile cannot take it back.
    restore = getattr(previous, "enable", None) or functools.partial(sys.setprofile, previous)
    try:
        sys.setprofile(on_event)
        return function(*args)
    finally:
        restore()


class FrameLog:
    """Notes the user's frames as they run, and the first impure thing that they call."""

    def __init__(self) -> None:
        self.codes: Codes = {}
        self.obstacle: Obstacle | None = None
        self._skipped = {id(getattr(callback, "__code__", None)) for callback in gc.callbacks}
        self._skipped |= {*_KERNEL_TRACERS, id(warn.__code__)}  # a notebook shows it in Python
        self._skipping: FrameType | None = None

    def on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        if self._skipping is not None:
            if frame is self._skipping and event == "return":
                self._skipping = None
        elif event == "call":
            self._on_call(frame)
        elif event == "c_call" and _origin(frame) is Origin.USER and not is_pure(argument):
            owner = type(getattr(argument, "__self__", None))
            self._note(f"calls {label(argument)}{advice(owner.__module__)}", frame)

    def _on_call(self, frame: FrameType) -> None:
        code, module = frame.f_code, frame.f_globals.get("__name__")
        # Kernels, schedules and the contexts further down run in a replay too; and what the
        # garbage collector happens to run is no part of the call.
        if module == _WATCHER or id(code) in self._skipped or code.co_name == "__del__":
            self._skipping = frame
        elif origin(module) is Origin.USER:
            self.codes[code, id(frame.f_globals)] = code, frame.f_globals
        elif code.co_name == "_find_and_load":  # what an import runs, it runs once
            self._skipping = frame
        elif origin(module) is Origin.IMPURE and module not in _ANYWHERE:
            caller = frame.f_back
            while caller and _origin(caller) is Origin.PURE:
                caller = caller.f_back
            if caller and code.co_name not in ("_handle_fromlist", "parent"):  # of a loaded module
                self._note(f"calls {module}.{code.co_name}{advice(module)}", caller)

    def _note(self, what: str, frame: FrameType) -> None:
        if self.obstacle is None and (frame.f_code, id(frame.f_globals)) in self.codes:
            self.obstacle = Obstacle(what, f"{frame.f_code.co_filename}:{frame.f_lineno}")


def _origin(frame: FrameType) -> Origin:
    return origin(frame.f_globals.get("__name__"))
