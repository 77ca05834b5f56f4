"""A program, tied to the variables and tensors that it was traced with."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from unified.core import nest
from unified.core.convert import TensorLike, as_tensor, from_host
from unified.core.dtypes import NUMBER_KINDS
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.program import Program
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.core.variable import Variable
from unified.graph.stages import run_in_stages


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

    def __call__(self, *arguments: TensorLike) -> Any:
        if len(arguments) != len(self.parameters):
            raise ArgumentError(
                f"the graph takes {len(self.parameters)} tensors, and got {len(arguments)}"
            )
        tensors = []
        for position, (x, spec) in enumerate(zip(arguments, self.parameters, strict=True)):
            fits = NUMBER_KINDS.get(type(x), spec.kind + 1) <= spec.kind
            tensors.append(from_host(x, spec.dtype) if fits else as_tensor(x))
            if tensors[-1].spec is not spec:
                kind = DTypeError if tensors[-1].shape == spec.shape else ShapeError
                raise kind(f"parameter {position} of the graph is {spec}, got {tensors[-1].spec}")
        return self.replay(tensors)

    def replay(self, arguments: Sequence[Tensor]) -> Any:
        """Run in the current context, on arguments that are known to fit."""
        context = current.context
        line = [*arguments, *context.read(self.reads)] if self.reads else [*arguments]
        line += self.captures
        for function, argument, spec in self.host_calls:
            line.append(context.on_host(function, line[argument], spec))
        inputs = [line[i] for i in self.program_inputs]
        if self.program.has_effects:
            self._run_in_stages(inputs, line)
        else:
            line += context.call(self.program, inputs)
            for variables, values, later_checks in self.writes:
                context.write(variables, [line[i] for i in values], later_checks)
        constants = iter(self.constants)
        leaves = [next(constants) if i is None else line[i] for i in self.results]
        return nest.unflatten(self.structure, leaves)

    def _run_in_stages(self, inputs: list[Tensor], line: list[Any]) -> None:
        """So that a callback sees the writes before it, and they stay if it raises."""
        context, start, pending = current.context, len(line), list(self.writes)
        for to_come, outputs in run_in_stages(context, self.program, inputs):
            line[start:] = outputs
            while pending and pending[0].later_checks >= to_come:
                variables, values, later_checks = pending.pop(0)
                context.write(variables, [line[i] for i in values], later_checks - to_come)

    def __repr__(self) -> str:
        written = sum(len(writes.variables) for writes in self.writes)
        return (
            f"Graph of {len(self.parameters)} parameters; reads {len(self.reads)} variables, "
            f"writes {written}, captures {len(self.captures)} tensors\n{self.program}"
        )
