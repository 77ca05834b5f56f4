"""Reductions. YNNPACK's sums, maxima and minima are quick, and XLA's other reductions are not."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.dtypes import FLOAT, float32, float64, int32, int64
from unified.core.op import Op
from unified.core.spec import Shape
from unified.graph.passes.cpu_kernels.alternative import LARGE, Use, alternative, is_large
from unified.ops.barrier import barrier
from unified.ops.norms import NORM
from unified.ops.reductions import ARGMAX, ARGMIN, MAX, MIN, PROD

_FOLD = 16
_EXACT_COUNT = 1 << 24  # in float32


def _folded(combine: Callable[[Any, Any], Any], x: Any, axes: Shape) -> Any:
    """Shortens the axes by combining their parts, which is elementwise and so vectorised."""
    for axis in axes:
        while x.size >= LARGE and (part := x.shape[axis] // _FOLD) >= _FOLD:
            *parts, rest = jnp.split(x, [part * (i + 1) for i in range(_FOLD)], axis)
            x = jnp.concatenate([functools.reduce(combine, parts), rest], axis)
            x = barrier(x)
    return x


def _keeping_nan(op: Op, x: Any, *, axes: Shape, keepdims: bool) -> Any:
    """YNNPACK's maximum and minimum skip NaN in jax 0.10."""
    x = _folded(jnp.maximum if op is MAX else jnp.minimum, x, axes)
    has_nan = jnp.isnan(jnp.abs(x).sum(axes, keepdims=keepdims))
    return jnp.where(has_nan, jnp.nan, op.kernel(x, axes=axes, keepdims=keepdims))


def _first_extreme(op: Op, x: Any, *, axis: int, keepdims: bool) -> Any:
    """The extreme value, then the lowest position that holds it; NaN comes before any."""
    x, size = barrier(x), x.shape[axis]  # computed twice, it might not equal itself
    extreme = op.kernel(x, axes=(axis,), keepdims=True)
    positions = jax.lax.broadcasted_iota(int32, x.shape, axis)
    ranks = jnp.where(jnp.isnan(x), positions - size, jnp.where(x == extreme, positions, size))
    return ranks.astype(float32).min(axis, keepdims=keepdims).astype(int64) % size


def _prod(x: Any, *, axes: Shape, keepdims: bool) -> Any:
    return PROD.kernel(_folded(jnp.multiply, x, axes), axes=axes, keepdims=keepdims)


def _length(x: Any, *, axes: Shape, power: float) -> Any:
    """One pass, and the careful kernel only if a square may have overflowed or underflowed."""
    squares = (x * x).sum(axes, keepdims=True)
    info, count = jnp.finfo(x.dtype), math.prod(x.shape[axis] for axis in axes)
    safe = ((squares > count * info.tiny / info.eps) & (squares <= info.max)).all()
    return jax.lax.cond(safe, lambda: jnp.sqrt(squares), lambda: NORM.kernel(x, axes=axes, power=2))


def _is_float(use: Use) -> bool:
    return use.inputs[0].kind == FLOAT


def _is_large_float(use: Use) -> bool:
    return is_large(use) and use.inputs[0].dtype in (float32, float64)


def _has_long_lines(use: Use) -> bool:
    return _is_large_float(use) and 32 <= use.inputs[0].shape[use.attrs["axis"]] <= _EXACT_COUNT


ALTERNATIVES = [
    alternative(MAX, _is_float, functools.partial(_keeping_nan, MAX)),
    alternative(MIN, _is_float, functools.partial(_keeping_nan, MIN)),
    alternative(ARGMAX, _has_long_lines, functools.partial(_first_extreme, MAX)),
    alternative(ARGMIN, _has_long_lines, functools.partial(_first_extreme, MIN)),
    alternative(PROD, _is_large_float, _prod),
    alternative(NORM, lambda use: _is_large_float(use) and use.attrs["power"] == 2, _length),
]
