"""The tensors and buffers of one stretch of queued work, and what happens when it runs."""

import collections
import copy
import itertools
import operator
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import jax

from unified.core.cancellation import CancellationManager, CancelledError
from unified.core.devices import Device
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.runtime import checks
from unified.runtime.plan import Plan
from unified.runtime.policy import CompilePolicy
from unified.runtime.stretch import Stretch

_NONES, _VALUES = itertools.repeat(None), itertools.repeat("value")
_exhaust = collections.deque[None](maxlen=0).extend


def assign_all(variables: Sequence[Variable], values: Sequence[Tensor]) -> None:
    """In one C call, so that Ctrl-C cannot come between two of a step's writes."""
    _exhaust(map(setattr, variables, _VALUES, values))


class Failure:
    """Owns the tensors that an error kept from being computed."""

    def __init__(self, error: BaseException) -> None:
        self._error = copy.copy(error)  # without the traceback, whose frames hold tensors

    def resolve(self, tensor: Tensor) -> NoReturn:
        raise copy.copy(self._error)


class Queue:
    __slots__ = (
        "buffers",
        "checked",
        "checks",
        "device",
        "failing",
        "is_collective",
        "journal",
        "outputs",
        "replaced",
        "results",
        "slots",
        "stretch",
        "unread",
        "written",
    )

    def __init__(self, empty: Stretch) -> None:
        self.stretch = empty
        self.slots: dict[int, int] = {}  # by a tensor's serial number
        self.buffers: list[Any] = []  # of the tensors from outside
        self.results: list[weakref.ref[Tensor]] = []  # weak: only what is still held is computed
        self.written: list[Variable] = []
        self.replaced: list[int | None] = []  # the slots of each write's old and new value
        self.unread: dict[Variable, Tensor] = {}  # old values that are in no slot
        self.device: Device | None = None
        self.is_collective = False  # it runs in several processes
        self.checks = 0
        self.checked = False  # some check can only be made on the device
        self.failing = False  # and its answer should not wait
        self.journal: list[tuple[int, Variable, Tensor]] = []  # to undo writes if it does
        self.outputs: list[Any] = []

    def rewind(self) -> None:
        """Forget an op that was only partly added."""
        del self.buffers[self.stretch.inputs :], self.results[self.stretch.results :]
        while len(self.slots) > self.stretch.inputs + self.stretch.results:
            self.slots.popitem()

    def takes(self, device: Device | None) -> bool:
        """Whether an op on this device can join."""
        return device is None or self.device is None or device == self.device

    def place(self, outputs: list[Tensor], device: Device | None, places: Iterable[Any]) -> None:
        if device is not None and self.device is None:
            self.device, self.is_collective = device, not device.everywhere.is_fully_addressable
        for x, place in zip(outputs, places, strict=True):
            x.place = place

    def check_last_step(self) -> None:
        for origin, attrs in self.stretch.checks:
            self.checks += 1
            # In a cluster, only the device sees all values, and tells every process.
            if origin is None or self.is_collective:
                self.checked = True
                self.failing |= attrs[-1].prompt
            elif not checks.passes(self.buffers[origin], attrs):
                self.checked = self.failing = True

    def write(
        self, variables: Sequence[Variable], values: Sequence[Tensor], later_checks: int
    ) -> None:
        if self.stretch.length:
            slot, replaced = self.slots.get, self.replaced
            del replaced[2 * len(self.written) :]  # after Ctrl-C in this loop
            for variable, value in zip(variables, values, strict=True):
                old = variable.value
                if self.checked:
                    self.journal.append((self.checks - later_checks, variable, old))
                if (old_slot := slot(old.serial)) is None:
                    self.unread.setdefault(variable, old)
                replaced += old_slot, slot(value.serial)
            self.written += variables
        assign_all(variables, values)

    def run(self, policy: CompilePolicy, cancellation: CancellationManager) -> Exception | None:
        """Give each result that is still held its value. Returns the error if a check fails.

        After Ctrl-C it can be called again, and goes on where it was.
        """
        tensors = list(map(operator.call, self.results))
        if not self.outputs:
            live = bytes(map(operator.is_not, tensors, _NONES))
            if not self.checked and 1 not in live:
                return None
            if cancellation.cancelled:
                return self._abandon(tensors, CancelledError("the queued ops were cancelled"))
            key: Any = (live, tuple(self.replaced), tuple(map(type, self.buffers)), self.checked)
            if Device.in_use:
                key += self.device, tuple([None if x is None else x.place for x in tensors])
            plan = self.stretch.memo.get(key)
            if plan is None:
                plan = self.stretch.memo[key] = Plan(self.stretch, *key)
            try:
                self.outputs.append(plan)
                fused = plan.compiled or policy.should_compile(plan, self.stretch.first)
                plan.launch(self.buffers, fused, self.outputs)
            except Exception as error:
                if len(self.outputs) > 1:  # from a signal handler, after the launch
                    raise
                return self._abandon(tensors, error)
            finally:
                if len(self.outputs) == 1:
                    self.outputs.clear()
        plan, outputs = self.outputs
        for slot, buffer in zip(plan.slots, outputs):  # noqa: B905 (reports may follow)
            if (tensor := tensors[slot]) is not None:
                tensor.buffer = buffer
        if self.checked:
            return self._undo_failure(plan, tensors, outputs[len(plan.slots) :])
        return None

    def _undo_failure(
        self, plan: Plan, tensors: list[Tensor | None], reports: Sequence[Any]
    ) -> Exception | None:
        failure = checks.first_failure(plan.source, reports)
        if failure is None:
            return None
        number, error, spoiled = failure
        for earlier_checks, variable, value in reversed(self.journal):
            if earlier_checks > number:
                variable.value = value
        spoil((tensors[slot] for slot in itertools.compress(plan.slots, spoiled)), error)
        return error

    def _abandon(self, tensors: list[Tensor | None], error: Exception) -> Exception:
        """There is no launch: variables go back to the values that they came in with."""
        spoil(tensors, error)
        writes = list(zip(self.written, self.replaced[::2], strict=False))
        for variable, old in dict(reversed(writes)).items():  # each one's first
            if old is None:
                variable.value = self.unread[variable]
            elif old < 0:
                put_back(variable, self.buffers[~old])
        return error


def put_back(variable: Variable, buffer: Any) -> None:
    if not (isinstance(buffer, jax.Array) and buffer.is_deleted()):
        variable.value = Tensor(variable.spec, buffer, None, variable.place)


def spoil(tensors: Iterable[Tensor | None], error: BaseException) -> None:
    failure = Failure(error)
    for tensor in tensors:
        if tensor is not None:
            tensor.buffer, tensor.owner = None, failure
