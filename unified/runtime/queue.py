"""The tensors and buffers of one stretch of queued work, and what happens when it runs."""

import copy
import itertools
import operator
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import jax

from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.runtime import checks
from unified.runtime.plan import Plan
from unified.runtime.policy import CompilePolicy
from unified.runtime.stretch import Stretch

_NONES = itertools.repeat(None)


class Failure:
    """Owns the tensors that an error kept from being computed."""

    def __init__(self, error: Exception) -> None:
        self._error = copy.copy(error)  # without the traceback, whose frames hold tensors

    def resolve(self, tensor: Tensor) -> NoReturn:
        raise copy.copy(self._error)


class Queue:
    __slots__ = (
        "buffers",
        "checked",
        "checks",
        "failing",
        "journal",
        "outputs",
        "replaced",
        "results",
        "slots",
        "stretch",
        "written",
    )

    def __init__(self, empty: Stretch) -> None:
        self.stretch = empty
        self.slots: dict[int, int] = {}  # by a tensor's serial number
        self.buffers: list[Any] = []  # of the tensors from outside
        self.results: list[weakref.ref[Tensor]] = []  # weak: only what is still held is computed
        self.written: list[Variable] = []
        self.replaced: list[int | None] = []  # the slots of each write's old and new value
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

    def check_last_step(self) -> None:
        for origin, attrs in self.stretch.checks:
            self.checks += 1
            if origin is None:
                self.checked = True
                self.failing |= attrs[-1].prompt
            elif not checks.passes(self.buffers[origin], attrs):
                self.checked = self.failing = True

    def write(
        self, variables: Sequence[Variable], values: Sequence[Tensor], later_checks: int
    ) -> None:
        slot, replaced = self.slots.get, self.replaced
        self.written += variables
        for variable, value in zip(variables, values, strict=True):
            if self.checked:
                self.journal.append((self.checks - later_checks, variable, variable.value))
            replaced += slot(variable.value.serial), slot(value.serial)
            variable.value = value

    def run(self, policy: CompilePolicy) -> Exception | None:
        """Give each result that is still held its value. Returns the error if a check fails.

        After Ctrl-C it can be called again, and goes on where it was.
        """
        tensors = list(map(operator.call, self.results))
        if not self.outputs:
            live = bytes(map(operator.is_not, tensors, _NONES))
            if not self.checked and 1 not in live:
                return None
            key = (live, tuple(self.replaced), tuple(map(type, self.buffers)), self.checked)
            plan = self.stretch.memo.get(key)
            if plan is None:
                plan = self.stretch.memo[key] = Plan(self.stretch, *key)
            try:
                self.outputs.append(plan)
                plan.launch(
                    self.buffers, plan.compiled or policy.should_compile(plan), self.outputs
                )
            except Exception as error:
                self._abandon(tensors, error)
                return error
            finally:
                if len(self.outputs) == 1:
                    self.outputs.clear()
        plan, outputs = self.outputs
        for slot, buffer in zip(plan.slots, outputs, strict=False):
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
        _spoil((tensors[slot] for slot in itertools.compress(plan.slots, spoiled)), error)
        return error

    def _abandon(self, tensors: list[Tensor | None], error: Exception) -> None:
        """The launch itself failed: variables go back to the values that they came in with."""
        _spoil(tensors, error)
        for variable, old in zip(self.written[::-1], self.replaced[-2::-2], strict=True):
            if old is not None and old < 0:
                buffer = self.buffers[~old]
                if not (isinstance(buffer, jax.Array) and buffer.is_deleted()):
                    variable.value = Tensor(variable.spec, buffer)


def _spoil(tensors: Iterable[Tensor | None], error: Exception) -> None:
    failure = Failure(error)
    for tensor in tensors:
        if tensor is not None:
            tensor.buffer, tensor.owner = None, failure
