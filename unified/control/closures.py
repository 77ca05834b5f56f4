"""When two callbacks are the same. A lambda is a new object each time that its line runs, and a
function that makes one could otherwise never be replayed.
"""

import dis
import functools
import sys
from collections.abc import Callable, Hashable
from types import BuiltinFunctionType, CellType, CodeType, FrameType, FunctionType, MethodType
from typing import Any

_BY_VALUE = (bool, int, float, complex, str, bytes, type(None))


def pinned(function: Callable[..., Any]) -> tuple[Callable[..., Any], Hashable]:
    """A function that does what this one would do now, and a key that is valid while it lives.

    The local variables of the running call that it closes over keep their present values, as a
    replay has no such variables. All else that it reads, it reads when it is called.
    """
    if type(function) is not FunctionType:
        return function, _key(function)
    code, cells, keys = function.__code__, [], []
    local = _running_locals(code) - _rebound(code)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        is_copied = name in local and cell != CellType()
        cells.append(CellType(cell.cell_contents) if is_copied else cell)
        keys.append(_key(cell.cell_contents if is_copied else cell))
    copy = FunctionType(code, function.__globals__, None, function.__defaults__, tuple(cells))
    copy.__kwdefaults__ = function.__kwdefaults__
    defaults = function.__defaults__, tuple((function.__kwdefaults__ or {}).items())
    return copy, (id(code), id(function.__globals__), _key(defaults), *keys)


def _key(x: Any) -> Any:
    kind = type(x)
    if kind in _BY_VALUE:
        return kind, repr(x)
    if kind is tuple:
        return tuple(map(_key, x))
    if kind is functools.partial:
        return kind, _key((x.func, x.args, tuple(x.keywords.items())))
    return x if kind in (MethodType, BuiltinFunctionType) else id(x)


def _running_locals(code: CodeType) -> set[str]:
    """The closed-over variables of the functions around `code`, inside the traced call."""
    names: set[str] = set()
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__") != "unified.tracing.function":
        if code.co_qualname.startswith(frame.f_code.co_qualname + "."):
            names.update(frame.f_code.co_cellvars)
        frame = frame.f_back
    return names


@functools.lru_cache(maxsize=1024)
def _rebound(code: CodeType) -> frozenset[str]:
    stores = [i for i in dis.get_instructions(code) if i.opname in ("STORE_DEREF", "DELETE_DEREF")]
    inner = [_rebound(x) for x in code.co_consts if isinstance(x, CodeType)]
    return frozenset(i.argval for i in stores).union(*inner)
