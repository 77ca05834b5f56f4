"""Checks inside a body. XLA cannot raise, so the body notes its first failure in a small tensor,
and the same checks are made on that tensor once the loop or branch has run.
"""

import functools
from collections.abc import Sequence

from unified.core.dtypes import int64
from unified.core.op import Attrs
from unified.core.program import Node, Program
from unified.core.spec import spec_of
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.ops.checks import CHECK_RANGE, NOTE_FAILURE, NOTED_VALUE

REPORT = spec_of((2,), int64)  # the check's number, counted from 1, and the offending value
_UNLIKELY = 1 << 62


@functools.lru_cache(maxsize=1024)
def checks_in(*bodies: Program) -> tuple[Attrs, ...]:
    """The checks to report on. With an effect, the host runs the bodies and makes them itself."""
    if any(body.has_effects for body in bodies):
        return ()
    nodes = [node for body in bodies for node in body.nodes if node.op is CHECK_RANGE]
    return tuple(dict.fromkeys(node.attrs for node in nodes))


@functools.lru_cache(maxsize=1024)
def reporting(body: Program, checks: tuple[Attrs, ...], position: int = 0) -> Program:
    """`body` with a report in place of its checks, as the input and the output at `position`."""
    specs, nodes = [*body.specs, REPORT], []
    inputs, outputs = list(range(body.arity)), list(body.outputs)
    inputs.insert(position, len(specs) - 1)
    for node in body.nodes:
        if node.op is CHECK_RANGE:
            attrs = (checks.index(node.attrs) + 1, *node.attrs[:-1])
            node = Node(NOTE_FAILURE, (len(specs) - 1, *node.inputs), attrs, (len(specs),))
            specs.append(REPORT)
        nodes.append(node)
    outputs.insert(position, len(specs) - 1)
    return Program(specs, inputs, nodes, outputs)


def raise_reported(report: Tensor, checks: Sequence[Attrs]) -> None:
    for number, (low, high, allowed, complaint) in enumerate(checks, 1):
        if low >= high and allowed is None:  # nothing passes, so something must be made to
            allowed = _UNLIKELY
        value = NOTED_VALUE(report, number=number, otherwise=low if low < high else allowed)
        current.context.execute(CHECK_RANGE, (value,), (low, high, allowed, complaint))
