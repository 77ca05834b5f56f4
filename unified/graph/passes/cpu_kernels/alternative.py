"""An entry in the table of CPU kernels. The first one that applies to an op is taken."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from unified.core.dtypes import float32
from unified.core.op import Op
from unified.core.spec import Shape, TensorSpec

LARGE = 1 << 14  # with fewer elements, a longer kernel does not repay its time to compile
_CORES = min(os.cpu_count() or 1, 4)  # each part is compiled separately


class Use(NamedTuple):
    """One place where a program runs an op."""

    inputs: list[TensorSpec]
    attrs: dict[str, Any]
    needed: set[str]  # the outputs that something reads


class Alternative(NamedTuple):
    op: Op
    applies: Callable[[Use], bool]
    replacement: Op


def alternative(op: Op, applies: Callable[[Use], bool], kernel: Callable[..., Any]) -> Alternative:
    """`kernel` takes and gives what the op's own does."""
    replacement = Op(f"cpu_{op}", kernel, op.family, op.outputs, internal=True)
    return Alternative(op, applies, replacement)


def across_cores(function: Callable[[Any], Any], x: Any, axis: int) -> Any:
    """`function` on parts of `x`, cut across an axis other than this; XLA runs them at once."""
    others = [i for i in range(x.ndim) if i != axis and x.shape[i] >= _CORES]
    if x.size < LARGE or not others or _CORES == 1:
        return function(x)
    results = [function(part) for part in jnp.array_split(x, _CORES, others[0])]
    return jax.tree.map(lambda *parts: jnp.concatenate(parts, others[0]), *results)


def image_shape(use: Use) -> Shape:
    """Of a convolution's input, for the op itself or either of its transposes."""
    return use.attrs.get("shape", use.inputs[0].shape)


def is_large(use: Use) -> bool:
    return any(x.size >= LARGE for x in use.inputs)


def is_large_float32(use: Use) -> bool:
    return is_large(use) and all(x.dtype == float32 for x in use.inputs)
