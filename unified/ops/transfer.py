"""Moves between devices."""

from typing import Any

import jax
from jax.sharding import NamedSharding

from unified.core.convert import TensorLike, as_tensor
from unified.core.devices import Device, as_place
from unified.core.op import Family, Op
from unified.core.tensor import Tensor
from unified.core.thread import current


def _to_device(x: Any, *, target: Device | None, source: Device | None) -> Any:
    """Inside a program it only changes the layout: the runtime makes the moves between programs."""
    if target is not None and isinstance(target.sharding, NamedSharding):
        return jax.lax.with_sharding_constraint(x, target.sharding)
    return x


TO_DEVICE = Op("to_device", _to_device, Family.LINEAR)


def to_device(x: TensorLike, device: Any, /, *, stream: Any = None) -> Tensor:
    """`x` on `device`. Its gradient comes back to where `x` is."""
    return moved(as_tensor(x), as_place(device))


def moved(x: Tensor, place: Device | None) -> Tensor:
    return x if x.place == place else TO_DEVICE(x, target=place, source=x.place)


def created_on(x: Tensor, device: Any) -> Tensor:
    """For a `device=` argument, which may leave the choice to an enclosing `with device:`."""
    if device is not None:
        return to_device(x, device)
    return x if current.device is None or x.place else moved(x, current.device)
