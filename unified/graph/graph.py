"""A program, tied to the variables and tensors that it was traced with."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from unified.core import nest
from unified.core.context import AbstractContext
from unified.core.convert import TensorLike
from unified.core.errors import ArgumentError
from unified.core.op import taker
from unified.core.program import Program
from unified.core.spec import TensorSpec
from unified.core.symbolic import Scope
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.core.variable import NO_TURN, Variable, turn_for
from unified.graph import drawing, extraction, interchange, sizing, text
from unified.graph.stages import run_in_stages

_MAX_DERIVED = 128


class HostCall(NamedTuple):
    function: Callable[[Any], Any]
    argument: int
    spec: TensorSpec


class Writes(NamedTuple):
    variables: tuple[Variable, ...]
    values: tuple[int, ...]
    later_checks: int


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """An immutable record of a computation. Call it with one tensor for each parameter.

    A run lines up the arguments, the variables' values, the captured tensors, the host calls'
    results and the program's outputs; every integer below is a position in that line.
    """

    parameters: tuple[TensorSpec, ...]
    reads: tuple[Variable, ...]
    captures: tuple[Tensor, ...]
    host_calls: tuple[HostCall, ...]
    program: Program
    program_inputs: tuple[int, ...]
    writes: tuple[Writes, ...]
    results: tuple[int | None, ...]  # None where the result is no tensor, but one of `constants`
    constants: tuple[Any, ...]
    structure: nest.Structure
    names: Mapping[str, int] = dataclasses.field(default_factory=dict)
    scope: Scope | None = None  # of the unknown sizes, if the arguments are to give any
    _cache: dict[Hashable, "Graph"] = dataclasses.field(default_factory=dict, init=False)
    launches: dict[Hashable, Any] = dataclasses.field(default_factory=dict, init=False)  # runtime's

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", MappingProxyType(dict(self.names)))

    def __call__(self, *arguments: TensorLike) -> Any:
        self.check_count(arguments)
        tensors = list(map(sizing.as_argument, arguments, self.parameters, self.parameter_names))
        return self.specialized(tuple([x.spec for x in tensors])).replay(tensors)

    def check_count(self, arguments: Sequence[Any]) -> None:
        if len(arguments) != len(self.parameters):
            raise ArgumentError(
                f"the graph takes {len(self.parameters)} tensors "
                f"({', '.join(self.parameter_names)}), and got {len(arguments)}"
            )

    def specialized(self, specs: tuple[TensorSpec, ...]) -> "Graph":
        """The graph for arguments of these specs. It raises if they do not fit."""
        return self._derived(specs, sizing.specialize, specs) if specs != self.parameters else self

    def run(self, fetches: Any, feeds: Mapping[str, TensorLike] | None = None) -> Any:
        """The values with these names: one, or a nest of them. Only what they need runs.

        `feeds` gives parameters, or replaces any other named value.
        """
        feeds = feeds or {}
        return self.extract(list(feeds), fetches)(*feeds.values())

    def extract(self, inputs: str | Sequence[str], outputs: Any) -> "Graph":
        """The part from the values named `inputs` to those named `outputs`. It shares variables.

        Of the writes and effects, it keeps only those whose op it needs, such as a random draw's.
        """
        inputs = (inputs,) if isinstance(inputs, str) else tuple(inputs)
        names, structure = nest.flatten(outputs)
        key = (repr(inputs), repr(names), structure)
        return self._derived(key, extraction.extract, inputs, outputs)

    def _derived(self, key: Hashable, make: Callable[..., "Graph"], *arguments: Any) -> "Graph":
        graph = self._cache.get(key)
        if graph is None:
            if len(self._cache) >= _MAX_DERIVED:
                self._cache.clear()
            graph = make(self, *arguments)
            if graph is not self:
                self._cache[key] = graph
        return graph

    def to_jax(self, with_state: bool = False) -> Callable[..., Any]:
        """A pure function of JAX arrays, with the variables' values as they are now.

        `with_state` gives `f(state, *arguments) -> (result, state)` instead, where the state is a
        list with an array for each of `variables`. Range checks are left out.
        """
        return interchange.to_jax(self, with_state)

    def to_dot(self) -> str:
        """The source of a drawing, for Graphviz."""
        return drawing.to_dot(text.to_boxes(self))

    def _repr_svg_(self) -> str | None:
        boxes = text.to_boxes(self)
        return drawing.to_svg(boxes) if len(boxes) <= drawing.MAX_DRAWN else None

    @property
    def variables(self) -> list[Variable]:
        """Those that it reads or writes."""
        written = [variable for writes in self.writes for variable in writes.variables]
        return list(dict.fromkeys([*self.reads, *written]))

    @functools.cached_property
    def _first_names(self) -> dict[int, str]:
        return {position: name for name, position in reversed(list(self.names.items()))}

    @functools.cached_property
    def parameter_names(self) -> tuple[str, ...]:
        first = self._first_names
        return tuple(first.get(i, f"arg{i}") for i in range(len(self.parameters)))

    @property
    def variable_names(self) -> dict[Variable, str]:
        """Of those that it reads."""
        first = self._first_names
        reads = enumerate(self.reads, len(self.parameters))
        return {variable: first[i] for i, variable in reads if i in first}

    @functools.cached_property
    def flat(self) -> Program:
        """The program, with all that is lined up before its outputs as its inputs."""
        program = self.program
        sources: Any = (*self.reads, *self.captures, *self.host_calls)
        specs = dict(enumerate(program.specs))
        used = {position: value for value, position in enumerate(self.program_inputs)}
        inputs = []
        for position, spec in enumerate([*self.parameters, *(x.spec for x in sources)]):
            inputs.append(used.get(position, ~position))
            specs[inputs[-1]] = spec
        return Program(specs, inputs, program.nodes, program.outputs)

    def value_at(self, position: int) -> int:
        """The number in `flat` of the value at this position of the line."""
        flat = self.flat
        return position if position < flat.arity else flat.outputs[position - flat.arity]

    def replay(self, arguments: Sequence[Tensor]) -> Any:
        """Run in the current context, on arguments that are known to fit."""
        if self.turn is NO_TURN:  # entering it would cost as much as an op
            return self.run_line(self.line_up(current.context, arguments))
        with self.turn:
            return self.run_line(self.line_up(current.context, arguments))

    turn = functools.cached_property(lambda self: turn_for(self.reads, self.program.has_effects))

    def line_up(self, context: AbstractContext, arguments: Sequence[Tensor]) -> list[Tensor]:
        """All that comes before the program's outputs."""
        line = [*arguments, *context.read(self.reads)] if self.reads else [*arguments]
        line += self.captures
        for function, argument, spec in self.host_calls:
            line.append(context.on_host(function, line[argument], spec))
        return line

    def run_line(self, line: list[Tensor]) -> Any:
        """The rest of a replay, after `line_up`."""
        context, inputs = current.context, self.take_inputs(line)
        if self.program.has_effects:
            self._run_in_stages(inputs, line)
        else:
            line += context.call(self.program, inputs)
            for variables, values, later_checks in self._writes:
                context.write(variables, values(line), later_checks)
        return self.result(line)

    def result(self, line: Sequence[Any]) -> Any:
        if self.constants:
            constants = iter(self.constants)
            leaves: Sequence[Any] = [
                next(constants) if i is None else line[i] for i in self.results
            ]
        else:
            leaves = self._results(line)
        return leaves[0] if self.structure is None else nest.unflatten(self.structure, leaves)

    # What a replay takes from the line, in one call each.
    take_inputs = functools.cached_property(lambda self: taker(self.program_inputs))
    _results = functools.cached_property(lambda self: taker(self.results))
    _writes = functools.cached_property(
        lambda self: [group._replace(values=taker(group.values)) for group in self.writes]
    )

    def _run_in_stages(self, inputs: Sequence[Tensor], line: list[Any]) -> None:
        """So that a callback sees the writes before it, and they stay if it raises."""
        context, start, pending = current.context, len(line), list(self.writes)
        for to_come, outputs in run_in_stages(context, self.program, inputs):
            line[start:] = outputs
            while pending and pending[0].later_checks >= to_come:
                variables, values, later_checks = pending.pop(0)
                context.write(variables, [line[i] for i in values], later_checks - to_come)

    def __repr__(self) -> str:
        return text.to_text(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Graph":
        reads, writes = copy.deepcopy((self.reads, self.writes), memo)
        return dataclasses.replace(self, reads=reads, writes=writes)
