"""First values for parameters, drawn on the host so that building a model compiles nothing."""

import math

import numpy as np

from unified.core.spec import Shape, TensorSpec
from unified.core.thread import current
from unified.core.variable import Variable
from unified.random import default_generator


def parameter(values: np.ndarray) -> Variable:
    return Variable(values, dtype=current.float_dtype)


def weight_and_bias(shape: Shape, bias: bool) -> tuple[Variable, Variable | None]:
    """PyTorch's default for linear and convolution layers: uniform within 1 / sqrt(fan in)."""
    shape = TensorSpec(shape).shape
    bound = 1 / math.sqrt(max(math.prod(shape[1:]), 1))
    generator = default_generator.numpy()
    weight = parameter(generator.uniform(-bound, bound, shape))
    return weight, parameter(generator.uniform(-bound, bound, shape[0])) if bias else None
