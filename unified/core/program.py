"""A pure, straight-line list of ops: what contexts hand each other in place of single ops."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from unified.core.op import Attrs, Op
from unified.core.spec import TensorSpec

Value = TypeVar("Value")

_programs: weakref.WeakValueDictionary[Any, Program] = weakref.WeakValueDictionary()
_lock = threading.RLock()


class Node(NamedTuple):
    """One op. Values are numbered: a program's inputs first, then each node's outputs in turn."""

    op: Op
    inputs: tuple[int, ...]
    attrs: Attrs
    outputs: tuple[int, ...]


class Program:
    """Immutable, and holds no tensor. Equal programs are one object, so caches key on identity."""

    specs: tuple[TensorSpec, ...]  # by value number
    arity: int
    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    def __new__(
        cls,
        specs: Sequence[TensorSpec] | dict[int, TensorSpec],
        inputs: Sequence[int],
        nodes: Iterable[Node],
        outputs: Iterable[int],
    ) -> Program:
        """Values may be numbered in any way that `specs` knows; they are renumbered."""
        numbers = {value: number for number, value in enumerate(inputs)}
        renumbered = []
        for op, operands, attrs, results in nodes:
            fresh = tuple(range(len(numbers), len(numbers) + len(results)))
            renumbered.append(Node(op, tuple(map(numbers.__getitem__, operands)), attrs, fresh))
            numbers.update(zip(results, fresh, strict=True))
        program = object.__new__(cls)
        program.specs = tuple(map(specs.__getitem__, numbers))
        program.arity = len(inputs)
        program.nodes = tuple(renumbered)
        program.outputs = tuple(map(numbers.__getitem__, outputs))
        key = (program.specs, program.arity, program.nodes, program.outputs)
        with _lock:
            return _programs.setdefault(key, program)

    @staticmethod
    @functools.lru_cache(maxsize=4096)
    def of_op(op: Op, specs: tuple[TensorSpec, ...], attrs: Attrs) -> Program:
        results = op.infer(specs, attrs)
        inputs, outputs = range(len(specs)), range(len(specs), len(specs) + len(results))
        node = Node(op, tuple(inputs), attrs, tuple(outputs))
        return Program(specs + results, inputs, [node], outputs)

    @property
    def input_specs(self) -> tuple[TensorSpec, ...]:
        return self.specs[: self.arity]

    @property
    def output_specs(self) -> tuple[TensorSpec, ...]:
        return tuple(self.specs[value] for value in self.outputs)

    @functools.cached_property
    def has_effects(self) -> bool:
        return any(node.op.has_effect(node.attrs) for node in self.nodes)

    def with_outputs(self, outputs: Iterable[int]) -> Program:
        return Program(self.specs, range(self.arity), self.nodes, outputs)

    def live_nodes(self) -> list[Node]:
        return live_nodes(self.nodes, self.outputs)

    def pruned(self) -> tuple[Program, list[int]]:
        """Without the ops and inputs that nothing needs; also, which inputs are left.

        They are put in order of first use, so programs that compute the same become the same.
        """
        nodes = self.live_nodes()
        uses = [value for node in nodes for value in node.inputs] + list(self.outputs)
        inputs = [value for value in dict.fromkeys(uses) if value < self.arity]
        return Program(self.specs, inputs, nodes, self.outputs), inputs

    def interpret(
        self, execute: Callable[[Op, list[Value], Attrs], Sequence[Value]], inputs: Sequence[Value]
    ) -> list[Value]:
        """Run each op through `execute`, letting go of each value after its last use."""
        values: list[Any] = list(inputs)
        for (op, operands, attrs, _), dead in zip(self.nodes, self._last_uses, strict=True):
            values += execute(op, [values[value] for value in operands], attrs)
            for value in dead:
                values[value] = None
        return [values[value] for value in self.outputs]

    @functools.cached_property
    def _last_uses(self) -> list[set[int]]:
        later, last_uses = set(self.outputs), []
        for node in reversed(self.nodes):
            last_uses.append({*node.inputs, *node.outputs} - later)
            later.update(node.inputs)
        return last_uses[::-1]

    def __repr__(self) -> str:
        def declare(values: Iterable[int]) -> str:
            return ", ".join(f"%{value}: {self.specs[value]}" for value in values)

        lines = [f"inputs {declare(range(self.arity))}"]
        for op, operands, attrs, results in self.nodes:
            arguments = [f"%{value}" for value in operands]
            arguments += [f"{name}={value}" for name, value in op.named(attrs).items()]
            target = f"{declare(results)} = " if results else ""
            lines.append(f"  {target}{op}({', '.join(arguments)})")
        lines.append("return " + ", ".join(f"%{value}" for value in self.outputs))
        return "\n".join(lines)


def live_nodes(nodes: Sequence[Node], outputs: Iterable[int]) -> list[Node]:
    """Those that the outputs need. Checks, which have no outputs, and effects stay too."""
    needed, live = set(outputs), []
    for node in reversed(nodes):
        wanted = not node.outputs or not needed.isdisjoint(node.outputs)
        if wanted or node.op.has_effect(node.attrs):
            needed.update(node.inputs)
            live.append(node)
    return live[::-1]
