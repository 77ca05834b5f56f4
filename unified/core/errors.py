"""Errors, each a subclass of the built-in that a user would catch, and the user's line."""

import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

_ROOT = Path(__file__).parents[2]
LIBRARY_FOLDERS = tuple(str(_ROOT / package / "_")[:-1] for package in ("unified", "gradients"))


def user_frame() -> FrameType:
    """The innermost frame on the stack that is not this library's."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(LIBRARY_FOLDERS):
        frame = frame.f_back
    return frame


def user_line() -> str:
    frame = user_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def listed(names: Iterable[str], shown: int = 20) -> str:
    names = list(names)
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest


def warn(message: str) -> None:
    """A warning at the user's line."""
    frame, user, level = sys._getframe(), user_frame(), 1
    while frame is not user and frame.f_back:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


class Error(Exception):
    """The base of this library's errors. `line` is the place in the user's code."""

    def __init__(self, message: str, line: str | None = None) -> None:
        super().__init__(message)
        self.line = line or user_line()

    def __str__(self) -> str:
        return f"{self.args[0]} (at {self.line})"


class ArgumentError(Error, ValueError):
    """An argument has a value that cannot be used."""


class ShapeError(ArgumentError):
    """Shapes do not fit the op or each other."""


class AxisError(ShapeError, IndexError):
    """An axis that the tensor does not have."""


class DTypeError(Error, TypeError):
    """A dtype or Python type that the op cannot take."""


class OutOfRangeError(Error, IndexError):
    """An index or class label is out of range."""


class DeviceError(ArgumentError, RuntimeError):
    """A device does not exist, or tensors that must be together are not."""


class OutOfMemoryError(Error, RuntimeError, MemoryError):
    """The queued ops need more memory than the machine has."""


class TraceError(Error, RuntimeError):
    """The code cannot be traced, or a traced tensor is used outside its trace."""


class GradientError(Error, RuntimeError):
    """A gradient cannot be computed, or would be silently cut."""


class MismatchError(TraceError, AssertionError):
    """`un.verify` found a traced function to differ from the same code run op by op."""
