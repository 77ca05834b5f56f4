"""The recording half of a tape. `execute` is the hottest path in the library."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from gradients.anomalies import DETECTING, active_detector
from gradients.record import records
from gradients.sources import Sources
from unified.core.context import AbstractContext
from unified.core.dtypes import FLOAT
from unified.core.errors import user_line
from unified.core.op import Attrs, Op
from unified.core.program import Program
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.core.variable import Variable
from unified.runtime.eager import is_irregular


class Recorder(AbstractContext):
    """Follows watched tensors through the ops that it sees, and keeps what their rules need."""

    def __init__(self, watch_variables: bool) -> None:
        self.watch_variables = watch_variables
        self._paused = self._used_up = self._notes_every_line = False
        self.reset()

    def reset(self) -> None:
        """Forget all that was recorded and watched."""
        self.record = records.root
        self.slots: dict[int, int] = {}  # by a tensor's serial number
        self.saved: list[Tensor] = []
        self.reads: dict[Tensor, tuple[int, ...]] = {}  # each variable's values' slots
        self.closures: dict[int, Callable[..., Any]] = {}  # of custom gradients, by entry
        # For diagnostics:
        self.lines: dict[int, str] = {}  # the user's, by a step's first slot
        self.observed: dict[int, str] = {}  # where Python read a slot's value
        self.watched_again: dict[int, int] = {}  # the slot that a tensor past a cut had before
        if self._used_up:
            self._paused = self._used_up = False

    def __enter__(self) -> Self:
        current.context.cut()  # so that a training step is the same program, whatever came before
        self._notes_every_line = active_detector() is not None
        return super().__enter__()

    def cut(self) -> None:
        """No step ends inside a tape."""

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Inside this block, the tape records nothing."""
        previous, self._paused = self._paused, True
        try:
            yield
        finally:
            self._paused = previous or self._used_up

    @property
    def saved_bytes(self) -> int:
        """The size of the tensors that the tape keeps for the backward pass."""
        return sum({x.serial: x.spec.nbytes for x in self.saved}.values())

    def watch(self, sources: Any) -> None:
        """Track these tensors, variables or modules from here on."""
        for x in Sources(sources).leaves:
            if isinstance(x, Variable):
                self.reads.setdefault(x, ())
            elif x.spec.kind >= FLOAT and self.slots.get(x.serial, -1) < 0:
                self._track(x)

    def _track(self, x: Tensor) -> int:
        record = self.record
        self.record = record.next.get(x.spec) or record.remember(x.spec, record.watching())
        if x.serial in self.slots:
            self.watched_again[record.slots] = self.slots[x.serial]
        self.slots[x.serial] = record.slots
        return record.slots

    def slots_of(self, source: Tensor) -> tuple[int, ...]:
        """The slots whose gradients add up to that of this tensor or variable."""
        slot = self.slots.get(source.serial, -1)
        return (slot,) if slot >= 0 else self.reads.get(source, ())

    def tracks(self, tensor: Tensor) -> bool:
        ours = not self._paused and self.slots.get(tensor.serial, -1) >= 0
        return ours or self.parent.tracks(tensor)

    def observe(self, tensor: Tensor) -> None:
        if not self._paused and tensor.serial in self.slots:
            self.observed[self.slots[tensor.serial]] = user_line()
        self.parent.observe(tensor)

    def notify(self, event: str, subject: Any = None) -> None:
        self._notes_every_line |= event == DETECTING
        self.parent.notify(event, subject)

    def read(self, variables: Sequence[Variable]) -> Sequence[Tensor]:
        values = self.parent.read(variables)
        if not self._paused:
            self._note_reads(variables, values)
        return values

    def _note_reads(self, variables: Sequence[Variable], values: Sequence[Tensor]) -> None:
        reads, i = self.reads, -1
        for variable in variables:  # zip and enumerate cost as much as the body
            i += 1
            earlier = reads.get(variable)
            if earlier is not None or (variable.trainable and self.watch_variables):
                slot = self.slots.get(values[i].serial, -1)
                if slot < 0:
                    if variable.spec.kind < FLOAT:
                        continue
                    slot = self._track(values[i])
                if not earlier:
                    reads[variable] = (slot,)
                elif earlier[-1] != slot:
                    reads[variable] = (*earlier, slot)

    def execute(
        self, op: Op | Program, inputs: Sequence[Tensor], attrs: Attrs = ()
    ) -> Sequence[Tensor]:
        if self._paused:
            if isinstance(op, Program):
                return self.parent.call(op, inputs)
            return self.parent.execute(op, inputs, attrs)
        slots = self.slots
        if len(inputs) == 1:
            (x,) = inputs
            key: tuple[Any, ...] = op, attrs, slots.get(x.serial, x.spec)
        elif len(inputs) == 2:
            x, y = inputs
            key = op, attrs, slots.get(x.serial, x.spec), slots.get(y.serial, y.spec)
        else:
            key = op, attrs, *[slots.get(x.serial, x.spec) for x in inputs]
        step = self.record.next.get(key)
        if step is None:
            step = self.record.running(op, attrs, key[2:], [x.spec for x in inputs])
            if not is_irregular(self.parent):
                self.record.remember(key, step)
        if step.direct:
            outputs = results = self.parent.execute(op, inputs, attrs)  # type: ignore[arg-type]
        else:
            outputs = self.parent.call(step.program, inputs)
            results = outputs[: step.results]
        if step.track:
            if step.cuts or self._notes_every_line:
                self.lines[self.record.slots] = user_line()
            self.record = step
            for position, slot in step.track:
                slots[outputs[position].serial] = slot
            if step.keep:
                tensors = (*inputs, *outputs)
                for position in step.keep:
                    self.saved.append(tensors[position])
        return results

    call = execute  # type: ignore[assignment]
