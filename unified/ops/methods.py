"""Attaches the operators and NumPy's methods to `Tensor`."""

import functools
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from unified import habits
from unified.core.errors import ArgumentError, DTypeError
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.ops import (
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
    min nonzero prod ravel repeat round squeeze std sum swapaxes take to_device trace var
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
        warnings.warn(
            f"x.transpose{axes} changes nothing: as in NumPy, it takes the new order of all axes. "
            f"To exchange two, use x.swapaxes{axes} or x.T",
            stacklevel=2,
        )
    return shape.permute_dims(self, *([axes] if len(axes) > 1 else axes), **keywords)


def _with_numpy_keywords(function: Callable[..., Any]) -> Callable[..., Any]:
    """Python's own error for `x.sum(dim=0)` would not say what to write."""

    @functools.wraps(function)
    def method(*args: Any, **keywords: Any) -> Any:
        if keywords and ("dim" in keywords or "keepdim" in keywords):
            raise DTypeError(f"{function.__name__} takes NumPy's keywords: axis=, and keepdims=")
        return function(*args, **keywords)

    return method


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
    methods: dict[str, Any] = {
        **{f"__{name}__": function for name, function in (_ARITHMETIC | _COMPARISONS).items()},
        **{f"__r{name}__": _reflected(function) for name, function in _ARITHMETIC.items()},
        **{name: _with_numpy_keywords(getattr(namespace, name)) for name in _METHODS.split()},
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
        "reshape": _reshape,
        "transpose": _transpose,
    }
    for name, method in methods.items():
        setattr(Tensor, name, method)
    for name, function in _ARITHMETIC.items():
        setattr(Variable, f"__i{name}__", _assigning(function))
    habits.attach(namespace)
