"""Range checks at run time. XLA never raises, so a check is made on the host, before the launch,
where the values are already known, and otherwise the executable reports on it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unified.core.errors import Error
from unified.core.op import Attrs
from unified.core.program import Node, Program
from unified.ops.checks import CHECK_RANGE, FIND_OFFENDER, NOTED_VALUE


def passes(buffer: Any, attrs: Attrs) -> bool:
    low, high, allowed, _ = attrs
    values = np.asarray(buffer)
    if not values.size:
        return True
    if values.size < 4096:  # argmin is several times quicker to call, but may copy the array
        least, most = values.item(values.argmin()), values.item(values.argmax())
    else:
        least, most = int(values.min()), int(values.max())
    if low <= least and most < high:
        return True
    return allowed is not None and bool(
        (((low <= values) & (values < high)) | (values == allowed)).all()
    )


def without(program: Program) -> Program:
    nodes = [node for node in program.nodes if node.op is not CHECK_RANGE]
    return Program(program.specs, range(program.arity), nodes, program.outputs)


def reporting(program: Program) -> Program:
    """With one more output for each check: whether it failed, and on which value."""
    specs, nodes = list(program.specs), []
    for node in program.nodes:
        if node.op is CHECK_RANGE:
            attrs = node.attrs[:-1]
            node = Node(FIND_OFFENDER, node.inputs, attrs, (len(specs),))
            specs += FIND_OFFENDER.infer((specs[node.inputs[0]],), attrs)
        nodes.append(node)
    reports = range(len(program.specs), len(specs))
    return Program(specs, range(program.arity), nodes, [*program.outputs, *reports])


def first_failure(program: Program, reports: Sequence[Any]) -> tuple[int, Error, list[bool]] | None:
    """The number of the first check that failed, its error, and which outputs it spoils."""
    for number, report in enumerate(reports):
        failed, value = np.asarray(report).tolist()
        if failed:
            position = [i for i, node in enumerate(program.nodes) if node.op is CHECK_RANGE][number]
            spoiled = _spoiled_by(program, position)
            error = program.nodes[position].attrs[-1].error(value)
            return number, error, [output in spoiled for output in program.outputs]
    return None


def _spoiled_by(program: Program, position: int) -> set[int]:
    """What is computed from the checked value, or from the loop or branch that reported it."""
    (checked,) = program.nodes[position].inputs
    makers = {value: node for node in program.nodes[:position] for value in node.outputs}
    spoiled = {checked}
    if checked in makers and makers[checked].op is NOTED_VALUE:
        (report,) = makers[checked].inputs
        spoiled.update(makers[report].outputs if report in makers else ())
    for node in program.nodes[position:]:
        if not spoiled.isdisjoint(node.inputs):
            spoiled.update(node.outputs)
    return spoiled - {checked}
