"""Matrix products, all of which are one op."""

import functools
import math
from string import ascii_letters
from typing import Any

import jax

from unified.core.convert import TensorLike, as_tensor
from unified.core.dtypes import bfloat16, float32, promote
from unified.core.errors import ShapeError
from unified.core.op import Family
from unified.core.spec import Shape, TensorSpec
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.ops.mixed import Product
from unified.ops.shape import broadcast_shapes, reshape

Labels = tuple[str, str, str]


def _contract(x: Any, y: Any, *, labels: Labels) -> Any:
    """An einsum of two operands. Each label is in two or three of (x, y, out), once in each."""
    x_labels, y_labels, out = labels
    sizes = dict(zip(x_labels + y_labels, x.shape + y.shape, strict=True))
    batch = [label for label in out if label in x_labels and label in y_labels]
    free = [label for label in out if label not in batch]
    if free and free[0] in y_labels and not set(free) <= set(y_labels):
        return _contract(y, x, labels=(y_labels, x_labels, out))  # spares a transpose of the result
    inner = [label for label in x_labels if label not in out]
    dtype = promote(x.dtype, y.dtype)

    def as_matrices(operand: Any, own: str) -> tuple[Any, int, list[str]]:
        """XLA's fast path on a CPU needs exactly one free axis and one inner axis."""
        outer = [label for label in own if label in free]
        inner_first = bool(outer and inner) and own.index(inner[0]) < own.index(outer[0])
        groups = [inner, outer] if inner_first else [outer, inner]
        operand = operand.transpose([own.index(label) for label in batch + groups[0] + groups[1]])
        shape = [*map(sizes.get, batch), *(math.prod(sizes[a] for a in group) for group in groups)]
        return operand.astype(dtype).reshape(shape), len(batch) + (not inner_first), outer

    (x, x_axis, rows), (y, y_axis, columns) = as_matrices(x, x_labels), as_matrices(y, y_labels)
    axes = ((x_axis,), (y_axis,)), (range(len(batch)),) * 2
    wide = float32 if dtype == bfloat16 else None  # a CPU has a fast kernel only for this result
    # Without "highest", float32 means TF32 on a GPU and bfloat16 on a TPU.
    product = jax.lax.dot_general(x, y, axes, "highest", wide).astype(dtype)
    order = batch + rows + columns
    return product.reshape([sizes[label] for label in order]).transpose([*map(order.index, out)])


CONTRACT = Product("matmul", _contract, Family.MULTILINEAR)


def matmul(x: TensorLike, y: TensorLike, /) -> Tensor:
    """The matrix product, with NumPy's rules for vectors and for stacks of matrices."""
    if type(x) is not Tensor or type(y) is not Tensor:
        x, y = as_tensor(x), as_tensor(y)
    attrs, shapes = _plan_matmul(x.spec, y.spec)
    if shapes:
        x, y = reshape(x, shapes[0]), reshape(y, shapes[1])
    if current.autocast is not None:
        return CONTRACT(x, y, labels=attrs[0])
    return current.context.execute(CONTRACT, (x, y), attrs)[0]


@functools.lru_cache(maxsize=4096)
def _plan_matmul(x: TensorSpec, y: TensorSpec) -> tuple[tuple[Labels], tuple[Shape, Shape] | None]:
    """The labels, and the operands' shapes without their broadcast axes, if they have any."""
    if not x.shape or not y.shape:
        raise ShapeError(f"matmul cannot take {x} and {y}: a scalar has no axis; use *")
    if x.shape[-1] != y.shape[-2:][0]:
        raise ShapeError(
            f"matmul cannot take {x} and {y}: "
            f"the inner sizes {x.shape[-1]} and {y.shape[-2:][0]} differ"
        )
    try:
        batch = broadcast_shapes(x.shape[:-2], y.shape[:-2])
    except ValueError:
        raise ShapeError(f"matmul cannot take {x} and {y}: the stacks do not broadcast") from None
    stack = ascii_letters[3 : 3 + len(batch)]

    def operand(shape: Shape, matrix: str) -> tuple[str, Shape]:
        axes = zip(stack[::-1], batch[::-1], shape[-3::-1], strict=False)
        kept = [(label, size) for label, size, own in axes if own == size][::-1]
        labels = "".join(label for label, _ in kept) + matrix
        return labels, (*(size for _, size in kept), *shape[-2:])

    rows, columns = "a" * (len(x.shape) > 1), "c" * (len(y.shape) > 1)
    x_labels, x_shape = operand(x.shape, rows + "b")
    y_labels, y_shape = operand(y.shape, "b" + columns)
    shapes = None if (x_shape, y_shape) == (x.shape, y.shape) else (x_shape, y_shape)
    return ((x_labels, y_labels, stack + rows + columns),), shapes
