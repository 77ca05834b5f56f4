"""What a tape has recorded, without the tensors: a path in a trie that all tapes share.

Each tracked tensor has a slot, and each saved tensor a place in the tape's list. Both are
numbered in order of arrival, so the same code always gives the same numbers.

A tensor that has no gradient, but whose history matters, has a negative slot (~n for n). It lies
past a cut such as `argmax`, which `explain` looks for, or is to be recomputed.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Self, TypeAlias, TypeGuard

from gradients.joint import JointRule, prepared
from gradients.registry import Rule, registry
from unified.core.dtypes import FLOAT
from unified.core.op import Attrs, Op
from unified.core.program import Node, Program
from unified.core.spec import TensorSpec
from unified.core.trie import Step, Trie
from unified.ops.markers import CHECKPOINT_BEGIN, CHECKPOINT_END, CUSTOM_CLOSURE
from unified.runtime.cuts import starts_piece

Slots: TypeAlias = tuple[int | None, ...]


def is_tracked(slot: int | None) -> TypeGuard[int]:
    return slot is not None and slot >= 0


class Entry(NamedTuple):
    """One op. The last four fields cover its inputs, then its outputs."""

    op: Op
    attrs: Attrs
    rule: Rule | None
    arity: int
    step: int  # the first slot of the op or program that it is part of
    region: int | None  # the first slot of the checkpoint that recomputes it
    slots: Slots
    flows: Slots  # the slots again, where a gradient passes
    specs: tuple[TensorSpec, ...]
    saved: Slots  # places

    @property
    def key(self) -> int:
        """Unlike that of any other entry on the tape."""
        assert self.slots[-1] is not None
        return self.slots[-1]

    @property
    def cuts(self) -> bool:
        """Whether a tracked input gives an output that is not tracked."""
        inputs, outputs = self.slots[: self.arity], self.flows[self.arity :]
        return None in outputs and any(map(is_tracked, inputs))


class Region(NamedTuple):
    """An open checkpoint. It can recompute the slots from `start` on, apart from `foreign` ones."""

    start: int
    foreign: frozenset[int] = frozenset()

    def computes(self, slot: int | None) -> bool:
        return slot is not None and max(slot, ~slot) >= self.start and slot not in self.foreign

    def without(self, *slots: int) -> Region:
        return Region(self.start, self.foreign.union(slots))


class Record(Step):
    """The steps before, then one more: a watched tensor, an op, or a whole program."""

    __slots__ = (
        "__dict__",
        "alone",
        "cuts",
        "direct",
        "is_watch",
        "keep",
        "operands",
        "program",
        "region",
        "results",
        "saved",
        "slots",
        "track",
    )

    def __init__(self, previous: Self | None = None) -> None:
        super().__init__(previous)
        self.slots: int = previous.slots if previous else 0  # totals
        self.saved: int = previous.saved if previous else 0
        self.region: Region | None = previous.region if previous else None
        self.is_watch = False
        self.alone: Record | None = None  # the same step as a tape's first
        self.operands: Sequence[int | TensorSpec] = ()  # in the place of that one's inputs
        self.cuts = False  # whether it gives a tensor past a cut: worth noting the user's line
        self.program: Program  # to run in place of the one called: it also returns what is kept
        self.direct = False  # whether the op itself can run instead
        self.results = 0  # how many of the program's outputs the caller gets
        self.keep: tuple[int, ...] = ()  # positions among the step's inputs and outputs
        self.track: tuple[tuple[int, int], ...] = ()  # an output's position, and its slot

    @functools.cached_property
    def entries(self) -> list[Entry]:
        """Those of `alone`, with its slots and places numbered from here."""
        if not (self.alone and self.previous):
            return []
        first, saved, entries = self.previous.slots, self.previous.saved, []
        for op, attrs, rule, arity, _, _, slots, flows, specs, places in self.alone.entries:
            slots, flows = tuple(map(self._moved, slots)), tuple(map(self._moved, flows))
            places = tuple([None if place is None else place + saved for place in places])
            entries.append(Entry(op, attrs, rule, arity, first, None, slots, flows, specs, places))
        return entries

    @functools.cached_property
    def starts_piece(self) -> bool:
        return starts_piece(self.program)

    def _moved(self, slot: int | None) -> Any:
        """What a slot of `alone` is here."""
        if slot is None or self.alone is None:
            return None
        if (number := slot if slot >= 0 else ~slot) < len(self.operands):
            return self.operands[number]
        shift = self.slots - self.alone.slots
        return slot + shift if slot >= 0 else slot - shift

    def remember(self, key: Hashable, step: Record) -> Record:
        """Once it is complete, as another thread may take it at once."""
        self.next[key] = step
        records.grew(1 + len((step.alone or step).entries), step.slots)
        return step

    def watching(self) -> Record:
        """One step longer, for a tensor that gets the slot `self.slots`."""
        step = type(self)(self)
        step.region = self.region and self.region.without(self.slots)
        step.slots, step.is_watch = self.slots + 1, True
        return step

    def running(
        self,
        op: Op | Program,
        attrs: Attrs,
        operands: Sequence[int | TensorSpec],
        specs: Sequence[TensorSpec],
    ) -> Record:
        """One step longer. An operand is its slot, or its spec if it has none."""
        if not self.region:
            tracked = [x >= 0 if isinstance(x, int) else None for x in operands]
            if alone := _alone(op, attrs, tuple(specs), tuple(tracked)):
                return self._followed_by(alone, operands)
        return self._worked_out(op, attrs, operands, specs)

    def _followed_by(self, alone: Record, operands: Sequence[int | TensorSpec]) -> Record:
        step = Record(self)
        step.alone, step.operands = alone, operands
        for slot in operands:
            if type(slot) is int and slot >= step.slots:
                step.slots = slot + 1
        step.slots += alone.slots - len(operands)
        step.saved += alone.saved
        step.cuts, step.program, step.direct = alone.cuts, alone.program, alone.direct
        step.results, step.keep = alone.results, alone.keep
        step.track = tuple([(i, step._moved(slot)) for i, slot in alone.track])
        return step

    def _worked_out(
        self,
        op: Op | Program,
        attrs: Attrs,
        operands: Sequence[int | TensorSpec],
        specs: Sequence[TensorSpec],
    ) -> Record:
        step = Record(self)
        original = op if isinstance(op, Program) else Program.of_op(op, tuple(specs), attrs)
        slots = [x if isinstance(x, int) else None for x in operands]
        # A program may be recorded by itself, with inputs in slots that no step handed out.
        step.slots = max([self.slots, *[slot + 1 for slot in slots if slot is not None]])
        program = prepared(original, list(map(is_tracked, slots)))
        step.direct = isinstance(op, Op) and program is original
        step.results = len(original.outputs)
        saved: dict[int, int] = {}
        for node in program.nodes:
            step._add(node, program, slots, saved, self.slots)
        step.saved += len(saved)
        if any(
            slots[value] is not None and not is_tracked(slots[value]) for value in program.outputs
        ):
            step.cuts = any(entry.cuts for entry in step.entries)
        outputs = [*program.outputs]
        extra = sorted(saved.keys() - range(program.arity) - set(outputs))
        outputs += extra
        step.program = program.with_outputs(outputs) if extra else program
        position = {value: i for i, value in enumerate([*range(program.arity), *outputs])}
        step.keep = tuple(position[value] for value in saved)
        step.track = tuple(
            (i, slot) for i, v in enumerate(outputs) if (slot := slots[v]) is not None
        )
        return step

    def _add(
        self,
        node: Node,
        program: Program,
        slots: list[int | None],
        saved: dict[int, int],
        first: int,
    ) -> None:
        op, arity, rule = node.op, len(node.inputs), registry.rules.get(node.op)
        inputs = [slots[value] for value in node.inputs]
        if op is CHECKPOINT_BEGIN:  # one inside another is part of it
            self.region = self.region or Region(self.slots)
        if not node.outputs or (not self.region and inputs.count(None) == arity):
            slots += [None] * len(node.outputs)
            return
        flowing = [i for i, x in enumerate(inputs) if is_tracked(x) and (not rule or rule.vjp(i))]
        outputs = [
            slot if flowing and program.specs[value].kind >= FLOAT else ~slot
            for slot, value in enumerate(node.outputs, self.slots)
        ]
        slots += outputs
        self.slots += len(outputs)
        flows: list[int | None] = [None] * arity
        flows += [slot if slot >= 0 else None for slot in outputs]
        for i in flowing:
            flows[i] = inputs[i]

        values, region = node.inputs + node.outputs, self.region
        if region and (op is CUSTOM_CLOSURE or op.has_effect(node.attrs)):
            self.region, region = region.without(*outputs), None  # it cannot run again
        if region:
            kept = {i for i, slot in enumerate(inputs) if not region.computes(slot)}
            if op is CHECKPOINT_END and inputs[0] == ~region.start:
                self.region = None
        elif not rule or max(outputs) < 0:
            kept = set()
        elif isinstance(rule, JointRule):
            kept = set(range(len(values)))
        else:
            kept = {i for vjp in set(map(rule.vjp, flowing)) if vjp for i in vjp.keeps(arity)}
        places = tuple(
            saved.setdefault(value, self.saved + len(saved)) if i in kept else None
            for i, value in enumerate(values)
        )
        self.entries.append(
            Entry(
                op,
                node.attrs,
                rule,
                arity,
                step=first,
                region=region.start if region else None,
                slots=(*inputs, *outputs),
                flows=tuple(flows),
                specs=tuple(program.specs[value] for value in values),
                saved=places,
            )
        )

    def all_entries(self) -> list[Entry]:
        return [entry for step in self.path() for entry in step.entries]


@functools.lru_cache(maxsize=4096)
def _alone(
    op: Op | Program, attrs: Attrs, specs: tuple[TensorSpec, ...], tracked: tuple[bool | None, ...]
) -> Record | None:
    """The step as a tape's first, with input i in slot i. None if it holds a checkpoint."""
    start = Record()
    start.slots = len(specs)
    operands = [specs[i] if on is None else i if on else ~i for i, on in enumerate(tracked)]
    step = start._worked_out(op, attrs, operands, specs)
    return None if step.region or any(x.region is not None for x in step.entries) else step


records = Trie(Record)
registry.on_change += records.clear, _alone.cache_clear
