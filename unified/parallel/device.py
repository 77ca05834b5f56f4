"""`un.ParallelDevice`."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh

from unified.core import nest
from unified.core.convert import TensorLike, as_tensor
from unified.core.devices import Device, Processor, device, processor
from unified.core.errors import DeviceError, DTypeError, ShapeError
from unified.core.spec import Shape, as_axis, spec_of
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.nn.module import as_module
from unified.ops.shape import moveaxis, reshape, stack
from unified.ops.transfer import moved
from unified.parallel.collectives import over_components
from unified.parallel.layout import AXIS, Layout, MeshDevice
from unified.tracing.objects import Unguarded


class ParallelDevice(MeshDevice, Unguarded):
    """Several devices as one: by default, all those of JAX's default platform, in all processes.

    Code that gets its tensors is written as for one device, and gives the same result.
    """

    def __init__(self, devices: Iterable[Any] | None = None) -> None:
        if isinstance(devices, str):
            raise DTypeError(f"ParallelDevice takes a list of devices, as in [{devices!r}]")
        found: list[Any] = list(
            map(processor, jax.devices()) if devices is None else map(device, devices)
        )
        plain = all(isinstance(x, Processor) and x.platform == found[0].platform for x in found)
        if not (found and plain and len(set(found)) == len(found)):
            raise DeviceError(f"ParallelDevice needs distinct devices of one platform, not {found}")
        self.devices: tuple[Processor, ...] = tuple(processor(x.jax_device) for x in found)
        members = np.array([x.jax_device for x in found])
        super().__init__(Mesh(members, (AXIS,), axis_types=(AxisType.Auto,)))
        Device.in_use = True

    def shard(self, values: Any, axis: int = 0) -> Any:
        """Split each tensor or array in a nest along `axis`, a piece for each device.

        Variables and modules are split in place, along another axis if need be. What cannot be
        split evenly is copied to each device. In a cluster, each process passes the whole.
        """
        leaves, structure = nest.flatten(values)
        return nest.unflatten(structure, [self._shard(x, axis) for x in leaves])

    def _shard(self, x: Any, axis: int) -> Any:
        if (module := as_module(x)) is not None:
            for variable in [*module.parameters(), *module.buffers()]:
                self._shard(variable, axis)
        elif isinstance(x, Variable):
            axes = sorted(range(x.ndim), key=lambda other: other != axis % max(x.ndim, 1))
            x.move(self._layout(x.shape, axes))
        elif isinstance(x, Tensor) or hasattr(x, "__array__"):
            x = as_tensor(x)
            return moved(x, self._layout(x.shape, [as_axis(axis, x.ndim)] if x.ndim else []))
        return x

    def _layout(self, shape: Shape, axes: Iterable[int]) -> Device:
        even = [axis for axis in axes if shape[axis] and shape[axis] % len(self.devices) == 0]
        return Layout(self, even[0]) if even else self

    def local_rows(self, count: int) -> list[int] | None:
        """Which of `count` rows `shard` would give this process; None if it needs them all."""
        if self.everywhere.is_fully_addressable or count % len(self.devices):
            return None
        pieces = np.arange(count).reshape(len(self.devices), -1)
        return pieces[list(map(_is_local, self.devices))].ravel().tolist()

    def from_local_rows(self, x: Tensor, count: int) -> Tensor:
        """The sharded tensor of `count` rows, of which `x` holds `local_rows`."""
        layout, shape = Layout(self, 0), (count, *x.shape[1:])
        assert layout.sharding is not None
        with jax.enable_x64(True):
            array = jax.make_array_from_process_local_data(layout.sharding, x.numpy(), shape)
        return Tensor(spec_of(shape, x.dtype), array, None, layout)

    def pack(self, tensors: Sequence[TensorLike]) -> Tensor:
        """One tensor whose axis 0 runs over the devices, from a component for each."""
        components = [moved(as_tensor(x), None) for x in tensors]
        if len(components) != len(self.devices):
            raise ShapeError(f"{self} needs {len(self.devices)} components, got {len(components)}")
        return moved(stack(components), Layout(self, 0, packed=True))

    def unpack(self, x: TensorLike) -> list[Tensor]:
        """The components of a packed tensor or the pieces of a sharded one, each on its device."""
        stacked = moved(self._stacked(as_tensor(x)), None)
        pairs = enumerate(self.devices)
        return [moved(stacked[i], home if _is_local(home) else None) for i, home in pairs]

    def map(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        """A function that runs `fn` on each component of its tensor arguments, and packs results.

        Other arguments, variables and captured tensors are shared. As under `vmap`, Python cannot
        branch on a component. `un.all_reduce` and `un.all_gather` combine them.
        """

        @functools.wraps(fn, updated=())
        def mapped(*args: Any, **kwargs: Any) -> Any:
            leaves, structure = nest.flatten((args, kwargs))
            split = {i: self._stacked(x) for i, x in enumerate(leaves) if type(x) is Tensor}

            def run(components: dict[int, Tensor]) -> Any:
                passed = [components.get(i, x) for i, x in enumerate(leaves)]
                args, kwargs = nest.unflatten(structure, passed)
                return fn(*args, **kwargs)

            results, outline = nest.flatten(over_components(run, split, len(self.devices)))
            packed = Layout(self, 0, packed=True)
            return nest.unflatten(outline, [x if x is None else moved(x, packed) for x in results])

        return mapped

    def _stacked(self, x: Tensor) -> Tensor:
        """With a row for each device."""
        count, place = len(self.devices), x.place
        if place is not None and place.base != self:
            raise DeviceError(f"{self} got a tensor on {place.base}; use pack or shard")
        if place is None or place.packed:
            if x.shape[:1] != (count,):
                raise ShapeError(f"{self} needs {count} components on axis 0, got {x.spec}")
            return x
        axis = getattr(place, "axis", 0)
        if not x.shape or x.shape[axis] % count:
            raise ShapeError(f"{x.spec} cannot be split into {count} components for {self}")
        shape = (*x.shape[:axis], count, x.shape[axis] // count, *x.shape[axis + 1 :])
        return moveaxis(reshape(x, shape), axis, 0)

    def __repr__(self) -> str:
        return f"ParallelDevice({', '.join(map(str, self.devices))})"


def _is_local(member: Processor) -> bool:
    return bool(member.jax_device.process_index == jax.process_index())
