"""Remote files, failing disks, and the folder of checkpoints."""

import errno
import os
import signal
import stat
import subprocess
import sys
import uuid

import fsspec
import numpy as np
import pytest
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.spec import AbstractBufferedFile

import unified as un
from tests.support import assert_close
from unified.io import storage

resource = pytest.importorskip("resource")


class Remote(MemoryFileSystem):
    """Serves ranges of bytes, as an object store does, and lists the requests."""

    protocol = "remote"
    requests: list  # set by the fixture

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("remote://"))

    def _open(self, path, mode="rb", **options):
        if mode != "rb":
            return super()._open(path, mode, **options)
        return RemoteFile(self, path, mode, **options)


class RemoteFile(AbstractBufferedFile):
    def _fetch_range(self, start, end):
        self.fs.requests.append((start, end))
        return self.fs.store[self.path].getvalue()[start:end]


@pytest.fixture
def url(monkeypatch):
    fsspec.register_implementation("remote", Remote, clobber=True)
    monkeypatch.setattr(Remote, "requests", [], raising=False)
    return f"remote://{uuid.uuid4()}"


@pytest.fixture(params=["local", "remote"])
def folder(request, tmp_path, url):
    return url if request.param == "remote" else str(tmp_path / "run [1]")


def names(folder):
    system, path = storage.locate(folder)
    return sorted(os.path.basename(name) for name in system.ls(path, detail=False))


@pytest.mark.parametrize("read", [lambda path, state: un.load(path), un.restore])
def test_remote_reads_fetch_each_block_once(read, url, monkeypatch):
    monkeypatch.setattr(storage, "BLOCK_BYTES", 4096)
    state = {f"{i:03}": np.full(50, i, np.float32) for i in range(200)}
    un.save(f"{url}/file", state)
    Remote.requests.clear()
    result = read(f"{url}/file", {name: 0 * x for name, x in state.items()})
    assert_close(tuple(result.values()), tuple(state.values()), 0)
    size = Remote().size(f"{url}/file")
    assert Remote.requests == [(start, start + 4096) for start in range(0, size, 4096)]


def test_a_broken_upload_leaves_the_old_file(url, monkeypatch):
    def put_half(self, source, target):
        self.pipe_file(target, b"half")
        raise ConnectionError("reset")

    un.save(f"{url}/file", 1)
    monkeypatch.setattr(Remote, "put_file", put_half)
    with pytest.raises(un.SaveError, match="reset"):
        un.save(f"{url}/file", 2)
    assert names(url) == ["file"] and int(un.load(f"{url}/file")["value"]) == 1


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path):
    checkpoints = un.Checkpoints(tmp_path, keep=1)
    checkpoints.save(1, {"w": np.ones(100_000)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, limits[1]))
    try:
        for step in (1, 2):
            with pytest.raises(un.SaveError, match="left as it was") as caught:
                checkpoints.save(step, {"w": np.zeros(100_000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert names(tmp_path) == ["step-000000001.safetensors"]
    assert un.load(checkpoints.path(1))["w"].numpy().all()


def test_a_process_killed_while_it_writes_leaves_the_last_checkpoint(tmp_path):
    checkpoints = un.Checkpoints(tmp_path, keep=1)
    checkpoints.save(1, {"w": np.ones(100_000)})
    script = f"""
import resource, signal, numpy, unified
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the system now kills us at the limit
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))
unified.Checkpoints({str(tmp_path)!r}, keep=1).save(2, dict(w=numpy.zeros(100_000)))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGXFSZ
    assert len(names(tmp_path)) == 2
    state = {"w": np.zeros(100_000)}
    assert checkpoints.restore(state) == 1 and state["w"].all()
    checkpoints.save(3, state)
    assert names(tmp_path) == ["step-000000003.safetensors"]


def test_saving_over_a_link_keeps_it_and_the_permissions(tmp_path):
    un.save(tmp_path / "file", 1)
    (tmp_path / "file").chmod(0o640)
    (tmp_path / "link").symlink_to("file")
    un.save(tmp_path / "link", 2)
    assert int(un.load(tmp_path / "file")["value"]) == 2
    assert stat.S_IMODE((tmp_path / "file").stat().st_mode) == 0o640


def test_pruning_touches_only_our_files(folder):
    checkpoints, state = un.Checkpoints(folder, keep=2), {"n": 0}
    assert checkpoints.restore(state) is None
    others = ["best.safetensors", "step-000000001.safetensors", "step-2.safetensors"]
    for name in others:
        un.save(f"{folder}/{name}", 0)
    for step in (9, 10, 999_999_999, 1_000_000_000):
        assert checkpoints.save(step, {"n": step}) == (checkpoints.path(step), 0, 0)
    kept = ["step-1000000000.safetensors", "step-999999999.safetensors"]
    assert names(folder) == sorted(others + kept)
    assert checkpoints.restore(state) == state["n"] == 1_000_000_000


def test_pruning_reports_what_it_could_not_delete(tmp_path, monkeypatch):
    def refuse(self, path):
        raise PermissionError(path)

    checkpoints = un.Checkpoints(tmp_path / "run", keep=1)
    checkpoints.save(1, {})
    (tmp_path / "precious").mkdir()
    (tmp_path / "precious" / "file").touch()
    partial = tmp_path / "run" / f".step-000000002.safetensors.{'0' * 12}.partial"
    partial.mkdir()
    (partial / "link").symlink_to(tmp_path / "precious")
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="2 files and 1 folders"):
        patch.setattr(LocalFileSystem, "rm_file", refuse)
        assert checkpoints.save(2, {})[1:] == (2, 1)
    assert checkpoints.save(3, {})[1:] == (0, 0)
    assert names(tmp_path / "run") == ["step-000000003.safetensors"]
    assert (tmp_path / "precious" / "file").exists()


def test_a_damaged_checkpoint_raises_and_points_to_the_one_before(tmp_path):
    checkpoints, state = un.Checkpoints(tmp_path), {"n": 0}
    for step in (1, 2):
        checkpoints.save(step, {"n": step})
    os.truncate(checkpoints.path(2), 20)
    with pytest.raises(un.FormatError, match="step=1"):
        checkpoints.restore(state)
    assert checkpoints.restore(state, step=1) == state["n"] == 1


def test_an_earlier_step_is_kept_with_a_warning(tmp_path):
    checkpoints = un.Checkpoints(tmp_path, keep=1)
    checkpoints.save(5, {})
    with pytest.warns(UserWarning, match="later step 5"):
        checkpoints.save(2, {})
    assert checkpoints.steps() == [2, 5]


def test_misuse_of_checkpoints(tmp_path):
    checkpoints = un.Checkpoints(tmp_path)
    for call, message in [
        (lambda: un.Checkpoints(tmp_path, keep=0), "at least 1"),
        (lambda: checkpoints.save({}, 1), "step comes first"),
        (lambda: checkpoints.save(-1, {}), "cannot be -1"),
        (lambda: checkpoints.restore({}, step=4), "no step 4"),
        (lambda: checkpoints.restore((un.Variable(0), 0)), "put it in a dict"),
    ]:
        with pytest.raises(un.Error, match=message):
            call()
