"""Forward mode for branches and loops: the same op, with tangents beside the values."""

from collections.abc import Sequence
from typing import Any

import unified as un
from gradients.closures import spread
from gradients.joint import Flags
from gradients.tangents import jvp_rule, moving_outputs, push
from unified.control.apply import repeat
from unified.control.loops import settled
from unified.control.ops import COND, SCAN, WHILE
from unified.core.program import Program
from unified.core.tensor import Tensor

Tensors = Sequence[Tensor]
Tangents = Sequence[Tensor | None]


def _moving(tangents: Tangents) -> Flags:
    return tuple(tangent is not None for tangent in tangents)


def _filled(values: Tensors, tangents: Tangents, flags: Sequence[bool]) -> list[Tensor | None]:
    """One for each flag, with zeros where a flagged value has no tangent."""
    triples = zip(values, tangents, flags, strict=False)
    return [un.zeros_like(x) if flag and t is None else t for x, t, flag in triples]


def _moving_carries(body: Program, tangents: Tangents, carries: int) -> Flags:
    """Which carries have a tangent after any number of steps."""
    return settled(_moving(tangents), carries, lambda flags: moving_outputs(body, flags))[:carries]


@jvp_rule(SCAN)
def _scan(inputs: Tensors, tangents: Tangents, **attributes: Any) -> tuple[Tensors, Tangents]:
    body, carries, sliced, length, reverse = attributes.values()
    flags, end = _moving_carries(body, tangents, carries), carries + sliced

    def step(state: tuple[Tensors, Tangents], x: tuple[Tensors, Tangents]) -> tuple[Any, Any]:
        values = [*state[0], *x[0], *inputs[end:]]
        outputs, pushed = push(body, values, [*state[1], *x[1], *tangents[end:]])
        state = list(outputs[:carries]), _filled(outputs, pushed, flags)
        return state, (list(outputs[carries:]), list(pushed[carries:]))

    start = list(inputs[:carries]), _filled(inputs, tangents, flags)
    state, ys = un.scan(step, start, (inputs[carries:end], tangents[carries:end]), length, reverse)
    return state[0] + ys[0], state[1] + ys[1]


@jvp_rule(COND)
def _cond(inputs: Tensors, tangents: Tangents, **branches: Program) -> tuple[Tensors, Tangents]:
    moving = [moving_outputs(branch, _moving(tangents[1:])) for branch in branches.values()]
    flags = tuple(map(any, zip(*moving, strict=True)))

    def through(name: str) -> tuple[Tensors, Tangents]:
        outputs, pushed = push(branches[name], inputs[1:], tangents[1:])
        return list(outputs), _filled(outputs, pushed, flags)

    return un.cond(inputs[0], lambda: through("if_true"), lambda: through("if_false"))


@jvp_rule(WHILE)
def _while(
    inputs: Tensors, tangents: Tangents, body: Program, max_steps: int | None
) -> tuple[Tensors, Tangents]:
    carries = len(body.outputs)
    flags = _moving_carries(body, tangents, carries)

    def joined(values: Tensors, tangents: Tangents) -> list[Tensor]:
        return [*values[:carries], *[t for t in _filled(values, tangents, flags) if t is not None]]

    def parted(state: Tensors) -> tuple[Tensors, Tangents]:
        return state[:carries], spread(state[carries:], flags)

    def step(*state: Tensor) -> list[Tensor]:
        values, pushed = parted(state)
        return joined(*push(body, [*values, *inputs[carries:]], [*pushed, *tangents[carries:]]))

    return parted(repeat(step, joined(inputs, tangents), max_steps))
