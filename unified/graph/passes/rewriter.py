"""Rebuilds a program node by node, dropping repeated and unused work on the way."""

import collections
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from unified.core.op import Attrs, Op
from unified.core.program import Node, Program, live_nodes
from unified.core.spec import Shape
from unified.ops.shape import RESHAPE


class Rewriter:
    """The new program so far. Its values are numbers, as in `Node`."""

    def __init__(self, program: Program) -> None:
        self.specs = list(program.input_specs)
        self._nodes: dict[tuple[Op, tuple[int, ...], Attrs], Node] = {}
        self._makers: dict[int, Node] = {}

    def emit(self, op: Op, inputs: Sequence[int], attrs: Attrs) -> tuple[int, ...]:
        key = (op, tuple(inputs), attrs)
        node = self._nodes.get(key)
        if node is None:
            start = len(self.specs)
            self.specs += op.infer(tuple([self.specs[value] for value in inputs]), attrs)
            node = self._nodes[key] = Node(*key, tuple(range(start, len(self.specs))))
            for value in node.outputs:
                self._makers[value] = node
        return node.outputs

    def __call__(self, op: Op, *inputs: int, **attributes: Any) -> int:
        return self.emit(op, inputs, tuple(attributes[name] for name in op.attributes))[0]

    def maker(self, value: int, *ops: Op) -> Node | None:
        """The node that made the value, if it is one of these ops."""
        node = self._makers.get(value)
        return node if node and node.op in ops else None

    def shape(self, value: int) -> Shape:
        return self.specs[value].shape

    def with_rank(self, value: int, ndim: int) -> int:
        """With leading axes of size 1, as broadcasting adds them."""
        missing = ndim - len(self.shape(value))
        return self(RESHAPE, value, shape=(1,) * missing + self.shape(value)) if missing else value

    def finish(self, arity: int, outputs: Sequence[int]) -> Program:
        nodes = live_nodes(list(self._nodes.values()), outputs)
        return Program(self.specs, range(arity), nodes, outputs)


# Given an old node and its inputs in the new program: its new outputs, or None to keep it as it is.
Rule: TypeAlias = Callable[[Rewriter, Node, list[int]], Sequence[int] | None]


def rewrite(program: Program, rule: Rule) -> Program:
    new, values = Rewriter(program), list(range(program.arity))
    for node in program.nodes:
        inputs = [values[value] for value in node.inputs]
        values += (node.outputs and rule(new, node, inputs)) or new.emit(
            node.op, inputs, node.attrs
        )
    return new.finish(program.arity, [values[value] for value in program.outputs])


def users(program: Program) -> dict[int, list[Node | None]]:
    """The nodes that use each value, once each; None stands for being an output."""
    found: dict[int, list[Node | None]] = collections.defaultdict(list)
    for node in program.nodes:
        for value in dict.fromkeys(node.inputs):
            found[value].append(node)
    for value in program.outputs:
        found[value].append(None)
    return found
