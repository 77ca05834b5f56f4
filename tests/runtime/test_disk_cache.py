import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

import unified as un
from unified.runtime import disk_cache, executables
from unified.runtime.executables import compile_program


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("UNIFIED_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    users_setting = jax.config.jax_compilation_cache_dir
    use_jax_cache(None)
    yield tmp_path / "cache"
    use_jax_cache(users_setting)


def use_jax_cache(folder):
    jax.config.update("jax_compilation_cache_dir", folder)
    compilation_cache.reset_cache()


def run_afresh(function=un.tanh, expected=np.tanh, size=3):
    """(compiles, loads) for one op, with nothing remembered in this process."""
    run_afresh.calls = getattr(run_afresh, "calls", 0) + 1
    compile_program.cache_clear()
    x = np.linspace(0, 1, size)
    with un.EagerContext(max_pending=1000 + run_afresh.calls), un.counters() as c:
        np.testing.assert_allclose(function(x).numpy(), expected(x), rtol=1e-12)
    return c["compiles"], c["loads"]


def test_an_executable_is_compiled_once_and_then_loaded(folder):
    assert [run_afresh(), run_afresh()] == [(1, 0), (0, 1)]
    assert folder.stat().st_mode & 0o077 == 0


def test_ops_with_the_same_name_are_told_apart(folder):
    for kernel in (lambda x: x * 2, lambda x: x * 3):
        assert run_afresh(un.Op("scale", kernel, internal=True), kernel) == (1, 0)


def test_it_stands_back_when_jax_has_a_cache_of_its_own(folder, tmp_path):
    use_jax_cache(str(tmp_path / "jax"))
    run_afresh()
    assert not folder.exists()


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:99] + data[:98:-1]])
def test_a_damaged_entry_costs_a_compile(folder, damage):
    run_afresh()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [run_afresh(), run_afresh()] == [(1, 0), (0, 1)]


def test_a_folder_that_others_can_write_is_not_used(folder):
    run_afresh()
    folder.chmod(0o777)
    assert run_afresh() == (1, 0)


def test_a_folder_that_cannot_be_made_costs_a_compile(folder):
    folder.write_text("a file is in the way")
    assert [run_afresh(), run_afresh()] == [(1, 0), (1, 0)]


def test_it_can_be_switched_off(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert os.environ["UNIFIED_CACHE_DIR"] == ""
    run_afresh()
    assert list(tmp_path.iterdir()) == []


def test_its_size_is_bounded_and_only_its_own_files_go(folder, monkeypatch):
    run_afresh()
    limit = 3 * next(folder.iterdir()).stat().st_size
    monkeypatch.setattr(disk_cache, "MAX_BYTES", limit)
    (folder / "notes.txt").write_text("")
    for size in range(4, 10):
        run_afresh(size=size)
    assert sum(path.stat().st_size for path in folder.iterdir()) <= limit
    assert (folder / "notes.txt").exists()
    assert run_afresh(size=9) == (0, 1)


def test_a_second_process_loads_quietly_and_gets_the_same_bits(folder):
    script = """if True:
        import unified as un
        with un.counters() as c:
            a = un.random.normal((4, 4))
            print(un.linalg.cholesky(a @ a.T + un.eye(4)).tolist())
        print(c["compiles"])
    """
    first, second = (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    assert first.stdout.splitlines()[1] != "0"
    assert second.stdout.splitlines() == [first.stdout.splitlines()[0], "0"]
    assert second.stderr == ""


def test_a_known_program_is_not_lowered_again(folder, monkeypatch):
    run_afresh()
    monkeypatch.setattr(executables, "lower", None)
    assert run_afresh() == (0, 1)
