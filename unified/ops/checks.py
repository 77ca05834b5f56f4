"""Checks on values. They are ops, so they hold in a graph too; `runtime/checks.py` makes them."""

from typing import Any, NamedTuple

import jax.numpy as jnp

from unified.core.dtypes import INTEGER
from unified.core.errors import DTypeError, Error, OutOfRangeError, user_line
from unified.core.op import Op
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
    x = jnp.append(x.astype(jnp.int64), low)  # never empty
    bad = ((x < low) | (x >= high)).at[-1].set(False)
    if allowed is not None:
        bad &= x != allowed
    return jnp.stack([bad.any().astype(jnp.int64), x[bad.argmax()]])


CHECK_RANGE = Op("check_range", lambda x, *, low, high, allowed, complaint: (), outputs=())
FIND_OFFENDER = Op("find_offender", _find_offender, internal=True)


def check_indices(x: Tensor, low: int, high: int, what: str, allowed: int | None = None) -> None:
    """Raise IndexError unless each element is in [low, high) or equals `allowed`.

    It raises at once for values that are already known, and otherwise when the queue runs.
    """
    if x.spec.kind != INTEGER:
        raise DTypeError(f"each {what} must be an integer, got {x.spec}")
    message = f"{what} {{}} is out of range: it must be from {low} to {high - 1}"
    complaint = Complaint(OutOfRangeError, message, user_line())
    current.context.execute(CHECK_RANGE, (x,), (low, high, allowed, complaint))
