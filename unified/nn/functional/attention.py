"""Scaled dot-product attention."""

import math

from unified.core.convert import TensorLike, as_tensor
from unified.core.dtypes import BOOL, FLOAT
from unified.core.errors import DTypeError, ShapeError
from unified.core.tensor import Tensor
from unified.nn.functional.activations import dropout
from unified.nn.functional.checks import broadcasts_to, misfit
from unified.ops.activations import SOFTMAX
from unified.ops.contraction import matmul
from unified.ops.creation import arange
from unified.ops.logic import where
from unified.tracing.composite import composite

_NAME = "scaled_dot_product_attention"


def scaled_dot_product_attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    attn_mask: TensorLike = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """softmax(query @ key.mT * scale + mask) @ value: (..., L, E), (..., S, E), (..., S, V).

    A bool mask is true where a query may look; a float mask is added. A query that may look
    nowhere gives zeros.
    """
    key, value = as_tensor(key), as_tensor(value)
    if key.shape[-2:-1] != value.shape[-2:-1]:
        raise misfit(_NAME, key, value, why="there must be one value for each key")
    weights = attention_weights(query, key, attn_mask, is_causal=is_causal, scale=scale)
    return matmul(dropout(weights, dropout_p), value)


@composite
def attention_weights(
    query: Tensor, key: Tensor, mask: Tensor | None, *, is_causal: bool, scale: float | None
) -> Tensor:
    if min(query.ndim, key.ndim) < 2 or query.shape[-1] != key.shape[-1]:
        raise misfit(_NAME, query, key, why="their widths must agree")
    scores = (query @ key.mT) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        if mask.spec.kind not in (BOOL, FLOAT):
            raise misfit(_NAME, mask, why="a mask is bool or floating-point", kind=DTypeError)
        if not broadcasts_to(mask.shape, scores.shape):
            raise misfit(_NAME, query, mask, why=f"the mask must broadcast to {scores.shape}")
        scores = (
            where(mask, scores, -math.inf)
            if mask.spec.kind == BOOL
            else scores + mask.astype(scores.dtype)
        )
    if is_causal:
        length = query.shape[-2]
        if length != key.shape[-2]:
            raise ShapeError(
                f"is_causal is ambiguous for {length} queries and {key.shape[-2]} keys; "
                "pass attn_mask"
            )
        scores = where(arange(length)[:, None] >= arange(length), scores, -math.inf)
    return SOFTMAX(scores, axis=scores.ndim - 1, masked=mask is not None)
