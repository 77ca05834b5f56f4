"""Traces a loop's body or a branch into a program that captures nothing."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from unified.core.dtypes import FLOAT
from unified.core.op import Op
from unified.core.program import Program
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.ops.callbacks import CALLBACK, host_call_attrs, plus_one
from unified.tracing.context import TracingContext

# A variable's new value, whose gradient goes where the old one's does: all reads of it add up.
SUCCESSOR = Op("successor", lambda new, old: new)

_FINISHED = TracingContext()
_FINISHED.finalize(None)


class Body(TracingContext):
    """After `close`, `outside` lists the tensors and variables that the code used, and `written`
    the variables that it assigned. `program` then puts inputs and outputs in any order.
    """

    def __init__(self, specs: Iterable[TensorSpec] = ()) -> None:
        super().__init__()
        self.parameters = [self.add_input(spec) for spec in specs]
        self.written: dict[Variable, Tensor] = {}
        self._first_reads: dict[Variable, Tensor] = {}

    def _admit(self, x: Tensor) -> None:
        if x.buffer is None:  # a Python number is captured, so a new one causes no compile
            super()._admit(x)

    def read(self, variables: Sequence[Variable]) -> Sequence[Tensor]:
        for variable in variables:
            if variable not in self._first_reads:
                self._first_reads[variable] = self.add_input(variable.spec)
        return [self.written.get(variable, self._first_reads[variable]) for variable in variables]

    def write(
        self, variables: Sequence[Variable], values: Sequence[Tensor], later_checks: int = 0
    ) -> None:
        for variable, value in zip(variables, values, strict=True):
            (old,) = self.read((variable,))
            if variable.spec.kind >= FLOAT:
                (value,) = self.execute(SUCCESSOR, (value, old), ())
            self.written[variable] = value

    def on_host(self, function: Callable[[Any], Any], x: Tensor, spec: TensorSpec) -> Tensor:
        if function is plus_one:
            return plus_one(x)
        return self.execute(CALLBACK, (x,), host_call_attrs(function, spec))[0]  # at each step

    def observe(self, tensor: Tensor) -> None:
        self.parent.observe(tensor)

    def tracks(self, tensor: Tensor) -> bool:
        return self.parent.tracks(tensor)

    def notify(self, event: str, subject: Any = None) -> None:
        self.parent.notify(event, subject)

    def close(self, results: Sequence[Tensor]) -> None:
        """End the trace. Only `results` and the written variables can be outputs."""
        results = [*results, *self.written.values()]
        graph = self.finalize(results)
        self.outside: list[Tensor] = [*self._first_reads, *graph.captures]
        self._flat = graph.flat
        self._inputs = {x.serial: value for value, x in enumerate(self.parameters + self.outside)}
        pairs = zip(results, graph.results, strict=True)
        self._results = {x.serial: graph.value_at(i) for x, i in pairs if i is not None}
        # They refer to us, and the cycle would keep what we captured until a collection.
        for x in (*self.parameters, *self._first_reads.values(), *self.written.values()):
            if x.owner is self:
                x.owner = _FINISHED

    def program(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Program:
        """`inputs` cover the parameters and `outside`. An output variable gives its last value."""

        def value(x: Tensor) -> int:
            return self._inputs.get(x.serial, ~x.serial)

        specs = dict(enumerate(self._flat.specs)) | {value(x): x.spec for x in inputs}
        last = [self.written.get(x, x) if isinstance(x, Variable) else x for x in outputs]
        results = [self._results.get(x.serial, value(x)) for x in last]
        return Program(specs, list(map(value, inputs)), self._flat.nodes, results)


def program_of(
    function: Callable[..., Sequence[Tensor]], specs: Iterable[TensorSpec]
) -> tuple[Program, list[Tensor]]:
    """For a function without variables: its program, and the tensors to pass after its own."""
    with Body(specs) as body:
        results = function(*body.parameters)
    body.close(results)
    return body.program(body.parameters + body.outside, results), body.outside
