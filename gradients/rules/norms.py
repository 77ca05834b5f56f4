"""The rule for p-norms. Where a norm is 0, so is its gradient."""

import math

import unified as un
from gradients.registry import register
from unified import Tensor
from unified.ops.norms import NORM


def _norm(g: Tensor, x: Tensor, out: Tensor, power: float) -> Tensor:
    unit = un.conj(x) / un.where(out == 0, math.inf, out)
    if power == 2:
        return g * unit
    return g * unit * un.where(unit == 0, float(power < 2), un.abs(unit)) ** (power - 2)


register(NORM, _norm)
