"""Real processes on loopback."""

import re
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


def test_restarts_are_bounded(tmp_path):
    script = tmp_path / "failing.py"
    script.write_text("import sys; print('try', sys.argv[1]); sys.exit(7)")
    done = run(*LAUNCH, "--processes", 1, "--max-restarts", 2, script, "--hosts", status=7)
    assert done.stdout == "[0] try --hosts\n" * 3
    assert done.stderr.endswith("process 0 exited with status 7; giving up\n")


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return bool(state.strip()) and not state.strip().startswith(b"Z")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["killed", "ctrl-c"])
def test_no_worker_outlives_the_launcher(tmp_path, number):
    script = tmp_path / "sleeping.py"
    script.write_text(
        "import os, subprocess, time\n"
        "print(os.getpid(), subprocess.Popen(['sleep', '60']).pid)\ntime.sleep(60)"
    )
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a child inherits "ignore"
    launcher = subprocess.Popen([*LAUNCH, "--processes", "2", script], stdout=subprocess.PIPE)
    signal.signal(signal.SIGINT, handler)
    with launcher:
        pids = [int(pid) for _ in range(2) for pid in launcher.stdout.readline().split()[1:]]
        assert list(map(is_running, pids)) == [True] * 4
        launcher.send_signal(number)
    deadline = time.monotonic() + 20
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


def test_a_missing_peer_is_named_to_those_who_came():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with ThreadPoolExecutor() as pool:
        for attempt in [pool.submit(un.distributed.initialize, address, 4, i, 1) for i in (0, 2)]:
            with pytest.raises(un.distributed.ClusterError, match="1 s: process 1, process 3"):
                attempt.result()


def test_an_error_in_one_process_ends_the_run(tmp_path):
    script = tmp_path / "raising.py"
    script.write_text(
        "import unified as un\nun.distributed.initialize()\n"
        "1 / (1 - un.distributed.process_index())\nun.distributed.barrier()"
    )
    done = run(*LAUNCH, "--processes", 2, "--max-restarts", 0, script, status=1)
    assert "[1] ZeroDivisionError" in done.stderr
