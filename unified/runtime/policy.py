"""When a stretch is worth a compile. Decided by counts, so every run gives the same bits."""

import collections
import weakref

from unified.core.program import Program
from unified.runtime.cuts import starts_piece
from unified.runtime.plan import Plan
from unified.runtime.stretch import Stretch

_SHORT = 4  # so few ops that a compile costs about as much as one op's
_NODES_PER_COMPILE = 10  # a program's compile takes as long for these as for one op alone
_PATIENCE = 3
_FREQUENT = 32
_MAX_KNOWN = 50_000
_MAX_PIECES = 512


class CompilePolicy:
    """Compiles on first sight, until new stretches keep coming that are only new arrangements of
    known ops, as with a different tree each step. From then on, the context cuts what starts in
    the same way into pieces, which recur. What still does not recur runs op by op.
    """

    def __init__(self) -> None:
        self.irregular: collections.deque[Stretch] = collections.deque(maxlen=16)  # first steps
        self._compiled: weakref.WeakSet[Program] = weakref.WeakSet()
        self._known: set[int] = set()
        self._streak = self._compiled_pieces = self._repeats = 0
        # The repeats that end the cutting. It grows, as equal pieces may still be wired otherwise.
        self._proof = _PATIENCE
        self._newest: Plan | None = None
        self._recent: collections.deque[Plan] = collections.deque(maxlen=3)
        self._starts: collections.deque[Stretch] = collections.deque(maxlen=3)
        self._start: Stretch | None = None  # of the step that is being cut
        self._order = 0  # a hash of its pieces so far
        self._orders: collections.deque[int] = collections.deque(maxlen=3)

    def should_compile(self, plan: Plan, start: Stretch) -> bool:
        program = plan.program
        if len(program.nodes) <= _SHORT or program in self._compiled:
            return True
        plan.sightings += 1
        if self._start:
            if self._compiled_pieces < _MAX_PIECES and starts_piece(start.op):
                self._compiled_pieces += 1
                return True
        elif plan.sightings == 1:
            self._note_new(plan, start)
        if self._streak <= _PATIENCE or plan.sightings >= _FREQUENT or plan in self._recent:
            self._compiled.add(program)
            return True
        self._recent.append(plan)
        return False

    def note_piece(self, piece: Stretch, is_last: bool) -> None:
        """Once the same pieces keep coming in the same order, they are one stretch again."""
        self._start, self._order = self._start or piece, hash((self._order, piece))
        if is_last:
            self._repeats = self._repeats + 1 if self._order in self._orders else 0
            self._orders.append(self._order)
            if self._repeats >= self._proof and self._start in self.irregular:
                self.irregular.remove(self._start)
                self._streak, self._proof = 0, 16 * self._proof
            self._start, self._order = None, 0

    def _note_new(self, plan: Plan, start: Stretch) -> None:
        if self._newest and self._newest.launches > 1:  # one model after another is no churn
            self._streak = 0
        self._newest = plan
        self._streak = self._streak + 1 if self._is_rearrangement(plan.program) else 0
        if self._streak >= _PATIENCE and start in self._starts and start not in self.irregular:
            self.irregular.append(start)
            start.next.clear()  # or the paths that are known would not be cut
        self._starts.append(start)

    def _is_rearrangement(self, program: Program) -> bool:
        specs = program.specs
        ops = {hash((node.op, *[specs[value] for value in node.inputs])) for node in program.nodes}
        new = len(ops - self._known)
        if len(self._known) > _MAX_KNOWN:
            self._known.clear()
        self._known |= ops
        return _NODES_PER_COMPILE * new <= len(program.nodes)
