"""Makes a weight's update wait for the products that read the weight.

XLA would otherwise copy the weight at each step, in case the update came first: 3 to 12% of a
perceptron's step. Its own option for this, region analysis, gives nested loops wrong results.
"""

from collections.abc import Sequence

from unified.core.op import Family, Op
from unified.core.program import Node, Program
from unified.graph.passes.rewriter import Rewriter, rewrite, users
from unified.ops.barrier import barrier
from unified.ops.contraction import CONTRACT

_LARGE = 1 << 14  # elements
_AFTER_PRODUCT = Op("after_product", lambda x, product: barrier((x, product))[0], internal=True)


def update_last(program: Program) -> Program:
    used_by = users(program)
    products: dict[int, int] = {}  # the last one to read each large input

    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        if node.op is CONTRACT:
            (product,) = new.emit(node.op, inputs, node.attrs)
            large = [x for x in inputs if x < program.arity and new.specs[x].size >= _LARGE]
            products.update(dict.fromkeys(large, product))
            return [product]
        weight = inputs[0] if node.op.family is Family.ELEMENTWISE else None
        if weight in products and node is used_by[weight][-1]:
            waiting = new(_AFTER_PRODUCT, weight, products[weight])
            return new.emit(node.op, [waiting, *inputs[1:]], node.attrs)
        return None

    return rewrite(program, rule)
