"""How other libraries see a tensor: NumPy's functions, and DLPack both ways."""

import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import jax.dlpack
import numpy as np

from unified.core.convert import as_tensor, from_host
from unified.core.devices import Processor, implied_device, local
from unified.core.errors import DTypeError, Error, GradientError
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.core.variable import Variable
from unified.ops.transfer import created_on

_DLPACK_CPU = 1
_NEED_NO_VALUE = {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj}
_NEED_NO_VALUE |= {np.zeros_like, np.ones_like, np.empty_like}
_IN_PLACE = {np.copyto, np.put, np.putmask, np.place, np.put_along_axis, np.fill_diagonal}


class SharingError(Error, BufferError):
    """Memory cannot be shared with another library."""


def call_numpy(
    namespace: ModuleType, name: str, function: Callable[..., Any], args: Any, options: Any
) -> Any:
    """A NumPy function on copies of the tensors, unless that would cut a gradient."""

    def converted(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(converted, x))
        if not isinstance(x, Tensor):
            return x
        if function in _NEED_NO_VALUE:
            return np.broadcast_to(np.zeros((), x.dtype), x.shape)
        if current.context.tracks(as_tensor(x)):
            raise GradientError(
                f"np.{name} would cut the gradient of a tensor that a tape tracks; use "
                f"{_ours(namespace, name)}, or call .numpy() first if no gradient should flow"
            )
        return x.numpy()

    out = options.get("out")
    targets = [*(out if isinstance(out, tuple) else [out])]
    targets += args[:1] if function in _IN_PLACE or name.endswith(".at") else ()
    if any(isinstance(x, Tensor) for x in targets):
        raise DTypeError(f"a tensor cannot change, so np.{name} cannot write into one")
    # Without NumPy's dispatch, which would come back here for tensors in other containers.
    plain = getattr(function, "__wrapped__", function)
    return plain(*map(converted, args), **{key: converted(x) for key, x in options.items()})


def _ours(namespace: ModuleType, name: str) -> str:
    try:
        operator.attrgetter(name)(namespace)
    except AttributeError:
        return "the functions in `un`"
    return f"un.{name}"


def to_dlpack(
    self: Tensor,
    /,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A copy, since the receiver could write to it. `copy=False` is a promise that it will not."""
    if copy is False and isinstance(self, Variable):
        raise SharingError("a variable reuses its memory, so it cannot share it; allow a copy")
    x = as_tensor(self)
    if current.context.tracks(x):
        raise GradientError(
            "DLPack would cut the gradient of this tensor, which a tape tracks; pass "
            "un.stop_gradient(x) if no gradient should flow"
        )
    current.context.observe(x)
    with jax.enable_x64(True):
        array: Any = jax.numpy.array(local(x.computed()), x.dtype, copy=copy is not False)
        array = jax.device_put(array, _processor_of(x).jax_device)
        # The unversioned capsule, which every consumer takes whatever its `max_version`.
        return array.__dlpack__(stream=stream, dl_device=dl_device)


def dlpack_device(self: Tensor, /) -> tuple[int, int]:
    neighbour: Any = jax.device_put(np.False_, _processor_of(self).jax_device)  # needs no value
    return neighbour.__dlpack_device__()


def _processor_of(x: Tensor) -> Processor:
    return x.place if isinstance(x.place, Processor) else implied_device()


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """A tensor from any array that speaks DLPack. It is copied, since its owner may change it."""
    return created_on(_from_dlpack(x, copy), device)


def _from_dlpack(x: Any, copy: bool | None) -> Tensor:
    if isinstance(x, Tensor):
        return as_tensor(x)
    if not hasattr(x, "__dlpack__"):
        raise DTypeError(f"a {type(x).__name__} does not speak DLPack; use un.asarray")
    if copy is False:
        raise SharingError("a tensor cannot change, so it cannot share another library's memory")
    if isinstance(x, np.ndarray | jax.Array):
        return from_host(x)
    # NumPy takes any strides, but no bfloat16; JAX takes any dtype and device, but few strides.
    if x.__dlpack_device__()[0] == _DLPACK_CPU and "bfloat16" not in str(getattr(x, "dtype", "")):
        return from_host(np.from_dlpack(x))
    with jax.enable_x64(True):
        return from_host(jax.dlpack.from_dlpack(x))
