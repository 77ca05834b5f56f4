"""Devices that users write."""

from collections.abc import Callable, Sequence
from typing import Any

from unified.core.context import contexts
from unified.core.devices import Device
from unified.core.errors import DeviceError
from unified.core.op import Attrs, Op, describe
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.thread import Setting, current
from unified.ops.callbacks import unwatched


class CustomDevice(Device):
    """Receives each copy to or from it, and every op on its tensors, traced or not.

    A subclass overrides `copy_to`, `copy_from` or `execute`. They get and give ordinary tensors,
    and no tape sees what they do.
    """

    name = ""

    def __init__(self, name: str = "") -> None:
        self.name = name

    def copy_to(self, x: Tensor) -> Tensor:
        """What this device keeps for a tensor that comes to it."""
        return x

    def copy_from(self, x: Tensor) -> Tensor:
        """What it gives for a tensor that leaves."""
        return x

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        """Run one op, and return its outputs. This runs it on the default device."""
        return current.context.execute(op, inputs, attrs)

    def __repr__(self) -> str:
        return self.name or type(self).__name__

    # What the runtime calls:

    def receive(self, x: Tensor) -> Tensor:
        return self._checked("copy_to", [_underneath(self.copy_to, _plain(x))], (x.spec,), self)[0]

    def send(self, x: Tensor) -> Tensor:
        copy = _underneath(self.copy_from, _plain(x))
        return self._checked("copy_from", [copy], (x.spec,), None)[0]

    def run(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> list[Tensor]:
        specs = op.infer(tuple([x.spec for x in inputs]), attrs)
        outputs = _underneath(self.execute, op, list(map(_plain, inputs)), attrs)
        return self._checked(op.name, outputs, specs, self)

    def put(self, buffer: Any, spec: TensorSpec) -> Any:
        return self.receive(Tensor(spec, buffer)).buffer

    def _checked(
        self, what: str, outputs: Any, specs: tuple[TensorSpec, ...], place: Device | None
    ) -> list[Tensor]:
        listed = isinstance(outputs, list | tuple)
        if not listed or tuple([getattr(x, "spec", None) for x in outputs]) != specs:
            raise DeviceError(f"{self} gave {outputs!r} for {what}, not [{describe(specs)}]")
        return [Tensor(x.spec, x.computed(), None, place) for x in outputs]


def _plain(x: Tensor) -> Tensor:
    return Tensor(x.spec, x.computed())


def _underneath(function: Callable[..., Any], *args: Any) -> Any:
    """Call it with no tape, trace or default device in the way."""
    with Setting(device=None):
        return unwatched(contexts()[-1], function, *args)
