"""Cuts results that are pieces of one tensor, as a pack's parameters are, in a few kernels.

With more than eight kernels ready at once, XLA hands half of them to another thread. Waking it and
sharing the memory with it made a step of 160 small parameters 1.2 to 2.5 times as long.
"""

import collections
import functools
from collections.abc import Sequence
from typing import Any

from jax.experimental.scheduling_groups import xla_metadata_call

from unified.core.op import Attrs, Op
from unified.core.program import Node, Program
from unified.core.variable import ASSIGN
from unified.graph.passes.rewriter import Rewriter, rewrite
from unified.ops.shape import RESHAPE
from unified.ops.slicing import SLICE

_MANY, _SMALL = 5, 1 << 13
_KERNELS, _PER_KERNEL = 6, 16


def _pieces(x: Any, *, slices: tuple[Attrs, ...]) -> Any:
    def cut(share: Sequence[Attrs], x: Any) -> Any:
        return [SLICE.lower([x], attrs)[0] for attrs in share]

    # The time to compile one kernel grows faster than the number of its results.
    size = max(_PER_KERNEL, -(-len(slices) // _KERNELS))
    shares = [functools.partial(cut, slices[i : i + size]) for i in range(0, len(slices), size)]
    kernels = [xla_metadata_call(x, xla_cpu_small_call="true", inlineable="false") for x in shares]
    return [piece for kernel in kernels for piece in kernel(x)]


_PIECES = Op("pieces", _pieces, internal=True)


def join_pieces(program: Program) -> Program:
    makers = {node.outputs[0]: node for node in program.nodes if node.outputs}
    pieces: dict[int, dict[int, Attrs]] = collections.defaultdict(dict)  # by source, then result
    for result in program.outputs:
        spec, node = program.specs[result], makers.get(result)
        while node and node.op in (RESHAPE, ASSIGN):
            before = program.specs[node.inputs[0]]
            if (before.size, before.dtype) != (spec.size, spec.dtype):
                break
            node = makers.get(node.inputs[0])
        is_piece = node and node.op is SLICE and len(node.attrs[0]) == 1
        if node and is_piece and spec.size <= _SMALL:
            pieces[node.inputs[0]][result] = (*node.attrs[:3], spec.shape)
    pieces = {source: own for source, own in pieces.items() if len(own) >= _MANY}
    cut: dict[int, int] = {}  # from each such result to its value in the new program

    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        if node.op is SLICE and (own := pieces.pop(node.inputs[0], None)):
            cut.update(zip(own, new.emit(_PIECES, inputs, (tuple(own.values()),)), strict=True))
        return [cut[node.outputs[0]]] if node.outputs[0] in cut else None

    return rewrite(program, rule) if pieces else program
