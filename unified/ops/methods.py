"""Attaches the operators and NumPy's methods to `Tensor`."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from unified import habits
from unified.core.callers import expects_pair
from unified.core.dtypes import INTEGER
from unified.core.errors import ArgumentError, DTypeError, warn
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.ops import (
    arranging,
    contraction,
    creation,
    elementwise,
    indexing,
    interchange,
    logic,
    reductions,
    shape,
)
from unified.ops.inspection import API_VERSIONS
from unified.ops.updating import At

_ARITHMETIC: dict[str, Callable[..., Tensor]] = {
    "add": elementwise.add,
    "sub": elementwise.subtract,
    "mul": elementwise.multiply,
    "truediv": elementwise.divide,
    "floordiv": elementwise.floor_divide,
    "mod": elementwise.remainder,
    "pow": elementwise.pow,
    "matmul": contraction.matmul,
    "and": logic.bitwise_and,
    "or": logic.bitwise_or,
    "xor": logic.bitwise_xor,
    "lshift": logic.bitwise_left_shift,
    "rshift": logic.bitwise_right_shift,
}
_COMPARISONS = {
    "eq": logic.equal,
    "ne": logic.not_equal,
    "lt": logic.less,
    "le": logic.less_equal,
    "gt": logic.greater,
    "ge": logic.greater_equal,
}
_METHODS = """
    all any argmax argmin argsort astype clip conj copy cumprod cumsum diagonal dot flatten max mean
    min nonzero prod ravel round squeeze std sum swapaxes take to_device trace var
"""
# `array + tensor` arrives as np.add(array, tensor).
_OPERATOR_UFUNCS = {
    getattr(np, function.__name__): function
    for function in (*_ARITHMETIC.values(), *_COMPARISONS.values())
}


def _reflected(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda self, other: function(other, self)


def _equality(function: Callable[..., Tensor]) -> Callable[..., Any]:
    """So that `x == None` and `x in ["a", None]` are false, as for any object."""
    return lambda self, other: (
        NotImplemented if other is None or isinstance(other, str) else function(self, other)
    )


def _reshape(self: Tensor, *sizes: Any, **keywords: Any) -> Tensor:
    """Takes both `x.reshape(2, 3)` and `x.reshape((2, 3))`."""
    return shape.reshape(self, *([sizes] if len(sizes) > 1 else sizes), **keywords)


def _transpose(self: Tensor, *axes: Any, **keywords: Any) -> Tensor:
    """Takes both `x.transpose(1, 0)` and `x.transpose((1, 0))`."""
    if axes in ((0, 1), (-2, -1)) and self.ndim == 2:  # in PyTorch, this exchanges them
        warn(
            f"x.transpose{axes} changes nothing: as in NumPy, it takes the new order of all axes. "
            f"To exchange two, use x.swapaxes{axes} or x.T"
        )
    return shape.permute_dims(self, *([axes] if len(axes) > 1 else axes), **keywords)


def _repeat(self: Tensor, *counts: Any, **keywords: Any) -> Tensor:
    """Each element along `axis` several times, as in NumPy. PyTorch's `repeat` is `un.tile`."""
    if keywords or len(counts) < max(self.ndim, 1) or not all(type(n) is int for n in counts):
        return _explained_repeat(self, *counts, **keywords)
    tile = f"un.tile(x, {counts if counts[1:] else counts[0]})"
    if counts[2:] or (counts[1:] and counts[1] >= self.ndim):
        raise ArgumentError(f"x.repeat takes a count and an axis, as in NumPy; PyTorch's is {tile}")
    result, last = arranging.repeat(self, *counts), self.ndim - 1
    if counts[-1] > 0 and counts[0] > 1 and (counts[1:] or (last == 0 and self.shape[0] > 1)):
        warn(
            f"x.repeat({', '.join(map(str, counts))}) repeats each element, as in NumPy; write "
            f"x.repeat({counts[0]}, axis={last}) if that is meant. PyTorch's repeat is {tile}"
        )
    return result


_explained_repeat = habits.explained(arranging.repeat)


