"""Rules that give all inputs' gradients at once, for ops that hold programs."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from gradients.registry import Rule, registry
from unified.core.dtypes import FLOAT
from unified.core.op import Attrs, Op
from unified.core.program import Node, Program
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor

Flags: TypeAlias = tuple[bool, ...]
# From the outputs' gradients, which inputs need one, the inputs, the outputs and the attributes.
Backward: TypeAlias = Callable[
    [Sequence[Tensor | None], Flags, Sequence[Tensor], Sequence[Tensor], Attrs],
    Sequence[Tensor | None],
]
# From the inputs' specs, which are tracked and the attributes, to a program with the same outputs.
Prepare: TypeAlias = Callable[[tuple[TensorSpec, ...], Flags, Attrs], Program]


class JointRule(Rule):
    """The tape keeps all of the op's inputs and outputs, and calls `backward` once.

    `prepare` gives what to run in the op's place under a tape: usually the same op with more
    outputs, which are the values that `backward` would otherwise have to compute again.
    """

    def __init__(self, op: Op, backward: Backward, prepare: Prepare | None = None) -> None:
        super().__init__(op, [lambda g: g], unused_gradients=())
        self.backward = backward
        # Cached, or each level of nested bodies would prepare all those inside it again.
        self.prepare = functools.lru_cache(maxsize=1024)(
            prepare or (lambda specs, _, attrs: Program.of_op(op, specs, attrs))
        )
        registry.on_change.append(self.prepare.cache_clear)
        self.unused_inputs = self.unused_outputs = ()


def tracked_values(program: Program, tracked: Sequence[bool]) -> list[bool]:
    """For each value, whether a gradient could flow from it to one of the tracked inputs."""
    flags = list(tracked)
    for op, inputs, _, outputs in program.nodes:
        rule = registry.rules.get(op)
        flows = any(flags[v] and (rule is None or rule.vjp(i)) for i, v in enumerate(inputs))
        flags += [flows and program.specs[value].kind >= FLOAT for value in outputs]
    return flags


def prepared(program: Program, tracked: Sequence[bool]) -> Program:
    """`program` as a tape runs it. It is the same object unless it holds such an op."""
    if not any(isinstance(registry.rules.get(node.op), JointRule) for node in program.nodes):
        return program
    flags, old_nodes = tracked_values(program, tracked), iter(program.nodes)
    specs, nodes = list(program.input_specs), []

    def add(op: Op, inputs: list[int], attrs: Attrs) -> Sequence[int]:
        start = len(specs)
        specs.extend(op.infer(tuple([specs[value] for value in inputs]), attrs))
        nodes.append(Node(op, tuple(inputs), attrs, tuple(range(start, len(specs)))))
        return nodes[-1].outputs

    def visit(op: Op, inputs: list[int], attrs: Attrs) -> Sequence[int]:
        node, rule = next(old_nodes), registry.rules.get(op)
        if not isinstance(rule, JointRule) or not any(flags[value] for value in node.outputs):
            return add(op, inputs, attrs)
        given = tuple([specs[value] for value in inputs])
        stand_in = rule.prepare(given, tuple([flags[value] for value in node.inputs]), attrs)
        return stand_in.interpret(add, inputs)

    outputs = program.interpret(visit, range(program.arity))
    return Program(specs, range(program.arity), nodes, outputs)
