"""Scaled dot-product attention, alone and with the projections of several heads."""

import itertools
import math
from collections.abc import Sequence

from unified.core.convert import TensorLike
from unified.core.dtypes import BOOL, FLOAT
from unified.core.errors import DTypeError
from unified.core.tensor import Tensor
from unified.nn.functional.checks import broadcasts_to, cast_for, check_shapes, misfit
from unified.nn.functional.declare import layer_function
from unified.nn.functional.dense import linear
from unified.nn.functional.noise import dropout
from unified.ops.activations import SOFTMAX
from unified.ops.arranging import pad, repeat
from unified.ops.creation import arange, zeros
from unified.ops.logic import where
from unified.ops.shape import broadcast_to, concat
from unified.ops.slicing import split

_NAME, _HEADS = "scaled_dot_product_attention", "multi_head_attention"
_BLOCK = 96  # queries; fewer make products too small to be efficient


@layer_function
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(query @ key.mT * scale + mask) @ value: (..., L, E), (..., S, E), (..., S, V).

    A bool mask is true where a query may look; a float mask is added. A query that may look
    nowhere gives zeros. With `enable_gqa`, each head (axis -3) of the keys serves several queries'.
    """
    if min(query.ndim, key.ndim) < 2 or query.shape[-1] != key.shape[-1]:
        raise misfit(_NAME, query, key, why="their widths must agree")
    if key.shape[-2:-1] != value.shape[-2:-1]:
        raise misfit(_NAME, key, value, why="there must be one value for each key")
    if enable_gqa:
        key, value = (_for_each_head(x, query) for x in (key, value))
    masks, query = [] if attn_mask is None else [attn_mask], cast_for(_NAME, query)
    is_long = type(length := query.shape[-2]) is int and length == key.shape[-2] >= 2 * _BLOCK
    if is_causal and is_long and not masks and not dropout_p:
        return _causal_in_blocks(query, key, value, scale)
    return dropout(_weights(query, key, masks, is_causal, scale), dropout_p) @ value


def _causal_in_blocks(query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
    """A block of queries leaves out the keys after it, which saves over a third of the work."""
    length, blocks = query.shape[-2], []
    count = min(length // _BLOCK, 4)
    for start, end in itertools.pairwise([length * i // count for i in range(count + 1)]):
        scores = _scores(query[..., start:end, :], key[..., :end, :], scale)
        scores = where(arange(end)[start:, None] >= arange(end), scores, -math.inf)
        blocks.append(SOFTMAX(scores, axis=scores.ndim - 1, masked=False) @ value[..., :end, :])
    return concat(blocks, -2)


def _scores(query: Tensor, key: Tensor, scale: float | None) -> Tensor:
    return (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.mT


def _for_each_head(x: Tensor, query: Tensor) -> Tensor:
    if min(x.ndim, query.ndim) < 3 or query.shape[-3] % x.shape[-3]:
        raise misfit(_NAME, query, x, why="the query's heads (axis -3) must be a multiple")
    return repeat(x, query.shape[-3] // x.shape[-3], -3)


def _weights(
    query: Tensor, key: Tensor, masks: Sequence[Tensor], is_causal: bool, scale: float | None
) -> Tensor:
    scores = _scores(query, key, scale)
    for mask in masks:
        if mask.spec.kind not in (BOOL, FLOAT):
            raise misfit(_NAME, mask, why="a mask is bool or floating-point", kind=DTypeError)
        if not broadcasts_to(mask.shape, scores.shape):
            raise misfit(_NAME, query, mask, why=f"the mask must broadcast to {scores.shape}")
        is_bool = mask.spec.kind == BOOL
        scores = where(mask, scores, -math.inf) if is_bool else scores + mask.astype(scores.dtype)
    if is_causal:
        scores = where(_causal(query, key), scores, -math.inf)
    return SOFTMAX(scores, axis=scores.ndim - 1, masked=bool(masks))


def _causal(query: Tensor, key: Tensor) -> Tensor:
    length = query.shape[-2]
    if length != key.shape[-2]:
        why = f"is_causal is ambiguous for {length} queries and {key.shape[-2]} keys; pass a mask"
        raise misfit(_NAME, query, key, why=why)
    return arange(length)[:, None] >= arange(length)


def multi_head_attention(
    query: TensorLike, key: TensorLike, value: TensorLike, **rest: TensorLike
) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` computes. Self-attention takes one projection, not three."""
    if query is key is value:
        key = value = None
    return _multi_head_attention(query, key, value, **rest)


