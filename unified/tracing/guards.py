"""A snapshot of the Python state that a call could have read, and a quick test of it."""

import builtins
import collections
import enum
import functools
import operator
import re
import sys
import types
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any

import jax
import numpy as np

from unified.core.context import AbstractContext
from unified.core.op import Op
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.graph.graph import Graph
from unified.tracing.frames import Names, Obstacle
from unified.tracing.purity import Origin, is_pure, label, origin

MAX_GUARDS = 100_000
MAX_ARRAY_BYTES = 4 << 20

_MISSING = object()
_EXACT = (type(None), bool, int, str, bytes, range, type(Ellipsis))
_INEXACT = (float, complex, np.generic)
_CONSTANT = (
    np.dtype,
    TensorSpec,
    Op,
    Graph,
    enum.Enum,
    frozenset,
    re.Pattern,
    jax.Array,
    jax.Device,
)
_CONTAINERS = (list, tuple, dict, set, collections.deque)
_STATELESS = ("numpy", "typing", "operator", "builtins")  # their callables, such as ufuncs
_METADATA = {"shape", "ndim", "size", "dtype"}
_C_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


class Unguarded:
    """A base for library objects whose state never changes which graph is recorded."""


def value_key(value: Any) -> Hashable | None:
    """Equal for values that no program can tell apart, so not for 1 and 1.0, or 0.0 and -0.0.

    None for an object that is known by its identity.
    """
    kind: Any = type(value)
    if kind in _EXACT or isinstance(value, np.dtype):
        return kind, value
    if kind is slice:
        return kind, value_key((value.start, value.stop, value.step))
    if kind is tuple:
        return kind, *[value_key(item) or id(item) for item in value]
    return (kind, repr(value)) if kind in _INEXACT or isinstance(value, np.generic) else None


def same(a: Any, b: Any) -> bool:
    return a is b or ((key := value_key(a)) is not None and key == value_key(b))


