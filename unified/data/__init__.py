"""Batches of data."""

from unified.data.collate import collate
from unified.data.loader import Loader
from unified.data.workers import WorkerError

__all__ = ["Loader", "WorkerError", "collate"]