@layer_function
def _multi_head_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    *,
    in_proj_weight: Tensor | None,
    q_proj_weight: Tensor | None,
    k_proj_weight: Tensor | None,
    v_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    key_padding_mask: Tensor | None,
    attn_mask: Tensor | None,
    num_heads: int,
    add_zero_attn: bool,
    dropout_p: float,
    batch_first: bool,
    is_causal: bool,
    need_weights: bool,
    average_attn_weights: bool,
) -> tuple[Tensor, Tensor | None]:
    """The heads' outputs side by side, before the last projection, and their weights."""
    given = [query if x is None else x for x in (query, key, value)]
    separate = [q_proj_weight, k_proj_weight, v_proj_weight]
    matrices = [w for w in separate if w is not None] or split(in_proj_weight, 3)
    if query.ndim not in (2, 3) or any(x.ndim != query.ndim for x in given):
        raise misfit(_HEADS, *given, why="each needs three axes, or two without a batch")
    q, k, v = (x[None] if x.ndim == 2 else x if batch_first else x.swapaxes(0, 1) for x in given)
    widths = [w.shape[1] for w in matrices]
    if (
        [x.shape[2] for x in (q, k, v)] != widths
        or q.shape[0] != k.shape[0]
        or k.shape[:2] != v.shape[:2]
    ):
        why = f"it needs widths {widths}, one batch size, and one value for each key"
        raise misfit(_HEADS, *given, why=why)
    if key is None and in_proj_weight is not None:
        q, k, v = split(linear(q, in_proj_weight, in_proj_bias), 3, -1)
    else:
        biases = [None] * 3 if in_proj_bias is None else split(in_proj_bias, 3)
        q, k, v = map(linear, (q, k, v), matrices, biases)

    masks = _allowed(query, q, k, key_padding_mask, attn_mask, num_heads)
    if is_causal and attn_mask is None:
        masks.append(_causal(q, k))
    batch, length, width = q.shape
    extras = [(bias_k, bias_v)] * (bias_k is not None) + [(zeros(1, k.dtype),) * 2] * add_zero_attn
    for extra in extras:  # one more key, which every query may look at
        k, v = (
            concat([x, broadcast_to(y, (batch, 1, width))], 1)
            for x, y in zip((k, v), extra, strict=True)
        )
        masks = [
            pad(m, [(0, 0)] * (m.ndim - 1) + [(0, 1)], constant_values=int(m.spec.kind == BOOL))
            for m in masks
        ]

    q, k, v = (
        x.reshape(*x.shape[:2], num_heads, width // num_heads).swapaxes(1, 2) for x in (q, k, v)
    )
    weights = dropout(_weights(q, k, masks, False, None), dropout_p)
    y = (weights @ v).swapaxes(1, 2).reshape(batch, length, width)
    weights = weights.mean(1) if average_attn_weights else weights
    if query.ndim == 2:
        y, weights = y[0], weights[0]
    elif not batch_first:
        y = y.swapaxes(0, 1)
    return y, weights if need_weights else None


def _allowed(
    query: Tensor, q: Tensor, k: Tensor, padding: Tensor | None, mask: Tensor | None, heads: int
) -> list[Tensor]:
    """The layer's masks, true where a query may not look, as those that `_weights` takes."""
    (batch, length, _), keys, masks = q.shape, k.shape[1], []
    if padding is not None:
        check_shapes(_HEADS, query, (batch, keys)[3 - query.ndim :], key_padding_mask=padding)
        masks.append(padding.reshape(batch, 1, 1, keys))
    if mask is not None:
        shapes = (length, keys), (batch * heads, length, keys)
        if mask.shape not in shapes:
            raise misfit(_HEADS, query, mask, why=f"attn_mask must have a shape among {shapes}")
        masks.append(mask if mask.ndim == 2 else mask.reshape(batch, heads, length, keys))
    return [~mask if mask.spec.kind == BOOL else mask for mask in masks]
