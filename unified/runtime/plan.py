"""How to launch a stretch: which buffers go in, which are given up, and which results come out."""

import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np

from unified.core.dtypes import NUMBER_KINDS, DType
from unified.core.monitoring import LAUNCHES
from unified.runtime import checks
from unified.runtime.executables import compile_program, run_op_by_op
from unified.runtime.stretch import Stretch


def _references(buffers: Sequence[Any], positions: Iterable[int]) -> Iterable[int]:
    return map(sys.getrefcount, map(buffers.__getitem__, positions))


_SOLE_HOLDER = max(_references([object()], [0]))


def held_elsewhere(buffers: Sequence[Any], positions: Sequence[int]) -> tuple[int, ...]:
    """Which of these buffers a tensor, a NumPy view or another queue holds, besides the list."""
    if not positions or max(_references(buffers, positions)) == _SOLE_HOLDER:
        return ()
    counts = _references(buffers, positions)
    return tuple(i for i, count in zip(positions, counts, strict=True) if count > _SOLE_HOLDER)


class Plan:
    """A stretch, cut down to the results that are still wanted.

    `replaced` lists the slots of variables' old and new values in turn: a new value can take the
    memory of the old one. With `checked`, one more output reports on each range check.
    """

    def __init__(
        self,
        stretch: Stretch,
        live: Sequence[int],
        replaced: Sequence[int | None],
        types: Sequence[type],
        checked: bool,
    ) -> None:
        heirs = {} if checked else _heirs(replaced)
        heirs = {
            new: old for new, old in heirs.items() if live[new] and types[old] not in NUMBER_KINDS
        }
        wanted = itertools.compress(range(len(live)), live)
        self.slots = sorted(wanted, key=lambda slot: slot not in heirs)
        self.source = stretch.program(self.slots)
        program = checks.reporting(self.source) if checked else checks.without(self.source)
        self.program, self._used = program.pruned()
        used = set(self._used)
        self.donors = [heirs[slot] for slot in self.slots if heirs.get(slot) in used]
        self._numbers: dict[DType, list[int]] = {}
        for value, position in enumerate(self._used):
            if types[position] in NUMBER_KINDS:
                self._numbers.setdefault(self.program.specs[value].dtype, []).append(position)
        self._arrays = [i for i in self._used if types[i] not in NUMBER_KINDS]
        self._variants: dict[tuple[int, ...], tuple[Callable[..., Any], list[int]]] = {}
        self._copies = 0
        self.sightings = 0

    @property
    def compiled(self) -> bool:
        return bool(self._variants)

    def launch(self, buffers: list[Any], fused: bool, results: list[Any]) -> None:
        """Run, and append the list of outputs to `results`."""
        if fused:
            executable, arrays = self._variant(buffers)
            arguments = [buffers[i] for i in arrays]
            for dtype, positions in self._numbers.items():
                arguments.append(np.array([buffers[i] for i in positions], dtype))
        else:
            executable = functools.partial(run_op_by_op, self.program)
            arguments = [buffers[i] for i in self._used]
        LAUNCHES.increment()
        with jax.enable_x64(True):
            # One C call, so that Ctrl-C cannot come between giving up buffers and getting new ones.
            results.extend(itertools.starmap(executable, (arguments,)))

    def _variant(self, buffers: list[Any]) -> tuple[Callable[..., Any], list[int]]:
        held = held_elsewhere(buffers, self.donors)
        if held and held not in self._variants and self._copies < 8:
            # Now and then, as after a snapshot of the weights, a copy is cheaper than a compile.
            self._copies += 1
            with jax.enable_x64(True):
                for position in held:
                    buffers[position] = buffers[position].copy()
            held = ()
        elif not held:
            self._copies = 0
        if held not in self._variants:
            donated = [old for old in self.donors if old not in held]
            arrays = list(dict.fromkeys(donated + self._arrays))
            value = {position: value for value, position in enumerate(self._used)}
            vectors = [tuple(value[i] for i in positions) for positions in self._numbers.values()]
            layout = (*[value[i] for i in arrays], *vectors)
            self._variants[held] = compile_program(self.program, layout, len(donated)), arrays
        return self._variants[held]


def _heirs(replaced: Sequence[int | None]) -> dict[int, int]:
    """For each variable's last value, the input that was its first."""
    first: dict[int, int] = {}
    for old, new in zip(replaced[::2], replaced[1::2], strict=True):
        if old is not None and new is not None and new >= 0:
            first[new] = first.pop(old, old)
    return {new: ~old for new, old in first.items() if old < 0}
