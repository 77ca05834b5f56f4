"""Real processes on loopback."""

import re
import select
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import unified as un

SCRIPT = Path(__file__).with_name("cluster_script.py")
LAUNCH = [sys.executable, "-m", "unified.launch"]


def run(*command, status=0):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=200)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def weights(folder):
    return {k: x.numpy() for k, x in un.load(un.Checkpoints(folder).path(8)).items()}


def test_two_processes_give_the_single_process_result_also_if_one_is_killed(tmp_path):
    run(sys.executable, SCRIPT, tmp_path / "alone", 0)
    both = run(*LAUNCH, "--processes", 2, SCRIPT, tmp_path / "both", 0)
    assert {"[0] read 17", "[1] read 17"} <= set(both.stdout.splitlines())  # 12 of 24, and 5
    killed = run(*LAUNCH, "--processes", 2, SCRIPT, tmp_path / "killed", 5)
    assert re.search(r"process \d .*; restart 1 of 3", killed.stderr)
    assert "[1] from step 4" in killed.stdout
    alone, both, killed = (weights(tmp_path / name) for name in ("alone", "both", "killed"))
    assert "model.0.weight" in alone
    for name, expected in alone.items():
        np.testing.assert_allclose(both[name], expected, atol=1e-5)
        np.testing.assert_array_equal(killed[name], both[name])


def test_restarts_are_bounded_and_each_runs_the_script_as_python_would(tmp_path):
    script = tmp_path / "failing.py"
    (tmp_path / "beside.py").write_text("STATUS = 7")
    script.write_text(
        "import atexit, beside, sys\n"
        "atexit.register(print, __name__, sys.argv[1:], 'jax' in sys.modules)\n"
        "sys.exit(beside.STATUS)"
    )
    done = run(*LAUNCH, "--processes", 1, "--max-restarts", 2, script, "--hosts", status=7)
    assert done.stdout == "[0] __main__ ['--hosts'] False\n" * 3
    assert done.stderr.endswith("process 0 exited with status 7; giving up\n")


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return bool(state.strip()) and not state.strip().startswith(b"Z")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["killed", "ctrl-c"])
def test_no_worker_outlives_the_launcher(tmp_path, number):
    script = tmp_path / "sleeping.py"
    script.write_text(
        "import os, subprocess, time\n"
        "print(os.getpid(), subprocess.Popen(['sleep', '300']).pid)\ntime.sleep(300)"
    )
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a child inherits "ignore"
    launcher = subprocess.Popen([*LAUNCH, "--processes", "2", script], stdout=subprocess.PIPE)
    signal.signal(signal.SIGINT, handler)
    with launcher:
        pids = [int(pid) for _ in range(2) for pid in launcher.stdout.readline().split()[1:]]
        assert list(map(is_running, pids)) == [True] * 4
        launcher.send_signal(number)
    deadline = time.monotonic() + 60
    while any(map(is_running, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_port_in_use_and_a_missing_first_process_are_named():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(un.distributed.ClusterError, match=f"{address}: Address already in use"):
            un.distributed.initialize(address, 2, 0)
    with socket.socket() as silent:  # ours, and not listening
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(un.distributed.ClusterError, match=f"0 does not answer at {address}"):
            un.distributed.initialize(address, 2, 1, timeout=0)


def test_a_missing_peer_is_named_to_those_who_came(monkeypatch):
    message = "0.5 s: process 1, process 3"
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        monkeypatch.setattr(socket, "create_server", lambda *_, **__: server)
        peer = pool.submit(un.distributed.initialize, address, 4, 2, 60)
        assert select.select([server], [], [], 60)[0]  # it has come before the time starts
        with pytest.raises(un.distributed.ClusterError, match=message):
            un.distributed.initialize(address, 4, 0, 0.5)
        with pytest.raises(un.distributed.ClusterError, match=message):
            peer.result()


def test_an_error_or_an_exit_in_one_process_ends_the_run(tmp_path):
    script = tmp_path / "failing.py"
    script.write_text(
        "import sys, time, unified as un\nun.distributed.initialize()\n"
        "if un.distributed.process_index():\n    sys.exit(3 // un.distributed.restarts())\n"
        "time.sleep(600)"
    )
    done = run(*LAUNCH, "--processes", 2, "--max-restarts", 1, script, status=3)
    assert "[1] ZeroDivisionError" in done.stderr
    assert "process 1 exited with status 1; restart 1" in done.stderr
    assert done.stderr.endswith("process 1 exited with status 3; giving up\n")
