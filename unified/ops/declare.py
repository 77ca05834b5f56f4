"""Declares an elementwise op together with the function that users call."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from unified.core.convert import TensorLike, as_operands, as_tensor
from unified.core.dtypes import FLOAT, promote
from unified.core.op import ANY_KIND, Family, Op
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.ops.creation import as_floating

F = TypeVar("F", bound=Callable[..., Tensor])


# Protocols, since editors show no signature for a Callable.
class Unary(Protocol):
    def __call__(self, x: TensorLike, /) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: TensorLike, y: TensorLike, /) -> Tensor: ...


def _named(function: F, name: str, doc: str) -> F:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def unary(
    name: str, kernel: Any, doc: str, kinds: Sequence[int] = ANY_KIND, floating: bool = False
) -> Unary:
    """With `floating`, bools and integers are first cast to the default float dtype."""
    op = Op(name, lambda x: kernel(x), Family.ELEMENTWISE, kinds=kinds)

    def function(x: TensorLike, /) -> Tensor:
        if type(x) is not Tensor:
            x = as_tensor(x)
        if floating and x.spec.kind < FLOAT:
            x = as_floating(x)
        return current.context.execute(op, (x,), ())[0]

    return _named(function, name, doc)


def binary(
    name: str, kernel: Any, doc: str, kinds: Sequence[int] = ANY_KIND, floating: bool = False
) -> Binary:
    """The kernel gets both operands in their promoted dtype."""

    def promoting(x: Any, y: Any) -> Any:
        dtype = promote(x.dtype, y.dtype)
        return kernel(x.astype(dtype), y.astype(dtype))

    op = Op(name, promoting, Family.ELEMENTWISE, kinds=kinds)

    def function(x: TensorLike, y: TensorLike, /) -> Tensor:
        if type(x) is not Tensor or type(y) is not Tensor:
            x, y = as_operands(x, y)
        if floating and x.spec.kind < FLOAT and y.spec.kind < FLOAT:
            x = as_floating(x)
        return current.context.execute(op, (x, y), ())[0]

    return _named(function, name, doc)
