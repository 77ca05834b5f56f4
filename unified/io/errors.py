"""What can go wrong with a file."""

from collections.abc import Iterable

from unified.core.errors import Error

_SHOWN = 20


class FormatError(Error, ValueError):
    """A file is cut, corrupt, of another kind, or from a newer version."""


class SaveError(Error, OSError):
    """A file could not be written. Whatever was at its path is still whole."""


class MissingNameError(Error, KeyError):
    """A file has no tensor of this name."""


def listed(names: Iterable[str]) -> str:
    names = list(names)
    rest = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return ", ".join(names[:_SHOWN]) + rest
