"""Tells when executables must be dropped.

XLA maps memory for each kernel: 200 regions for the training step of one transformer layer. Linux
allows a process 65,530 by default, so a few hundred shapes could use them all.
"""

from pathlib import Path

_OPS_BETWEEN_COUNTS = 1000  # counting takes milliseconds
_uncounted_ops = 0


def in_use() -> int:
    return Path("/proc/self/maps").read_bytes().count(b"\n")


def limit() -> int:
    return int(Path("/proc/sys/vm/max_map_count").read_text())


def running_out(ops: int) -> bool:
    """Ask before a program of so many ops is compiled."""
    global _uncounted_ops
    _uncounted_ops += ops
    if _uncounted_ops < _OPS_BETWEEN_COUNTS:
        return False
    _uncounted_ops = 0
    try:
        return in_use() > limit() * 3 // 4
    except OSError:  # not Linux
        return False
