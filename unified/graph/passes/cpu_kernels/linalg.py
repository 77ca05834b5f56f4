"""Singular values and eigenvalues without their vectors, where nothing reads those."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.op import Op
from unified.graph.passes.cpu_kernels.alternative import Use, alternative
from unified.ops.linalg import EIG, SVD, unless_not_finite


def _only_values(op: Op, find: Callable[[Any], Any], a: Any, **attrs: Any) -> list[Any]:
    (values,) = unless_not_finite(lambda a: [find(a)], a)
    unread = jax.eval_shape(functools.partial(op.kernel, **attrs), a)
    outputs = zip(op.outputs, unread, strict=True)
    return [values if name == "values" else jnp.zeros_like(x) for name, x in outputs]


def _vectors_unread(use: Use) -> bool:
    return use.needed == {"values"} and use.inputs[0].size > 0


ALTERNATIVES = [
    alternative(
        SVD, _vectors_unread, lambda a, *, full: _only_values(SVD, jnp.linalg.svdvals, a, full=full)
    ),
    alternative(EIG, _vectors_unread, lambda a: _only_values(EIG, jnp.linalg.eigvals, a)),
]
