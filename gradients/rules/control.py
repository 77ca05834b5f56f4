"""Rules for branches and loops. The gradient of a scan is one scan the other way."""

from collections.abc import Sequence
from typing import NoReturn

import unified as un
from gradients.bodies import Pullback, with_residuals, with_tracked_carries
from gradients.joint import Flags, JointRule, prepared
from gradients.registry import not_differentiable, register, registry
from unified.control.body import SUCCESSOR, program_of
from unified.control.callbacks import CALLBACK
from unified.control.ops import COND, SCAN, WHILE
from unified.core.errors import GradientError
from unified.core.op import Attrs, Op
from unified.core.program import Program
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.ops.checks import NOTE_FAILURE, NOTED_VALUE

Gradients = Sequence[Tensor | None]
Specs = tuple[TensorSpec, ...]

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


def _scan_backward(
    gs: Gradients, need: Flags, inputs: Sequence[Tensor], outputs: Sequence[Tensor], attrs: Attrs
) -> Gradients:
    body, carries, sliced, length, reverse = attrs
    wanted, first_fixed = with_tracked_carries(body, need, carries), carries + sliced
    given = {i: g for i, g in enumerate(gs) if g is not None}
    # A carry that no gradient reaches gets none, for zeros times an infinite slope would be NaN.
    seeded: list[int] = []
    reached = sorted(given)
    while reached != seeded:
        seeded, pullback = reached, Pullback(body, wanted, reached, carries)
        reached = sorted({*seeded, *(i for i in pullback.reached if i < carries)})

    def step(state: tuple[dict[int, Tensor], ...], x: tuple[Sequence[Tensor], ...]) -> tuple:  # type: ignore[type-arg]
        (carried, totals), (slices, ys, seeds) = state, x
        found = pullback([*slices, *inputs[first_fixed:]], ys, [*carried.values(), *seeds])
        carried = {i: found[i] if i in found else _zeros(g.spec) for i, g in carried.items()}
        totals = {i: total + found[i] for i, total in totals.items()}
        return (carried, totals), {i: g for i, g in found.items() if carries <= i < first_fixed}

    carried = {i: given[i] if i in given else _zeros(inputs[i].spec) for i in seeded if i < carries}
    totals = {i: _zeros(inputs[i].spec) for i in pullback.reached if i >= first_fixed}
    xs = inputs[carries:first_fixed], outputs[carries:], [given[i] for i in seeded if i >= carries]
    (carried, totals), stacks = un.scan(step, (carried, totals), xs, length, not reverse)
    return list(map((carried | totals | stacks).get, range(len(inputs))))


def _prepare_cond(specs: Specs, tracked: Flags, attrs: Attrs) -> Program:
    count = len(attrs[0].outputs)
    branches = [with_residuals(branch, tracked[1:]) for branch in attrs]

    def padded(own: int) -> Program:
        """Both branches return both branches' residuals: zeros for those of the other."""

        def branch(*inputs: Tensor) -> list[Tensor]:
            outputs = current.context.call(branches[own], inputs)
            blanks = list(map(_zeros, branches[1 - own].output_specs[count:]))
            first, second = (blanks, outputs[count:]) if own else (outputs[count:], blanks)
            return [*outputs[:count], *first, *second]

        return program_of(branch, specs[1:])[0]

    return _hiding_residuals(COND, specs, (padded(0), padded(1)), count)


def _cond_backward(
    gs: Gradients, need: Flags, inputs: Sequence[Tensor], outputs: Sequence[Tensor], attrs: Attrs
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
    """With a bound, it is a scan whose steps do nothing once the test has failed."""
    body, max_steps = attrs
    if max_steps is None:
        return Program.of_op(WHILE, specs, attrs)
    carries = len(body.outputs)
    rest = Program(specs, range(len(specs)), [], range(carries))
    step, _ = program_of(
        lambda *xs: current.context.execute(COND, [xs[0], *xs], (body, rest)), specs
    )
    return prepared(Program.of_op(SCAN, specs, (step, carries, 0, max_steps, False)), tracked)


def _unbounded_backward(*_: object) -> NoReturn:
    raise GradientError(
        "the gradient of a traced while_loop needs max_steps, the most steps to save for it"
    )


registry.add(JointRule(SCAN, _scan_backward, _prepare_scan))
registry.add(JointRule(COND, _cond_backward, _prepare_cond))
registry.add(JointRule(WHILE, _unbounded_backward, _prepare_while))
