"""Takes a weighted sum as a matrix product, without making the weighted terms first.

That is how a layer norm's gradient, attention by broadcasting and clipped per-example gradients
add up. It is two to four times faster.
"""

import itertools
from collections.abc import Sequence
from string import ascii_letters

from unified.core.dtypes import float32, float64
from unified.core.op import OPS
from unified.core.program import Node, Program
from unified.graph.passes.rewriter import Rewriter, rewrite
from unified.ops.contraction import CONTRACT
from unified.ops.reductions import SUM
from unified.ops.shape import RESHAPE

_MULTIPLY = OPS["multiply"]
_LARGE = 1 << 12  # elements
_VECTOR = 16
# An axis's role, by whether the weights have it and whether it is summed: batch, summed or free.
_ROLES = {(True, False): "b", (True, True): "s", (False, False): "f", (False, True): "?"}
_ORDERS = {"sf", "fs", "bsf", "bfs"}  # in any other, the larger operand would be transposed


def contract_weighted_sums(program: Program) -> Program:
    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        product = new.maker(inputs[0], _MULTIPLY) if node.op is SUM else None
        if not product or (spec := new.specs[inputs[0]]).size < _LARGE:
            return None
        weights, x = sorted(product.inputs, key=lambda value: new.specs[value].size)
        alike = new.specs[x] is spec and new.specs[weights].dtype == spec.dtype
        if not alike or spec.dtype not in (float32, float64):
            return None
        own = (1,) * (len(spec.shape) - len(new.shape(weights))) + new.shape(weights)
        roles = {
            axis: _ROLES[own[axis] == size, axis in node.attrs[0]]
            for axis, size in enumerate(spec.shape)
            if size != 1
        }
        order = "".join(role for role, _ in itertools.groupby(roles.values()))
        if order not in _ORDERS or (order[0] == "b" and spec.shape[max(roles)] < _VECTOR):
            return None

        def labelled(value: int, kinds: str) -> tuple[int, str]:
            axes = [axis for axis, role in roles.items() if role in kinds]
            shape = tuple(spec.shape[axis] for axis in axes)
            return new(RESHAPE, value, shape=shape), "".join(ascii_letters[axis] for axis in axes)

        (x, x_labels), (weights, labels) = labelled(x, "bsf"), labelled(weights, "bs")
        kept = "".join(ascii_letters[axis] for axis, role in roles.items() if role != "s")
        operands = [(x, x_labels), (weights, labels)][:: 1 if order[-1] == "s" else -1]
        (left, first), (right, second) = operands
        total = new(CONTRACT, left, right, labels=(first, second, kept))
        return [new(RESHAPE, total, shape=program.specs[node.outputs[0]].shape)]

    return rewrite(program, rule)
