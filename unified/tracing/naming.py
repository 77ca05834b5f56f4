"""Gives names to the values of a graph."""

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from unified.core import nest
from unified.core.convert import TensorLike, as_tensor
from unified.core.errors import DTypeError
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.tracing.frames import profiled

NAMED = "named"  # an event, whose subject is a name and a tensor


def name(x: TensorLike, name: str) -> Tensor:
    """`x`, which a graph traced from this code will know by this name. Eagerly it does nothing."""
    if not isinstance(name, str) or not name:
        raise DTypeError(f"a name is a string that is not empty, got {name!r}")
    x = as_tensor(x)
    current.context.notify(NAMED, (name, x))
    return x


def _is_module(x: Any) -> bool:
    return hasattr(type(x), "named_modules")


class ModuleLog:
    """Notes what modules return by watching frames, so that a module's call needs no hook."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self._fn = fn = inspect.unwrap(fn)
        self._owner = getattr(fn, "__self__", fn)
        self._outputs: list[tuple[Any, Any]] = []

    def listen_to(self, call: Callable[[], Any]) -> Any:
        outer: Any = sys.getprofile()
        if not str(getattr(outer, "__module__", "")).startswith("unified."):
            outer = None

        def on_event(frame: FrameType, event: str, result: Any) -> None:
            if outer:  # a call that is being recorded must still be watched
                outer(frame, event, result)
            if event == "return" and frame.f_code.co_name == "__call__":
                module = frame.f_locals.get("self")
                if _is_module(module):
                    self._outputs.append((module, result))

        return profiled(on_event, call)

    def names(self) -> Iterator[tuple[str, Tensor]]:
        """Each submodule's outputs, then each variable, by its path from the outermost module."""
        roots = self._roots()
        paths = {id(m): _joined(at, path) for at, root in roots for path, m in root.named_modules()}
        for module, result in self._outputs:
            leaves, structure = nest.flatten(result)
            for x, path in zip(leaves, nest.paths(structure), strict=True):
                if type(x) is Tensor and paths.get(id(module)):
                    yield paths[id(module)] + path, x
        for at, root in roots:
            for path, variable in (*root.named_parameters(), *root.named_buffers()):
                yield _joined(at, path), variable

    def _roots(self) -> list[tuple[str, Any]]:
        """The modules that are inside no other. If there are several, each has a name."""
        roots: list[Any] = []
        inside: set[int] = set()
        for module in (self._owner, *(module for module, _ in reversed(self._outputs))):
            if _is_module(module) and id(module) not in inside:
                own = {id(inner) for _, inner in module.named_modules()}
                roots = [module, *(root for root in roots if id(root) not in own)]
                inside |= own
        if len(roots) == 1:
            return [("", roots[0])]
        known = dict(getattr(self._owner, "__dict__", {}))
        with contextlib.suppress(TypeError, ValueError):  # not a function, or a cell is empty
            found = inspect.getclosurevars(self._fn)
            known |= {**found.globals, **found.nonlocals}
        names = {id(value): name for name, value in known.items()}
        return [(names.get(id(root), type(root).__name__), root) for root in roots]


def _joined(prefix: str, path: str) -> str:
    return ".".join(filter(None, (prefix, path)))