def _extreme(function: Callable[..., Tensor], pairwise: str) -> Callable[..., Tensor]:
    """`max` or `min`. In PyTorch they compare two tensors, or give values with their indices."""
    name = function.__name__

    @functools.wraps(function)
    def extreme(*args: Any, **keywords: Any) -> Tensor:
        if len(args) > 1 and not keywords:
            if type(axis := args[1]) is int:
                if expects_pair(sys._getframe(1)):
                    warn(
                        f"{name} gives only the values, as in NumPy, so this takes rows of them "
                        f"and not PyTorch's (values, indices). Use x.{name}({axis}) alone, or "
                        f"x.arg{name}({axis}); write axis={axis} if rows are meant"
                    )
            elif isinstance(axis, Tensor | float):
                text = f"{name} takes an axis second; to compare two tensors, use un.{pairwise}"
                if isinstance(axis, float) or axis.shape or axis.spec.kind != INTEGER:
                    raise DTypeError(text)
                warn(f"{text}. Write axis= if an axis is meant")
        try:
            return function(*args, **keywords)
        except TypeError:
            habits.explain(function, args, keywords)
            raise

    return extreme


def _assigning(function: Callable[..., Tensor]) -> Callable[..., Variable]:
    return lambda self, other: self.assign(function(self, other))


def _setitem(self: Tensor, key: Any, value: Any, /) -> None:
    if not isinstance(self, Variable):
        raise DTypeError("a tensor cannot change; use x = x.at[key].set(value), or a un.Variable")
    self.assign(At(self)[key].set(value))


def _protocols(namespace: ModuleType) -> dict[str, Any]:
    def array_namespace(self: Tensor, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ArgumentError(f"api_version is one of {API_VERSIONS}, not {api_version!r}")
        return namespace

    def array_ufunc(self: Tensor, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if ufunc in _OPERATOR_UFUNCS and method == "__call__" and not options:
            return _OPERATOR_UFUNCS[ufunc](*args)
        name = f"{ufunc.__name__}.{method}".removesuffix(".__call__")
        return interchange.call_numpy(namespace, name, getattr(ufunc, method), args, options)

    def array_function(self: Tensor, function: Any, types: Any, args: Any, options: Any) -> Any:
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        return interchange.call_numpy(namespace, name, function, args, options)

    return {
        "__array_namespace__": array_namespace,
        "__array_ufunc__": array_ufunc,
        "__array_function__": array_function,
        "__dlpack__": interchange.to_dlpack,
        "__dlpack_device__": interchange.dlpack_device,
    }


def attach(namespace: ModuleType) -> None:
    """`namespace` is `unified` itself, whose functions become the methods of the same name."""
    wrappers = {
        reductions.max: _extreme(reductions.max, "maximum"),
        reductions.min: _extreme(reductions.min, "minimum"),
    }
    habits.wrap_functions(namespace, wrappers)
    methods: dict[str, Any] = {
        **{f"__{name}__": function for name, function in (_ARITHMETIC | _COMPARISONS).items()},
        **{f"__r{name}__": _reflected(function) for name, function in _ARITHMETIC.items()},
        **{name: getattr(namespace, name) for name in _METHODS.split()},
        **_protocols(namespace),
        "__eq__": _equality(logic.equal),
        "__ne__": _equality(logic.not_equal),
        "__neg__": elementwise.negative,
        "__pos__": elementwise.positive,
        "__abs__": elementwise.abs,
        "__round__": elementwise.round,
        "__invert__": logic.bitwise_invert,
        "__divmod__": lambda self, other: (self // other, self % other),
        "__contains__": lambda self, value: bool(reductions.any(logic.equal(self, value))),
        "__getitem__": indexing.getitem,
        "__setitem__": _setitem,
        "_from_nested": staticmethod(creation.asarray),
        "at": property(At),
        "T": property(shape.permute_dims),
        "mT": property(shape.matrix_transpose),
        "real": property(elementwise.real),
        "imag": property(elementwise.imag),
        "repeat": _repeat,
        "reshape": _reshape,
        "transpose": _transpose,
    }
    for name, method in methods.items():
        setattr(Tensor, name, method)
    for name, function in _ARITHMETIC.items():
        setattr(Variable, f"__i{name}__", _assigning(function))
    habits.attach(namespace)
