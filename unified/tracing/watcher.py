"""Traces by watching: ops are recorded on their way to the context that runs them."""

from collections.abc import Callable, Sequence
from typing import Any

from unified.core.context import PYTHON_EFFECT, VARIABLE_CREATED, AbstractContext
from unified.core.errors import user_line
from unified.core.op import Attrs, Op
from unified.core.program import Program
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.graph.recording import Recording
from unified.tracing.frames import Obstacle


class Watcher(AbstractContext):
    """A call that turns out to be untraceable only loses the recording: nothing runs twice."""

    def __init__(self, arguments: Sequence[Tensor]) -> None:
        self.recording = Recording()
        for tensor in arguments:
            self.recording.add_parameter(tensor)
        self.obstacle: Obstacle | None = None
        self.creation: Obstacle | None = None  # of a variable, which a first call may do
        # Whether a tape outside would get the same gradients from the graph as from the code.
        self.differentiable = True
        self._written: dict[Variable, int] = {}  # the last value, as the recording numbers it
        self._has_effects = False

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        outputs = self.parent.execute(op, inputs, attrs)
        if not self.obstacle:
            self.recording.add_op(op, inputs, attrs, outputs)
            self._has_effects |= op.has_effect(attrs)
        return outputs

    def call(self, program: Program, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        outputs = self.parent.call(program, inputs)
        if not self.obstacle:
            self.recording.add_program(program, inputs, outputs)
            self._has_effects |= program.has_effects
        return outputs

    def read(self, variables: Sequence[Variable]) -> Sequence[Tensor]:
        values, recording = self.parent.read(variables), self.recording
        for variable, value in zip(variables, values, strict=True):
            known = self._written.get(variable, recording.reads.get(variable))
            if variable in self._written:
                # In the graph this is no read, so a tape would not know that it is the variable.
                self.differentiable &= not variable.trainable
            if value.serial in recording.values:
                if known is None:
                    self._stop("has a variable's value under another name as well")
            elif known is None:
                recording.add_read(variable, value)
            elif self._has_effects:
                self._stop("reads a variable that a callback has changed")
            else:  # another thread has assigned it, which is no part of this call
                recording.values[value.serial] = known
        return values

    def write(
        self, variables: Sequence[Variable], values: Sequence[Tensor], later_checks: int = 0
    ) -> None:
        self.parent.write(variables, values, later_checks)
        if not self.obstacle:
            for variable, value in zip(variables, values, strict=True):
                self.recording.add_write(variable, value, later_checks)
                self._written[variable] = self.recording.values[value.serial]

    def on_host(self, function: Callable[[Any], Any], x: Tensor, spec: TensorSpec) -> Tensor:
        result = self.parent.on_host(function, x, spec)
        if not self.obstacle:
            self.recording.add_host_call(function, x, result)
        return result

    def cut(self) -> None:
        # A replay is one stretch. If this call is too, the two share an executable.
        if self.obstacle:
            self.parent.cut()

    def observe(self, tensor: Tensor) -> None:
        self._stop("needs a tensor's value in Python")
        self.parent.observe(tensor)

    def notify(self, event: str, subject: Any = None) -> None:
        if event == VARIABLE_CREATED:
            self.creation = self.creation or Obstacle(
                "creates a variable on every call", user_line()
            )
        elif event == PYTHON_EFFECT:
            self._stop(subject)
        self.parent.notify(event, subject)

    def _stop(self, what: str) -> None:
        self.obstacle = self.obstacle or Obstacle(what, user_line())
