"""What kinds of Python object there are, as far as looking into them goes."""

import collections
import enum
import functools
import gc
import operator
import random
import re
import sys
import types
import typing
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from unified.core.devices import Device, Processor
from unified.core.op import Op
from unified.core.program import Program
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.tracing.purity import Origin, is_pure, origin


class Unguarded:
    """A base for library objects whose state never changes which graph is recorded."""


CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque)
CACHED_FUNCTION: Any = type(functools.cache(len))
_CONSTANT = (
    *(float, complex, slice, enum.Enum, re.Pattern, type(sys.float_info)),
    *(types.GenericAlias, types.UnionType, typing.TypeVar),
    *(np.generic, np.dtype, np.finfo, np.iinfo, jax.Array, jax.Device),
    *(TensorSpec, Op, Program, Processor, Unguarded),
)
_TRANSPARENT = (*CONTAINERS, types.SimpleNamespace, int, str)
_STATELESS = ("numpy", "jax", "typing", "operator", "builtins")  # their callables, such as ufuncs
_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


def is_constant(value: Any) -> bool:
    if isinstance(value, _CONSTANT):
        return True
    if isinstance(value, operator.attrgetter | operator.methodcaller | np.vectorize):
        return False
    module = type(value).__module__
    # A jitted function reads no Python state after its first call.
    return callable(value) and (
        module.startswith("jaxlib") or (module.startswith(_STATELESS) and is_pure(value))
    )


def is_native(kind: type) -> bool:
    """Written in C or the like, so that its calls may go unseen and its state is out of sight."""
    builtin_new = isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)
    return builtin_new or bool(kind.__flags__ & _IMMUTABLE_TYPE)


def is_watched_draw(value: Any) -> bool:
    """A method of Python's `Random`. A profiler sees each call of it, unlike those of NumPy's."""
    if type(value) is types.MethodType:
        is_own = getattr(value.__func__, "__globals__", None) is vars(random)
    else:
        is_own = type(value) is types.BuiltinFunctionType
    return is_own and type(value.__self__) is random.Random


def is_opaque(kind: type) -> bool:
    return any(
        is_native(base)
        and base not in (object, typing.Generic)
        and not issubclass(base, _TRANSPARENT)
        for base in kind.__mro__
    )


def parts(value: Any) -> tuple[Any, ...]:
    """What a callable or descriptor that only passes calls on is made of."""
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, types.BuiltinFunctionType | types.MethodWrapperType):
        return (None if isinstance(value.__self__, types.ModuleType) else value.__self__,)
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    if isinstance(value, functools.cached_property):
        return (value.func,)
    return (None,) if hasattr(type(value), "__set__") and is_native(type(value)) else ()


def cached(function: Any) -> list[Any]:
    """What a function made by `functools.lru_cache` wraps, and the results that it keeps."""
    held = [x for x in gc.get_referents(function) if x is not vars(function)]
    held += [x for cache in held if type(cache) is dict for x in cache.values()]
    return [x for x in held if not _is_cache_part(x)]


def _is_cache_part(x: Any) -> bool:
    if type(x) is dict:
        return any(map(_is_cache_part, x.values()))
    return (x if isinstance(x, type) else type(x)).__name__.startswith(("_lru_", "CacheInfo"))


def _unwatched_bases(kind: type) -> list[type]:
    """Those whose methods run without being watched, and without stopping a trace."""
    return [
        base
        for base in kind.__mro__
        if origin(base.__module__) in (Origin.LIBRARY, Origin.PURE) and not is_native(base)
    ]


@functools.lru_cache(maxsize=1024)
def reads_all_attributes(kind: type) -> bool:
    """Whether code that we do not watch may read any attribute, as a ready-made layer's does."""
    bases = [base for base in _unwatched_bases(kind) if base is not Device]
    return kind in bases or sum(origin(base.__module__) is Origin.LIBRARY for base in bases) > 1


@functools.lru_cache(maxsize=1024)
def inherited_names(kind: type) -> frozenset[str]:
    """The names in the unwatched methods that this class has."""
    members = [member for base in _unwatched_bases(kind) for member in vars(base).values()]
    functions = [function for member in members for function in (member, *parts(member))]
    codes = [f.__code__ for f in functions if isinstance(f, types.FunctionType)]
    return frozenset(name for code in codes for inner in nested(code) for name in inner.co_names)


def nested(code: types.CodeType) -> Iterator[types.CodeType]:
    """`code`, and the functions and comprehensions defined in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested(constant)


def holds_state(value: Any, depth: int = 0) -> bool:
    """Whether a module that lists its parameters could find any in here."""
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return depth < 8 and any(holds_state(item, depth + 1) for item in items)
    ours = any(origin(base.__module__) is Origin.LIBRARY for base in type(value).__mro__)
    return ours and type(value) is not Tensor


@functools.lru_cache(maxsize=1024)
def slots(kind: type) -> tuple[str, ...]:
    return tuple(
        key
        for base in kind.__mro__
        if not is_native(base)
        for key, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    )
