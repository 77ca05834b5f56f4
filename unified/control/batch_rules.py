"""Branches, loops and callbacks under vmap."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from unified.control.apply import repeat
from unified.control.flow import cond, scan
from unified.control.loops import idle_when_done, settled
from unified.control.ops import COND, SCAN, WHILE
from unified.core.dtypes import uint64
from unified.core.op import Op
from unified.core.program import Program
from unified.core.spec import spec_of
from unified.core.tensor import Tensor
from unified.ops.callbacks import CALLBACK
from unified.ops.creation import zeros
from unified.ops.elementwise import stop_gradient
from unified.ops.indexing import GATHER
from unified.ops.logic import where
from unified.ops.reductions import argmax
from unified.ops.shape import swapaxes
from unified.tracing.batching import Batch, Flags, Results, batching_rule, draws, with_rank

Tensors: TypeAlias = Sequence[Tensor]
_GENERATOR_STATE = spec_of((1,), uint64)


def _widened(batch: Batch, xs: Tensors, flags: Sequence[bool], wanted: Flags) -> list[Tensor]:
    """The tensors, with the batch axis where it is wanted."""
    triples = zip(xs, flags, wanted, strict=False)
    return [batch.spread(x, flag) if is_wanted else x for x, flag, is_wanted in triples]


def _settled(batch: Batch, body: Program, batched: Flags, carries: int) -> Flags:
    return settled(batched, carries, functools.partial(batch.batched_outputs, body))


@batching_rule(SCAN)
def _scan(batch: Batch, op: Op, inputs: Tensors, batched: Flags, **attributes: Any) -> Results:
    body, carries, sliced, length, reverse = attributes.values()
    flags, end = _settled(batch, body, batched, carries), carries + sliced
    stacked = batch.batched_outputs(body, flags)[carries:]

    def step(state: Tensors, slices: Tensors) -> tuple[Tensors, Tensors]:
        outputs, got = batch.run(body, [*state, *slices, *inputs[end:]], flags)
        return _widened(batch, outputs[:carries], got, flags), outputs[carries:]

    def swapped(xs: Tensors, flags: Flags) -> list[Tensor]:
        return [swapaxes(x, 0, 1) if flag else x for x, flag in zip(xs, flags, strict=True)]

    state = _widened(batch, inputs[:carries], batched, flags)
    state, ys = scan(step, state, swapped(inputs[carries:end], flags[carries:end]), length, reverse)
    return state + swapped(ys, stacked), flags[:carries] + stacked


@batching_rule(COND)
def _cond(batch: Batch, op: Op, inputs: Tensors, batched: Flags, **attributes: Program) -> Results:
    (predicate, *operands), branches, given = inputs, list(attributes.values()), batched[1:]
    flags = tuple(map(any, zip(*[batch.batched_outputs(x, given) for x in branches], strict=True)))

    def run(branch: Program, operands: Tensors) -> list[Tensor]:
        return _widened(batch, *batch.run(branch, operands, given), flags)

    if not batched[0]:
        if_true, if_false = (functools.partial(run, branch) for branch in branches)
        return cond(predicate, if_true, if_false, operands), flags
    streams = {i: j for i, j in _streams(*branches).items() if not given[j]}
    flags = tuple(i not in streams for i in range(len(flags)))
    if any(branch.has_effects for branch in branches):
        carried = {i: j + 1 for i, j in streams.items()}
        return _one_by_one(functools.partial(op.apply, **attributes), inputs, batched, carried)

    def attempt(branch: Program, taken: Tensor) -> list[Tensor]:
        """The other examples repeat one that takes the branch. So they meet no NaN, bad index or
        endless loop of their own, and add exact zeros to the gradients of shared inputs.
        """
        if not branch.nodes:
            return run(branch, operands)
        blanks = [
            zeros((batch.size, *spec.shape), spec.dtype) if flags[i] else operands[streams[i]]
            for i, spec in enumerate(branch.output_specs)
        ]
        if not batch.size:
            return blanks
        first = argmax(taken)
        safe = [
            where(with_rank(taken, x.ndim - 1), x, stop_gradient(GATHER(x, first))) if flag else x
            for x, flag in zip(operands, given, strict=True)
        ]
        return cond(taken.any(), lambda: run(branch, safe), lambda: blanks)

    firsts = attempt(branches[0], predicate)
    for i, j in streams.items():  # the second branch draws from where the first one stopped
        operands[j] = firsts[i]
    seconds = attempt(branches[1], ~predicate)
    triples = zip(firsts, seconds, flags, strict=True)
    return [where(with_rank(predicate, x.ndim - 1), x, y) if f else y for x, y, f in triples], flags


@batching_rule(WHILE)
def _while(batch: Batch, op: Op, inputs: Tensors, batched: Flags, **attributes: Any) -> Results:
    body, max_steps = attributes.values()
    carries, flags = len(body.outputs), _settled(batch, body, batched, len(body.outputs))
    if flags[0]:  # the loop goes on while any example does, and the others stand still
        body = idle_when_done(body)
        flags = _settled(batch, body, flags, carries)

    def step(_: Tensor, *state: Tensor) -> list[Tensor]:
        after = _widened(batch, *batch.run(body, [*state, *inputs[carries:]], flags), flags)
        return [after[0].any(), *after]

    state = _widened(batch, inputs[:carries], batched, flags)
    return repeat(step, [state[0].any(), *state], max_steps)[1:], flags[:carries]


@batching_rule(CALLBACK)
def _callback(batch: Batch, op: Op, inputs: Tensors, batched: Flags, **attributes: Any) -> Results:
    return _one_by_one(functools.partial(op.apply, **attributes), inputs, batched, {})


def _one_by_one(
    function: Callable[..., Tensors], inputs: Tensors, batched: Flags, carried: dict[int, int]
) -> Results:
    """A loop over the examples. `carried` names the outputs that become inputs of the next."""

    def step(state: dict[int, Tensor], example: dict[int, Tensor]) -> tuple[Any, Any]:
        outputs = dict(enumerate(function(*(dict(enumerate(inputs)) | state | example).values())))
        return {j: outputs.pop(i) for i, j in carried.items()}, outputs

    xs = {i: x for i, x in enumerate(inputs) if batched[i]}
    state, ys = scan(step, {j: inputs[j] for j in carried.values()}, xs)
    count = len(ys) + len(carried)
    outputs = [ys[i] if i in ys else state[carried[i]] for i in range(count)]
    return outputs, tuple(i in ys for i in range(count))


def _streams(*branches: Program) -> dict[int, int]:
    """The outputs that are a generator's next state, each with the input that is its last.

    Examples share that state, whichever branch they take, so it cannot be selected like the rest.
    """
    streams = {}
    for i, outputs in enumerate(zip(*[branch.outputs for branch in branches], strict=True)):
        sources, drawn = set(), False
        for branch, output in zip(branches, outputs, strict=True):
            states = {output} if branch.specs[output] is _GENERATOR_STATE else set()
            for node in reversed(branch.nodes):
                if not states.isdisjoint(node.outputs):
                    states.update(v for v in node.inputs if branch.specs[v] is _GENERATOR_STATE)
                    drawn |= draws(node.op, node.attrs)
            sources |= {value for value in states if value < branch.arity}
        if drawn and len(sources) == 1:
            streams[i] = sources.pop()
    return streams
