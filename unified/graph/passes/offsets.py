"""Hides the offsets of many like slices, such as a sequence's steps, from the compiler.

XLA compiles equal kernels once, and a slice that it fuses in would make each one different. That is
a third of the time to compile a recurrent cell in a Python loop.
"""

import collections
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from unified.core.dtypes import int32
from unified.core.op import Op
from unified.core.program import Node, Program
from unified.core.spec import Shape
from unified.graph.passes.rewriter import Rewriter, rewrite
from unified.ops.barrier import barrier
from unified.ops.slicing import MOVING_SLICE, SLICE

MANY = 5


def hidden(offset: int) -> Any:
    return barrier(jnp.asarray(offset, int32))


def _slice(x: Any, *, starts: Shape, sizes: Shape, steps: Shape, shape: Shape) -> Any:
    axes = zip(starts, sizes, x.shape, strict=True)
    offsets = [int32.type(0) if size == whole else hidden(start) for start, size, whole in axes]
    return MOVING_SLICE.kernel(x, *offsets, sizes=sizes, steps=steps, shape=shape)


_HIDDEN_SLICE = Op("hidden_slice", _slice, internal=True)


def hide_offsets(program: Program) -> Program:
    slices = [node for node in program.nodes if node.op is SLICE]
    alike = collections.Counter((node.inputs, node.attrs[1:]) for node in slices)

    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        many = node.op is SLICE and alike[node.inputs, node.attrs[1:]] >= MANY
        if many and new.specs[inputs[0]].size < 2**31:
            return new.emit(_HIDDEN_SLICE, inputs, node.attrs)
        return None

    return rewrite(program, rule) if max(alike.values(), default=0) >= MANY else program
