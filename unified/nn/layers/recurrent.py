"""Recurrent layers and cells."""

import math
from typing import Any

from unified.core.convert import TensorLike, as_tensor
from unified.core.errors import ArgumentError, DTypeError
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.nn import init
from unified.nn.functional.checks import (
    cast_for,
    check_choice,
    check_probability,
    check_shapes,
    misfit,
)
from unified.nn.functional.noise import dropout
from unified.nn.functional.recurrent import GATES, State, Weights, step, sweep
from unified.nn.module import Module
from unified.ops.checks import check_indices
from unified.ops.creation import zeros
from unified.ops.shape import concat, stack


class _Recurrent(Module):
    _kind: str
    proj_size = 0

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True) -> None:
        if hidden_size < 1:
            raise ArgumentError(f"hidden_size must be at least 1, got {hidden_size}")
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias

    def _add_weights(self, inputs: int, suffix: str = "") -> None:
        gates, projected = GATES[self._kind] * self.hidden_size, self.proj_size
        biases = (gates,) if self.bias else None
        projection = (projected, self.hidden_size) if projected else None
        shapes = (gates, inputs), (gates, projected or self.hidden_size), biases, biases, projection
        for name, shape in zip(Weights._fields, shapes, strict=True):
            if shape:
                setattr(self, name + suffix, init.within(1 / math.sqrt(self.hidden_size), shape))

    def _weights(self, suffix: str = "") -> list[TensorLike]:
        return [getattr(self, name + suffix, None) for name in Weights._fields]

    def _input(self, input: TensorLike, rank: int, weight: Tensor) -> Tensor:
        x, name = as_tensor(input), type(self).__name__
        if x.ndim not in (rank - 1, rank) or x.shape[-1] != self.input_size:
            why = f"it needs {rank - 1} or {rank} axes, the last of size {self.input_size}"
            raise misfit(name, x, weight, why=why)
        return cast_for(name, x, weight)

    def _first_state(self, x: Tensor, hx: Any, leading: Shape) -> State:
        widths = [self.proj_size or self.hidden_size]
        if self._kind == "lstm":
            widths.append(self.hidden_size)
        if hx is None:
            return [zeros((*leading, width), x.dtype) for width in widths]
        if len(widths) == 2 and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise DTypeError(f"the state of {type(self).__name__} is a pair (h, c)")
        state = [as_tensor(part) for part in (hx if len(widths) == 2 else [hx])]
        for part, width in zip(state, widths, strict=True):
            check_shapes(type(self).__name__, x, (*leading, width), hx=part)
        return state


def _returned(state: State) -> Any:
    return state[0] if len(state) == 1 else tuple(state)


class _Cell(_Recurrent):
    def __init__(self, input_size: int, hidden_size: int, bias: bool = True) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights(input_size)

    def forward(self, input: TensorLike, hx: Any = None) -> Any:
        """The state after (batch, features). It starts from zeros unless `hx` is given."""
        weights = self._weights()
        x = self._input(input, 2, weights[0])
        return _returned(
            step(x, *weights, *self._first_state(x, hx, x.shape[:-1]), kind=self._kind)
        )


class RNNCell(_Cell):
    """One step of `RNN`."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh"
    ) -> None:
        check_choice("nonlinearity", nonlinearity, "tanh", "relu")
        self._kind = nonlinearity
        super().__init__(input_size, hidden_size, bias)


class GRUCell(_Cell):
    """One step of `GRU`."""

    _kind = "gru"


class LSTMCell(_Cell):
    """One step of `LSTM`. Its state is a pair (h, c)."""

    _kind = "lstm"


class _Layers(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        check_probability("dropout", dropout)
        if num_layers < 1:
            raise ArgumentError(f"num_layers must be at least 1, got {num_layers}")
        if proj_size and not (self._kind == "lstm" and 0 < proj_size < hidden_size):
            raise ArgumentError("proj_size is for an LSTM, and is less than its hidden_size")
        self.num_layers, self.batch_first, self.dropout = num_layers, batch_first, dropout
        self.bidirectional, self.proj_size = bidirectional, proj_size
        for layer in range(num_layers):
            inputs = (proj_size or hidden_size) * (1 + bidirectional) if layer else input_size
            for suffix in self._suffixes(layer):
                self._add_weights(inputs, suffix)

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    def forward(
        self, input: TensorLike, hx: Any = None, *, lengths: TensorLike = None
    ) -> tuple[Tensor, Any]:
        """The last layer's output at each step, and every layer's and direction's last state.

        `lengths`, one for each example, does what a `PackedSequence` does in PyTorch.
        """
        given = self._input(input, 3, self._weights("_l0")[0])
        swapped = self.batch_first and given.ndim == 3
        x = given.swapaxes(0, 1) if swapped else given
        count = self.num_layers * (1 + self.bidirectional)
        first = self._first_state(given, hx, (count, *x.shape[1:-1]))
        if lengths is not None:
            lengths = as_tensor(lengths)
            check_shapes(type(self).__name__, given, x.shape[1:-1], lengths=lengths)
            check_indices(lengths, 0, x.shape[0] + 1, "length")
        last: list[State] = []
        for layer in range(self.num_layers):
            x = dropout(x, self.dropout, self.training and layer > 0)
            outputs = []
            for reverse, suffix in enumerate(self._suffixes(layer)):
                tensors = *self._weights(suffix), *[part[len(last)] for part in first]
                y, state = sweep(x, lengths, *tensors, kind=self._kind, reverse=bool(reverse))
                outputs.append(y)
                last.append(state)
            x = concat(outputs, -1) if self.bidirectional else outputs[0]
        state = [stack(parts) for parts in zip(*last, strict=True)]
        return x.swapaxes(0, 1) if swapped else x, _returned(state)

    def flatten_parameters(self) -> None:
        """Does nothing: PyTorch scripts call it to arrange weights for cuDNN."""


class RNN(_Layers):
    """Elman's recurrent network, over (steps, batch, features) unless `batch_first`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        check_choice("nonlinearity", nonlinearity, "tanh", "relu")
        self._kind = nonlinearity
        super().__init__(
            input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional
        )


class GRU(_Layers):
    """Gated recurrent units, over (steps, batch, features) unless `batch_first`."""

    _kind = "gru"


class LSTM(_Layers):
    """Long short-term memory, over (steps, batch, features) unless `batch_first`.

    Its state is a pair (h, c).
    """

    _kind = "lstm"
