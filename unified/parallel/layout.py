"""How a tensor is spread over several processors."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding

from unified.core.devices import Device, processor

AXIS = "devices"
_SHOWN = 8  # components, and elements of each


class MeshDevice(Device):
    """The label of a tensor on a mesh, whose layout XLA has chosen."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        self._everywhere = NamedSharding(mesh, PartitionSpec())

    @property
    def everywhere(self) -> Sharding:
        return self._everywhere

    def holds(self, array: jax.Array) -> bool:
        return getattr(array.sharding, "mesh", None) == self.mesh

    def summary(self, buffer: Any) -> str | None:
        if not isinstance(buffer, jax.Array) or buffer.is_fully_replicated:
            return None
        shards = buffer.addressable_shards
        parts = [f"{processor(x.device)}: {_brief(x.data)}" for x in shards[:_SHOWN]]
        return "{" + ", ".join(parts + ["..."] * (self.mesh.size > len(parts))) + "}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MeshDevice) and self.mesh == other.mesh

    def __hash__(self) -> int:
        return hash(self.mesh)


def _brief(array: Any) -> str:
    if array.size > _SHOWN:
        return f"{array.dtype}{array.shape}"
    return np.array2string(np.asarray(array), separator=", ").replace("\n", "")


@dataclasses.dataclass(frozen=True, repr=False)
class Layout(Device):
    """The label of a tensor that is split along `axis`, or that has a component on each device."""

    device: MeshDevice
    axis: int | None
    packed: bool = False

    def __post_init__(self) -> None:
        if self.axis is not None:
            spec = PartitionSpec(*[None] * self.axis, AXIS)
            object.__setattr__(self, "sharding", NamedSharding(self.device.mesh, spec))

    @property
    def base(self) -> Device:
        return self.device

    @property
    def of_results(self) -> Device:
        return Layout(self.device, None, True) if self.packed else self.device

    @property
    def everywhere(self) -> Sharding:
        return self.device.everywhere

    def summary(self, buffer: Any) -> str | None:
        return self.device.summary(buffer)

    def __repr__(self) -> str:
        return repr(self.device) + ("" if self.axis is None else f" along axis {self.axis}")
