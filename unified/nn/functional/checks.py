"""What layer functions ask of their arguments, and how they complain."""

from typing import Any

from unified.core.dtypes import FLOAT, float32, promote
from unified.core.errors import ArgumentError, DTypeError, Error, ShapeError
from unified.core.op import describe
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.ops.creation import astype


def misfit(name: str, *tensors: Tensor | None, why: str, kind: type[Error] = ShapeError) -> Error:
    specs = [x.spec for x in tensors if x is not None]
    return kind(f"{name} cannot take {describe(specs)}: {why}")


def cast_for(name: str, x: Tensor, weight: Tensor | None = None) -> Tensor:
    """A layer's floating-point input in the dtype of its weights."""
    if x.spec.kind < FLOAT:
        raise misfit(name, x, weight, why="cast the input to a float dtype", kind=DTypeError)
    if weight is None or x.spec.kind > weight.spec.kind:
        return x
    return astype(x, weight.dtype)


def widened(x: Tensor) -> Tensor:
    """`x` in at least float32, for sums that would overflow or lose digits in 16 bits."""
    return astype(x, promote(x.dtype, float32))


def check_shapes(name: str, beside: Tensor, shape: Shape, **tensors: Tensor | None) -> None:
    """Each of the tensors that is given must have this shape, which follows from `beside`."""
    for role, x in tensors.items():
        if x is not None and x.shape != shape:
            raise misfit(name, beside, x, why=f"{role} must have shape {shape}")


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


def check_choice(name: str, value: Any, *choices: str) -> None:
    if value not in choices:
        raise ArgumentError(f"{name} is one of {', '.join(map(repr, choices))}, not {value!r}")


def check_probability(name: str, p: float) -> None:
    if not 0 <= p <= 1:
        raise ArgumentError(f"{name} is from 0 to 1, got {p}")
