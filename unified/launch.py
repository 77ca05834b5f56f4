"""Runs a script in several processes, and starts them all again when one dies.

The script calls un.distributed.initialize() and restores its last checkpoint.
"""

import argparse
import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import IO

from unified import distributed
from unified.core.errors import ArgumentError
from unified.parallel import worker as script_runner
from unified.parallel.roll_call import host_and_port

# Its input closes when the launcher ends, even by SIGKILL; then it kills the worker's group.
_GUARD = 'read _; kill -s KILL -- "-$0" 2>/dev/null'
_output = threading.Lock()


def parse_options(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m unified.launch", description=__doc__)
    add = parser.add_argument
    add("--processes", type=int, required=True, metavar="N", help="how many run on this host")
    add("--max-restarts", type=int, default=3, metavar="N", help="default: 3")
    add("--address", metavar="HOST:PORT", help="where process 0 listens (default: 127.0.0.1)")
    add("--hosts", type=int, default=1, metavar="N", help="how many run a launcher (default: 1)")
    add("--host-index", type=int, default=0, metavar="I", help="this one's number (default: 0)")
    add("script")
    add("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args(arguments)
    if options.processes < 1 or options.max_restarts < 0:
        parser.error("--processes must be at least 1, and --max-restarts at least 0")
    if not 0 <= options.host_index < options.hosts:
        parser.error(f"--host-index must be from 0 to {options.hosts - 1}")
    if options.hosts > 1 and not options.address:
        parser.error("several hosts need the first one's --address")
    if not os.path.exists(options.script):
        parser.error(f"there is no script {options.script}")
    try:
        host_and_port(options.address or "127.0.0.1:0")
    except ArgumentError as error:
        parser.error(error.args[0])
    return options


def _free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def _relay(source: IO[bytes], prefix: bytes, target: IO[bytes]) -> None:
    with source:
        for line in source:
            with _output, contextlib.suppress(BrokenPipeError):
                target.write(prefix + line.rstrip(b"\n") + b"\n")
                target.flush()


@contextlib.contextmanager
def _worker(
    command: list[str], index: int, env: dict[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    """A running worker. It ends with the block, and so does all that it started."""
    pipe = subprocess.PIPE
    worker = subprocess.Popen(
        command, env=env, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True
    )
    guard = subprocess.Popen(
        ["sh", "-c", _GUARD, str(worker.pid)], stdin=pipe, start_new_session=True
    )
    relays = [
        threading.Thread(target=_relay, args=(source, b"[%d] " % index, target.buffer), daemon=True)
        for source, target in ((worker.stdout, sys.stdout), (worker.stderr, sys.stderr))
    ]
    try:
        for relay in relays:
            relay.start()
        yield worker
    finally:
        guard.communicate()
        worker.wait()
        for relay in relays:
            relay.join(timeout=1)


def _run_once(options: argparse.Namespace, restarts: int) -> tuple[int, int] | None:
    """The number and exit status of the first worker that fails."""
    shared = os.environ | {
        distributed.ADDRESS: options.address or _free_address(),
        distributed.PROCESSES: str(options.processes * options.hosts),
        distributed.RESTARTS: str(restarts),
        "PYTHONUNBUFFERED": "1",
    }
    command = [sys.executable, script_runner.__file__, options.script, *options.arguments]
    with contextlib.ExitStack() as stack:
        workers = {}
        for local in range(options.processes):
            index = options.host_index * options.processes + local
            # With several on one host, each takes one GPU, as under Slurm.
            own = {"JAX_LOCAL_DEVICE_IDS": str(local)} if options.processes > 1 else {}
            env = own | shared | {distributed.INDEX: str(index)}
            workers[index] = stack.enter_context(_worker(command, index, env))
        while True:
            statuses = {index: worker.poll() for index, worker in workers.items()}
            if failed := [(index, status) for index, status in statuses.items() if status]:
                return failed[0]
            if None not in statuses.values():
                return None
            time.sleep(0.05)


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse_options(arguments)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    status = 0
    for restarts in range(options.max_restarts + 1):
        try:
            failure = _run_once(options, restarts)
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        if failure is None:
            return 0
        index, status = failure
        how = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
        left = options.max_restarts - restarts
        then = f"restart {restarts + 1} of {options.max_restarts}" if left else "giving up"
        print(f"unified.launch: process {index} {how}; {then}", file=sys.stderr)
    return status if status > 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
