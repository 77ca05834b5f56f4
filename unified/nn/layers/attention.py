"""Multi-head attention."""

import math

from unified.core.convert import TensorLike
from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.nn import init
from unified.nn.functional.attention import multi_head_attention
from unified.nn.functional.checks import check_probability
from unified.nn.layers.linear import Linear
from unified.nn.module import Module
from unified.nn.parameters import Parameter
from unified.random import default_generator


def _xavier(rows: int, columns: int) -> Parameter:
    return init.within(math.sqrt(6 / (rows + columns)), (rows, columns))


class MultiheadAttention(Module):
    """Attention over (steps, batch, features), or (batch, steps, features) with `batch_first`."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
    ) -> None:
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ArgumentError(f"{num_heads} heads do not divide an embed_dim of {embed_dim}")
        check_probability("dropout", dropout)
        self.embed_dim, self.num_heads, self.dropout = embed_dim, num_heads, dropout
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.add_zero_attn, self.batch_first = add_zero_attn, batch_first
        joined = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = _xavier(3 * embed_dim, embed_dim) if joined else None
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            None if joined else _xavier(embed_dim, width)
            for width in (embed_dim, self.kdim, self.vdim)
        )
        self.in_proj_bias = init.filled(3 * embed_dim, 0) if bias else None
        self.bias_k = self.bias_v = None
        if add_bias_kv:
            draws = default_generator.numpy().normal(0, embed_dim**-0.5, (2, 1, 1, embed_dim))
            self.bias_k, self.bias_v = map(init.parameter, draws)
        self.out_proj = Linear(embed_dim, embed_dim, bias=False)
        self.out_proj.bias = init.filled(embed_dim, 0) if bias else None

    def forward(
        self,
        query: TensorLike,
        key: TensorLike,
        value: TensorLike,
        key_padding_mask: TensorLike = None,
        need_weights: bool = True,
        attn_mask: TensorLike = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output and the attention weights.

        A bool mask is true where a query may not look; a float mask is added to the scores.
        `is_causal` makes the causal mask if `attn_mask` is not given.
        """
        heads, weights = multi_head_attention(
            query,
            key,
            value,
            in_proj_weight=self.in_proj_weight,
            q_proj_weight=self.q_proj_weight,
            k_proj_weight=self.k_proj_weight,
            v_proj_weight=self.v_proj_weight,
            in_proj_bias=self.in_proj_bias,
            bias_k=self.bias_k,
            bias_v=self.bias_v,
            key_padding_mask=key_padding_mask,
            attn_mask=attn_mask,
            num_heads=self.num_heads,
            add_zero_attn=self.add_zero_attn,
            dropout_p=self.dropout if self.training else 0.0,
            batch_first=self.batch_first,
            is_causal=bool(is_causal),
            need_weights=need_weights,
            average_attn_weights=average_attn_weights,
        )
        return self.out_proj(heads), weights
