"""Rules for the ops behind `checkpoint` and `custom_gradient`."""

from collections.abc import Sequence

import unified as un
from gradients.backward import Gradients
from gradients.closures import spread
from gradients.joint import Flags, JointRule
from gradients.record import Record, is_tracked
from gradients.registry import not_differentiable, register, registry
from gradients.tangents import Pushed, Tangents, jvp_rule
from gradients.tape import Tape
from unified import Tensor
from unified.core.errors import GradientError
from unified.core.op import Attrs
from unified.core.program import Program
from unified.core.thread import current
from unified.ops.markers import (
    AFTER,
    CHECKPOINT_BEGIN,
    CHECKPOINT_END,
    CUSTOM_CLOSURE,
    CUSTOM_PROGRAM,
)

not_differentiable(CHECKPOINT_BEGIN)
register(CHECKPOINT_END, None, lambda g: g)
register(AFTER, lambda g: g, None)
register(CUSTOM_CLOSURE, lambda g: g)  # it keeps nothing; the walk calls the closure instead


def check_outsiders(need: Sequence[bool], line: str | None = None) -> None:
    if any(need):
        raise GradientError(
            "a function with a custom gradient uses a variable or tensor that needs a gradient, "
            "and is not among its positional arguments; pass it as one and return its gradient, "
            "or wrap it in un.stop_gradient",
            line,
        )


def _traced(
    backward: Program | str, inputs: Sequence[Tensor], need: Flags, arguments: int, results: int
) -> tuple[Program, Sequence[Tensor]]:
    """The backward function, and the inputs that it takes after the gradients."""
    if isinstance(backward, str):
        raise GradientError(
            "under vmap or jvp, in a loop's body and in a graph, the backward function of a custom "
            f"gradient is traced, and this one cannot be: {backward}"
        )
    start = len(inputs) - backward.arity
    check_outsiders(need[arguments:start])
    return backward, inputs[start:-results]


def _custom_backward(
    arrived: Gradients,
    need: Flags,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    attrs: Attrs,
) -> Gradients:
    given, results, backward = attrs
    program, residuals = _traced(backward, inputs, need, len(given), results)
    seeds = [un.zeros_like(x) if g is None else g for g, x in zip(arrived, outputs, strict=True)]
    gradients = current.context.call(program, [*seeds, *residuals])
    return spread(gradients, [*given, *[False] * (len(inputs) - len(given))])


registry.add(JointRule(CUSTOM_PROGRAM, _custom_backward))


@jvp_rule(CUSTOM_PROGRAM)
def _custom_forward(
    inputs: Sequence[Tensor],
    tangents: Tangents,
    given: Flags,
    results: int,
    backward: Program | str,
) -> Pushed:
    """The transpose of the backward function, so that both directions agree."""
    moving = tuple(t is not None for t in tangents)
    program, residuals = _traced(backward, inputs, moving, len(given), results)
    if not _is_linear(program, results):
        raise GradientError(
            "forward mode needs a custom gradient that is linear in the gradient it is given, "
            "which clipping, for one, is not; use reverse mode"
        )
    outputs = CUSTOM_PROGRAM.apply(*inputs, given=given, results=results, backward=backward)
    seeds = [un.zeros_like(x) for x in outputs]
    with Tape(watch_variables=False) as tape:
        tape.watch(seeds)
        gradients = spread(tape.call(program, [*seeds, *residuals]), given)
    both = [
        (g, t) for g, t in zip(gradients, tangents, strict=False) if g is not None and t is not None
    ]
    # A tape conjugates what it takes and gives, and a transpose does not.
    pushed = tape.gradient([g for g, _ in both], seeds, [un.conj(t) for _, t in both])
    return outputs, [None if t is None else un.conj(t) for t in pushed]


def _is_linear(program: Program, count: int) -> bool:
    """In its first inputs: no slope depends on them, and nothing compares or rounds them."""
    specs = program.input_specs
    entries = Record().running(program, (), [*range(count), *specs[count:]], specs).entries
    return not any(
        entry.cuts or (place is not None and is_tracked(slot))
        for entry in entries
        for slot, place in zip(entry.slots, entry.saved, strict=True)
    )
