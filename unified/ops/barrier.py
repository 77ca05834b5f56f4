"""The one way for a kernel to stop XLA from fusing across a value.

XLA compiles a loop that touches under 1 KB into a single kernel, and aborts the process if that
holds a barrier. So in a loop's body, a barrier on small values is left out.
"""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import jax
from jax.experimental.layout import Layout, with_layout_constraint

_SMALL_BYTES = 2048
_in_body = contextvars.ContextVar("in_body", default=False)


def barrier(arrays: Any) -> Any:
    """An array or a tuple of them, unchanged."""
    if _in_body.get():
        sizes = [x.size * x.dtype.itemsize for x in jax.tree.leaves(arrays)]
        if all(isinstance(size, int) and size < _SMALL_BYTES for size in sizes):
            return arrays
    return jax.lax.optimization_barrier(arrays)


def in_row_order(x: Any) -> Any:
    """Stored row by row. Behind a plain barrier, XLA may leave a transpose undone in memory."""
    return barrier(with_layout_constraint(x, Layout(tuple(range(x.ndim)))))


@contextlib.contextmanager
def lowering_body() -> Iterator[None]:
    token = _in_body.set(True)
    try:
        yield
    finally:
        _in_body.reset(token)
