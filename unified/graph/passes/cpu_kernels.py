"""Other kernels for the ops that XLA does slowly, or wrongly, on a CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.dtypes import FLOAT, promote
from unified.core.op import Op
from unified.core.program import Node, Program
from unified.graph.passes.rewriter import Rewriter, rewrite
from unified.ops.convolution import CONV, CONV_TO_INPUT, CONV_TO_WEIGHT, with_transposes
from unified.ops.reductions import MAX, MIN
from unified.ops.windows import Window


def _conv_by_columns(x: Any, w: Any, *, window: Window, groups: int) -> Any:
    """One matrix product with the windows' contents: 2.8 times faster for one input channel."""
    dtype = promote(x.dtype, w.dtype)
    taps = window.taps(jnp.moveaxis(x.astype(dtype), -1, 0), first_axis=2)
    columns = jnp.concatenate(taps)
    rows = w.astype(dtype).transpose(*range(2, w.ndim), 1, 0).reshape(len(columns), len(w))
    axes = ((0,), (0,)), ((), ())
    product = jax.lax.dot_general(
        columns.reshape(len(columns), -1), rows, axes, precision="highest"
    )
    return product.reshape(*columns.shape[1:], len(w))


def _keeping_nan(op: Op) -> Op:
    """YNNPACK's maximum and minimum skip NaN in jax 0.10."""

    def kernel(x: Any, *, axes: tuple[int, ...], keepdims: bool) -> Any:
        has_nan = jnp.isnan(jnp.abs(x).sum(axes, keepdims=keepdims))
        return jnp.where(has_nan, jnp.nan, op.kernel(x, axes=axes, keepdims=keepdims))

    return Op(op.name, kernel, internal=True)


def _few_channels(new: Rewriter, node: Node, inputs: list[int]) -> bool:
    attrs = node.op.named(node.attrs)
    shape = attrs.get("shape") or new.shape(inputs[0])
    return bool(
        attrs["groups"] == 1
        and 0 < shape[-1] <= 3
        and all(shape)
        and max(attrs["window"].size) <= 11
    )


def _is_float(new: Rewriter, node: Node, inputs: list[int]) -> bool:
    return new.specs[inputs[0]].kind == FLOAT


_BY_COLUMNS = with_transposes("conv_by_columns", _conv_by_columns, internal=True)
_ALTERNATIVES: dict[Op, list[tuple[Callable[[Rewriter, Node, list[int]], bool], Op]]] = {
    CONV: [(_few_channels, _BY_COLUMNS[0])],
    CONV_TO_INPUT: [(_few_channels, _BY_COLUMNS[1])],
    CONV_TO_WEIGHT: [(_few_channels, _BY_COLUMNS[2])],
    MAX: [(_is_float, _keeping_nan(MAX))],
    MIN: [(_is_float, _keeping_nan(MIN))],
}


def use_cpu_kernels(program: Program) -> Program:
    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        for applies, op in _ALTERNATIVES.get(node.op, ()):
            if applies(new, node, inputs):
                return new.emit(op, inputs, node.attrs)
        return None

    return rewrite(program, rule)
