"""The one lowering, from a program to a JAX function."""

import contextvars
from collections.abc import Callable, Sequence
from typing import Any

import jax

from unified.core.op import Op
from unified.core.program import Program
from unified.graph.passes import optimize

_platform = contextvars.ContextVar("platform", default="")


def lower(program: Program, platform: str = "") -> Callable[[Sequence[Any]], list[Any]]:
    """A function from the inputs to the outputs, as JAX arrays. It needs JAX's 64-bit mode.

    A loop's body names no platform: it gets that of the program around it.
    """
    platform = platform or _platform.get() or jax.default_backend()
    optimized = optimize(program, platform)

    def run(arrays: Sequence[Any]) -> list[Any]:
        token = _platform.set(platform)
        try:
            return optimized.interpret(Op.lower, arrays)
        finally:
            _platform.reset(token)

    return run
