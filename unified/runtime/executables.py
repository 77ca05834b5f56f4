"""Compiles programs with XLA, once each."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

from unified.core.monitoring import COMPILES, LAUNCHES
from unified.core.op import Attrs, Op
from unified.core.program import Program
from unified.core.spec import TensorSpec
from unified.graph.lowering import lower

Executable: TypeAlias = Callable[..., list[jax.Array]]
# The executable's arguments: an input's number, or the numbers of the scalars in one vector.
Layout: TypeAlias = tuple[int | tuple[int, ...], ...]

_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    # YNNPACK for products and reductions, but not for convolutions: Eigen's are up to 3x faster.
    "xla_cpu_experimental_ynn_fusion_type": (
        "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE"
    ),
    # It would delete our barriers before they have stopped any fusion.
    "xla_disable_hlo_passes": "cse_barrier_expander",
}


@functools.lru_cache(maxsize=2048)
def compile_program(program: Program, layout: Layout, donated: int = 0) -> Executable:
    """The first `donated` arguments give their memory to the first `donated` outputs."""
    platform = jax.default_backend()
    lowered = lower(program, platform)

    def stretch(*arguments: Any) -> list[Any]:
        inputs: list[Any] = [None] * program.arity
        for entry, argument in zip(layout, arguments, strict=True):
            if isinstance(entry, int):
                inputs[entry] = argument
            else:
                for position, value in enumerate(entry):
                    inputs[value] = jax.lax.index_in_dim(argument, position, keepdims=False)
        return lowered(inputs)

    COMPILES.increment()
    options = _CPU_OPTIONS if platform == "cpu" else None
    return jax.jit(stretch, donate_argnums=range(donated), compiler_options=options)


@functools.lru_cache(maxsize=4096)
def _compile_op(op: Op, specs: tuple[TensorSpec, ...], attrs: Attrs) -> Executable:
    return compile_program(Program.of_op(op, specs, attrs), tuple(range(len(specs))))


def run_op_by_op(program: Program, *buffers: Any) -> Sequence[Any]:
    """Run from one small executable for each op: slower, but nothing new to compile."""
    specs = program.specs
    nodes = iter(program.nodes)

    def launch(op: Op, arrays: list[Any], attrs: Attrs) -> Sequence[Any]:
        return _compile_op(op, tuple([specs[i] for i in next(nodes).inputs]), attrs)(*arrays)

    LAUNCHES.increment(by=len(program.nodes) - 1)  # the caller counts one
    arrays = [
        buffer if hasattr(buffer, "dtype") else np.array(buffer, spec.dtype)
        for buffer, spec in zip(buffers, specs, strict=False)
    ]
    return program.interpret(launch, arrays)
