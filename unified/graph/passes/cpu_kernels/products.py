"""A product that takes less time than a library call is written so that XLA can fuse it."""

import math
from typing import Any

from unified.core.dtypes import float32, float64
from unified.graph.passes.cpu_kernels.alternative import Use, alternative
from unified.ops.contraction import CONTRACT, Labels

_TINY = 512  # multiplications


def _by_sum(x: Any, y: Any, *, labels: Labels) -> Any:
    every = list(dict.fromkeys(labels[2] + labels[0]))

    def aligned(operand: Any, own: str) -> Any:
        operand = operand.transpose([own.index(label) for label in every if label in own])
        return operand[tuple(slice(None) if label in own else None for label in every)]

    return (aligned(x, labels[0]) * aligned(y, labels[1])).sum(range(len(labels[2]), len(every)))


def _is_tiny(use: Use) -> bool:
    (x, y), labels = use.inputs, use.attrs["labels"]
    sizes = dict(zip(labels[0] + labels[1], x.shape + y.shape, strict=True))
    return x.dtype == y.dtype in (float32, float64) and math.prod(sizes.values()) <= _TINY


ALTERNATIVES = [alternative(CONTRACT, _is_tiny, _by_sum)]
