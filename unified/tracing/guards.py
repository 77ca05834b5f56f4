"""A snapshot of the Python state that a call could have read."""

import builtins
import collections
import dataclasses
import io
import sys
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from unified.core.context import AbstractContext
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.graph.graph import Graph
from unified.tracing import objects
from unified.tracing.frames import Codes, Obstacle
from unified.tracing.names import Item, Names
from unified.tracing.objects import Unguarded
from unified.tracing.probes import EXACT, Probes
from unified.tracing.purity import Origin, advice, is_pure, label, origin

MAX_GUARDS = 1_000_000
MAX_ARRAY_BYTES = 4 << 20

_MISSING = object()
_METADATA = {"shape", "ndim", "size", "dtype", "__len__"}
_NARROWED = (
    types.ModuleType,
    types.BuiltinFunctionType,
    np.ndarray,
    io.IOBase,
    *objects.CONTAINERS,
)


class Snapshot:
    """Everything that can be reached from `roots` and the globals through the names in `codes`.

    `obstacle` is set if some of it is state that we cannot see into, or an impure function.
    """

    def __init__(self, roots: Iterable[Any], codes: Codes, line: str) -> None:
        names = Names(codes.values())
        self.codes = codes
        self.obstacle: Obstacle | None = None
        self.tensors: set[int] = set()  # their serial numbers
        self.objects: dict[int, Any] = {}  # by id
        self.functions: set[types.CodeType] = set()  # whose closures are guarded
        self._names, self._line, self._probes = names, line, Probes()
        self.holds = self._probes.hold
        # Each value, its name, and whether only watched code can have got it by that name.
        self._pending = [(root, "", False) for root in roots]
        self._pending += [(sys.modules.get(name), "", False) for name in names.imports]
        for (_, name), namespace in names.globals.items():
            self._follow(namespace, name)
            if name not in namespace and name in names.uncalled:  # as in map(print, xs)
                self._pending.append((getattr(builtins, name, None), name, False))
        seen = set()
        while self._pending and self._probes.count <= MAX_GUARDS:
            value, name, direct = self._pending.pop()
            if type(value) in EXACT:
                continue
            # By how that name is used.
            narrow = direct and (isinstance(value, _NARROWED) or objects.is_watched_draw(value))
            if (key := (id(value), name if narrow else None)) not in seen:
                seen.add(key)
                self.objects[id(value)] = value
                self._visit(value, name, narrow)
        if self._pending:
            self._refuse(f"can reach over {MAX_GUARDS} Python values", self._pending[-1][1])

    def change(self) -> Obstacle | None:
        """Something that is no longer as it was."""
        name = self._probes.changed()
        if name is None:
            return None
        return Obstacle(f"`{name}`" if name else "an attribute", self._line_of(name))

    def _line_of(self, name: str) -> str:
        return self._names.lines.get(name, self._line)

    def _refuse(self, what: str, name: str) -> None:
        self.obstacle = self.obstacle or Obstacle(what, self._line_of(name))

    def _reach(self, values: Iterable[Any], name: str) -> None:
        self._pending += [(value, name, False) for value in values]

    def _follow(self, namespace: Any, name: str, direct: bool = True) -> None:
        get = dict.get if isinstance(namespace, dict) else type(namespace).get
        value = self._probes.value(name, get, namespace, name, _MISSING)
        self._pending.append((value, name, direct))

    def _visit(self, value: Any, name: str, direct: bool) -> None:
        taken = self._names.parts_taken(name, value) if direct else None
        if isinstance(value, Variable):
            self._probes.value(name, getattr, value, "trainable", None)
            if type(value).__dictoffset__:
                self._visit_attributes(value, name)
        elif isinstance(value, Tensor):
            self.tensors.add(value.serial)
        elif isinstance(value, Graph):
            self._reach((*value.reads, *value.captures), name)
        elif isinstance(value, np.ndarray):
            self._visit_array(value, name, taken)
        elif isinstance(value, types.ModuleType):
            self._visit_module(value, name, taken)
        elif isinstance(value, type):
            if objects.is_native(value) and not is_pure(value):
                self._refuse(f"uses {label(value)}", name)
            self._visit_class(value, name)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value, name)
        elif direct and self._is_for_callbacks(name):
            return
        elif isinstance(value, objects.CACHED_FUNCTION):
            self._visit_cache(value, name)
        elif direct and self._is_seen_if_called(value, name):
            return
        elif parts := objects.parts(value):
            self._reach(parts, name)
            if isinstance(value, types.BuiltinFunctionType):
                self._visit_builtin(value, name, direct)
        elif type(value) is dict and taken and all(isinstance(item, Item) for item in taken):
            for item in taken:
                self._reach([self._probes.value(name, dict.get, value, item.key, _MISSING)], name)
        elif not objects.is_constant(value):
            self._visit_instance(value, name)

    def _is_for_callbacks(self, name: str) -> bool:
        """A list, a file or the like that only a callback gets: replays call that too."""
        names = self._names
        return name in names.taken and name not in names.used and not names.reflective

    def _is_seen_if_called(self, value: Any, name: str) -> bool:
        """A draw, such as `random.random`, that the code can do nothing with but call.

        A call would have stopped the trace, so the state behind it was not read.
        """
        names = self._names
        if names.reflective or name in names.uncalled or not objects.is_watched_draw(value):
            return False
        # The global `random` shares the name of `random.random`, but gives no method.
        return all(
            not (isinstance(then, str) and hasattr(value, then))
            for then in names.taken.get(name, ())
        )

    def _visit_builtin(self, function: Any, name: str, direct: bool) -> None:
        watched = direct and name not in self._names.uncalled  # a call that it makes is seen
        reflects = function in (getattr, hasattr, setattr, vars) and not self._names.reflective
        if reflects or not (watched or is_pure(function)):
            self._refuse(f"uses {label(function)}", name)

    def _visit_array(self, array: Any, name: str, taken: set[Any] | None) -> None:
        if taken and taken <= _METADATA:
            self._probes.value(name, _is_like, array, array.shape, None)
        elif array.nbytes > MAX_ARRAY_BYTES or array.dtype == object:
            self._refuse(f"uses `{name}`, a NumPy array too large to check on each call", name)
        else:
            self._probes.value(name, _is_like, array, array.shape, array.tobytes())

    def _visit_module(self, module: types.ModuleType, name: str, taken: set[Any] | None) -> None:
        if origin(module.__name__) is Origin.LIBRARY:
            return
        names = self._names
        if names.reflective and (not name or None in names.taken.get(name, [None])):
            self._refuse(f"may get any attribute of the module {module.__name__}", name)
        elif names.reflective:
            taken = names.taken[name]
        for attribute in taken or {*names.attributes, *names.methods, *names.taken.get(name, ())}:
            if isinstance(attribute, str):
                self._follow(vars(module), attribute)

    def _visit_class(self, kind: type, name: str) -> None:
        inherited = objects.inherited_names(kind)
        for base in kind.__mro__:
            if origin(base.__module__) is Origin.USER and not objects.is_native(base):
                members = vars(base)
                self._probes.length(name, members)
                for key, member in members.items():
                    used = key in inherited or self._names.may_use(key, member)
                    if hasattr(type(member), "__get__") or (used and not _is_special(key, member)):
                        self._follow(members, key, direct=key not in inherited)

    def _visit_function(self, function: types.FunctionType, name: str) -> None:
        whose, code = origin(function.__globals__.get("__name__")), function.__code__
        if whose is Origin.PURE and not is_pure(function) and origin(function.__module__) is whose:
            self._refuse(f"uses {label(function)}", name)
        if whose is Origin.USER:
            self._probes.length(name, vars(function))
            for key, item in vars(function).items():
                if self._names.may_use(key, item):
                    self._follow(vars(function), key)
            if code not in self._names.codes:
                return
            self.functions.add(code)
            self._probes.value(name, getattr, function, "__code__", None)
            for attribute in ("__defaults__", "__kwdefaults__"):
                if getattr(function, attribute):
                    self._reach([self._probes.value(name, getattr, function, attribute, None)], "")
        elif whose is Origin.IMPURE:  # if it runs, that is seen
            return
        # Also of a function that is not the user's: it may wrap one that is.
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if whose is not Origin.USER or self._names.reflective or variable in self._names.taken:
                value = self._probes.cell(variable, cell)
                self._pending.append((value, variable, whose is Origin.USER))

    def _visit_cache(self, function: Any, name: str) -> None:
        if origin(function.__module__) is Origin.USER:  # its results are state like any other
            self._probes.value(name, _cache_state, function)
            self._reach(objects.cached(function), name)

    def _visit_instance(self, value: Any, name: str) -> None:
        kind: Any = type(value)
        if objects.is_opaque(kind) or isinstance(value, AbstractContext):
            what = label(value) if callable(value) else f"`{name}`, a {kind.__name__}"
            self._refuse(
                f"uses {what}, whose state cannot be checked{advice(kind.__module__)}", name
            )
            return
        if isinstance(value, dict):
            ordered = isinstance(value, collections.OrderedDict)
            base: Any = collections.OrderedDict if ordered else dict
            self._reach(self._probes.contents(name, base.keys(value)), name)
            self._reach(self._probes.contents(name, base.values(value)), name)
            if isinstance(value, collections.defaultdict):
                self._reach([value.default_factory], name)
        elif isinstance(value, tuple | frozenset):
            self._reach(value, name)
        elif isinstance(value, objects.CONTAINERS):
            self._reach(self._probes.contents(name, value), name)
        if not objects.is_native(kind):
            self._reach([kind], name)
        self._visit_attributes(value, name)

    def _visit_attributes(self, value: Any, name: str) -> None:
        kind: Any = type(value)
        everything, inherited = objects.reads_all_attributes(kind), objects.inherited_names(kind)
        is_record = dataclasses.is_dataclass(kind) or kind is types.SimpleNamespace
        is_module = objects.holds_state(value)

        def unwatched(key: str, item: Any) -> bool:
            # The library finds the variables in a module or a record under any name.
            if is_module or (is_record and isinstance(item, Variable)):
                return everything or key in inherited or objects.holds_state(item)
            return everything or key in inherited

        attributes = getattr(value, "__dict__", None) if kind.__dictoffset__ else None
        if attributes is not None and everything:
            items = self._probes.contents(name, attributes.values(), attributes)
            pairs = zip(attributes, items, strict=True)
            self._pending += [(x, key, False) for key, x in pairs if not _is_special(key, x)]
        elif attributes is not None:
            self._probes.contents(name, attributes.keys())
            for key, item in attributes.items():
                if (hidden := unwatched(key, item)) or self._names.may_use(key, item):
                    self._follow(attributes, key, direct=not hidden)
        for key in () if isinstance(value, Variable) else objects.slots(kind):
            item = getattr(value, key, _MISSING)
            if isinstance(item, Unguarded):  # a library object keeps such a slot for life
                continue
            if (hidden := unwatched(key, item)) or self._names.may_use(key, item):
                self._probes.value(key, getattr, value, key, _MISSING)
                self._pending.append((item, key, not hidden))


def _is_special(key: str, value: Any) -> bool:
    """Bookkeeping, such as annotations."""
    return key.startswith(("__", "_abc")) and not callable(value)


def _cache_state(function: Any) -> tuple[int, int]:
    info = function.cache_info()
    return info.misses, info.currsize


def _is_like(array: Any, shape: tuple[int, ...], data: bytes | None) -> bool:
    return bool(array.shape == shape and (data is None or array.tobytes() == data))
