"""Names for `un`."""

import unified.control.batch_rules  # noqa: F401 (importing registers them)
from unified.control.effects import callback, print
from unified.control.flow import cond, scan, while_loop
from unified.control.queue import Queue, QueueClosedError, QueueTimeoutError
from unified.ops.checks import CheckError, check

__all__ = [
    "CheckError",
    "Queue",
    "QueueClosedError",
    "QueueTimeoutError",
    "callback",
    "check",
    "cond",
    "print",
    "scan",
    "while_loop",
]
