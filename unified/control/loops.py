"""What vmap and both modes of differentiation ask of a loop's body."""

from collections.abc import Callable, Sequence

from unified.control.body import program_of
from unified.control.ops import COND
from unified.core.program import Program


def settled(
    flags: tuple[bool, ...], carries: int, of_outputs: Callable[[tuple[bool, ...]], Sequence[bool]]
) -> tuple[bool, ...]:
    """The flags of a body's inputs after any number of steps, each of which may flag carries."""
    while True:
        outputs = of_outputs(flags)
        grown = (*[flags[i] or outputs[i] for i in range(carries)], *flags[carries:])
        if grown == flags:
            return flags
        flags = grown


def idle_when_done(body: Program) -> Program:
    """A while loop's body that leaves the carries as they are once the test has failed."""
    idle = Program(body.specs, range(body.arity), [], range(len(body.outputs)))
    return program_of(
        lambda *inputs: COND.apply(inputs[0], *inputs, if_true=body, if_false=idle),
        body.input_specs,
    )[0]
