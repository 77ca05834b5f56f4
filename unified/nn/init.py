"""First values for parameters, drawn on the host so that building a model compiles nothing.

As in `torch.nn.init`, a function whose name ends in `_` fills a variable and returns it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy  # type: ignore[import-untyped]

from unified.core.dtypes import FLOAT, KINDS
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.spec import Shape, ShapeLike, TensorSpec
from unified.core.thread import current
from unified.core.variable import Variable
from unified.nn.functional.checks import check_choice
from unified.nn.parameters import Parameter
from unified.ops.random import Generator
from unified.random import default_generator

__all__ = [
    "calculate_gain",
    "constant_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_GAINS = {
    **dict.fromkeys(["linear", "sigmoid"], 1.0),
    **{f"{kind}{rank}d": 1.0 for kind in ("conv", "conv_transpose") for rank in (1, 2, 3)},
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 0.75,
}


def parameter(values: np.ndarray) -> Parameter:
    return Parameter(values, dtype=current.float_dtype)


def filled(shape: ShapeLike, value: float) -> Parameter:
    return parameter(np.full(TensorSpec(shape).shape, value))


def within(bound: float, shape: ShapeLike) -> Parameter:
    """A new parameter, uniform from -bound to bound."""
    return parameter(default_generator.numpy().uniform(-bound, bound, TensorSpec(shape).shape))


def weight_and_bias(shape: Shape, biases: int | None) -> tuple[Parameter, Parameter | None]:
    """PyTorch's default for linear and convolution layers: uniform within 1 / sqrt(fan in)."""
    bound = 1 / math.sqrt(max(math.prod(shape[1:]), 1))
    return within(bound, shape), None if biases is None else within(bound, biases)


def _shape(tensor: Variable, least: int = 0) -> Shape:
    if not isinstance(tensor, Variable):
        raise DTypeError(
            f"nn.init fills a variable, and a {type(tensor).__name__} cannot change; pass the "
            "parameter itself, or set part of it with v[i] = value"
        )
    if tensor.ndim < least:
        raise ShapeError(f"this initialisation needs at least {least} axes, got {tensor.spec}")
    return tensor.shape


def _draw(tensor: Variable, generator: Generator | None, draw: Callable[..., Any]) -> Variable:
    shape = _shape(tensor)
    return tensor.assign(np.asarray(draw((generator or default_generator).numpy(), shape)))


def _fans(tensor: Variable) -> dict[str, int]:
    outputs, inputs, *window = _shape(tensor, least=2)
    return {"fan_in": inputs * math.prod(window) or 1, "fan_out": outputs * math.prod(window) or 1}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a standard deviation that makes up for this activation."""
    check_choice("nonlinearity", nonlinearity, *_GAINS, "leaky_relu")
    slope = 0.01 if param is None else param
    return _GAINS.get(nonlinearity, math.sqrt(2 / (1 + slope**2)))


def constant_(tensor: Variable, val: float) -> Variable:
    """`val` everywhere."""
    shape = _shape(tensor)
    exact = KINDS[tensor.dtype] >= FLOAT or val == int(val)
    return tensor.assign(np.full(shape, val, tensor.dtype if exact else None))


def zeros_(tensor: Variable) -> Variable:
    """0 everywhere."""
    return constant_(tensor, 0)


def ones_(tensor: Variable) -> Variable:
    """1 everywhere."""
    return constant_(tensor, 1)


def eye_(tensor: Variable) -> Variable:
    """1 on a matrix's diagonal, and 0 elsewhere."""
    rows, columns = _shape(tensor, least=2)[:2]
    return tensor.assign(np.eye(rows, columns, dtype=tensor.dtype))


def uniform_(
    tensor: Variable, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Variable:
    """Uniform, from `a` to `b`."""
    if a > b:
        raise ArgumentError(f"uniform_ needs a <= b, got {a} and {b}")
    return _draw(tensor, generator, lambda source, shape: source.uniform(a, b, shape))


def normal_(
    tensor: Variable, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Variable:
    """Normal, with this mean and standard deviation."""
    if std < 0:
        raise ArgumentError(f"normal_ needs std >= 0, got {std}")
    return _draw(tensor, generator, lambda source, shape: source.normal(mean, std, shape))


def trunc_normal_(
    tensor: Variable,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Variable:
    """Normal, given that the value is from `a` to `b`, which are not in units of `std`."""
    if a >= b or std <= 0:
        raise ArgumentError(f"trunc_normal_ needs a < b and std > 0, got {a}, {b} and {std}")
    scale = -std if a > mean else std  # the distribution function is exact only in its left tail
    low, high = sorted(scipy.special.ndtr((np.array([a, b]) - mean) / scale))

    def draw(source: np.random.Generator, shape: Shape) -> Any:
        return np.clip(mean + scale * scipy.special.ndtri(source.uniform(low, high, shape)), a, b)

    return _draw(tensor, generator, draw)


def _xavier_std(tensor: Variable, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor).values()))


def _kaiming_std(tensor: Variable, slope: float, mode: str, nonlinearity: str) -> float:
    check_choice("mode", mode, "fan_in", "fan_out")
    return calculate_gain(nonlinearity, slope) / math.sqrt(_fans(tensor)[mode])


def xavier_uniform_(
    tensor: Variable, gain: float = 1.0, generator: Generator | None = None
) -> Variable:
    """Uniform, with a variance of gain ** 2 * 2 / (fan in + fan out)."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(
    tensor: Variable, gain: float = 1.0, generator: Generator | None = None
) -> Variable:
    """Normal, with a variance of gain ** 2 * 2 / (fan in + fan out)."""
    return normal_(tensor, 0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Variable,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Variable:
    """Uniform, with a variance of gain ** 2 / fan. `a` is a leaky ReLU's slope."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Variable,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Variable:
    """Normal, with a variance of gain ** 2 / fan. `a` is a leaky ReLU's slope."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: Variable, gain: float = 1, generator: Generator | None = None) -> Variable:
    """Orthonormal rows or columns, whichever are fewer; axes after the first count as one."""
    rows, *rest = _shape(tensor, least=2)
    columns = math.prod(rest)

    def draw(source: np.random.Generator, shape: Shape) -> Any:
        q, r = np.linalg.qr(source.normal(size=(max(rows, columns), min(rows, columns))))
        q = q * np.sign(np.diagonal(r))  # or it is not uniform over such matrices
        return gain * (q.T if rows < columns else q).reshape(shape)

    return _draw(tensor, generator, draw)
