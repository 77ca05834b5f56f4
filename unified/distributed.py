"""Several processes as one program, on `jax.distributed`."""

import functools
import os
import sys
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from unified.core.errors import ArgumentError
from unified.core.thread import current
from unified.parallel.roll_call import ClusterError, roll_call

__all__ = ["ClusterError", "barrier", "initialize", "process_count", "process_index", "restarts"]

# What `python -m unified.launch` tells its workers.
ADDRESS, PROCESSES, INDEX, RESTARTS = (
    f"UNIFIED_{name}" for name in ("ADDRESS", "PROCESSES", "PROCESS_INDEX", "RESTARTS")
)


def initialize(
    address: str | None = None,
    processes: int | None = None,
    index: int | None = None,
    timeout: int = 120,
    keep_alive: int = 30,
    local_devices: list[int] | None = None,
) -> None:
    """Join the cluster. Call it first in the script; alone, without a launcher, it does nothing.

    The first three default to what `unified.launch`, Slurm or Open MPI say. Process 0 listens on
    `address` ("host:port"). All must arrive within `timeout` seconds; when one has been silent for
    `keep_alive` seconds, the others exit. `local_devices` are the numbers of this process's GPUs.
    """
    address = address or os.environ.get(ADDRESS)
    processes = _setting(processes, PROCESSES, "SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE")
    index = _setting(index, INDEX, "SLURM_PROCID", "OMPI_COMM_WORLD_RANK")
    if processes == 1 or (processes is None and address is None):
        return
    if processes is None or index is None or not 0 <= index < processes:
        raise ArgumentError(f"a process needs an index from 0 up to {processes}, got {index}")
    if address:
        roll_call(address, processes, index, timeout)
    try:
        jax.distributed.initialize(
            address,
            processes,
            index,
            local_devices,
            initialization_timeout=timeout,
            heartbeat_timeout_seconds=keep_alive,
            coordinator_bind_address=address,  # JAX would listen on every interface
        )
    except RuntimeError as error:
        raise ClusterError(f"process {index} of {processes} could not join: {error}") from error
    sys.excepthook = functools.partial(_exit_at_once, sys.excepthook)


def _setting(given: int | None, *variables: str) -> int | None:
    found = [int(os.environ[name]) for name in variables if name in os.environ]
    return given if given is not None or not found else found[0]


def _exit_at_once(report: Any, *exception: Any) -> None:
    """JAX would wait at the exit for the other processes, while they wait for this one."""
    report(*exception)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(1)


def process_index() -> int:
    """This process's number, from 0."""
    return jax.process_index()


def process_count() -> int:
    """How many processes the cluster has; 1 without one."""
    return jax.process_count()


def restarts() -> int:
    """How often the launcher has started the script again."""
    return int(os.environ.get(RESTARTS, 0))


def barrier() -> None:
    """Wait until every process has come here."""
    from_first_process(0)


def from_first_process(number: int) -> int:
    if process_count() == 1:
        return number
    current.context.sync()  # queued collectives come first, in every process
    with jax.enable_x64(True):
        return int(multihost_utils.broadcast_one_to_all(np.int64(number)))
