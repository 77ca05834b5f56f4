"""Checks on values. They are ops, so they hold in a graph too; `runtime/checks.py` makes them."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp

from unified.core.convert import TensorLike, as_tensor
from unified.core.dtypes import BOOL, INTEGER
from unified.core.errors import (
    ArgumentError,
    DTypeError,
    Error,
    OutOfRangeError,
    user_frame,
    user_line,
)
from unified.core.op import Attrs, Op
from unified.core.tensor import Tensor
from unified.core.thread import current


class CheckError(Error, ValueError, RuntimeError):
    """The condition of `un.check` is false, or a loop has run out of steps."""


class Complaint(NamedTuple):
    """The error that a check raises. `{}` in the message stands for the offending value."""

    kind: type[Error]
    message: str
    line: str

    @property
    def prompt(self) -> bool:
        """Whether the queue runs at once to make this check, rather than at the next read."""
        return self.kind is CheckError

    def error(self, value: int) -> Error:
        message = self.message if self.prompt else self.message.replace("{}", str(value), 1)
        return self.kind(message, self.line)


def _find_offender(x: Any, *, low: int, high: int, allowed: int | None) -> Any:
    if x.dtype == jnp.uint64:
        x = jnp.minimum(x, 2**63 - 1)  # or it would wrap around to a valid negative index
    x = jnp.append(x.astype(jnp.int64), low)  # never empty
    bad = ((x < low) | (x >= high)).at[-1].set(False)
    if allowed is not None:
        bad &= x != allowed
    return jnp.stack([bad.any().astype(jnp.int64), x[bad.argmax()]])


def _note_failure(
    report: Any, x: Any, *, number: int, low: int, high: int, allowed: int | None
) -> Any:
    failed, value = _find_offender(x, low=low, high=high, allowed=allowed)
    return jnp.where((report[0] == 0) & (failed != 0), jnp.stack([number, value]), report)


def _noted_value(report: Any, *, number: int, otherwise: int) -> Any:
    return jnp.where(report[0] == number, report[1], otherwise)


CHECK_RANGE = Op("check_range", lambda x, *, low, high, allowed, complaint: (), outputs=())
FIND_OFFENDER = Op("find_offender", _find_offender, internal=True)
# For the checks inside a loop or a branch: see `control/reports.py`.
NOTE_FAILURE = Op("note_failure", _note_failure)
NOTED_VALUE = Op("noted_value", _noted_value)


def check_indices(x: Tensor, low: int, high: int, what: str, allowed: int | None = None) -> None:
    """Raise IndexError unless each element is in [low, high) or equals `allowed`.

    It raises at once for values that are already known, and otherwise when the queue runs.
    """
    if x.spec.kind != INTEGER:
        raise DTypeError(f"each {what} must be an integer, got {x.spec}")
    frame = user_frame()
    attrs = _range_attrs(low, high, allowed, what, frame.f_code.co_filename, frame.f_lineno)
    current.context.execute(CHECK_RANGE, (x,), attrs)


@functools.lru_cache(maxsize=4096)
def _range_attrs(
    low: int, high: int, allowed: int | None, what: str, file: str, line: int
) -> Attrs:
    message = f"{what} {{}} is out of range: it must be from {low} to {high - 1}"
    return low, high, allowed, Complaint(OutOfRangeError, message, f"{file}:{line}")


def require(condition: Tensor, message: str) -> None:
    """Raise ValueError unless all of these bools are true. Unlike `check`, it launches nothing:
    the error comes when the queue runs, and from whatever is computed from `condition` later.
    """
    _check_all(condition, ArgumentError, message)


def _check_all(condition: Tensor, kind: type[Error], message: str) -> None:
    complaint = Complaint(kind, message, user_line())
    current.context.execute(CHECK_RANGE, (condition,), (1, 2, None, complaint))


def check(condition: TensorLike, message: str = "a check failed") -> None:
    """Raise `CheckError` with this message unless every element of `condition` is true."""
    condition = as_tensor(condition)
    if condition.spec.kind != BOOL:
        raise DTypeError(f"check needs a condition of bools, got {condition.spec}; compare it")
    if not isinstance(message, str):
        raise DTypeError(f"check's message must be a string, not {type(message).__name__}")
    _check_all(condition, CheckError, message)
