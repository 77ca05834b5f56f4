"""Linear and embedding layers."""

from unified.core.convert import TensorLike
from unified.core.errors import ArgumentError
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.nn import init
from unified.nn.functional.linear import embedding, linear
from unified.nn.module import Module
from unified.random import default_generator


class Linear(Module):
    """`x @ weight.T + bias`, with a weight of (out_features, in_features)."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight, self.bias = init.weight_and_bias((out_features, in_features), bias)

    def forward(self, x: TensorLike) -> Tensor:
        return linear(x, self.weight, self.bias)


class Embedding(Module):
    """A table with a row for each index."""

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None
    ) -> None:
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise ArgumentError(f"padding_idx {padding_idx} is not one of {num_embeddings} rows")
        self.padding_idx = padding_idx
        table = default_generator.numpy().standard_normal(
            TensorSpec((num_embeddings, embedding_dim)).shape
        )
        if padding_idx is not None:
            table[padding_idx] = 0
        self.weight = init.parameter(table)

    def forward(self, x: TensorLike) -> Tensor:
        return embedding(x, self.weight, self.padding_idx)
