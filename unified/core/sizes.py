"""Small helpers for sizes and shapes."""

from typing import Any

from unified.core.errors import ArgumentError, DTypeError
from unified.core.spec import Shape
from unified.core.symbolic import as_integer


def as_count(value: Any, what: str) -> int:
    """`value` as an integer that is not negative."""
    if not hasattr(value, "__index__"):
        raise DTypeError(f"{what} must be an integer, not {value!r}")
    count = as_integer(value)
    if count < 0:
        raise ArgumentError(f"{what} cannot be negative, got {count}")
    return count


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])
