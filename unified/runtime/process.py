"""The only process-wide settings that we touch. They change speed, never results."""

import contextlib
import ctypes
import os
import platform
from collections.abc import Iterator

import jax

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_MB = 1 << 20
# glibc's mallopt numbers, with the environment variable through which a user sets the same thing.
_ALLOCATOR = (
    (-3, "MALLOC_MMAP_THRESHOLD_", 1024 * _MB),
    (-1, "MALLOC_TRIM_THRESHOLD_", 1024 * _MB),
    (-2, "MALLOC_TOP_PAD_", 64 * _MB),
)


def tune() -> None:
    # Handing a small step to another thread and waiting for it costs more than the step.
    if "JAX_CPU_ENABLE_ASYNC_DISPATCH" not in os.environ:
        jax.config.update("jax_cpu_enable_async_dispatch", False)
    # glibc would unmap XLA's scratch memory after each step; the page faults double its time.
    if _GLIBC and "malloc" not in os.environ.get("GLIBC_TUNABLES", ""):
        for parameter, variable, value in _ALLOCATOR:
            if variable not in os.environ:
                _GLIBC.mallopt(parameter, value)


@contextlib.contextmanager
def releasing_memory(worthwhile: bool) -> Iterator[None]:
    """Gives freed memory back before and after. A compile and a step do not reuse each other's."""
    release = _GLIBC.malloc_trim if _GLIBC and worthwhile else int
    release(0)
    yield
    release(0)
