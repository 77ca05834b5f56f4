"""Gradient clipping."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from unified.core import nest
from unified.core.convert import TensorLike, as_tensor, number
from unified.core.dtypes import float32, float64, promote
from unified.core.errors import ArgumentError, DTypeError
from unified.core.tensor import Tensor
from unified.ops.creation import zeros
from unified.ops.elementwise import abs, maximum, minimum, sqrt
from unified.tracing.composite import composite


def clip_grad_norm(grads: Any, max_norm: TensorLike, norm_type: float = 2.0) -> tuple[Any, Tensor]:
    """The gradients, scaled down to a joint norm of at most `max_norm`, and their norm before."""
    if not norm_type > 0:
        raise ArgumentError(f"norm_type must be positive, got {norm_type}")
    limit = _limit("max_norm", max_norm)
    present, rebuilt = gradients_in(grads)
    if not present:
        return grads, zeros(())
    norm, *clipped = _clip_norm(limit, *present, order=float(norm_type))
    return rebuilt(clipped), norm


def clip_grad_value(grads: Any, clip_value: TensorLike) -> Any:
    """The gradients, with each element between `-clip_value` and `clip_value`."""
    present, rebuilt = gradients_in(grads)
    return rebuilt(_clip_value(_limit("clip_value", clip_value), *present))


def gradients_in(grads: Any) -> tuple[list[Any], Callable[[Sequence[Tensor]], Any]]:
    """The leaves that are not None, and a function that nests others in their place."""
    leaves, structure = nest.flatten(grads)
    present = [x for x in leaves if x is not None]
    for x in present:
        if type(x) is not Tensor and (isinstance(x, Tensor) or not hasattr(x, "dtype")):
            raise DTypeError(
                f"expected the gradients that tape.gradient gave, and got a {type(x).__name__}"
            )

    def rebuilt(others: Sequence[Tensor]) -> Any:
        if len(others) < len(leaves):
            remaining = iter(others)
            return nest.unflatten(structure, [x if x is None else next(remaining) for x in leaves])
        return nest.unflatten(structure, others)

    return present, rebuilt


def _limit(name: str, value: TensorLike) -> Tensor:
    if isinstance(value, Tensor):
        return as_tensor(value)
    if not value >= 0:
        raise ArgumentError(f"{name} cannot be {value}")
    return number(value, float64)


@composite
def _clip_norm(limit: Tensor, *grads: Tensor, order: float) -> list[Tensor]:
    wide = [x.astype(promote(x.dtype, float32)) for x in grads]  # float16 squares overflow
    sizes = [abs(x) for x in wide if x.size] or [zeros(())]
    if order == math.inf:
        norm = functools.reduce(maximum, [x.max() for x in sizes])
    elif order == 2:
        norm = sqrt(functools.reduce(operator.add, [(x * x).sum() for x in sizes]))
    else:
        norm = functools.reduce(operator.add, [(x**order).sum() for x in sizes]) ** (1 / order)
    factor = minimum(limit.astype(norm.dtype) / (norm + 1e-6), 1)
    return [norm, *[(x * factor).astype(grad.dtype) for x, grad in zip(wide, grads, strict=True)]]


@composite
def _clip_value(limit: Tensor, *grads: Tensor) -> list[Tensor]:
    return [x.clip(-limit.astype(x.dtype), limit.astype(x.dtype)) for x in grads]
