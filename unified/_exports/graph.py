"""Names for `un`."""

from unified.core.errors import MismatchError
from unified.io.export import export, load_function
from unified.tracing.naming import name
from unified.tracing.verify import verify

__all__ = ["MismatchError", "export", "load_function", "name", "verify"]
