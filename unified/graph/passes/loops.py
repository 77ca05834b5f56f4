"""Takes a scan's running total of matrix products, such as a weight's gradient, out of the loop.

One long product of the stacked operands is faster than a short one, and a pass over the total, at
each step.
"""

from collections.abc import Iterator, Sequence
from string import ascii_letters
from typing import NamedTuple

from unified.core.op import OPS
from unified.core.program import Node, Program
from unified.graph.passes.rewriter import Rewriter, rewrite, users
from unified.ops.contraction import CONTRACT, Labels
from unified.ops.shape import TRANSPOSE

ADD = OPS["add"]


class _Total(NamedTuple):
    """A carry that a step only adds the product of two values to."""

    carry: int
    operands: tuple[int, ...]
    labels: Labels


def defer_products(program: Program) -> Program:
    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        if node.op.name != "scan":  # by name, as that op's kernel imports the passes
            return None
        body, carries, sliced, *rest = node.attrs
        totals = list(_totals(body, carries, carries + sliced))
        if not totals:
            return None
        stacks = {value: inputs[value] for value in range(carries, carries + sliced)}
        extra = [value for total in totals for value in total.operands if value not in stacks]
        deferred = {total.carry for total in totals}
        outputs = [i if i in deferred else value for i, value in enumerate(body.outputs)]
        attrs = (body.with_outputs(outputs + extra), carries, sliced, *rest)
        results = list(new.emit(node.op, inputs, attrs))
        stacks.update(zip(extra, results[len(outputs) :], strict=True))
        for carry, operands, (x, y, out) in totals:
            step = next(letter for letter in ascii_letters if letter not in x + y)
            product = new(
                CONTRACT, *map(stacks.__getitem__, operands), labels=(step + x, step + y, out)
            )
            results[carry] = new(ADD, inputs[carry], product)
        return results[: len(outputs)]

    return rewrite(program, rule)


def _totals(body: Program, carries: int, first_fixed: int) -> Iterator[_Total]:
    used_by, makers = users(body), {value: node for node in body.nodes for value in node.outputs}
    for carry, output in enumerate(body.outputs[:carries]):
        addition, spec = makers.get(output), body.specs[carry]
        if not addition or addition.op is not ADD or addition.inputs[0] != carry:
            continue
        if used_by[carry] != [addition] or used_by[output] != [None]:
            continue
        product, axes = makers.get(addition.inputs[1]), range(len(spec.shape))
        if product and product.op is TRANSPOSE:
            axes, product = product.attrs[0], makers.get(product.inputs[0])
        if not product or product.op is not CONTRACT or body.specs[addition.inputs[1]] is not spec:
            continue
        # The stacks are bounded by a copy of the total for each step.
        is_small = sum(body.specs[value].size for value in product.inputs) <= spec.size
        if is_small and not any(first_fixed <= value < body.arity for value in product.inputs):
            x, y, out = product.attrs[0]
            yield _Total(carry, product.inputs, (x, y, "".join(out[axis] for axis in axes)))
