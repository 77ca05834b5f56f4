"""Which tensors came from a `state_dict`, so that `un.restore` does not take them for their source.

The note is kept on the side: JAX would not pair a subclass of dict with a plain one in a tree.
"""

import functools
import weakref
from typing import Any

from unified.core.tensor import Tensor

_sources: dict[int, tuple[int, weakref.ref[Tensor]]] = {}  # by the tensor's serial number


def taken_from(source: Any, tensor: Tensor) -> Tensor:
    """Note that `tensor` is a snapshot of this variable, or of a part of this object."""
    forget = functools.partial(_sources.pop, tensor.serial)  # no Python frame, to swallow a Ctrl-C
    _sources[tensor.serial] = id(source), weakref.ref(tensor, forget)
    return tensor


def source_id(x: Any) -> int | None:
    """The id of what `x` is a snapshot of, if it is one."""
    return _sources.get(x.serial, (None,))[0] if type(x) is Tensor else None
