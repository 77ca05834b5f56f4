"""Transformer layers, and stacks of them. Masks mean what they do in `MultiheadAttention`."""

import copy
import math
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import numpy as np

from unified.core.convert import TensorLike, as_tensor
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.nn import init
from unified.nn.functional.activations import gelu, relu
from unified.nn.functional.checks import check_choice
from unified.nn.layers.attention import MultiheadAttention
from unified.nn.layers.containers import ModuleList
from unified.nn.layers.linear import Linear
from unified.nn.layers.normalization import LayerNorm
from unified.nn.layers.stateless import Dropout
from unified.nn.module import Module
from unified.ops.creation import asarray

Step: TypeAlias = Callable[[Tensor], Tensor]
Mask: TypeAlias = TensorLike

_ACTIVATIONS: dict[str, Step] = {"relu": relu, "gelu": gelu}


class _Layer(Module):
    _decodes: ClassVar[bool]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Step = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        self.self_attn = MultiheadAttention(d_model, nhead, dropout, bias, batch_first=batch_first)
        if self._decodes:
            self.multihead_attn = MultiheadAttention(
                d_model, nhead, dropout, bias, batch_first=batch_first
            )
        self.linear1 = Linear(d_model, dim_feedforward, bias)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias)
        self.norm_first = norm_first
        for block in range(1, 3 + self._decodes):
            self.add_module(f"norm{block}", LayerNorm(d_model, layer_norm_eps, bias=bias))
            self.add_module(f"dropout{block}", Dropout(dropout))
        if isinstance(activation, str):
            check_choice("activation", activation, *_ACTIVATIONS)
        self.activation = _ACTIVATIONS[activation] if isinstance(activation, str) else activation

    def _residual(self, input: TensorLike, *attentions: Step) -> Tensor:
        """Each attention and then the feed-forward block, each added to its input."""
        x = as_tensor(input)
        for number, block in enumerate((*attentions, self._feed_forward), 1):
            norm, dropout = getattr(self, f"norm{number}"), getattr(self, f"dropout{number}")
            x = x + dropout(block(norm(x))) if self.norm_first else norm(x + dropout(block(x)))
        return x

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


def _attending(layer: Module, memory: TensorLike, mask: Mask, padding: Mask, causal: bool) -> Step:
    """Attention to `memory`, or to the input itself if that is None."""

    def attend(x: Tensor) -> Tensor:
        source = x if memory is None else memory
        return layer(x, source, source, padding, False, mask, is_causal=causal)[0]

    return attend


class TransformerEncoderLayer(_Layer):
    """Attention to its own input, then a feed-forward block."""

    _decodes = False

    def forward(
        self,
        src: TensorLike,
        src_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        is_causal: bool = False,
    ) -> Tensor:
        own = _attending(self.self_attn, None, src_mask, src_key_padding_mask, is_causal)
        return self._residual(src, own)


class TransformerDecoderLayer(_Layer):
    """Attention to its own input, then to `memory`, then a feed-forward block."""

    _decodes = True

    def forward(
        self,
        tgt: TensorLike,
        memory: TensorLike,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        own = _attending(self.self_attn, None, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        masks = memory_mask, memory_key_padding_mask, memory_is_causal
        return self._residual(tgt, own, _attending(self.multihead_attn, as_tensor(memory), *masks))


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def _through(self, x: TensorLike, *args: Any, **kwargs: Any) -> Tensor:
        for layer in self.layers:
            x = layer(x, *args, **kwargs)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """Copies of a layer, which all start from its weights, and then `norm`."""

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        """The last two are accepted for PyTorch's sake, and change nothing."""
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: TensorLike,
        mask: Mask = None,
        src_key_padding_mask: Mask = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        return self._through(
            src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=is_causal
        )


class TransformerDecoder(_Stack):
    """Copies of a layer, which all start from its weights, and then `norm`."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(self, tgt: TensorLike, memory: TensorLike, *masks: Any, **named: Any) -> Tensor:
        """It takes the arguments of `TransformerDecoderLayer`."""
        return self._through(tgt, memory, *masks, **named)


class Transformer(Module):
    """An encoder and a decoder."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Step = "relu",
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        def stack(kind: Callable[..., Module], layer: type[_Layer], count: int) -> Module:
            sizes = d_model, nhead, dim_feedforward
            first = layer(
                *sizes, dropout, activation, layer_norm_eps, batch_first, norm_first, bias
            )
            return kind(first, count, LayerNorm(d_model, layer_norm_eps, bias=bias))

        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        self.encoder = custom_encoder or stack(
            TransformerEncoder, TransformerEncoderLayer, num_encoder_layers
        )
        self.decoder = custom_decoder or stack(
            TransformerDecoder, TransformerDecoderLayer, num_decoder_layers
        )
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: TensorLike,
        tgt: TensorLike,
        src_mask: Mask = None,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        memory = self.encoder(src, src_mask, src_key_padding_mask, src_is_causal)
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        return self.decoder(tgt, memory, *masks, tgt_is_causal, memory_is_causal)

    @staticmethod
    def generate_square_subsequent_mask(sz: int, *, dtype: Any = None) -> Tensor:
        """A float mask that keeps each step from looking at later ones."""
        mask = np.triu(np.full((sz, sz), -math.inf), 1)
        return asarray(mask, current.float_dtype if dtype is None else dtype)
