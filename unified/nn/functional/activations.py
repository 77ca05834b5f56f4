"""Activations. At a kink, each has the slope that PyTorch gives it.

`inplace` is accepted for PyTorch's sake, and the input never changes: use the result.
"""

import math

from unified.core.convert import TensorLike
from unified.core.errors import ArgumentError
from unified.core.spec import as_axis
from unified.core.tensor import Tensor
from unified.nn.functional.checks import cast_for, check_choice, misfit
from unified.nn.functional.declare import layer_function
from unified.ops import activations
from unified.ops.activations import LOG_SOFTMAX, SOFTMAX
from unified.ops.creation import as_floating
from unified.ops.elementwise import erf, expm1, sigmoid, tanh
from unified.ops.logic import where
from unified.ops.slicing import split


def relu(input: TensorLike, inplace: bool = False) -> Tensor:
    """max(x, 0)."""
    return activations.relu(input)


@layer_function
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where it is positive, and `negative_slope * x` elsewhere."""
    return where(input > 0, input, input * negative_slope)


@layer_function
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """A leaky ReLU whose slope is `weight`: one number, or one for each channel (axis 1)."""
    if weight.size != 1 and weight.shape != input.shape[1:2]:
        raise misfit("prelu", input, weight, why="it needs one slope, or one for each channel")
    x = cast_for("prelu", input, weight)
    return where(x > 0, x, x * weight.reshape([-1, *[1] * x.ndim][: max(x.ndim - 1, 0)]))


@layer_function
def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """x limited to [min_val, max_val]."""
    if min_val > max_val:
        raise ArgumentError(f"hardtanh needs min_val <= max_val, got {min_val} and {max_val}")
    return where(input <= min_val, min_val, where(input >= max_val, max_val, input))


def relu6(input: TensorLike, inplace: bool = False) -> Tensor:
    """x limited to [0, 6]."""
    return hardtanh(input, 0, 6)


@layer_function
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """x / 6 + 1 / 2, limited to [0, 1]."""
    return relu6(input + 3) / 6


@layer_function
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * hardsigmoid(x)."""
    return input * hardsigmoid(input)


@layer_function
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""
    return where(input > 0, input, alpha * expm1(where(input > 0, 0, input)))


@layer_function
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere."""
    if alpha == 0:
        raise ArgumentError("celu needs an alpha other than 0")
    return where(input > 0, input, alpha * expm1(where(input > 0, 0, input) / alpha))


@layer_function
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """The multiple of an ELU that keeps a mean of 0 and a variance of 1."""
    return 1.0507009873554805 * elu(input, 1.6732632423543772)


@layer_function
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x times the normal distribution function of x, or its "tanh" approximation."""
    check_choice("approximate", approximate, "none", "tanh")
    x = as_floating(input)
    if approximate == "none":
        return x * (0.5 + 0.5 * erf(x * math.sqrt(0.5)))
    return x * (0.5 + 0.5 * tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


@layer_function
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x * sigmoid(x)."""
    return input * sigmoid(input)


@layer_function
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * tanh(softplus(x))."""
    return input * tanh(activations.softplus(input))


@layer_function
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta * x)) / beta, without overflow; x itself where beta * x > threshold."""
    if beta == 0:
        raise ArgumentError("softplus needs a beta other than 0")
    return where(input * beta > threshold, input, activations.softplus(input * beta) / beta)


@layer_function
def logsigmoid(input: Tensor) -> Tensor:
    """log(sigmoid(x)), without underflow."""
    return -activations.softplus(-as_floating(input))


@layer_function
def softsign(input: Tensor) -> Tensor:
    """x / (1 + abs(x))."""
    return input / (1 + abs(input))


@layer_function
def tanhshrink(input: Tensor) -> Tensor:
    """x - tanh(x)."""
    return input - tanh(input)


@layer_function
def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """0 where abs(x) <= lambd, and x elsewhere."""
    return where(abs(input) <= lambd, 0, input)


@layer_function
def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """x moved towards 0 by `lambd`, and not past it."""
    if lambd < 0:
        raise ArgumentError(f"softshrink needs lambd >= 0, got {lambd}")
    return where(abs(input) <= lambd, 0, where(input > 0, input - lambd, input + lambd))


@layer_function
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`value` where x <= threshold, and x elsewhere."""
    return where(input <= threshold, value, input)


@layer_function
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half along an axis, times the sigmoid of the second."""
    if input.shape[as_axis(dim, input.ndim)] % 2:
        raise misfit("glu", input, why=f"axis {dim} must have an even size")
    values, gates = split(input, 2, dim)
    return values * sigmoid(gates)


@layer_function
def softmax(input: Tensor, dim: int = -1) -> Tensor:
    """exp(x) / sum(exp(x)) along an axis."""
    return SOFTMAX(as_floating(input), axis=as_axis(dim, input.ndim), masked=False)


@layer_function
def softmin(input: Tensor, dim: int = -1) -> Tensor:
    """softmax(-x)."""
    return softmax(-as_floating(input), dim)


@layer_function
def log_softmax(input: Tensor, dim: int = -1) -> Tensor:
    """log(softmax(x)), without overflow."""
    return LOG_SOFTMAX(as_floating(input), axis=as_axis(dim, input.ndim))
