"""The gradient of one body: what its forward run must save, and the program that uses that."""

from collections.abc import Collection, Iterable, Sequence

import unified as un
from gradients.joint import Flags, tracked_values
from gradients.record import Record
from gradients.tape import Tape
from unified.control.body import SUCCESSOR, program_of
from unified.control.loops import settled
from unified.control.ops import ControlOp
from unified.core.op import Family, taker
from unified.core.program import Node, Program
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.ops.creation import ASTYPE
from unified.ops.shape import BROADCAST, RESHAPE, TRANSPOSE
from unified.ops.slicing import SLICE

_MOVES = (RESHAPE, TRANSPOSE, BROADCAST, SLICE, ASTYPE, SUCCESSOR)


def with_tracked_carries(body: Program, tracked: Flags, carries: int) -> Flags:
    """The flags of a loop body's inputs, after any number of steps."""
    return settled(tracked, carries, lambda flags: taker(body.outputs)(tracked_values(body, flags)))


def with_residuals(
    body: Program, tracked: Flags, carries: int = 0, fixed: Iterable[int] = ()
) -> Program:
    """`body`, also returning the values that its gradient needs and could not get cheaply.

    The backward pass has all inputs and outputs but the first `carries`. It works out again
    whatever is elementwise in those, or depends only on the `fixed` inputs.
    """
    specs = body.input_specs
    operands = [i if flag else specs[i] for i, flag in enumerate(tracked)]
    step = Record().running(body, (), operands, specs)
    program, given = step.program, step.program.outputs[: len(body.outputs)]
    values = [*range(program.arity), *program.outputs]
    kept = {values[position] for position in step.keep}
    at_hand, invariant = {*range(carries, program.arity), *given[carries:]}, set(fixed)
    residuals = sorted(kept.intersection(range(carries)) - at_hand)
    at_hand.update(residuals)
    for op, inputs, attrs, outputs in program.nodes:
        cheap = op.family is Family.ELEMENTWISE or op in _MOVES
        if invariant.issuperset(inputs) and not op.has_effect(attrs):
            invariant.update(outputs)
        elif not (cheap and at_hand.issuperset(inputs)):
            outputs = tuple(value for value in outputs if value in kept and value not in at_hand)
            residuals += outputs
        at_hand.update(outputs)
    return program.with_outputs([*given, *residuals])


class Pullback:
    """From the gradients of the `seeded` outputs of a body to those of the `wanted` inputs.

    `body` comes from `with_residuals`. `reached` lists the inputs that get a gradient.
    """

    def __init__(
        self, body: Program, wanted: Flags, seeded: Collection[int], carries: int = 0
    ) -> None:
        self.reached: list[int] = []
        known = body.output_specs[carries:]

        def both_ways(*arguments: Tensor) -> list[Tensor]:
            inputs, seeds = arguments[: body.arity], arguments[body.arity + len(known) :]
            sources = {i: x for i, x in enumerate(inputs) if wanted[i]}
            with Tape(watch_variables=False) as tape:
                tape.watch(sources)
                outputs = tape.call(body, inputs)
            # A tape conjugates what it takes and gives, and a rule must not.
            found = tape.gradient([outputs[i] for i in seeded], sources, [*map(un.conj, seeds)])
            self.reached = [i for i, gradient in found.items() if gradient is not None]
            return [*outputs[carries:], *[un.conj(found[i]) for i in self.reached]]

        specs = [*body.input_specs, *known, *[body.output_specs[i] for i in seeded]]
        both, self._captures = program_of(both_ways, specs)
        self._program = _backward_half(both, body, len(known))
        self._carried = body.input_specs[:carries]

    def __call__(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], seeds: Sequence[Tensor]
    ) -> dict[int, Tensor]:
        """`inputs` and `outputs` are those of the forward run, without the carries."""
        unused = [un.zeros(spec.shape, spec.dtype) for spec in self._carried]
        arguments = [*unused, *inputs, *outputs, *seeds, *self._captures]
        gradients = current.context.call(self._program, arguments)
        return dict(zip(self.reached, gradients, strict=True))


def _backward_half(both: Program, body: Program, known: int) -> Program:
    """`both` with its first `known` outputs taken from the inputs after the body's, and without
    the body's effects and checks, which have happened.
    """
    given = {value: body.arity + i for i, value in enumerate(both.outputs[:known])}
    done = [i for i, node in enumerate(both.nodes) if _acts(node)][: sum(map(_acts, body.nodes))]
    return _needed_for(both, both.outputs[known:], given, done)


def without_effects(body: Program) -> Program:
    """`body` without its checks and effects, but for those whose results it uses."""

    def silenced(node: Node) -> Node:
        attrs = [without_effects(x) if isinstance(x, Program) else x for x in node.attrs]
        return node._replace(attrs=tuple(attrs))

    nodes = [silenced(node) if isinstance(node.op, ControlOp) else node for node in body.nodes]
    body = Program(body.specs, range(body.arity), nodes, body.outputs)
    return _needed_for(body, body.outputs, {}, range(len(nodes)))


def _acts(node: Node) -> bool:
    return not node.outputs or node.op.has_effect(node.attrs)


def _needed_for(
    program: Program, outputs: Sequence[int], given: dict[int, int], done: Collection[int]
) -> Program:
    outputs = [given.get(value, value) for value in outputs]
    needed, nodes = set(outputs), []
    for i, node in reversed(list(enumerate(program.nodes))):
        if not needed.isdisjoint(node.outputs) or (_acts(node) and i not in done):
            nodes.append(node._replace(inputs=tuple(given.get(x, x) for x in node.inputs)))
            needed.update(nodes[-1].inputs)
    return Program(program.specs, range(program.arity), nodes[::-1], outputs)
