"""Convolution with channels last, and its two transposes. Weights are (out, in / groups, *size)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax

from unified.core.dtypes import COMPLEX, FLOAT, promote
from unified.core.op import Family, Op
from unified.core.spec import Shape
from unified.ops.mixed import Product
from unified.ops.windows import Window


def outputs_last(w: Any) -> Any:
    """The weights as (*size, in / groups, out)."""
    return w.transpose(*range(2, w.ndim), 1, 0)


def _conv(x: Any, w: Any, *, window: Window, groups: int) -> Any:
    window.positions(x.shape[1:-1])
    spatial, dtype = "XYZ"[: x.ndim - 2], promote(x.dtype, w.dtype)
    return jax.lax.conv_general_dilated(
        x.astype(dtype),
        outputs_last(w.astype(dtype)),
        window.stride,
        window.padding,
        rhs_dilation=window.dilation,
        dimension_numbers=(f"N{spatial}C", f"{spatial}IO", f"N{spatial}C"),
        feature_group_count=groups,
        precision="highest",
    )


def with_transposes(
    name: str, conv: Callable[..., Any], internal: bool = False
) -> tuple[Op, Op, Op]:
    """The op for a convolution kernel, and those that take its output back to each operand."""

    def transposed(linear: Callable[[Any], Any], shape: Shape, y: Any, other: Any) -> Any:
        dtype = promote(y.dtype, other.dtype)
        return jax.linear_transpose(linear, jax.ShapeDtypeStruct(shape, dtype))(y.astype(dtype))[0]

    def to_input(y: Any, w: Any, *, window: Window, groups: int, shape: Shape) -> Any:
        return transposed(lambda x: conv(x, w, window=window, groups=groups), shape, y, w)

    def to_weight(x: Any, y: Any, *, window: Window, groups: int) -> Any:
        shape = (y.shape[-1], x.shape[-1] // groups, *window.size)
        return transposed(lambda w: conv(x, w, window=window, groups=groups), shape, y, x)

    op = partial(Product, family=Family.MULTILINEAR, kinds=(FLOAT, COMPLEX), internal=internal)
    return op(name, conv), op(f"{name}_to_input", to_input), op(f"{name}_to_weight", to_weight)


CONV, CONV_TO_INPUT, CONV_TO_WEIGHT = with_transposes("conv", _conv)
