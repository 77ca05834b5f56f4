"""Other kernels for the ops that XLA does slowly, or wrongly, on a CPU.

Each file lists those of one family. `python -m benchmarks.ops` shows what they gain.
"""

from collections.abc import Sequence

from unified.core.op import Op
from unified.core.program import Node, Program
from unified.graph.passes.cpu_kernels import (
    cumulative,
    depthwise,
    elementary,
    groups,
    linalg,
    narrow,
    patches,
    products,
    reductions,
    slicing,
    sorting,
    special,
)
from unified.graph.passes.cpu_kernels.alternative import Alternative, Use
from unified.graph.passes.rewriter import Rewriter, rewrite, users

_FAMILIES = (
    depthwise,
    narrow,
    groups,
    patches,
    cumulative,
    elementary,
    linalg,
    products,
    reductions,
    slicing,
    sorting,
    special,
)
_ALTERNATIVES: dict[Op, list[Alternative]] = {}
for _family in _FAMILIES:
    for _alternative in _family.ALTERNATIVES:
        _ALTERNATIVES.setdefault(_alternative.op, []).append(_alternative)


def use_cpu_kernels(program: Program) -> Program:
    used_by = users(program)

    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        for op, applies, replacement in _ALTERNATIVES.get(node.op, ()):
            needed = {name for name, v in zip(op.outputs, node.outputs, strict=True) if used_by[v]}
            if applies(Use([new.specs[value] for value in inputs], op.named(node.attrs), needed)):
                return new.emit(replacement, inputs, node.attrs)
        return None

    return rewrite(program, rule)
