"""Builds a graph from the ops, reads and writes that a context sees."""

import collections
import itertools
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

from unified.core import nest
from unified.core.op import Attrs, Op
from unified.core.program import Node, Program
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.graph.graph import Graph, HostCall, Writes
from unified.ops.callbacks import CALLBACK, host_call_attrs


class Recording:
    """Knows tensors by serial number, so it keeps none alive but those that it captures."""

    def __init__(self) -> None:
        self.values: dict[int, int] = {}  # by a tensor's serial number
        self._specs: list[TensorSpec] = []
        self._nodes: list[Node] = []
        self._computed: set[int] = set()
        self._checks = 0
        self._parameters: list[int] = []
        self.reads: dict[Variable, int] = {}
        self._captures: dict[int, Tensor] = {}
        self._host_calls: dict[int, HostCall] = {}
        self._writes: list[tuple[int, Variable, int]] = []

    def _new_value(self, spec: TensorSpec) -> int:
        self._specs.append(spec)
        return len(self._specs) - 1

    def _bind(self, tensor: Tensor) -> int:
        value = self.values[tensor.serial] = self._new_value(tensor.spec)
        return value

    def _value_of(self, tensor: Tensor) -> int:
        if tensor.serial not in self.values:
            self._captures[self._bind(tensor)] = tensor
        return self.values[tensor.serial]

    def _add_node(self, op: Op, inputs: list[int], attrs: Attrs) -> tuple[int, ...]:
        specs = op.infer(tuple([self._specs[value] for value in inputs]), attrs)
        outputs = tuple(map(self._new_value, specs))
        self._nodes.append(Node(op, tuple(inputs), attrs, outputs))
        self._computed.update(outputs)
        self._checks += not outputs or op.has_effect(attrs)
        return outputs

    def add_parameter(self, tensor: Tensor) -> None:
        self._parameters.append(self._bind(tensor))

    def add_read(self, variable: Variable, tensor: Tensor) -> None:
        self.reads[variable] = self._bind(tensor)

    def add_write(self, variable: Variable, tensor: Tensor, later_checks: int) -> None:
        self._writes.append((self._checks - later_checks, variable, self._value_of(tensor)))

    def add_host_call(self, function: Callable[[Any], Any], x: Tensor, result: Tensor) -> None:
        value = self._value_of(x)
        if value in self._computed:  # so it cannot be called ahead of the program
            self.add_op(CALLBACK, (x,), host_call_attrs(function, result.spec), (result,))
        else:
            self._host_calls[self._bind(result)] = HostCall(function, value, result.spec)

    def add_op(
        self, op: Op, inputs: Sequence[Tensor], attrs: Attrs, outputs: Sequence[Tensor]
    ) -> None:
        values = self._add_node(op, list(map(self._value_of, inputs)), attrs)
        self.values.update(zip([x.serial for x in outputs], values, strict=True))

    def add_program(
        self, program: Program, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> None:
        values = program.interpret(self._add_node, list(map(self._value_of, inputs)))
        self.values.update(zip([x.serial for x in outputs], values, strict=True))

    def finish(
        self,
        results: Any,
        existing: Container[int] = (),
        named: Iterable[tuple[str, Tensor]] = (),
    ) -> Graph:
        """The graph that returns `results`, a nest in which anything but a tensor is a constant.

        So is a container whose id is in `existing`: it is returned itself, and not rebuilt.
        The values in `named` stay, needed or not. A name that is taken gets a number: "layer:1".
        """
        leaves, structure = nest.flatten(results, existing)
        returned = [self._value_of(x) if type(x) is Tensor else None for x in leaves]
        inputs = [*self._parameters, *self.reads.values(), *self._captures, *self._host_calls]
        names = self._names(named)
        wanted = {*returned, *names.values(), *(value for _, _, value in self._writes)}
        outputs = [value for node in self._nodes for value in node.outputs if value in wanted]
        program, used = Program(self._specs, inputs, self._nodes, outputs).pruned()
        position = {value: i for i, value in enumerate(inputs + outputs)}

        writes = []
        for earlier_checks, group in itertools.groupby(self._writes, key=lambda write: write[0]):
            _, variables, values = zip(*group, strict=True)
            positions = tuple(position[value] for value in values)
            writes.append(Writes(variables, positions, self._checks - earlier_checks))
        return Graph(
            parameters=tuple(self._specs[value] for value in self._parameters),
            reads=tuple(self.reads),
            captures=tuple(self._captures.values()),
            host_calls=tuple(
                call._replace(argument=position[call.argument])
                for call in self._host_calls.values()
            ),
            program=program,
            program_inputs=tuple(used),
            writes=tuple(writes),
            results=tuple(None if value is None else position[value] for value in returned),
            constants=tuple(x for x in leaves if type(x) is not Tensor),
            structure=structure,
            names={name: position[value] for name, value in names.items()},
        )

    def _names(self, named: Iterable[tuple[str, Tensor]]) -> dict[str, int]:
        names: dict[str, int] = {}
        repeats: collections.Counter[str] = collections.Counter()
        for name, x in named:
            value = self.reads.get(x) if isinstance(x, Variable) else self.values.get(x.serial)
            unique = name
            while value is not None and names.setdefault(unique, value) != value:
                repeats[name] += 1
                unique = f"{name}:{repeats[name]}"
        return names
