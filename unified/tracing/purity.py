"""Whose code is whose, and which of it can be skipped without anyone noticing."""

import enum
import functools
import sys
from types import BuiltinFunctionType, ModuleType
from typing import Any

_PURE_PACKAGES = frozenset(
    [
        "abc",
        "_abc",
        "bisect",
        "_bisect",
        "builtins",
        "cmath",
        "collections",
        "_collections",
        "_collections_abc",
        "contextlib",
        "copy",
        "copyreg",
        "dataclasses",
        "enum",
        "fractions",
        "functools",
        "_functools",
        "heapq",
        "_heapq",
        "itertools",
        "math",
        "numbers",
        "operator",
        "_operator",
        "re",
        "_sre",
        "statistics",
        "string",
        "types",
        "typing",
        "typing_extensions",
        "jax",
        "jaxlib",
        "ml_dtypes",
        "numpy",
        "opt_einsum",
        "scipy",
    ]
)
_IMPURE_MODULES = ("numpy.random", "jax.debug", "jax._src.debugging", "scipy.io", "scipy.stats")
_IMPURE_NAMES = frozenset(
    [
        "__import__",
        "breakpoint",
        "eval",
        "exec",
        "globals",
        "id",
        "input",
        "open",
        "print",
        "dump",
        "fromfile",
        "fromregex",
        "genfromtxt",
        "load",
        "loadtxt",
        "memmap",
        "open_memmap",
        "save",
        "savetxt",
        "savez",
        "savez_compressed",
        "set_printoptions",
        "seterr",
        "tofile",
    ]
)


class Origin(enum.Enum):
    LIBRARY = enum.auto()  # ours: what it does is in the graph, or it tells the context
    PURE = enum.auto()
    IMPURE = enum.auto()  # the rest of the standard library: clocks, files, logging, random
    USER = enum.auto()  # Python that we watch, whoever wrote it


@functools.lru_cache(maxsize=4096)
def origin(module: str | None) -> Origin:
    package = (module or "").partition(".")[0]
    if package in ("unified", "gradients"):
        return Origin.LIBRARY
    if module and module.startswith(_IMPURE_MODULES):
        return Origin.IMPURE
    if package in _PURE_PACKAGES:
        return Origin.PURE
    return Origin.IMPURE if package in sys.stdlib_module_names else Origin.USER


def is_pure(function: Any) -> bool:
    """For a callable that we cannot look into: it has no effect but on its arguments."""
    owner = function.__self__ if isinstance(function, BuiltinFunctionType) else None
    if owner is None or isinstance(owner, ModuleType):
        module = getattr(function, "__module__", None) or type(function).__module__
    else:
        kind = owner if isinstance(owner, type) else type(owner)
        module = next((c for c in kind.__mro__ if function.__name__ in vars(c)), kind).__module__
    return origin(module) is Origin.PURE and getattr(function, "__name__", "") not in _IMPURE_NAMES


def label(function: Any) -> str:
    return getattr(function, "__qualname__", None) or type(function).__name__


def advice(module: str | None) -> str:
    """What to use in place of something from this module, to end a message with."""
    is_random = (module or "").removeprefix("numpy.").lstrip("_").partition(".")[0] == "random"
    return "; draw from un.random instead" if is_random else ""
