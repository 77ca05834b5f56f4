"""Keeps executables on disk, so that a script's second run does not compile.

They are machine code, so a folder is used only if nobody but this user can write to it.
"""

import contextlib
import functools
import hashlib
import os
import platform
import tempfile
from pathlib import Path
from typing import Any

import jax
import jaxlib.version
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.stages import Compiled, Lowered

from unified.core.monitoring import COMPILES, LOADS

MAX_BYTES = 512 << 20
_SUFFIX = ".executable"
_DIGEST_BYTES = hashlib.sha256().digest_size

_written: dict[Path, int] = {}  # bytes since each folder was last trimmed


def compile_or_load(lowered: Lowered, options: dict[str, Any], devices: set[Any]) -> Compiled:
    """Any trouble with the cache costs a compile, and nothing more."""
    path = None
    with contextlib.suppress(Exception):
        # An entry names no device, so only those for the first one are kept.
        if devices == {first := jax.devices()[0]} and (path := _entry(lowered, options)):
            data = path.read_bytes()
            if hashlib.sha256(data[_DIGEST_BYTES:]).digest() == data[:_DIGEST_BYTES]:
                compiled = deserialize_and_load(
                    data[_DIGEST_BYTES:],
                    lowered.in_tree,
                    lowered.out_tree,
                    execution_devices=[first],
                )
                path.touch()  # trimming takes the least recently used
                LOADS.increment()
                return compiled
    COMPILES.increment()
    compiled = lowered.compile(options)
    if path:
        with contextlib.suppress(Exception):
            _store(path, serialize(compiled)[0])
    return compiled


def _entry(lowered: Lowered, options: dict[str, Any]) -> Path | None:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    name = os.environ.get("UNIFIED_CACHE_DIR", str(home / "unified"))
    # An executable that came from JAX's own cache would be saved without its code.
    if not name or jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        return None
    folder = Path(name)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status, text = folder.stat(), lowered.as_text()
    # A Python callback is an address in this process.
    if status.st_uid != os.getuid() or status.st_mode & 0o022 or "callback" in text:
        return None
    key = repr((_machine(), os.environ.get("XLA_FLAGS"), options)) + text
    return folder / (hashlib.sha256(key.encode()).hexdigest() + _SUFFIX)


@functools.cache
def _machine() -> tuple[Any, ...]:
    device, cpuinfo = jax.devices()[0], Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    processor = sorted({x for x in lines if x.startswith(("model name", "flags", "Features"))})
    cores = len(os.sched_getaffinity(0)) if lines else os.cpu_count()  # loops are split by it
    versions = jax.__version__, jaxlib.version.__version__, device.client.platform_version
    return versions, device.device_kind, processor or platform.node(), cores


def _store(path: Path, data: bytes) -> None:
    folder = path.parent
    with tempfile.NamedTemporaryFile(dir=folder, suffix=_SUFFIX, delete=False) as file:
        file.write(hashlib.sha256(data).digest() + data)
    os.replace(file.name, path)
    _written[folder] = _written.get(folder, MAX_BYTES) + len(data)
    if _written[folder] > MAX_BYTES // 8:
        _written[folder] = 0
        _trim(folder)


def _trim(folder: Path) -> None:
    """Down to a size that leaves room for all that is written before the next time."""
    entries = [(path.stat(), path) for path in folder.glob(f"*{_SUFFIX}")]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MAX_BYTES - MAX_BYTES // 8:
            path.unlink(missing_ok=True)
