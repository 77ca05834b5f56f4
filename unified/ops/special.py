"""Special functions."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.convert import TensorLike
from unified.core.dtypes import FLOAT, float32, promote
from unified.core.op import Family, Op
from unified.core.spec import Axes, as_axes
from unified.core.tensor import Tensor
from unified.ops.creation import as_floating
from unified.ops.declare import binary, unary
from unified.ops.elementwise import REAL
from unified.ops.shape import moveaxis, reshape


def _xlogy(x: Any, y: Any) -> Any:
    return jnp.where((x == 0) & ~jnp.isnan(y), 0, x * jnp.log(y))


def _polygamma(x: Any, *, order: int) -> Any:
    """The derivative of this order of digamma."""
    return jax.lax.polygamma(jnp.full_like(x, order), x)


def _logsumexp(x: Any, *, axis: int) -> Any:
    wide = x.astype(promote(x.dtype, float32))
    peak = wide.max(axis, keepdims=True, initial=-jnp.inf)
    peak = jnp.where(jnp.isfinite(peak), peak, 0)
    return (peak + jnp.log(jnp.exp(wide - peak).sum(axis, keepdims=True))).astype(x.dtype)


erfc = unary("erfc", jax.lax.erfc, "1 - erf(x), accurate for large x.", REAL, floating=True)
erfinv = unary("erfinv", jax.lax.erf_inv, "The inverse of erf.", REAL, floating=True)
lgamma = unary("lgamma", jax.lax.lgamma, "log(abs(gamma(x))).", REAL, floating=True)
digamma = unary("digamma", jax.lax.digamma, "The derivative of lgamma.", REAL, floating=True)
xlogy = binary("xlogy", _xlogy, "x * log(y), and 0 where x is 0.", REAL, floating=True)

POLYGAMMA = Op("polygamma", _polygamma, Family.ELEMENTWISE, kinds=(FLOAT,))
LOGSUMEXP = Op("logsumexp", _logsumexp, kinds=(FLOAT,))


def logsumexp(x: TensorLike, /, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """log(sum(exp(x))) over `axis`, without overflow. Of only -inf it is -inf, with gradient 0."""
    x = as_floating(x)
    shape, axes = x.shape, as_axes(axis, x.ndim)
    rest = [size for i, size in enumerate(shape) if i not in axes]
    if len(axes) == 1:
        total = LOGSUMEXP(x, axis=axes[0])
    else:
        x = moveaxis(x, sorted(axes), range(len(rest), len(shape)))
        total = LOGSUMEXP(reshape(x, (*rest, math.prod(shape[i] for i in axes))), axis=len(rest))
    return reshape(
        total, [1 if i in axes else n for i, n in enumerate(shape)] if keepdims else rest
    )
