"""Reductions over axes."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from unified.core.convert import TensorLike, as_tensor
from unified.core.dtypes import FLOAT, as_dtype, bool_, int64, uint64
from unified.core.op import ANY_KIND, Family, Op
from unified.core.spec import Axes, as_axes, as_axis
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.ops.creation import as_floating, astype
from unified.ops.elementwise import REAL
from unified.ops.shape import ravel, reshape


def _reduction(name: str, kernel: Callable[..., Any], family: Family, kinds: Any = ANY_KIND) -> Op:
    def reduce(x: Any, *, axes: tuple[int, ...], keepdims: bool) -> Any:
        return kernel(x, axes, keepdims=keepdims).astype(x.dtype)

    return Op(name, reduce, family, kinds=kinds)


SUM = _reduction("sum", jnp.sum, Family.LINEAR)
MEAN = _reduction("mean", jnp.mean, Family.LINEAR)
PROD = _reduction("prod", jnp.prod, Family.GENERAL)
MAX = _reduction("max", jnp.max, Family.GENERAL, REAL)
MIN = _reduction("min", jnp.min, Family.GENERAL, REAL)
ALL = _reduction("all", jnp.all, Family.GENERAL)
ANY = _reduction("any", jnp.any, Family.GENERAL)
ARGMAX = Op("argmax", lambda x, *, axis, keepdims: x.argmax(axis, keepdims=keepdims), kinds=REAL)
ARGMIN = Op("argmin", lambda x, *, axis, keepdims: x.argmin(axis, keepdims=keepdims), kinds=REAL)


def _reduce(op: Op, x: TensorLike, axis: Axes, keepdims: bool) -> Tensor:
    if type(x) is not Tensor:
        x = as_tensor(x)
    axes = as_axes(axis, len(x.spec.shape))
    if axis is not None and len(axes) > 1:
        axes = tuple(sorted(axes))
    return current.context.execute(op, (x,), (axes, bool(keepdims)))[0]


def accumulable(x: TensorLike, dtype: Any) -> Tensor:
    """`x` in the dtype of its sum: `dtype` if given, else 64 bits for bools and integers."""
    x = as_tensor(x)
    if dtype is not None:
        return astype(x, as_dtype(dtype))
    return x if x.spec.kind >= FLOAT else astype(x, uint64 if x.dtype.kind == "u" else int64)


def sum(x: TensorLike, /, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    """The sum over `axis`; by default, over all axes."""
    return _reduce(SUM, accumulable(x, dtype), axis, keepdims)


def prod(x: TensorLike, /, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    """The product over `axis`."""
    return _reduce(PROD, accumulable(x, dtype), axis, keepdims)


def mean(x: TensorLike, /, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The mean over `axis`, in floating point."""
    return _reduce(MEAN, as_floating(x), axis, keepdims)


def max(x: TensorLike, /, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The largest value over `axis`. Ties share the gradient equally."""
    return _reduce(MAX, x, axis, keepdims)


def min(x: TensorLike, /, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The smallest value over `axis`. Ties share the gradient equally."""
    return _reduce(MIN, x, axis, keepdims)


def all(x: TensorLike, /, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Whether every element over `axis` is true."""
    return _reduce(ALL, astype(x, bool_), axis, keepdims)


def any(x: TensorLike, /, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Whether some element over `axis` is true."""
    return _reduce(ANY, astype(x, bool_), axis, keepdims)


def _find(op: Op, x: TensorLike, axis: int | None, keepdims: bool) -> Tensor:
    x = as_tensor(x)
    if axis is not None:
        return op(x, axis=as_axis(axis, x.ndim), keepdims=bool(keepdims))
    return reshape(op(ravel(x), axis=0, keepdims=False), (1,) * x.ndim if keepdims else ())


def argmax(x: TensorLike, /, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The index of the first largest value along `axis`; by default, in the flattened tensor."""
    return _find(ARGMAX, x, axis, keepdims)


def argmin(x: TensorLike, /, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The index of the first smallest value along `axis`; by default, in the flattened tensor."""
    return _find(ARGMIN, x, axis, keepdims)
