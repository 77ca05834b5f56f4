"""The one lowering, from a program to a JAX function."""

from collections.abc import Callable, Sequence
from typing import Any

from unified.core.op import Op
from unified.core.program import Program
from unified.graph.passes import optimize


def lower(program: Program, platform: str) -> Callable[[Sequence[Any]], list[Any]]:
    """A function from the inputs to the outputs, as JAX arrays. It needs JAX's 64-bit mode."""
    optimized = optimize(program, platform)
    return lambda arrays: optimized.interpret(Op.lower, arrays)
