"""Recurrent cells, and their sweep over a sequence. Gates are stacked in PyTorch's order."""

from typing import NamedTuple, TypeAlias

from unified.control.flow import scan
from unified.core.convert import TensorLike
from unified.core.tensor import Tensor
from unified.nn.functional.checks import cast_for
from unified.nn.functional.dense import linear
from unified.ops.activations import relu
from unified.ops.creation import arange
from unified.ops.elementwise import sigmoid, tanh
from unified.ops.logic import where
from unified.ops.slicing import split
from unified.tracing.composite import composite

State: TypeAlias = list[Tensor]  # the hidden state and, for an LSTM, the cell state

GATES = {"tanh": 1, "relu": 1, "gru": 3, "lstm": 4}  # by kind of cell


class Weights(NamedTuple):
    weight_ih: TensorLike
    weight_hh: TensorLike
    bias_ih: TensorLike
    bias_hh: TensorLike
    weight_hr: TensorLike  # an LSTM's projection


def _from_input(kind: str, x: Tensor, w: Weights) -> Tensor:
    """The part of the gates that does not depend on the state. A GRU gates its second bias."""
    bias = w.bias_ih if kind == "gru" or w.bias_hh is None else w.bias_ih + w.bias_hh
    return linear(x, w.weight_ih, bias)


def _advanced(kind: str, from_input: Tensor, state: State, w: Weights) -> State:
    from_state = linear(state[0], w.weight_hh, w.bias_hh if kind == "gru" else None)
    if kind == "gru":
        (xr, xz, xn), (hr, hz, hn) = split(from_input, 3, -1), split(from_state, 3, -1)
        new = tanh(xn + sigmoid(xr + hr) * hn)
        return [new + sigmoid(xz + hz) * (state[0] - new)]
    if kind != "lstm":
        return [(tanh if kind == "tanh" else relu)(from_input + from_state)]
    admit, keep, new, show = split(from_input + from_state, 4, -1)
    cell = sigmoid(keep) * state[1] + sigmoid(admit) * tanh(new)
    hidden = sigmoid(show) * tanh(cell)
    return [hidden if w.weight_hr is None else linear(hidden, w.weight_hr), cell]


def _unpacked(kind: str, tensors: tuple[Tensor, ...]) -> tuple[Weights, State]:
    w = Weights(*tensors[:5])
    return w, [cast_for(kind, part, w.weight_hh) for part in tensors[5:]]


@composite
def step(x: Tensor, *weights_and_state: Tensor, kind: str) -> State:
    """The state after one input."""
    w, state = _unpacked(kind, weights_and_state)
    return _advanced(kind, _from_input(kind, x, w), state, w)


@composite
def sweep(
    xs: Tensor, lengths: Tensor | None, *weights_and_state: Tensor, kind: str, reverse: bool
) -> tuple[Tensor, State]:
    """The hidden state at each step of (steps, batch, features), and the last state.

    Past its length, an example's state stands still and its outputs are 0.
    """
    w, first = _unpacked(kind, weights_and_state)
    times = arange(xs.shape[0]).reshape(-1, *[1] * (xs.ndim - 1))
    live = None if lengths is None else times < lengths[..., None]

    def body(state: State, x: tuple[Tensor, Tensor | None]) -> tuple[State, Tensor]:
        from_input, goes_on = x
        new = _advanced(kind, from_input, state, w)
        if goes_on is None:
            return new, new[0]
        kept = [where(goes_on, *pair) for pair in zip(new, state, strict=True)]
        return kept, where(goes_on, new[0], 0)

    xs = xs if live is None else where(live, xs, 0)  # padding may hold anything, even NaN
    last, ys = scan(body, first, (_from_input(kind, xs, w), live), reverse=reverse)
    return ys, last
