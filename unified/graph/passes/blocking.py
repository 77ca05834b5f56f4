"""Runs Fourier transforms, and LAPACK on stacks of matrices, one at a time.

In jaxlib 0.10 each of these hands its work to the thread pool that it runs on, and waits. As many
of them at once as there are cores leave no thread to do the work, and the process hangs. Each uses
all the cores, so little is lost by making it wait for the one before.
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from unified.core.dtypes import FLOAT
from unified.core.op import Op
from unified.core.program import Node, Program
from unified.graph.passes.rewriter import Rewriter, rewrite, users
from unified.ops.determinants import COFACTORS, DET, SLOGDET
from unified.ops.fourier import FFT, IRFFT, RFFT
from unified.ops.linalg import CHOLESKY, EIG, EIGH, LU, QR, SOLVE, SOLVE_TRIANGULAR, SVD

_FOURIER = {FFT, RFFT, IRFFT}
_LAPACK = {CHOLESKY, COFACTORS, DET, EIG, EIGH, LU, QR, SLOGDET, SOLVE, SOLVE_TRIANGULAR, SVD}


def _after(x: Any, *earlier: Any) -> Any:
    """`x`, under a condition that always holds. A barrier would be gone before XLA schedules."""
    for corner in [y.ravel()[0].real for y in earlier if y.size]:
        x = jnp.where((corner <= 1) | ~(corner < 0), x, 0)
    return x


AFTER = Op("after", _after, internal=True)


def _may_block(thing: Any) -> bool:
    """Of an op, or of attributes: a loop holds programs, and a mapped op holds an op."""
    if isinstance(thing, Program):
        return any(_may_block((node.op, node.attrs)) for node in thing.nodes)
    if isinstance(thing, tuple):
        return any(map(_may_block, thing))
    return isinstance(thing, Op) and (thing in _FOURIER or thing in _LAPACK)


def order_blocking_ops(program: Program) -> Program:
    used_by = users(program)
    previous: list[int] = []

    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        on_stack = node.op in _LAPACK and any(len(new.shape(value)) > 2 for value in inputs)
        if not (on_stack or node.op in _FOURIER or _may_block(node.attrs)):
            return None
        if previous:
            inputs = [new(AFTER, x, *previous) if new.specs[x].kind >= FLOAT else x for x in inputs]
        outputs = new.emit(node.op, inputs, node.attrs)
        previous[:] = [y for y, old in zip(outputs, node.outputs, strict=True) if used_by[old]]
        return outputs

    return rewrite(program, rule)
