"""Attaches the operators and NumPy's methods to `Tensor`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from unified.core.errors import DTypeError, GradientError
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.core.variable import Variable
from unified.ops import contraction, creation, elementwise, indexing, logic, reductions, shape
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


def _unpacking(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Takes both `x.reshape(2, 3)` and `x.reshape((2, 3))`."""

    def method(self: Tensor, *sizes: Any, **keywords: Any) -> Tensor:
        return function(self, *([sizes] if len(sizes) > 1 else sizes), **keywords)

    return method


def _array_ufunc(self: Tensor, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    if ufunc in _OPERATOR_UFUNCS and method == "__call__" and not options:
        return _OPERATOR_UFUNCS[ufunc](*inputs)
    if any(isinstance(x, Tensor) for x in options.get("out", ())):
        raise DTypeError("a tensor cannot change, so NumPy cannot write into one")
    if any(isinstance(x, Tensor) and current.context.tracks(creation.asarray(x)) for x in inputs):
        raise GradientError(
            f"np.{ufunc.__name__} would cut the gradient of a tensor that a tape tracks; use "
            f"un.{ufunc.__name__}, or call .numpy() first if no gradient should flow"
        )
    arrays = [x.numpy() if isinstance(x, Tensor) else x for x in inputs]
    return getattr(ufunc, method)(*arrays, **options)


def _setitem(self: Tensor, key: Any, value: Any) -> None:
    if not isinstance(self, Variable):
        raise DTypeError("a tensor cannot change; use x = x.at[key].set(value), or a un.Variable")
    self.assign(At(self)[key].set(value))


def attach() -> None:
    methods: dict[str, Any] = {
        **{f"__{name}__": function for name, function in (_ARITHMETIC | _COMPARISONS).items()},
        **{f"__r{name}__": _reflected(function) for name, function in _ARITHMETIC.items()},
        "__eq__": _equality(logic.equal),
        "__ne__": _equality(logic.not_equal),
        "__neg__": elementwise.negative,
        "__pos__": elementwise.positive,
        "__abs__": elementwise.abs,
        "__invert__": logic.bitwise_invert,
        "__getitem__": indexing.getitem,
        "__setitem__": _setitem,
        "__array_ufunc__": _array_ufunc,
        "at": property(At),
        "T": property(shape.permute_dims),
        "mT": property(shape.matrix_transpose),
        "reshape": _unpacking(shape.reshape),
        "transpose": _unpacking(shape.permute_dims),
        "astype": creation.astype,
        "clip": logic.clip,
    }
    for name in ("flatten", "ravel", "squeeze", "swapaxes"):
        methods[name] = getattr(shape, name)
    for name in (
        "all",
        "any",
        "argmax",
        "argmin",
        "max",
        "mean",
        "min",
        "prod",
        "std",
        "sum",
        "var",
    ):
        methods[name] = getattr(reductions, name)
    for name, method in methods.items():
        setattr(Tensor, name, method)
