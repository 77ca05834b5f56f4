"""Devices, as labels on tensors. A tensor without one follows the tensors that it meets."""

from __future__ import annotations

import functools
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec, Sharding, make_single_device_sharding

from unified.core.context import PYTHON_EFFECT
from unified.core.errors import DeviceError
from unified.core.spec import TensorSpec
from unified.core.thread import current, restoring

_ALIASES = {"cuda": "gpu", "rocm": "gpu"}


class Device:
    """Where a tensor is. Inside `with device:`, new tensors and variables are made there."""

    in_use: ClassVar[bool] = False  # until a tensor is placed, the runtime skips all of this
    moves: ClassVar[int] = 0  # of variables; code that read their devices must be traced again

    sharding: Sharding | None = None  # None leaves the layout to XLA
    packed = False  # whether axis 0 runs over the devices of a parallel device

    @property
    def base(self) -> Device:
        """The device itself, where this label also says how a tensor is laid out on it."""
        return self

    @property
    def of_results(self) -> Device:
        """The label for what is computed from a tensor with this one."""
        return self

    @property
    def everywhere(self) -> Sharding:
        """The layout of a tensor that is whole on each of its processors."""
        assert self.sharding is not None
        return self.sharding

    def holds(self, array: jax.Array) -> bool:
        """Whether an executable on this device can take the array as it is."""
        return array.sharding == self.sharding

    def put(self, buffer: Any, spec: TensorSpec) -> Any:
        """A copy of a tensor's buffer, laid out as this label says."""
        return copy_to(buffer, spec, self.sharding or self.everywhere)

    def summary(self, buffer: Any) -> str | None:
        """What to print in place of a value that should not be gathered."""
        return None

    def __enter__(self) -> Self:
        current.context.notify(PYTHON_EFFECT, "changes the default device")
        place = as_place(self)
        current.device, current.outer_devices = place, (current.device, *current.outer_devices)
        return self

    @restoring
    def __exit__(self, *exception: object) -> None:
        current.device, current.outer_devices = current.outer_devices[0], current.outer_devices[1:]


class Processor(Device):
    """One CPU, GPU or TPU device of JAX's. It equals its name and its JAX device."""

    def __init__(self, jax_device: Any, name: str, implied: bool = False) -> None:
        self.jax_device, self.name = jax_device, name
        self.platform: str = jax_device.platform
        self.sharding = make_single_device_sharding(jax_device)
        self.implied = implied  # only a tensor's answer for having no device of its own

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Processor):
            return self.jax_device is other.jax_device
        return other is self.jax_device or (isinstance(other, str) and other == self.name)

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (self.name,)

    def __repr__(self) -> str:
        return self.name


@functools.cache
def processor(jax_device: Any, implied: bool = False) -> Processor:
    number = jax.devices(jax_device.platform).index(jax_device)
    return Processor(jax_device, f"{jax_device.platform}:{number}", implied)


def devices(platform: str | None = None) -> list[Processor]:
    """This process's devices, accelerators first; or only those of "cpu", "gpu" or "tpu"."""
    platforms = dict.fromkeys([jax.default_backend(), "cpu"])
    found = [processor(x) for name in platforms for x in jax.local_devices(backend=name)]
    return [x for x in found if platform is None or x.platform == _ALIASES.get(platform, platform)]


def device(name: Any = None) -> Device:
    """The device with a name such as "gpu:0" or "cpu"; with no name, the default one."""
    if name is None:
        return current.device.base if current.device else implied_device()
    if isinstance(name, Device):
        return name
    if isinstance(name, jax.Device):
        name = processor(name).name
    platform, _, number = str(name).lower().partition(":")
    for found in devices(platform):
        if not number or found.name.partition(":")[2] == number:
            return found
    raise DeviceError(f"there is no device {name!r}; there are {', '.join(map(str, devices()))}")


def implied_device() -> Processor:
    """JAX's default device, where tensors without a label are computed."""
    chosen = jax.default_device.value  # a device, a platform's name, or None
    if not isinstance(chosen, jax.Device):
        chosen = jax.local_devices(backend=chosen)[0]
    return processor(chosen, True)


def as_place(name: Any) -> Device | None:
    """The label for a `device=` argument. None, where there is nothing to tell apart."""
    if name is None:
        return None
    place = device(name)
    if isinstance(place, Processor) and (
        place.implied or len(devices()) == jax.device_count() == 1
    ):
        return None
    Device.in_use = True
    return place


def local(buffer: Any) -> Any:
    """A buffer that this process can read. All processes must gather a sharded one together."""
    if not isinstance(buffer, jax.Array) or buffer.is_fully_addressable:
        return buffer
    if not buffer.is_fully_replicated:
        mesh = buffer.sharding.mesh  # type: ignore[attr-defined]
        with jax.enable_x64(True):
            buffer = jax.device_put(buffer, NamedSharding(mesh, PartitionSpec()))
    return buffer.addressable_data(0)


def copy_to(buffer: Any, spec: TensorSpec, sharding: Sharding) -> jax.Array:
    """It shares no memory with `buffer`, so either can be donated."""
    if not isinstance(buffer, jax.Array):
        buffer = np.asarray(buffer, spec.dtype)
    elif buffer.sharding.device_set != sharding.device_set:
        buffer = local(buffer)
        if not sharding.is_fully_addressable:
            buffer = np.array(buffer)
    with jax.enable_x64(True):
        if isinstance(buffer, jax.Array) and len(sharding.device_set) > 1:
            buffer = buffer.copy()  # in spreading an array, device_put reuses it after all
        if sharding.is_fully_addressable or isinstance(buffer, jax.Array):
            return jax.device_put(buffer, sharding, may_alias=False)
        # device_put would send it all round the cluster, to see that each process has the same.
        return jax.make_array_from_callback(spec.shape, sharding, buffer.__getitem__)
