"""Linear and embedding layers, and the activation that has a weight."""

import math
from typing import Self

from unified.core.convert import TensorLike
from unified.core.errors import ShapeError
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.nn import init
from unified.nn.functional.activations import prelu
from unified.nn.functional.dense import bilinear, embedding, linear, padding_row
from unified.nn.init import filled
from unified.nn.module import Module
from unified.nn.parameters import Parameter
from unified.random import default_generator


class Linear(Module):
    """`x @ weight.T + bias`, with a weight of (out_features, in_features)."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features, self.out_features = in_features, out_features
        shape = (out_features, in_features)
        self.weight, self.bias = init.weight_and_bias(shape, out_features if bias else None)

    def forward(self, input: TensorLike) -> Tensor:
        return linear(input, self.weight, self.bias)


class Bilinear(Module):
    """`x1 @ weight[k] @ x2 + bias[k]` for each output k."""

    def __init__(
        self, in1_features: int, in2_features: int, out_features: int, bias: bool = True
    ) -> None:
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features = out_features
        bound = 1 / math.sqrt(max(in1_features, 1))
        self.weight = init.within(bound, (out_features, in1_features, in2_features))
        self.bias = init.within(bound, out_features) if bias else None

    def forward(self, input1: TensorLike, input2: TensorLike) -> Tensor:
        return bilinear(input1, input2, self.weight, self.bias)


class Embedding(Module):
    """A table with a row for each index. The row `padding_idx` starts at 0 and is not trained."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        _weight: Parameter | None = None,
    ) -> None:
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = None if padding_idx is None else padding_row(padding_idx, num_embeddings)
        if _weight is None:
            shape = TensorSpec((num_embeddings, embedding_dim)).shape
            table = default_generator.numpy().standard_normal(shape)
            if padding_idx is not None:
                table[padding_idx] = 0
            _weight = init.parameter(table)
        self.weight = _weight

    @classmethod
    def from_pretrained(
        cls, embeddings: TensorLike, freeze: bool = True, padding_idx: int | None = None
    ) -> Self:
        """A layer that holds a copy of this table."""
        weight = Parameter(embeddings, not freeze)
        if weight.ndim != 2:
            raise ShapeError(f"a table of embeddings has two axes, got {weight.spec}")
        return cls(weight.shape[0], weight.shape[1], padding_idx, _weight=weight)

    def forward(self, input: TensorLike) -> Tensor:
        return embedding(input, self.weight, self.padding_idx)


class PReLU(Module):
    """A leaky ReLU that learns its slope: one in all, or one for each channel."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25) -> None:
        self.num_parameters = num_parameters
        self.weight = filled(num_parameters, init)

    def forward(self, input: TensorLike) -> Tensor:
        return prelu(input, self.weight)
