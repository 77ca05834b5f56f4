"""What a tape has recorded, without the tensors: a path in a trie that all tapes share.

Each tracked tensor has a slot, and each saved tensor a place in the tape's list. Both are
numbered in order of arrival, so the same code always gives the same numbers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Self

from gradients.joint import JointRule, prepared
from gradients.registry import Rule, registry
from unified.core.dtypes import FLOAT
from unified.core.op import Attrs, Op
from unified.core.program import Node, Program
from unified.core.spec import TensorSpec
from unified.core.trie import Step, Trie


class Entry(NamedTuple):
    """One op for the backward walk. The last three fields cover its inputs, then its outputs."""

    op: Op
    attrs: Attrs
    rule: Rule | None
    arity: int
    slots: tuple[int | None, ...]
    specs: tuple[TensorSpec, ...]
    saved: tuple[int | None, ...]


class Record(Step):
    """The steps before, then one more: a watched tensor, an op, or a whole program."""

    __slots__ = ("direct", "entries", "keep", "program", "results", "saved", "slots", "track")

    def __init__(self, previous: Self | None = None) -> None:
        super().__init__(previous)
        self.slots: int = previous.slots if previous else 0  # totals
        self.saved: int = previous.saved if previous else 0
        self.entries: list[Entry] = []
        self.program: Program  # to run in place of the one called: it also returns what is kept
        self.direct = False  # whether the op itself can run instead
        self.results = 0  # how many of the program's outputs the caller gets
        self.keep: tuple[int, ...] = ()  # positions among the step's inputs and outputs
        self.track: tuple[tuple[int, int], ...] = ()  # an output's position, and its slot

    def watching(self, spec: TensorSpec) -> Record:
        """One step longer, for a tensor that gets the slot `self.slots`."""
        step = self.next[spec] = type(self)(self)
        step.slots += 1
        records.grew()
        return step

    def running(
        self,
        op: Op | Program,
        attrs: Attrs,
        operands: Sequence[int | TensorSpec],
        specs: Sequence[TensorSpec],
    ) -> Record:
        """One step longer. An operand is its slot, or its spec if it is not tracked."""
        step = self.next[op, attrs, *operands] = type(self)(self)
        program = op if isinstance(op, Program) else Program.of_op(op, tuple(specs), attrs)
        slots = [x if isinstance(x, int) else None for x in operands]
        original, program = program, prepared(program, [slot is not None for slot in slots])
        step.direct = isinstance(op, Op) and program is original
        step.results = len(original.outputs)
        saved: dict[int, int] = {}
        for node in program.nodes:
            step._add(node, program, slots, saved)
        step.saved += len(saved)
        outputs = [*program.outputs]
        outputs += sorted(saved.keys() - range(program.arity) - set(outputs))
        step.program = program.with_outputs(outputs)
        position = {value: i for i, value in enumerate([*range(program.arity), *outputs])}
        step.keep = tuple(position[value] for value in saved)
        step.track = tuple(
            (i, slot) for i, v in enumerate(outputs) if (slot := slots[v]) is not None
        )
        records.grew(1 + len(step.entries))
        return step

    def _add(
        self, node: Node, program: Program, slots: list[int | None], saved: dict[int, int]
    ) -> None:
        rule = registry.rules.get(node.op)
        flows = [
            slots[value] is not None and (rule is None or rule.vjp(i) is not None)
            for i, value in enumerate(node.inputs)
        ]
        for value in node.outputs:
            tracked = any(flows) and program.specs[value].kind >= FLOAT
            slots.append(self.slots if tracked else None)
            self.slots += tracked
        if all(slots[value] is None for value in node.outputs):
            return
        vjps = {rule.vjp(i) for i, flow in enumerate(flows) if flow} if rule else set()
        kept = {position for vjp in vjps if vjp for position in vjp.keeps(len(node.inputs))}
        values = node.inputs + node.outputs
        if isinstance(rule, JointRule):
            kept = set(range(len(values)))
        flows += [True] * len(node.outputs)
        self.entries.append(
            Entry(
                node.op,
                node.attrs,
                rule,
                len(node.inputs),
                slots=tuple(
                    slots[v] if flow else None for v, flow in zip(values, flows, strict=True)
                ),
                specs=tuple(program.specs[value] for value in values),
                saved=tuple(
                    saved.setdefault(value, self.saved + len(saved)) if i in kept else None
                    for i, value in enumerate(values)
                ),
            )
        )

    def all_entries(self) -> list[Entry]:
        return [entry for step in self.path() for entry in step.entries]


records = Trie(Record)
registry.on_change.append(records.clear)
