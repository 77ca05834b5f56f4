"""Linear maps and embeddings."""

from string import ascii_letters

from unified.core.convert import TensorLike, as_tensor
from unified.core.dtypes import int64
from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.nn.functional.checks import cast_for, check_shapes, misfit
from unified.nn.functional.declare import layer_function
from unified.ops.checks import check_indices
from unified.ops.contraction import CONTRACT
from unified.ops.elementwise import stop_gradient
from unified.ops.indexing import GATHER
from unified.ops.logic import where
from unified.tracing.composite import composite


def linear(input: TensorLike, weight: TensorLike, bias: TensorLike = None) -> Tensor:
    """`input @ weight.T + bias`: (..., in) with (out, in) gives (..., out)."""
    return _linear(input, weight, bias)  # called too often to pay for `layer_function`


@composite
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[1:]:
        why = "the input's last size must be the second of the weight's two"
        if weight.ndim == 2 and x.ndim:
            why += f"; reshape the input, or use nn.Linear({x.shape[-1]}, {weight.shape[0]})"
        raise misfit("linear", x, weight, why=why)
    check_shapes("linear", weight, weight.shape[:1], bias=bias)
    batch = ascii_letters[2 : x.ndim + 1]
    y = CONTRACT(cast_for("linear", x, weight), weight, labels=(batch + "a", "ba", batch + "b"))
    return y if bias is None else y + bias


@layer_function
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each k; the weight is (out, in1, in2)."""
    widths = input1.shape[-1:] + input2.shape[-1:]
    if weight.ndim != 3 or widths != weight.shape[1:] or input1.shape[:-1] != input2.shape[:-1]:
        why = "it needs (..., in1), (..., in2) and (out, in1, in2)"
        raise misfit("bilinear", input1, input2, weight, why=why)
    check_shapes("bilinear", weight, weight.shape[:1], bias=bias)
    x1, x2 = (cast_for("bilinear", x, weight) for x in (input1, input2))
    batch = ascii_letters[3 : x1.ndim + 2]
    halfway = CONTRACT(x1, weight, labels=(batch + "a", "cab", batch + "cb"))
    y = (halfway * x2[..., None, :]).sum(-1)
    return y if bias is None else y + bias


def padding_row(padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:
        raise ArgumentError(f"padding_idx {padding_idx} is not one of {rows} rows")
    return padding_idx % rows


def embedding(input: TensorLike, weight: TensorLike, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` at the indices in `input`. The row `padding_idx` gets no gradient."""
    indices, weight = as_tensor(input), as_tensor(weight)
    if weight.ndim != 2:
        raise misfit("embedding", indices, weight, why="the weight must have two axes")
    check_indices(indices, 0, weight.shape[0], "embedding index")
    rows = GATHER(weight, indices)
    if padding_idx is None:
        return rows
    is_padding = indices.astype(int64)[..., None] == padding_row(padding_idx, weight.shape[0])
    return where(is_padding, stop_gradient(rows), rows)
