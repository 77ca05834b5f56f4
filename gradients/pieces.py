"""The backward pass of code whose structure keeps changing, such as a new tree each step.

No tape is like an earlier one, but its pieces are: each runs from one matrix product to the next.
A piece's backward pass is traced once, by the one walk, and replayed wherever the piece recurs.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import unified as un
from gradients.backward import Ask, spread, walk
from gradients.record import Record, records
from unified.core.tensor import Tensor
from unified.graph.graph import Graph
from unified.tracing.context import trace


class _Piece(NamedTuple):
    steps: list[Record]
    before: Record
    shape: tuple[Any, ...]  # the same wherever it stands in a tape
    slots: list[int]  # its own, then those that it takes from earlier pieces


def walk_in_pieces(
    record: Record,
    kept: Sequence[Tensor],
    seeds: Sequence[tuple[int, Tensor]],
    sources: Sequence[Sequence[int]],
    ask: Ask,
) -> list[Tensor | None]:
    """As `walk`, which takes over at the first piece that cannot stand alone."""
    steps, gradients, memo = record.path(), dict(seeds), records.root.memo
    watched = {step.slots - 1 for step in steps if step.is_watch}
    if len(gradients) < len(seeds) or watched != {slot for group in sources for slot in group}:
        return walk(record.all_entries(), kept, seeds, sources, ask)
    for piece in _pieces_from_last(steps):
        arrived = [slot for slot in piece.slots if slot in gradients]
        arguments = [*kept[piece.before.saved : record.saved], *map(gradients.get, arrived)]
        roles = [(slot in gradients) + 2 * (slot in watched) for slot in piece.slots]
        key = piece.shape, bytes(roles), *[gradients[slot].spec for slot in arrived]
        if key not in memo:
            memo[key] = _traced(piece, arrived, watched, arguments, ask)
            records.grew(10 * len(piece.steps))
        if memo[key] is None:
            break
        for slot in arrived:
            del gradients[slot]
        for position, gradient in memo[key].replay(arguments).items():
            gradients[piece.slots[position]] = gradient
        record = piece.before
    return walk(record.all_entries(), kept, gradients.items(), sources, ask)


def _pieces_from_last(steps: list[Record]) -> Iterator[_Piece]:
    """As far as they hold no checkpoint."""
    end = len(steps)
    for start in reversed(range(end)):
        step = steps[start]
        if not (step.alone or step.is_watch):
            return
        if start == 0 or (step.alone and step.alone.starts_piece):
            yield _piece(steps[start:end])
            end = start


def _piece(steps: list[Record]) -> _Piece:
    before = steps[0].previous
    assert before
    first, outside, shape = before.slots, dict[int, int](), list[Any]()
    for step in steps:
        shape.append(step.alone)
        for slot in step.operands:
            if type(slot) is int and slot >= 0:
                shape.append(
                    slot - first if slot >= first else outside.setdefault(slot, ~len(outside))
                )
    return _Piece(steps, before, tuple(shape), [*range(first, steps[-1].slots), *outside])


def _traced(
    piece: _Piece, arrived: list[int], watched: set[int], arguments: list[Any], ask: Ask
) -> Graph | None:
    """It gives gradients by position among the piece's slots. None if one would lose a mask."""
    entries, masked = [entry for step in piece.steps for entry in step.entries], set[int]()
    wanted = {slot for slot in piece.slots if slot < piece.before.slots or slot in watched}

    def backward(*tensors: Tensor) -> dict[int, Tensor]:
        count = len(tensors) - len(arrived)
        kept: Any = dict(enumerate(tensors[:count], piece.before.saved))
        found = spread(entries, kept, zip(arrived, tensors[count:], strict=True), wanted, ask)
        left = {i: slot for i, slot in enumerate(piece.slots) if slot in wanted and slot in found}
        masked.update(slot for slot in left.values() if found[slot].mask)
        return {i: un.conj(found[slot].cleaned().value) for i, slot in left.items()}

    graph = trace(backward, [x.spec for x in arguments])
    return graph if masked <= watched else None
