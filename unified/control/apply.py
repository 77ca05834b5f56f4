"""Runs the control ops on flat lists of tensors. Both users' calls and rules come through here."""

import functools
from collections.abc import Callable, Sequence

from unified.control.body import program_of
from unified.control.ops import COND, SCAN, WHILE
from unified.control.reports import REPORT, checks_in, raise_reported, reporting
from unified.core.dtypes import int64
from unified.core.op import Attrs, Op
from unified.core.program import Program
from unified.core.spec import spec_of
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.ops.creation import constant

_COUNT = spec_of((), int64)


def run_scan(
    body: Program,
    state: Sequence[Tensor],
    xs: Sequence[Tensor],
    fixed: Sequence[Tensor],
    length: int,
    reverse: bool,
) -> list[Tensor]:
    """The last state, then the stacked outputs."""
    if checks := checks_in(body):
        state = [constant(0, REPORT), *state]
        report, *outputs = run_scan(reporting(body, checks), state, xs, fixed, length, reverse)
        raise_reported(report, checks)
        return outputs
    (body,), used = _without_unused_inputs((body,), len(state))
    inputs = [*state, *xs, *fixed]
    sliced = sum(len(state) <= i < len(state) + len(xs) for i in used)
    return _execute(SCAN, [inputs[i] for i in used], (body, len(state), sliced, length, reverse))


def run_cond(
    predicate: Tensor, if_true: Program, if_false: Program, inputs: Sequence[Tensor]
) -> list[Tensor]:
    if checks := checks_in(if_true, if_false):
        if_true, if_false = reporting(if_true, checks), reporting(if_false, checks)
        report, *outputs = run_cond(predicate, if_true, if_false, [constant(0, REPORT), *inputs])
        raise_reported(report, checks)
        return outputs
    branches, used = _without_unused_inputs((if_true, if_false), 0)
    return _execute(COND, [predicate, *[inputs[i] for i in used]], branches)


def run_while(
    body: Program, state: Sequence[Tensor], fixed: Sequence[Tensor], max_steps: int | None
) -> list[Tensor]:
    """The last state. Its first tensor says whether to go on, so it is true if steps ran out."""
    if checks := checks_in(body):
        state = [state[0], constant(0, REPORT), *state[1:]]
        body = _ending_on_failure(reporting(body, checks, position=1))
        going, report, *outputs = run_while(body, state, fixed, max_steps)
        raise_reported(report, checks)
        return [going, *outputs]
    (body,), used = _without_unused_inputs((_counting(body),), len(state) + 1)
    inputs = [state[0], constant(0, _COUNT), *state[1:], *fixed]
    going, _, *outputs = _execute(WHILE, [inputs[i] for i in used], (body, max_steps))
    return [going, *outputs]


def repeat(
    step: Callable[..., Sequence[Tensor]], state: Sequence[Tensor], max_steps: int | None = None
) -> list[Tensor]:
    """`run_while` for a function that uses no variable."""
    body, fixed = program_of(step, [x.spec for x in state])
    return run_while(body, state, fixed, max_steps)


@functools.lru_cache(maxsize=1024)
def _counting(body: Program) -> Program:
    def step(going: Tensor, steps: Tensor, *inputs: Tensor) -> list[Tensor]:
        going, *state = current.context.call(body, [going, *inputs])
        return [going, steps + constant(1, _COUNT), *state]

    return program_of(step, [body.specs[0], _COUNT, *body.input_specs[1:]])[0]


@functools.lru_cache(maxsize=1024)
def _ending_on_failure(body: Program) -> Program:
    def step(*inputs: Tensor) -> list[Tensor]:
        going, report, *state = current.context.call(body, inputs)
        return [going & (report == constant(0, REPORT)).all(), report, *state]

    return program_of(step, body.input_specs)[0]


@functools.lru_cache(maxsize=1024)
def _without_unused_inputs(
    bodies: tuple[Program, ...], carries: int
) -> tuple[tuple[Program, ...], list[int]]:
    used = sorted({*range(carries), *(i for body in bodies for i in body.pruned()[1])})
    return tuple(Program(x.specs, used, x.live_nodes(), x.outputs) for x in bodies), used


def _execute(op: Op, inputs: list[Tensor], attrs: Attrs) -> list[Tensor]:
    if not attrs[0].outputs and not op.has_effect(attrs):
        return []
    return list(current.context.execute(op, inputs, attrs))
