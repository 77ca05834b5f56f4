"""Names for `un`."""

from unified import data
from unified.core.thread import autocast
from unified.io.checkpoints import Checkpoints
from unified.io.errors import FormatError, SaveError
from unified.io.restoring import restore
from unified.io.saving import load, save
from unified.profiling import profile

__all__ = [
    "Checkpoints",
    "FormatError",
    "SaveError",
    "autocast",
    "data",
    "load",
    "profile",
    "restore",
    "save",
]
