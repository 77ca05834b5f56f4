"""Names for `un`."""

from unified.core.thread import autocast

__all__ = ["autocast"]
