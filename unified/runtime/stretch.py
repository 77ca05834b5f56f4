"""A stretch is a sequence of queued ops. It is a path in a trie, and its last step stands for it.

Inside a stretch, the n-th tensor from outside has slot ~n, and the n-th result has slot n.
"""

from __future__ import annotations

from collections.abc import Sequence

from unified.core.op import Attrs, Op
from unified.core.program import Node, Program
from unified.core.spec import TensorSpec
from unified.core.trie import Step
from unified.ops.checks import CHECK_RANGE
from unified.ops.indexing import GATHER
from unified.ops.shape import BROADCAST, RESHAPE, TRANSPOSE
from unified.ops.slicing import MOVING_SLICE, SLICE

# Every element of their output is an element of their first input.
_MOVES = (RESHAPE, TRANSPOSE, BROADCAST, SLICE, MOVING_SLICE, GATHER)
_CHEAP_TO_SCAN = 1 << 16


class Stretch(Step):
    """The ops before, then one more op or program."""

    __slots__ = (
        "attrs",
        "bytes",
        "checks",
        "first",
        "inputs",
        "length",
        "new_inputs",
        "op",
        "operands",
        "ops",
        "results",
        "skip",
        "specs",
    )

    op: Op | Program
    attrs: Attrs
    operands: tuple[int, ...]
    new_inputs: tuple[TensorSpec, ...]
    specs: tuple[TensorSpec, ...]
    # Each range check, with the input that holds every value it checks, if there is one.
    checks: tuple[tuple[int | None, Attrs], ...]
    first: Stretch
    skip: Stretch  # an earlier step, chosen so that any is reached in few hops

    def __init__(self, previous: Stretch | None = None) -> None:
        super().__init__(previous)
        self.length = self.ops = self.inputs = self.results = self.bytes = 0  # totals
        self.skip = self

    def extended(
        self,
        op: Op | Program,
        attrs: Attrs,
        operands: Sequence[int | TensorSpec],
        specs: Sequence[TensorSpec],
    ) -> Stretch:
        """One step longer. An operand is a slot, or the spec of a tensor that comes in here."""
        step = Stretch(self)
        step.op, step.attrs, step.first = op, attrs, self.first if self.length else step
        far = self.skip
        step.skip = far.skip if self.length - far.length == far.length - far.skip.length else self
        step.specs = op.infer(tuple(specs), attrs) if isinstance(op, Op) else op.output_specs
        slots, new = [], list[TensorSpec]()
        for x in operands:
            if isinstance(x, int):
                slots.append(x)
            else:
                slots.append(~(self.inputs + len(new)))
                new.append(x)
        step.operands, step.new_inputs = tuple(slots), tuple(new)
        step.length = self.length + 1
        step.ops = self.ops + (1 if isinstance(op, Op) else len(op.nodes))
        step.inputs = self.inputs + len(new)
        step.results = self.results + len(step.specs)
        step.bytes = self.bytes + sum(spec.nbytes for spec in (*new, *step.specs))
        step.checks = tuple(step._checks(specs))
        return step

    def source(self, slot: int) -> Stretch:
        """The step that made the tensor in this slot, or that first took it in."""

        def has(step: Stretch) -> bool:
            return slot < step.results if slot >= 0 else ~slot < step.inputs

        step = self
        while step.previous is not None and has(step.previous):
            step = step.skip if has(step.skip) else step.previous
        return step

    def _checks(self, specs: Sequence[TensorSpec]) -> list[tuple[int | None, Attrs]]:
        if isinstance(self.op, Op):
            is_check = self.op is CHECK_RANGE
            return [(self._origin(self.operands[0], specs[0]), self.attrs)] if is_check else []
        sources, checks = list(range(self.op.arity)), []
        for op, inputs, attrs, outputs in self.op.nodes:
            sources += [sources[inputs[0]]] if op in _MOVES else [-1] * len(outputs)
            if op is CHECK_RANGE:
                source, spec = sources[inputs[0]], self.op.specs[inputs[0]]
                origin = None if source < 0 else self._origin(self.operands[source], spec)
                checks.append((origin, attrs))
        return checks

    def _origin(self, slot: int, spec: TensorSpec) -> int | None:
        """The input from which this slot's values were only moved, unless it is far larger."""
        step = self.source(slot)
        while slot >= 0:
            if step.op not in _MOVES:
                return None
            slot = step.operands[0]
            step = step.source(slot)
        size = step.new_inputs[~slot - step.inputs].size
        return ~slot if size <= max(_CHEAP_TO_SCAN, 4 * spec.size) else None

    def program(self, outputs: Sequence[int]) -> Program:
        """The whole stretch, from all its inputs to these slots."""
        steps = self.path()
        specs = [spec for step in steps for spec in step.new_inputs]
        nodes: list[Node] = []
        results: list[int] = []

        def add(op: Op, inputs: list[int], attrs: Attrs) -> Sequence[int]:
            start = len(specs)
            specs.extend(op.infer(tuple([specs[value] for value in inputs]), attrs))
            nodes.append(Node(op, tuple(inputs), attrs, tuple(range(start, len(specs)))))
            return nodes[-1].outputs

        def values(slots: Sequence[int]) -> list[int]:
            return [~slot if slot < 0 else results[slot] for slot in slots]

        for step in steps:
            if isinstance(step.op, Op):
                results += add(step.op, values(step.operands), step.attrs)
            else:
                results += step.op.interpret(add, values(step.operands))
        return Program(specs, range(self.inputs), nodes, values(outputs))