class Snapshot:
    """Everything that can be reached from `roots` and the globals through `names`.

    `obstacle` is set if some of it is state that we cannot see into, or an impure function.
    """

    def __init__(self, roots: Iterable[Any], names: Names, line: str) -> None:
        self.obstacle: Obstacle | None = None
        self.tensors: set[int] = set()  # their serial numbers
        self._names, self._line = names, line
        self._probes: list[Callable[[], Any]] = []
        self._expected: list[Any] = []
        self._labels: list[str] = []
        self._pending = [(root, "") for root in roots]
        self._pending += [(sys.modules.get(name), "") for name in names.imports]
        for (_, name), namespace in names.globals.items():
            self._follow(partial(namespace.get, name, _MISSING), name)
            if name not in namespace and name in names.not_called:  # as in map(print, xs)
                self._pending.append((getattr(builtins, name, None), name))
        seen = {}
        while self._pending and len(self._probes) <= MAX_GUARDS:
            value, name = self._pending.pop()
            if type(value) not in _EXACT and (id(value), name) not in seen:
                seen[id(value), name] = value
                self._visit(value, name)
        if self._pending:
            self._refuse(f"can reach over {MAX_GUARDS} Python values", self._labels[-1])

    def holds(self) -> bool:
        now = map(operator.call, self._probes)
        return all(map(operator.is_, now, self._expected)) or self.change() is None

    def change(self) -> Obstacle | None:
        """The first thing that is no longer as it was."""
        for probe, expected, name in zip(self._probes, self._expected, self._labels, strict=True):
            if not same(probe(), expected):
                return Obstacle(
                    f"`{name or 'an argument'}`", self._names.lines.get(name, self._line)
                )
        return None

    def _guard(self, probe: Callable[[], Any], name: str) -> Any:
        self._probes.append(probe)
        self._expected.append(probe())
        self._labels.append(name)
        return self._expected[-1]

    def _follow(self, probe: Callable[[], Any], name: str) -> None:
        value = self._guard(probe, name)
        if value is not _MISSING:
            self._pending.append((value, name))

    def _refuse(self, what: str, name: str) -> None:
        self.obstacle = self.obstacle or Obstacle(what, self._names.lines.get(name, self._line))

    def _visit(self, value: Any, name: str) -> None:
        if isinstance(value, Variable):
            self._guard(partial(getattr, value, "trainable"), name)
        elif isinstance(value, Tensor):
            self.tensors.add(value.serial)
        elif isinstance(value, np.ndarray):
            self._visit_array(value, name)
        elif isinstance(value, types.ModuleType):
            self._visit_module(value, name)
        elif isinstance(value, type):
            self._visit_class(value, name)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value, name)
        elif parts := _parts(value):
            self._pending += [(part, "") for part in parts]
            if isinstance(value, types.BuiltinFunctionType) and not is_pure(value):
                self._refuse(f"uses {label(value)}", name)
        elif not isinstance(value, (*_INEXACT, *_CONSTANT, Unguarded, slice)):
            self._visit_instance(value, name)

    def _visit_array(self, array: Any, name: str) -> None:
        if name and name not in self._names.passed_on and self._names.after[name] <= _METADATA:
            self._guard(partial(_is_like, array, array.shape, None), name)
        elif array.nbytes > MAX_ARRAY_BYTES or array.dtype == object:
            self._refuse(f"uses `{name}`, a NumPy array too large to check on each call", name)
        else:
            self._guard(partial(_is_like, array, array.shape, array.tobytes()), name)

    def _visit_module(self, module: types.ModuleType, name: str) -> None:
        if origin(module.__name__) is Origin.LIBRARY:
            return
        passed_on = not name or name in self._names.passed_on
        for attribute in self._names.after[name] | (self._names.loose if passed_on else set()):
            self._follow(partial(vars(module).get, attribute, _MISSING), attribute)
        if passed_on and self._names.reflective:
            self._refuse(f"may get any attribute of the module {module.__name__}", name)

    def _visit_class(self, kind: type, name: str, called: bool = True) -> None:
        whose = origin(kind.__module__)
        if called and (whose is Origin.IMPURE or kind.__flags__ & _C_TYPE) and not is_pure(kind):
            self._refuse(f"uses {label(kind)}", name)
        for base in kind.__mro__:
            if origin(base.__module__) is Origin.USER and not base.__flags__ & _C_TYPE:
                members = vars(base)
                for key, member in members.items():
                    ran = getattr(member, "__code__", None) in self._names.codes
                    if ran or (self._is_used(key, name) and not key.startswith(("__", "_abc"))):
                        self._follow(partial(members.get, key, _MISSING), key)

    def _visit_function(self, function: types.FunctionType, name: str) -> None:
        whose = origin(function.__globals__.get("__name__"))
        if whose is Origin.PURE and not is_pure(function) and origin(function.__module__) is whose:
            self._refuse(f"uses {label(function)}", name)
        elif whose is not Origin.USER:  # it may be a decorator's wrapper; impure frames are seen
            self._pending.append((getattr(function, "__wrapped__", None), name))
        elif function.__code__ in self._names.codes:
            cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            for variable, cell in cells:
                self._follow(partial(_contents, cell), variable)
            for attribute in ("__defaults__", "__kwdefaults__"):
                if getattr(function, attribute):
                    self._follow(partial(getattr, function, attribute), "")
        if whose is Origin.USER:
            for key in self._names.after[name] | (vars(function).keys() & self._names.loose):
                self._follow(partial(vars(function).get, key, _MISSING), key)

    def _visit_instance(self, value: Any, name: str) -> None:
        kind: Any = type(value)
        if isinstance(value, _CONTAINERS):
            self._visit_items(value, name)
        elif callable(value) and kind.__module__.startswith(_STATELESS) and is_pure(value):
            return
        opaque = [
            base
            for base in kind.__mro__
            if base.__flags__ & _C_TYPE
            and not issubclass(base, (*_CONTAINERS, types.SimpleNamespace))
            and base is not object
        ]
        if opaque or isinstance(value, AbstractContext):
            what = label(value) if callable(value) else f"`{name}`, a {kind.__name__}"
            self._refuse(f"uses {what}, whose state cannot be checked", name)
            return
        self._visit_class(kind, name, called=False)
        ours = _library_names(kind)
        if hasattr(value, "__dict__"):
            attributes = vars(value)
            self._guard(attributes.__len__, name)
            for key, item in attributes.items():
                if self._is_used(key, name) or key in ours or (ours and _holds_state(item)):
                    self._follow(partial(attributes.get, key, _MISSING), key)
        for base in kind.__mro__:
            for key, member in vars(base).items():
                if isinstance(member, types.MemberDescriptorType) and self._is_used(key, name):
                    self._follow(partial(getattr, value, key, _MISSING), key)

    def _visit_items(self, items: Any, name: str) -> None:
        if isinstance(items, tuple):
            self._pending += [(item, name) for item in items]
        elif isinstance(items, set):
            self._guard(partial(operator.eq, items, frozenset(items)), name)
            self._pending += [(item, name) for item in items]
        elif isinstance(items, dict):
            self._guard(partial(_has_keys, items, list(items)), name)
            self._pending += [(key, name) for key in items]
            for key in items:
                self._follow(partial(dict.get, items, key, _MISSING), name)
        else:
            self._guard(items.__len__, name)
            for index in range(min(len(items), MAX_GUARDS + 1)):
                self._follow(partial(operator.getitem, items, index), name)

    def _is_used(self, attribute: str, name: str) -> bool:
        names = self._names
        return names.reflective or attribute in names.loose or attribute in names.after[name]


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _is_like(array: Any, shape: tuple[int, ...], data: bytes | None) -> bool:
    return bool(array.shape == shape and (data is None or array.tobytes() == data))


def _has_keys(items: dict[Any, Any], keys: list[Any]) -> bool:
    return len(items) == len(keys) and all(map(operator.is_, items, keys))


def _parts(value: Any) -> tuple[Any, ...]:
    """What a callable that only passes calls on is made of."""
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, types.BuiltinFunctionType | types.MethodWrapperType):
        return (None if isinstance(value.__self__, types.ModuleType) else value.__self__,)
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    if isinstance(value, functools.cached_property):
        return (value.func,)
    return (None,) if hasattr(type(value), "__set__") and type(value).__flags__ & _C_TYPE else ()


@functools.lru_cache(maxsize=1024)
def _library_names(kind: type) -> frozenset[str]:
    """The names that our own methods of this class use."""
    codes = [
        method.__code__
        for base in kind.__mro__
        if origin(base.__module__) is Origin.LIBRARY
        for method in vars(base).values()
        if isinstance(method, types.FunctionType)
    ]
    return frozenset(name for code in codes for name in code.co_names)


def _holds_state(value: Any, depth: int = 0) -> bool:
    """Whether a module that lists its parameters would find any in here."""
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return depth < 8 and any(_holds_state(item, depth + 1) for item in items)
    kind: Any = type(value)
    return kind is not Tensor and bool(_library_names(kind))
