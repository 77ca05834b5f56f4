"""Which of the user's code a call ran, and which names that code uses."""

import collections
import contextlib
import dis
import gc
import itertools
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

from unified.tracing.purity import Origin, is_pure, label, origin

_GLOBAL_OPS = {"LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL", "DELETE_GLOBAL"}
_ATTRIBUTE_OPS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "STORE_ATTR", "DELETE_ATTR"}
_REFLECTION = {"getattr", "hasattr", "setattr", "delattr", "vars", "__dict__", "attrgetter"}
_REFLECTION |= {"methodcaller", "asdict", "astuple", "replace", "copy", "deepcopy", "MATCH_CLASS"}


class Obstacle(NamedTuple):
    """Why a call cannot be replayed. `what` reads on from "it"."""

    what: str
    line: str


class Names:
    """The names in some code objects. `a.b.c` gives b after a and c after b; `b` is loose in
    `f().b` and where `a` is a local, since it could then be an attribute of anything.
    """

    def __init__(self) -> None:
        self.codes: dict[CodeType, dict[str, Any]] = {}  # each with its globals
        self.globals: dict[tuple[int, str], dict[str, Any]] = {}
        self.imports: set[str] = set()
        self.after: dict[str, set[str]] = collections.defaultdict(set)
        self.loose: set[str] = set()
        self.passed_on: set[str] = set()  # used otherwise than to get an attribute
        self.not_called: set[str] = set()  # globals used otherwise than by calling them
        self.lines: dict[str, str] = {}
        self.reflective = False

    def add(self, codes: dict[CodeType, dict[str, Any]]) -> bool:
        """Whether any of the code is new."""
        new = {code: namespace for code, namespace in codes.items() if code not in self.codes}
        for code, namespace in new.items():
            self.codes[code] = namespace
            self._scan(code, namespace)
        return bool(new)

    def _scan(self, code: CodeType, namespace: dict[str, Any]) -> None:
        instructions = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
        previous = None
        for this, following in itertools.pairwise(instructions):
            name = this.argval
            self.reflective |= this.opname in _REFLECTION
            if this.opname in _GLOBAL_OPS:
                self.globals[id(namespace), name] = namespace
                if not (this.arg or 0) & 1 and following.opname != "PUSH_NULL":
                    self.not_called.add(name)
            elif this.opname in _ATTRIBUTE_OPS or this.opname == "IMPORT_FROM":
                chained = previous is not None and not this.is_jump_target
                (self.after[previous] if previous and chained else self.loose).add(name)
            elif this.opname == "IMPORT_NAME":
                self.imports.add(name)
            elif not (this.opname == "LOAD_DEREF" and name in code.co_freevars):
                previous = None
                continue
            if following.opname not in _ATTRIBUTE_OPS or following.is_jump_target:
                self.passed_on.add(name)
            self.reflective |= name in _REFLECTION
            line = this.positions.lineno if this.positions else code.co_firstlineno
            self.lines.setdefault(name, f"{code.co_filename}:{line}")
            previous = name


class FrameLog:
    """Notes the user's frames as they run, and the first impure thing that they call."""

    def __init__(self) -> None:
        self.codes: dict[CodeType, dict[str, Any]] = {}
        self.obstacle: Obstacle | None = None
        self.imported = False
        self._collectors = {getattr(callback, "__code__", None) for callback in gc.callbacks}

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        previous: Any = sys.getprofile()
        sys.setprofile(self._on_event)
        try:
            yield
        finally:
            if hasattr(previous, "enable"):  # cProfile, which setprofile cannot take back
                previous.enable()
            else:
                sys.setprofile(previous)

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        if event == "call":
            module = frame.f_globals.get("__name__")
            kind = origin(module)
            if kind is Origin.USER and self._is_ours(frame):
                self.codes[frame.f_code] = frame.f_globals
            elif kind is Origin.IMPURE and (caller := _user_caller(frame)):
                self.imported |= str(module).startswith("importlib")
                self._note(f"calls {module}.{frame.f_code.co_name}", caller)
        elif event == "c_call" and frame.f_code in self.codes and not is_pure(argument):
            self._note(f"calls {label(argument)}", frame)

    def _is_ours(self, frame: FrameType) -> bool:
        """Not code that the garbage collector happens to run just now."""
        return frame.f_code not in self._collectors and frame.f_code.co_name != "__del__"

    def _note(self, what: str, frame: FrameType) -> None:
        if self.obstacle is None and frame.f_code in self.codes:
            self.obstacle = Obstacle(what, f"{frame.f_code.co_filename}:{frame.f_lineno}")


def _user_caller(frame: FrameType) -> FrameType | None:
    """The user's frame that called this one, directly or through pure code."""
    if frame.f_globals.get("__name__") in ("weakref", "_weakrefset"):  # callbacks run anywhere
        return None
    caller = frame.f_back
    while caller and origin(caller.f_globals.get("__name__")) is Origin.PURE:
        caller = caller.f_back
    return caller if caller and origin(caller.f_globals.get("__name__")) is Origin.USER else None
