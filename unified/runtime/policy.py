"""When a stretch is worth a compile. Decided by counts, so every run gives the same bits."""

import collections
import weakref

from unified.core.program import Program
from unified.runtime.plan import Plan

_SHORT = 4  # so few ops that a compile costs about as much as one op's
_NODES_PER_COMPILE = 10  # a program's compile takes as long for these as for one op alone
_PATIENCE = 3
_FREQUENT = 32
_MAX_KNOWN = 50_000


class CompilePolicy:
    """Compiles on first sight, until new stretches keep coming that are only new arrangements of
    known ops, as with a different tree each step. Those run op by op, unless they come back.
    """

    def __init__(self) -> None:
        self._compiled: weakref.WeakSet[Program] = weakref.WeakSet()
        self._known: set[int] = set()
        self._streak = 0
        self._recent: collections.deque[Plan] = collections.deque(maxlen=3)

    def should_compile(self, plan: Plan) -> bool:
        program = plan.program
        if len(program.nodes) <= _SHORT or program in self._compiled:
            return True
        plan.sightings += 1
        if plan.sightings == 1:
            self._streak = self._streak + 1 if self._is_rearrangement(program) else 0
        if self._streak <= _PATIENCE or plan.sightings >= _FREQUENT or plan in self._recent:
            self._compiled.add(program)
            return True
        self._recent.append(plan)
        return False

    def _is_rearrangement(self, program: Program) -> bool:
        specs = program.specs
        ops = {hash((node.op, *[specs[value] for value in node.inputs])) for node in program.nodes}
        new = len(ops - self._known)
        if len(self._known) > _MAX_KNOWN:
            self._known.clear()
        self._known |= ops
        return _NODES_PER_COMPILE * new <= len(program.nodes)
