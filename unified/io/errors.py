"""What can go wrong with a file."""

from unified.core.errors import Error


class FormatError(Error, ValueError):
    """A file is cut, corrupt, of another kind, or from a newer version."""


class SaveError(Error, OSError):
    """A file could not be written. Whatever was at its path is still whole."""


class MissingNameError(Error, KeyError):
    """A file has no tensor of this name."""
