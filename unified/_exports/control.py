"""Names for `un`."""

from unified.control.flow import cond, scan, while_loop
from unified.ops.checks import CheckError, check

__all__ = ["CheckError", "check", "cond", "scan", "while_loop"]
