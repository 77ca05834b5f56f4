"""Sees that all processes are there before JAX starts, which would abort without saying why."""

import contextlib
import socket
import time

from unified.core.errors import ArgumentError, Error

_ALL_THERE = "all there"


class ClusterError(Error, RuntimeError):
    """The processes could not find each other."""


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ArgumentError(f'an address is "host:port", not {address!r}')
    return host.strip("[]"), int(port)


def roll_call(address: str, processes: int, index: int, timeout: float) -> None:
    if index:
        verdict = _answer(address, f"{index} of {processes}", timeout)
    else:
        verdict = _call(address, processes, timeout)
    if verdict != _ALL_THERE:
        raise ClusterError(verdict)


def _call(address: str, processes: int, timeout: float) -> str:
    deadline, (host, port) = time.monotonic() + timeout, host_and_port(address)
    missing = {f"{i} of {processes}".encode(): f"process {i}" for i in range(1, processes)}
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        server = socket.create_server((host, port), family=family, backlog=processes)
    except OSError as error:
        return f"cannot listen on {address}: {error.strerror or error}"
    peers = []
    with server:
        while missing and (left := deadline - time.monotonic()) > 0:
            with contextlib.suppress(OSError):
                server.settimeout(left)
                peers.append(server.accept()[0])
                peers[-1].settimeout(min(left, 5))
                missing.pop(peers[-1].recv(64), None)
    late = f"these did not join {address} within {timeout} s: {', '.join(missing.values())}"
    verdict = late if missing else _ALL_THERE
    for peer in peers:
        with peer, contextlib.suppress(OSError):
            peer.sendall(verdict.encode())
    return verdict


def _answer(address: str, name: str, timeout: float) -> str:
    deadline = time.monotonic() + timeout
    while True:
        try:
            with socket.create_connection(host_and_port(address), timeout + 1) as first:
                first.sendall(name.encode())
                with first.makefile(errors="replace") as reply:
                    return reply.read(4096) or f"process 0 at {address} hung up"
        except OSError as error:
            if time.monotonic() > deadline:
                return f"process 0 does not answer at {address}: {error}"
            time.sleep(0.1)
