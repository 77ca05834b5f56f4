"""Products that take less time than the library calls for them, written as loops that XLA fuses."""

import functools
import math
from typing import Any

import jax.numpy as jnp

from unified.core.dtypes import float32, float64
from unified.graph.passes.cpu_kernels.alternative import Use, alternative
from unified.ops.barrier import barrier, in_row_order
from unified.ops.contraction import CONTRACT, Labels

_TINY = 512  # multiplications
_FEW_TERMS, _MAX_TERMS = 4, 20
_MANY_MATRICES, _SMALL_MATRIX = 32, 512


def _aligned(operand: Any, own: str, every: str) -> Any:
    """With an axis for each of these labels, in their order."""
    operand = operand.transpose([own.index(label) for label in every if label in own])
    return operand[tuple(slice(None) if label in own else None for label in every)]


def _inner(labels: Labels) -> str:
    return "".join(label for label in labels[0] if label not in labels[2])


def _by_sum(x: Any, y: Any, *, labels: Labels) -> Any:
    every = labels[2] + _inner(labels)
    terms = _aligned(x, labels[0], every) * _aligned(y, labels[1], every)
    return terms.sum(range(len(labels[2]), len(every)))


def _term_by_term(x: Any, y: Any, *, labels: Labels) -> Any:
    """The sum written out. A stack of small matrices takes up to 20 times as long in Eigen."""
    inner, out = _inner(labels), labels[2]

    def factors(operand: Any, own: str) -> list[Any]:
        if out[-1] in own[:-1]:  # the loop is vectorised along that axis
            order = own.replace(out[-1], "") + out[-1]
            operand, own = _aligned(operand, own, order), order
        return list(_aligned(in_row_order(operand), own, inner + out))

    terms = list(map(jnp.multiply, factors(x, labels[0]), factors(y, labels[1])))
    total = functools.reduce(jnp.add, terms)
    return total if len(terms) <= _FEW_TERMS else barrier(total)


def _sizes(use: Use) -> dict[str, int]:
    """Of each label; none unless the operands are alike, and summed in their own precision."""
    (x, y), labels = use.inputs, use.attrs["labels"]
    sizes = dict(zip(labels[0] + labels[1], x.shape + y.shape, strict=True))
    return sizes if x.dtype == y.dtype in (float32, float64) else {}


def _is_tiny(use: Use) -> bool:
    return bool(sizes := _sizes(use)) and math.prod(sizes.values()) <= _TINY


def _has_few_terms(use: Use) -> bool:
    sizes, (x, y, out) = _sizes(use), use.attrs["labels"]
    if not sizes or not out or len(inner := _inner((x, y, out))) != 1:
        return False
    terms, size = sizes[inner], math.prod(map(sizes.__getitem__, out))
    matrices = math.prod(sizes[label] for label in out if label in x and label in y)
    if matrices >= _MANY_MATRICES:
        return 1 < terms <= _MAX_TERMS and size <= _SMALL_MATRIX * matrices
    return 1 < terms <= _FEW_TERMS and sizes[out[-1]] >= 16


ALTERNATIVES = [
    alternative(CONTRACT, _is_tiny, _by_sum),
    alternative(CONTRACT, _has_few_terms, _term_by_term),
]
