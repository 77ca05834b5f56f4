"""Keeps executables on disk, so that a script's second run does not compile.

They are machine code, so a folder is used only if nobody but this user can write to it.
"""

import contextlib
import functools
import hashlib
import os
import platform
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jaxlib.version
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.stages import Compiled, Lowered

from unified.core.monitoring import COMPILES, LOADS
from unified.core.op import Op
from unified.core.program import Program
from unified.core.spec import TensorSpec

MAX_BYTES = 512 << 20
_PLAIN = {type(None), bool, int, float, complex, str, bytes, TensorSpec}
_SUFFIX = ".executable"
_DIGEST_BYTES = hashlib.sha256().digest_size

_written: dict[Path, int] = {}  # bytes since each folder was last trimmed


def compile_or_load(
    source: Any, lower: Callable[[], Lowered], counts: tuple[int, int], options: dict[str, Any]
) -> Compiled:
    """`source` is all that `lower` depends on, and `counts` are of the arguments and results.

    Any trouble with the cache costs a compile, and nothing more.
    """
    path = _entry(source, options)
    if compiled := _load(path, counts):
        return compiled
    lowered = lower()
    text = lowered.as_text()
    # A user's kernel is known only by what it lowers to. And it is lowering that loads LAPACK.
    if not path or "custom_call" in text.replace("custom_call @LayoutConstraint", ""):
        path = None if "callback" in text else _entry(text, options)  # an address in this process
        if compiled := _load(path, counts):
            return compiled
    COMPILES.increment()
    compiled = lowered.compile(options)
    if path:
        with contextlib.suppress(Exception):
            _store(path, serialize(compiled)[0])
    return compiled


def _load(path: Path | None, counts: tuple[int, int]) -> Compiled | None:
    with contextlib.suppress(Exception):
        data = path.read_bytes() if path else b""
        if path and hashlib.sha256(data[_DIGEST_BYTES:]).digest() == data[:_DIGEST_BYTES]:
            takes, gives = map(jax.tree.structure, [((0,) * counts[0], {}), [0] * counts[1]])
            first = jax.devices()[:1]
            compiled = deserialize_and_load(
                data[_DIGEST_BYTES:], takes, gives, execution_devices=first
            )
            path.touch()  # trimming takes the least recently used
            LOADS.increment()
            return compiled
    return None


def _entry(source: Any, options: dict[str, Any]) -> Path | None:
    with contextlib.suppress(Exception):
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        name = os.environ.get("UNIFIED_CACHE_DIR", str(home / "unified"))
        # An executable that came from JAX's own cache would be saved without its code.
        if not name or jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
            return None
        folder = Path(name)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o022:
            settings = os.environ.get("XLA_FLAGS"), options, jax.config.values
            key = repr((_machine(), _library(), settings, _portable(source)))
            return folder / (hashlib.sha256(key.encode()).hexdigest() + _SUFFIX)
    return None


def _portable(x: Any) -> Any:
    """In a form whose `repr` means the same in any process. It raises if there is none."""
    if type(x) in _PLAIN or isinstance(x, np.dtype):
        return x
    if isinstance(x, tuple):
        return tuple(map(_portable, x))
    if isinstance(x, Program):
        return _portable((x.input_specs, x.nodes, x.outputs))
    if isinstance(x, Op) and x.number < Op.built_in:
        return x.name, x.number
    raise TypeError(x)


# Read now: a file that is edited later is not the code that runs.
_SOURCES = [
    (path.name, (status := path.stat()).st_size, status.st_mtime_ns)
    for path in sorted(Path(__file__).parents[1].rglob("*.py"))
]


@functools.cache
def _library() -> str:
    return hashlib.sha256(repr((_SOURCES, np.__version__)).encode()).hexdigest()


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
