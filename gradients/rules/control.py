"""Rules for branches and loops. The gradient of a scan is one scan the other way."""

from collections.abc import Sequence

import unified as un
from gradients.bodies import Pullback, with_residuals, with_tracked_carries, without_effects
from gradients.joint import Flags, JointRule, prepared
from gradients.registry import not_differentiable, register, registry
from unified.control.apply import repeat
from unified.control.body import SUCCESSOR, program_of
from unified.control.loops import idle_when_done
from unified.control.ops import COND, SCAN, WHILE
from unified.core.errors import GradientError
from unified.core.op import Attrs, Op
from unified.core.program import Program
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.ops.callbacks import CALLBACK
from unified.ops.checks import NOTE_FAILURE, NOTED_VALUE
from unified.ops.creation import constant
from unified.ops.indexing import GATHER
from unified.ops.updating import DYNAMIC_UPDATE_SLICE

Gradients = Sequence[Tensor | None]
Tensors = Sequence[Tensor]
Specs = tuple[TensorSpec, ...]

_MOST_SAVED_STEPS = 128
_MOST_STEPS = 2**31 - 1

not_differentiable(CALLBACK, NOTE_FAILURE, NOTED_VALUE)
register(SUCCESSOR, None, lambda g: g)


def _zeros(spec: TensorSpec) -> Tensor:
    return un.zeros(spec.shape, spec.dtype)


def _hiding_residuals(op: Op, specs: Specs, attrs: Attrs, outputs: int) -> Program:
    program = Program.of_op(op, specs, attrs)
    return program.with_outputs(program.outputs[:outputs])


def _prepare_scan(specs: Specs, tracked: Flags, attrs: Attrs) -> Program:
    body, carries, sliced, *_ = attrs
    tracked = with_tracked_carries(body, tracked, carries)
    saving = with_residuals(body, tracked, carries, range(carries + sliced, body.arity))
    return _hiding_residuals(SCAN, specs, (saving, *attrs[1:]), len(body.outputs))


class _Reversal:
    """A loop's backward pass. Its `state` is the carries' gradients, then the running totals of
    those of the inputs from `first_fixed` on; `slots` says whose each is.
    """

    def __init__(
        self, body: Program, carries: int, first_fixed: int, wanted: Flags, gs: Gradients
    ) -> None:
        given = {i: g for i, g in enumerate(gs) if g is not None}
        # A carry that no gradient reaches gets none: zeros times an infinite slope would be NaN.
        seeded, reached = list[int](), sorted(given)
        while reached != seeded:
            seeded, self._pullback = reached, Pullback(body, wanted, reached, carries)
            reached = sorted({*seeded, *(i for i in self._pullback.reached if i < carries)})
        self._carried = [i for i in seeded if i < carries]
        self.slots = self._carried + [i for i in self._pullback.reached if i >= first_fixed]
        self.state = [
            given[i] if i < carries and i in given else _zeros(body.specs[i]) for i in self.slots
        ]
        self.seeds = [given[i] for i in seeded if i >= carries]

    def step(
        self, state: Tensors, inputs: Tensors, outputs: Tensors, seeds: Tensors = ()
    ) -> tuple[list[Tensor], dict[int, Tensor]]:
        """The state one step earlier, and the gradients of that step's slices."""
        count = len(self._carried)
        found = self._pullback(inputs, outputs, [*state[:count], *seeds])
        pairs = list(zip(self.slots, state, strict=True))
        carried = [found.pop(i) if i in found else _zeros(g.spec) for i, g in pairs[:count]]
        return carried + [total + found.pop(i) for i, total in pairs[count:]], found


def _scan_backward(
    gs: Gradients, need: Flags, inputs: Tensors, outputs: Tensors, attrs: Attrs
) -> Gradients:
    body, carries, sliced, length, reverse = attrs
    xs, fixed = inputs[carries : carries + sliced], inputs[carries + sliced :]
    back = _Reversal(body, carries, carries + sliced, with_tracked_carries(body, need, carries), gs)
    state, stacks = un.scan(
        lambda state, x: back.step(state, [*x[0], *fixed], x[1], x[2]),
        back.state,
        (xs, outputs[carries:], back.seeds),
        length,
        not reverse,
    )
    return list(map((dict(zip(back.slots, state, strict=True)) | stacks).get, range(len(inputs))))


