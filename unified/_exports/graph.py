"""Names for `un`."""

from unified.core.errors import MismatchError
from unified.tracing.naming import name

__all__ = ["MismatchError", "name"]
