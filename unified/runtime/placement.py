"""Which device an op runs on, and how a launch's buffers get there."""

import functools
import weakref
from collections.abc import Container, Iterable, Sequence
from typing import Any, NamedTuple

import jax
from jax.sharding import Sharding

from unified.core.devices import Device, copy_to
from unified.core.errors import DeviceError
from unified.core.op import Attrs, Op
from unified.core.program import Program
from unified.core.spec import spec_of
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.ops.transfer import TO_DEVICE
from unified.runtime.custom_device import CustomDevice

Place = Device | None

# By an array's id and a device: a weak reference to the array, and its copy there.
_copies: dict[tuple[int, Device], tuple[Any, jax.Array]] = {}


class Route(NamedTuple):
    """Where an op or a program is queued, and the labels of its outputs."""

    device: Place
    places: Iterable[Place]


def execute_placed(
    context: Any, op: Op | Program, inputs: Sequence[Tensor], attrs: Attrs
) -> Sequence[Tensor]:
    """The eager context's `execute`, once any tensor has a device."""
    places, default = tuple([x.place for x in inputs]), current.device
    if isinstance(op, Program):
        route = _route(op, places, default)
        if route is None:
            return op.interpret(context.execute, inputs)
        return context.execute(op, inputs, attrs, route)
    if op is TO_DEVICE:
        (x,), (target, _) = inputs, attrs
        if x.buffer is not None or _is_transfer(x.place, target):
            return [transfer(x, target)]
        return context.execute(op, inputs, attrs, Route(_base(target or x.place), [target]))
    place = _common(op, places) or default
    if isinstance(place, CustomDevice):
        return place.run(op, inputs, attrs)
    count = len(op.infer(tuple([x.spec for x in inputs]), attrs))
    return context.execute(op, inputs, attrs, Route(_base(place), [place] * count))


def transfer(x: Tensor, target: Place) -> Tensor:
    """A copy, made now."""
    if isinstance(x.place, CustomDevice):
        x = x.place.send(x)
    if isinstance(target, CustomDevice):
        return target.receive(x)
    buffer = x.computed()
    if target is not None:
        return Tensor(x.spec, target.put(buffer, x.spec), None, target)
    if isinstance(buffer, jax.Array) and not buffer.is_fully_replicated:
        assert x.place is not None
        buffer = copy_to(buffer, x.spec, x.place.everywhere)
    return Tensor(x.spec, buffer)


def as_stored(value: Tensor, place: Place) -> Tensor:
    """A variable stays where it was put. One that never was follows its data, step by step."""
    if value.place == place:
        return value
    if value.buffer is None and not _is_transfer(value.place, place):
        value.place = place  # a written value is a new tensor that nobody else has yet
        return value
    return transfer(value, place)


def _base(place: Place) -> Place:
    return place and place.base


def _is_transfer(source: Place, target: Place) -> bool:
    """Or else a launch can take care of it."""
    if isinstance(source, CustomDevice) or isinstance(target, CustomDevice):
        return True
    return source is not None and target is not None and source.base != target.base


def _common(op: Op, places: Iterable[Place]) -> Place:
    found: Place = None
    for place in places:
        if place is None:
            continue
        if found is not None and found.base != place.base:
            raise DeviceError(
                f"{op} got tensors on {found.base} and on {place.base}; move one with .to_device"
            )
        if found is None or place.packed:
            found = place.of_results
    return found


@functools.lru_cache(maxsize=1024)
def _route(program: Program, places: tuple[Place, ...], default: Place) -> Route | None:
    """None if the program cannot run on one device, as one executable."""
    labels = list(places)
    for op, inputs, attrs, outputs in program.nodes:
        try:
            label = attrs[0] if op is TO_DEVICE else _common(op, [labels[i] for i in inputs])
        except DeviceError:
            return None  # so that the ops before this one still run
        labels += [label] * len(outputs)
    results = [labels[value] or default for value in program.outputs]
    used = {label.base for label in labels + results if label is not None}
    if len(used) > 1 or any(isinstance(device, CustomDevice) for device in used):
        return None
    return Route(used.pop() if used else None, results)


def bring(
    device: Device, buffers: list[Any], positions: Iterable[int], donated: Container[int]
) -> tuple[Sharding, ...]:
    """Replace the arrays that are elsewhere by copies on `device`, and give each one's layout."""
    shardings, everywhere = [], device.everywhere
    for i in positions:
        if isinstance(buffers[i], jax.Array):
            if not device.holds(buffers[i]):
                buffers[i] = _copy(buffers[i], device, keep=i not in donated)
            shardings.append(buffers[i].sharding)
        else:
            shardings.append(everywhere)
    return tuple(shardings)


def _copy(array: jax.Array, device: Device, keep: bool) -> jax.Array:
    """Frozen weights and constants are copied once: the copy lasts as long as they do."""
    key = (id(array), device)
    if keep and key in _copies:
        return _copies[key][1]
    copy = copy_to(array, spec_of(array.shape, array.dtype), device.everywhere)
    if keep:
        _copies[key] = weakref.ref(array, lambda _, forget=_copies.pop: forget(key, None)), copy  # type: ignore[misc]
    return copy
