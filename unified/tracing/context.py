"""The symbolic context: ops are recorded and nothing is computed."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from unified.core.context import RootContext
from unified.core.dtypes import NUMBER_KINDS
from unified.core.errors import TraceError
from unified.core.op import Attrs, Op
from unified.core.spec import ShapeLike, TensorSpec
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.graph.graph import Graph
from unified.graph.recording import Recording
from unified.ops.creation import CONSTANT, constant_attrs


class TracingContext(RootContext):
    """Records a graph: `add_parameter`, then ordinary ops inside `with`, then `finalize`.

    Variables are read and written when the graph runs. Other tensors from outside are captured.
    """

    def __init__(self) -> None:
        self._open: Recording | None = Recording()
        self._variables: dict[Variable, Tensor] = {}

    @property
    def _recording(self) -> Recording:
        if self._open is None:
            raise TraceError("this TracingContext is finalized, and its graph cannot change")
        return self._open

    def add_parameter(self, dtype: Any, shape: ShapeLike) -> Tensor:
        return self.add_input(TensorSpec(shape, dtype))

    def add_input(self, spec: TensorSpec) -> Tensor:
        tensor = Tensor(spec, None, self)
        self._recording.add_parameter(tensor)
        return tensor

    def finalize(self, outputs: Any) -> Graph:
        """The graph that returns `outputs`, a tensor or a nest of them."""
        graph = self._recording.finish(outputs)
        self._open, self._variables = None, {}
        return graph

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        recording = self._recording
        specs = op.infer(tuple([x.spec for x in inputs]), attrs)
        for x in inputs:
            if x.serial not in recording.values:
                self._admit(x)
        outputs = [Tensor(spec, None, self) for spec in specs]
        recording.add_op(op, inputs, attrs, outputs)
        return outputs

    def _admit(self, x: Tensor) -> None:
        if type(x.buffer) in NUMBER_KINDS:  # as a literal, which XLA can fold
            self._recording.add_op(CONSTANT, (), constant_attrs(x.buffer, x.spec), (x,))
        elif isinstance(x.owner, TracingContext) and x.owner._open is None:
            x.owner.resolve(x)

    def read(self, variables: Sequence[Variable]) -> Sequence[Tensor]:
        for variable in variables:
            if variable not in self._variables:
                self._variables[variable] = Tensor(variable.spec, None, self)
                self._recording.add_read(variable, self._variables[variable])
        return [self._variables[variable] for variable in variables]

    def write(
        self, variables: Sequence[Variable], values: Sequence[Tensor], later_checks: int = 0
    ) -> None:
        for variable, value in zip(variables, values, strict=True):
            self._recording.add_write(variable, value, later_checks)
            self._variables[variable] = value

    def on_host(self, function: Callable[[Any], Any], x: Tensor, spec: TensorSpec) -> Tensor:
        result = Tensor(spec, None, self)
        self._recording.add_host_call(function, x, result)
        return result

    def resolve(self, tensor: Tensor) -> NoReturn:
        if self._open is None:
            raise TraceError("this tensor escaped from a finished trace; return it from the graph")
        raise TraceError("a tensor has no value while it is being traced; use un.where to branch")


def trace(function: Callable[..., Any], specs: Sequence[TensorSpec | None]) -> Graph:
    """The graph of `function` on tensors of these specs. A spec of None is passed as None."""
    with TracingContext() as context:
        arguments = [None if spec is None else context.add_input(spec) for spec in specs]
        return context.finalize(function(*arguments))
