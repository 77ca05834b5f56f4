"""Linear maps and embeddings."""

from string import ascii_letters

from unified.core.convert import TensorLike, as_tensor
from unified.core.dtypes import FLOAT
from unified.core.errors import DTypeError, ShapeError
from unified.core.tensor import Tensor
from unified.nn.functional.checks import check_shapes
from unified.ops.checks import check_indices
from unified.ops.contraction import CONTRACT
from unified.ops.creation import astype
from unified.ops.elementwise import stop_gradient
from unified.ops.indexing import GATHER
from unified.ops.logic import where
from unified.tracing.composite import composite


def cast_for(name: str, x: Tensor, weight: Tensor | None) -> Tensor:
    """A layer's floating-point input in the dtype of its weights."""
    if x.spec.kind < FLOAT:
        against = "" if weight is None else f" and {weight.spec}"
        raise DTypeError(f"{name} cannot take {x.spec}{against}: cast the input to a float dtype")
    return x if weight is None or x.spec.kind > weight.spec.kind else astype(x, weight.dtype)


def linear(input: TensorLike, weight: TensorLike, bias: TensorLike = None) -> Tensor:
    """`input @ weight.T + bias`: (..., in) with (out, in) gives (..., out)."""
    return _linear(input, weight, bias)


@composite
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[1:]:
        raise ShapeError(
            f"linear cannot take {x.spec} and {weight.spec}: the input's last size must be the "
            "second of the weight's two"
        )
    check_shapes("linear", weight, weight.shape[:1], bias=bias)
    batch = ascii_letters[2 : x.ndim + 1]
    y = CONTRACT(cast_for("linear", x, weight), weight, labels=(batch + "a", "ba", batch + "b"))
    return y if bias is None else y + bias


def embedding(input: TensorLike, weight: TensorLike, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` at the indices in `input`. The row `padding_idx` gets no gradient."""
    indices, weight = as_tensor(input), as_tensor(weight)
    if weight.ndim != 2:
        raise ShapeError(f"embedding needs a weight with two axes, got {weight.spec}")
    check_indices(indices, 0, weight.shape[0], "embedding index")
    rows = GATHER(weight, indices)
    if padding_idx is None:
        return rows
    return where(indices[..., None] == padding_idx % weight.shape[0], stop_gradient(rows), rows)
