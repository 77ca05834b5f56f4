"""Compiles programs with XLA, once each."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from jax.sharding import Sharding
from jax.stages import Lowered

from unified.core.devices import implied_device
from unified.core.errors import OutOfMemoryError
from unified.core.interrupts import uninterrupted
from unified.core.monitoring import COMPILES, LAUNCHES
from unified.core.op import Attrs, Op
from unified.core.program import Program
from unified.core.spec import TensorSpec
from unified.graph.lowering import lower
from unified.graph.passes.offsets import MANY, hidden
from unified.ops.slicing import MOVING_SLICE, MOVING_UNSLICE, SLICE, UNSLICE
from unified.runtime.disk_cache import compile_or_load
from unified.runtime.process import releasing_memory

Executable: TypeAlias = Callable[..., Sequence[jax.Array]]
# The executable's arguments: an input's number, or the numbers of the scalars in one vector.
Layout: TypeAlias = tuple[int | tuple[int, ...], ...]

_MOVING = {SLICE: MOVING_SLICE, UNSLICE: MOVING_UNSLICE}
_LONG = 64  # ops; for fewer, the compiler takes little memory
_OFFSET = TensorSpec((), np.int32)
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # Level 3 unrolls a row of 16 to 32 elements and then cannot vectorise: 2 to 9 times slower.
    # Level 2 gives no faster kernels, and takes a tenth longer.
    "xla_backend_optimization_level": 1,
    # YNNPACK for products and reductions, but not for convolutions: Eigen's are up to 3x faster.
    "xla_cpu_experimental_ynn_fusion_type": (
        "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE"
    ),
    # It would delete our barriers before they have stopped any fusion.
    "xla_disable_hlo_passes": "cse_barrier_expander",
}


class Shardings(NamedTuple):
    inputs: tuple[Sharding, ...]
    outputs: tuple[Sharding | None, ...]  # None leaves the choice to XLA
    everywhere: Sharding


@functools.lru_cache(maxsize=2048)
def compile_program(
    program: Program, layout: Layout, donated: int = 0, shardings: Shardings | None = None
) -> Executable:
    """The first `donated` arguments give their memory to the first `donated` outputs."""
    devices = shardings.everywhere.device_set if shardings else {implied_device().jax_device}
    platform = next(iter(devices)).platform

    def stretch(*arguments: Any) -> list[Any]:
        inputs: list[Any] = [None] * program.arity
        for entry, argument in zip(layout, arguments, strict=True):
            if isinstance(entry, int):
                inputs[entry] = argument
            else:
                offset = hidden if platform == "cpu" and len(entry) >= MANY else int
                for position, value in enumerate(entry):
                    inputs[value] = jax.lax.dynamic_index_in_dim(
                        argument, offset(position), keepdims=False, allow_negative_indices=False
                    )
        return lower(program, platform)(inputs)

    options = _CPU_OPTIONS if platform == "cpu" else {}
    placing: dict[str, Any] = {}
    if shardings:
        placing = {"in_shardings": shardings.inputs, "out_shardings": list(shardings.outputs)}

    def lowered() -> Lowered:
        jitted = jax.jit(stretch, donate_argnums=range(donated), **placing)
        return jitted.lower(*[_abstract(program, entry) for entry in layout])

    with jax.enable_x64(True), releasing_memory(len(program.nodes) >= _LONG):
        if devices == {jax.devices()[0]}:  # an entry on disk names no device
            source, counts = (
                (program, layout, donated, bool(shardings)),
                (len(layout), len(program.outputs)),
            )
            compiled = compile_or_load(source, lowered, counts, options)
        else:
            COMPILES.increment()
            compiled = lowered().compile(options)
    if platform == "cpu":
        _check_memory(compiled)
    return compiled


def _abstract(program: Program, entry: int | tuple[int, ...]) -> jax.ShapeDtypeStruct:
    if isinstance(entry, int):
        return jax.ShapeDtypeStruct(program.specs[entry].shape, program.specs[entry].dtype)
    return jax.ShapeDtypeStruct((len(entry),), program.specs[entry[0]].dtype)


def _check_memory(compiled: Any) -> None:
    """XLA would find out only after it has taken the variables' buffers, and they would be lost."""
    usage = compiled.memory_analysis()
    needed = usage.temp_size_in_bytes + usage.output_size_in_bytes - usage.alias_size_in_bytes
    if hasattr(os, "sysconf") and needed > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"):
        raise OutOfMemoryError(f"the queued ops need {needed / 2**30:,.0f} GiB of memory at once")


@functools.lru_cache(maxsize=4096)
@uninterrupted
def _compile_op(
    op: Op, specs: tuple[TensorSpec, ...], attrs: Attrs, on: Sharding | None
) -> Executable:
    program = Program.of_op(op, specs, attrs)
    shardings = on and Shardings((on,) * len(specs), (on,) * len(program.outputs), on)
    return compile_program(program, tuple(range(len(specs))), 0, shardings)


def _has_many_offsets(x: TensorSpec, y: TensorSpec) -> bool:
    """Then they are arguments, or each row of a sequence would have a compile of its own."""
    return 0 < 8 * min(x.size, y.size) < max(x.size, y.size) < 2**31


def run_op_by_op(program: Program, on: Sharding | None, *buffers: Any) -> Sequence[Any]:
    """Run from one small executable for each op: slower, but nothing new to compile."""
    specs = program.specs
    nodes = iter(program.nodes)

    def launch(op: Op, arrays: list[Any], attrs: Attrs) -> Sequence[Any]:
        node = next(nodes)
        inputs = tuple([specs[i] for i in node.inputs])
        if op in _MOVING and _has_many_offsets(inputs[0], specs[node.outputs[0]]):
            arrays += map(np.int32, attrs[0])
            op, inputs, attrs = _MOVING[op], inputs + (_OFFSET,) * len(attrs[0]), attrs[1:]
        return _compile_op(op, inputs, attrs, on)(*arrays)

    LAUNCHES.increment(by=len(program.nodes) - 1)  # the caller counts one
    arrays = [
        buffer if hasattr(buffer, "dtype") else np.array(buffer, spec.dtype)
        for buffer, spec in zip(buffers, specs, strict=False)
    ]
    return program.interpret(launch, arrays)
