"""The one dispatch point: every op, and every use of a variable, goes to the current context."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

from unified.core.errors import ArgumentError
from unified.core.thread import current, restoring

if TYPE_CHECKING:
    from unified.core.cancellation import CancellationManager
    from unified.core.op import Attrs, Op
    from unified.core.program import Program
    from unified.core.spec import TensorSpec
    from unified.core.tensor import Tensor
    from unified.core.variable import Variable


class AbstractContext:
    """Decides what running an op means. Enter one with `with`; each thread has its own stack.

    Every method hands on to `parent`, the context that was current on entry, so a subclass
    overrides only what it cares about:

        class Logging(un.AbstractContext):
            def execute(self, op, inputs, attrs):
                print(op.name, op.named(attrs))
                return super().execute(op, inputs, attrs)
    """

    parent: AbstractContext
    entered = False

    def __enter__(self) -> Self:
        if self.entered:
            raise ArgumentError(f"this {type(self).__name__} is already entered")
        self.parent, self.entered = current.context, True
        current.context = self
        return self

    @restoring
    def __exit__(self, *exception: object) -> None:
        current.context, self.entered = self.parent, False

    @property
    def cancellation(self) -> CancellationManager:
        """What cancels this thread's queued work and waits."""
        return self.parent.cancellation

    @cancellation.setter
    def cancellation(self, manager: CancellationManager) -> None:
        self.parent.cancellation = manager

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        """Run one op and return its outputs."""
        return self.parent.execute(op, inputs, attrs)

    def call(self, program: Program, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Run a program. This gives each op to `execute`; override it only to be faster."""
        return program.interpret(self.execute, inputs)

    def read(self, variables: Sequence[Variable]) -> Sequence[Tensor]:
        """The variables' current values."""
        return self.parent.read(variables)

    def write(
        self, variables: Sequence[Variable], values: Sequence[Tensor], later_checks: int = 0
    ) -> None:
        """Replace the variables' values.

        A graph runs all its ops before it writes; `later_checks` counts the checks among them that
        follow these writes in the source, and so do not undo them by failing.
        """
        self.parent.write(variables, values, later_checks)

    def on_host(self, function: Callable[[Any], Any], x: Tensor, spec: TensorSpec) -> Tensor:
        """`function(x.item())` as a scalar, where `x` is a variable's value or another such result.

        A graph calls `function` again on each run: this is how a schedule stays plain Python.
        """
        return self.parent.on_host(function, x, spec)

    def cut(self) -> None:
        """A hint that a step ends here, which is a good place to run queued work."""
        self.parent.cut()

    def sync(self) -> None:
        """Wait for all queued work."""
        self.parent.sync()

    def observe(self, tensor: Tensor) -> None:
        """Python is about to read this tensor's value."""
        self.parent.observe(tensor)

    def tracks(self, tensor: Tensor) -> bool:
        """Whether a derivative is being taken through this tensor."""
        return self.parent.tracks(tensor)

    def notify(self, event: str, subject: Any = None) -> None:
        """Something happened that a graph cannot hold. The events are listed below."""
        self.parent.notify(event, subject)


VARIABLE_CREATED = "variable created"  # `subject` is the variable
PYTHON_EFFECT = "python effect"  # a replay would skip what `subject` describes


def current_context() -> AbstractContext:
    """This thread's innermost context."""
    current.context.notify(PYTHON_EFFECT, "looks at the current context")
    return current.context


class RootContext(AbstractContext):
    """A context that runs or records ops itself and hands nothing on."""

    def cut(self) -> None:
        pass

    def sync(self) -> None:
        pass

    def observe(self, tensor: Tensor) -> None:
        pass

    def tracks(self, tensor: Tensor) -> bool:
        return False

    def notify(self, event: str, subject: Any = None) -> None:
        pass


def contexts(innermost: AbstractContext | None = None) -> list[AbstractContext]:
    """Those that an op would pass through, down to the one that runs or records it."""
    stack = [innermost or current.context]
    while not isinstance(stack[-1], RootContext):
        stack.append(stack[-1].parent)
    return stack
