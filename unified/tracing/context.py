"""The symbolic context: ops are recorded and nothing is computed."""

import dataclasses
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NoReturn

from unified.core import nest
from unified.core.context import RootContext
from unified.core.dtypes import NUMBER_KINDS
from unified.core.errors import ArgumentError, TraceError
from unified.core.op import Attrs, Op
from unified.core.spec import Shape, TensorSpec, spec_of
from unified.core.symbolic import FORMULAS, Scope
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.graph.graph import Graph
from unified.graph.recording import Recording
from unified.graph.sizing import SIZE
from unified.ops.creation import CONSTANT, constant_attrs
from unified.tracing.naming import NAMED


class TracingContext(RootContext):
    """Records a graph: `add_parameter`, then ordinary ops inside `with`, then `finalize`.

    Variables are read and written when the graph runs. Other tensors from outside are captured.
    Code that compares an unknown size is answered as if it were a multiple of `example_size`.
    """

    def __init__(self, example_size: int = 12, *, scope: Scope | None = None) -> None:
        self._example_size, self._scope = example_size, scope
        self._named: list[tuple[str, Tensor]] = []
        self._parameters: list[tuple[str, Tensor]] = []
        self._examples: dict[str | int, int] = {}
        self._open: Recording | None = Recording()
        self._variables: dict[Variable, Tensor] = {}

    @property
    def _recording(self) -> Recording:
        if self._open is None:
            raise TraceError("this TracingContext is finalized, and its graph cannot change")
        return self._open

    def add_parameter(self, dtype: Any, shape: Any, name: str | None = None) -> Tensor:
        """A size in `shape` may be None or a name, if it is unknown until the graph is called."""
        return self.add_input(TensorSpec(shape, dtype), name or f"arg{len(self._parameters)}")

    def add_input(self, spec: TensorSpec, name: str | None = None, example: Shape = ()) -> Tensor:
        recording = self._recording
        tensor = Tensor(spec if spec.is_known else self._symbolic(spec, name, example), None, self)
        recording.add_parameter(tensor)
        self._parameters += [(name, tensor)] if name else []
        return tensor

    def _symbolic(self, spec: TensorSpec, name: str | None, example: Shape) -> TensorSpec:
        if spec.shape is None:
            raise ArgumentError("a graph's parameter needs a rank; give None for each unknown size")
        scope = self._scope = self._scope or Scope()
        scope.open = True
        plain = name and name.isascii() and name.isidentifier()
        prefix = name if plain else f"arg{len(self._recording.values)}"
        sizes: list[Any] = list(spec.shape)
        for axis, size in enumerate(sizes):
            if not isinstance(size, int):
                # Sizes without a name are often meant to be equal where their axis is.
                invented = self._example_size * (len(self._examples) + 1)
                invented = self._examples.setdefault(size or axis, invented)
                label = size or f"{prefix}_{axis}"
                sizes[axis] = scope.declare(label, example[axis] if example else invented)
        return spec_of(tuple(sizes), spec.dtype)

    def finalize(
        self, outputs: Any, named: Iterable[tuple[str, Tensor]] = (), existing: Container[int] = ()
    ) -> Graph:
        """The graph that returns `outputs`, a tensor or a nest of them."""
        recording = self._recording
        leaves, structure = nest.flatten(outputs, existing)
        for x in leaves:
            if type(x) is Tensor and x.serial not in recording.values:
                self._admit_result(x)
        named = list(named)
        # First the names that are not to change: a file's tensors are stored under them.
        variables = [pair for pair in named if isinstance(pair[1], Variable)]
        named = [*self._parameters, *variables, *self._named, *named]
        if named:
            pairs = zip(nest.paths(structure), leaves, strict=True)
            named += [(f"output{path}", x) for path, x in pairs if type(x) is Tensor]
            known = {x.serial for _, x in named}
            named += [("variable", x) for x in recording.reads if x.serial not in known]
        graph = recording.finish(outputs, existing, named)
        self._open, self._variables, self._named, self._parameters = None, {}, [], []
        if self._scope is None:
            return graph
        self._scope.open = False
        return dataclasses.replace(graph, scope=self._scope)

    def notify(self, event: str, subject: Any = None) -> None:
        if event == NAMED and self._open:
            self._named.append(subject)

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
        if type(x.buffer) in FORMULAS:
            self._recording.add_op(SIZE, (), (x.buffer, x.spec), (x,))
        elif type(x.buffer) in NUMBER_KINDS:  # as a literal, which XLA can fold
            self._recording.add_op(CONSTANT, (), constant_attrs(x.buffer, x.spec), (x,))
        elif isinstance(x.owner, TracingContext) and x.owner._open is None:
            x.owner.resolve(x)

    def _admit_result(self, x: Tensor) -> None:
        """A number stays captured, so that a run needs no launch to give it."""
        if x.buffer is None or type(x.buffer) in FORMULAS:
            self._admit(x)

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
            if value.serial not in self._recording.values:
                self._admit_result(value)
            self._recording.add_write(variable, value, later_checks)
            self._variables[variable] = value

    def on_host(self, function: Callable[[Any], Any], x: Tensor, spec: TensorSpec) -> Tensor:
        result = Tensor(spec, None, self)
        self._recording.add_host_call(function, x, result)
        return result

    def resolve(self, tensor: Tensor) -> NoReturn:
        if self._open is None:
            raise TraceError("this tensor escaped from a finished trace; return it from the graph")
        raise TraceError(
            "a tensor has no value while it is being traced; branch with un.where or un.cond"
        )


def trace(function: Callable[..., Any], specs: Sequence[TensorSpec | None]) -> Graph:
    """The graph of `function` on tensors of these specs. A spec of None is passed as None."""
    with TracingContext() as context:
        arguments = [None if spec is None else context.add_input(spec) for spec in specs]
        return context.finalize(function(*arguments))
