"""The tensors that rules ask for: those that the tape kept, and those that it computes again."""

import collections
from collections.abc import Sequence

from gradients.record import Entry
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.ops.markers import AFTER


class Saved:
    """Holds the values of one checkpoint at a time."""

    def __init__(self, entries: Sequence[Entry], kept: Sequence[Tensor]) -> None:
        self._kept = kept
        self._recomputed: dict[int | None, Tensor] = {}  # by slot
        self._regions: dict[int, list[Entry]] = collections.defaultdict(list)
        for entry in entries:
            if entry.region is not None:
                self._regions[entry.region].append(entry)

    def of(self, entry: Entry, gradient: Tensor) -> list[Tensor | None]:
        """The entry's inputs and outputs, as far as they are at hand, once `gradient` arrives."""
        if entry.region is None:
            return [None if place is None else self._kept[place] for place in entry.saved]
        if entry.region in self._regions:
            self._recompute(self._regions.pop(entry.region), gradient)
        return [
            self._recomputed[slot] if place is None else self._kept[place]
            for slot, place in zip(entry.slots, entry.saved, strict=True)
        ]

    def _recompute(self, entries: list[Entry], gradient: Tensor) -> None:
        """Both passes may land in one program. Without `AFTER` the compiler would see that this
        work was done before, and keep those results in memory. XLA's CPU backend honours it only
        with the options in `runtime/executables.py`.
        """
        values = self._recomputed = {}
        delayed: dict[int, Tensor] = {}

        def operand(slot: int | None, place: int | None) -> Tensor:
            if place is None:
                return values[slot]
            x = self._kept[place]
            if x.serial not in delayed:
                delayed[x.serial] = AFTER(x, gradient) if x.shape else x
            return delayed[x.serial]

        for entry in entries:
            inputs = list(map(operand, entry.slots[: entry.arity], entry.saved))
            outputs = current.context.execute(entry.op, inputs, entry.attrs)
            values.update(zip(entry.slots[entry.arity :], outputs, strict=True))
