"""Runs a program that has effects: the pure ops between two effects are one program each."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from unified.core.context import AbstractContext
from unified.core.program import Node, Program
from unified.core.tensor import Tensor


class Stage(NamedTuple):
    """One effect, if this is not the first stage, and the pure ops up to the next."""

    effect: Node | None
    program: Program
    inputs: list[int]
    outputs: list[int]
    later_checks: int  # the checks and effects in the stages after this one


@functools.lru_cache(maxsize=256)
def _stages(program: Program) -> list[Stage]:
    nodes = program.nodes
    effects = [i for i, node in enumerate(nodes) if node.op.has_effect(node.attrs)]
    needed, later_checks, stages = set(program.outputs), 0, []
    for start, end in reversed(list(itertools.pairwise([-1, *effects, len(nodes)]))):
        effect, pure = nodes[start] if start >= 0 else None, nodes[start + 1 : end]
        made = [value for node in pure for value in node.outputs]
        inputs = sorted({value for node in pure for value in node.inputs}.difference(made))
        outputs = [value for value in made if value in needed]
        piece = Program(program.specs, inputs, pure, outputs)
        stages.append(Stage(effect, piece, inputs, outputs, later_checks))
        needed.update(inputs, effect.inputs if effect else ())
        later_checks += 1 + sum(not node.outputs for node in pure)
    return stages[::-1]


def run_in_stages(
    context: AbstractContext, program: Program, inputs: Sequence[Tensor]
) -> Iterator[tuple[int, list[Tensor]]]:
    """Pauses before each effect, and at the end, to give the number of checks and effects that
    are still to come, and the program's outputs, with None for those not yet made.
    """
    values: dict[int, Any] = dict(enumerate(inputs))
    for effect, piece, operands, outputs, later_checks in _stages(program):
        if effect:
            results = context.execute(effect.op, [values[v] for v in effect.inputs], effect.attrs)
            values.update(zip(effect.outputs, results, strict=True))
        if piece.nodes:
            results = context.call(piece, [values[value] for value in operands])
            values.update(zip(outputs, results, strict=True))
        yield later_checks, [values.get(value) for value in program.outputs]  # type: ignore[misc]


def run_with_effects(
    context: AbstractContext, program: Program, inputs: Sequence[Tensor]
) -> list[Tensor]:
    *_, (_, outputs) = run_in_stages(context, program, inputs)
    return outputs
