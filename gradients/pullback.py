"""A backward pass that is ready to run. It is traced once for all tapes that recorded the same."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import unified as un
from gradients.anomalies import active_detector
from gradients.backward import Ask, Inspect, walk
from gradients.closures import Absent, Answers, WrongGuess, ask_later
from gradients.pieces import walk_in_pieces
from gradients.record import records
from gradients.recorder import Recorder
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.graph.graph import Graph
from unified.runtime.eager import is_irregular
from unified.tracing.context import trace


class Target(NamedTuple):
    slot: int
    spec: TensorSpec
    seeded: bool  # its gradient is given; else it is all ones


class Pullback:
    """From the seeded targets' gradients to the sources'. It outlives what the tape does next."""

    def __init__(
        self, tape: Recorder, targets: tuple[Target, ...], sources: Sequence[Tensor]
    ) -> None:
        self._record, self._saved = tape.record, tape.saved[:]
        self._closures, self._lines = tape.closures, tape.lines
        self._targets = targets
        self._sources = tuple([tape.reads.get(x) or tape.slots_of(x) for x in sources])

    def __call__(self, seeds: Sequence[Tensor]) -> list[Tensor | None]:
        if detector := active_detector():
            with detector.walking(self._lines) as inspect:
                return self.inspected(inspect, *seeds)
        arguments = [*self._saved, *seeds]
        if is_irregular(current.context):
            ask = Answers(self._closures).ask
            if self._closures:
                return self._walk(ask, None, *arguments)
            return walk_in_pieces(self._record, arguments, self._seeds(seeds), self._sources, ask)
        if not self._closures:
            return self._graph(frozenset(), arguments).replay(arguments)
        # Which gradients the closures leave out is known only when they run: guess as last time.
        answers, memo, key = (
            Answers(self._closures),
            self._record.memo,
            (self._targets, self._sources),
        )
        graph = self._graph(memo.get(key, frozenset()), arguments)
        try:
            with answers:
                return graph.replay(arguments)
        except WrongGuess:
            pass
        gradients = self._walk(answers.ask, None, *arguments)
        memo[key] = frozenset(answers.absent)
        return gradients

    def inspected(self, inspect: Inspect, *seeds: Tensor) -> list[Tensor | None]:
        """Rule by rule, with no graph."""
        return self._walk(Answers(self._closures).ask, inspect, *self._saved, *seeds)

    def _graph(self, absent: Absent, arguments: list[Tensor]) -> Graph:
        key = (self._targets, self._sources, absent)
        graph = self._record.memo.get(key)
        if graph is None:
            backward = functools.partial(self._walk, functools.partial(ask_later, absent), None)
            graph = self._record.memo[key] = trace(backward, [x.spec for x in arguments])
            records.grew(len(graph.program.nodes))
        return graph

    def _walk(self, ask: Ask, inspect: Inspect | None, *arguments: Tensor) -> list[Tensor | None]:
        seeds = self._seeds(arguments[self._record.saved :])
        return walk(self._record.all_entries(), arguments, seeds, self._sources, ask, inspect)

    def _seeds(self, seeds: Sequence[Tensor]) -> list[tuple[int, Tensor]]:
        given = iter(seeds)
        return [
            (slot, next(given) if seeded else un.ones(spec.shape, spec.dtype))
            for slot, spec, seeded in self._targets
        ]