def _prepare_cond(specs: Specs, tracked: Flags, attrs: Attrs) -> Program:
    count = len(attrs[0].outputs)
    branches = [with_residuals(branch, tracked[1:]) for branch in attrs]

    def padded(own: int) -> Program:
        """Both branches return both branches' residuals: zeros for those of the other."""

        def branch(*inputs: Tensor) -> list[Tensor]:
            outputs = current.context.call(branches[own], inputs)
            blanks = [constant(0, spec) for spec in branches[1 - own].output_specs[count:]]
            first, second = (blanks, outputs[count:]) if own else (outputs[count:], blanks)
            return [*outputs[:count], *first, *second]

        return program_of(branch, specs[1:])[0]

    return _hiding_residuals(COND, specs, (padded(0), padded(1)), count)


def _cond_backward(
    gs: Gradients, need: Flags, inputs: Tensors, outputs: Tensors, attrs: Attrs
) -> Gradients:
    predicate, *operands = inputs
    seeds = {i: g for i, g in enumerate(gs) if g is not None}
    if_true, if_false = (Pullback(branch, need[1:], seeds) for branch in attrs)
    reached = sorted({*if_true.reached, *if_false.reached})

    def through(pullback: Pullback) -> dict[int, Tensor]:
        found = pullback(operands, outputs, list(seeds.values()))
        return {i: found[i] if i in found else _zeros(operands[i].spec) for i in reached}

    found = un.cond(predicate, lambda: through(if_true), lambda: through(if_false))
    return [None, *map(found.get, range(len(operands)))]


def _prepare_while(specs: Specs, tracked: Flags, attrs: Attrs) -> Program:
    """With a small bound, it is a scan whose steps do nothing once the test has failed."""
    body, max_steps = attrs
    if max_steps is None or (
        max_steps > _MOST_SAVED_STEPS and not without_effects(body).has_effects
    ):
        return Program.of_op(WHILE, specs, attrs)
    as_scan = idle_when_done(body), len(body.outputs), 0, max_steps, False
    return prepared(Program.of_op(SCAN, specs, as_scan), tracked)


def _while_backward(
    gs: Gradients, need: Flags, inputs: Tensors, outputs: Tensors, attrs: Attrs
) -> Gradients:
    """Reverses n steps in n log n time, with nothing saved by the forward pass.

    The state before step p is kept in the row of p's lowest set bit. Clearing that bit of p gives
    a step whose state is still there, and from it the loop runs forward again to step p - 1.
    """
    body, max_steps = without_effects(attrs[0]), attrs[1]
    if body.has_effects:
        raise GradientError(
            "this while_loop takes values from the host, so its steps cannot be computed again "
            "for the gradient; give it max_steps, and they are saved"
        )
    carries, rows = len(outputs), (max_steps or _MOST_STEPS).bit_length() + 1
    fixed, wanted = inputs[carries:], with_tracked_carries(body, need, carries)
    saving = with_residuals(body, wanted, carries, range(carries, body.arity))
    back = _Reversal(saving, carries, carries, wanted, gs)

    def row(step: Tensor) -> Tensor:
        bits = (step >> un.arange(rows)) & 1
        return un.where(step == 0, rows - 1, un.argmax(bits))

    def advance(last: Tensor, step: Tensor, kept: Tensors) -> tuple[Tensors, Tensors]:
        """The state before step `last`, from that before `step`, and the rows filled on the way."""

        def forward(_: Tensor, step: Tensor, *state: Tensor) -> list[Tensor]:
            new = current.context.call(body, [*state[:carries], *fixed])
            index = row(step + 1)
            pairs = zip(state[carries:], new, strict=True)
            kept = [DYNAMIC_UPDATE_SLICE(x, y[None], index, axes=(0,)) for x, y in pairs]
            return [step + 1 < last, step + 1, *new, *kept]

        index = row(step)
        state = repeat(forward, [step < last, step, *[GATHER(x, index) for x in kept], *kept])[2:]
        return state[:carries], state[carries:]

    def backward(_: Tensor, step: Tensor, start: Tensor, *state: Tensor) -> list[Tensor]:
        before, kept = advance(step, start, state[:carries])
        residuals = current.context.call(saving, [*before, *fixed])[carries:]
        gradients, _slices = back.step(state[carries:], fixed, residuals)
        return [step > 0, step - 1, step & (step - 1), *kept, *gradients]

    steps, kept = outputs[1], [un.broadcast_to(x, (rows, *x.shape)) for x in inputs[:carries]]
    state = repeat(backward, [steps > 0, steps - 1, _zeros(steps.spec), *kept, *back.state])
    found = dict(zip(back.slots, state[3 + carries :], strict=True))
    return list(map(found.get, range(len(inputs))))


registry.add(JointRule(SCAN, _scan_backward, _prepare_scan))
registry.add(JointRule(COND, _cond_backward, _prepare_cond))
registry.add(JointRule(WHILE, _while_backward, _prepare_while))
