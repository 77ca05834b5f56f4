"""Determinants, and their derivatives of every order, which exist at singular matrices too."""

import itertools
from string import ascii_letters
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.op import Op
from unified.ops.linalg import INEXACT, SOLVE, SVD, adjoint, product


def _products_without(values: Any, count: int) -> Any:
    """At (i, j, ...), with `count` indices, the product of the values at all other places."""
    size, stack = values.shape[-1], values.shape[:-1]
    zero = values == 0
    logs = jnp.log(jnp.where(zero, 1, values))
    total, zeros = (x.sum(-1).reshape(stack + (1,) * count) for x in (logs, zero))
    places = jnp.indices((size,) * count, sparse=True)
    for place in places:
        total, zeros = total - logs[..., place], zeros - zero[..., place]
    vanishes = zeros > 0
    for first, second in itertools.combinations(places, 2):
        vanishes |= first == second
    return jnp.where(vanishes, 0, jnp.exp(total))


def _cofactors_by_svd(a: Any, *directions: Any) -> Any:
    """In the singular vectors' basis `a` is diagonal, and Leibniz's formula needs no division."""
    u, values, vh = SVD.kernel(a, full=False)
    turned = [product(product(adjoint(u), x), adjoint(vh)) for x in directions]
    count = len(directions) + 1
    weights, rows = _products_without(values, count), ascii_letters[:count]
    identity = jnp.eye(a.shape[-1], dtype=a.dtype)
    total: Any = 0
    for columns in itertools.permutations(rows):
        sign = (-1) ** sum(i > j for i, j in itertools.combinations(columns, 2))
        entries = "".join(f",...{i}{j}" for i, j in zip(rows[1:], columns[1:], strict=True))
        subscripts = f"...{rows}{entries},{columns[0]}Z->...{rows[0]}Z"
        total += sign * jnp.einsum(subscripts, weights, *turned, identity, precision="highest")
    phase = jnp.linalg.slogdet(product(u, vh)).sign[..., None, None]
    return phase * product(product(u.conj(), total), vh.conj())


def _cofactors(a: Any, *directions: Any) -> Any:
    """The gradient of det at `a`, differentiated once more along each of the directions."""
    if not a.size:
        return a
    if directions:
        return _cofactors_by_svd(a, *directions)
    factors, swaps, order = jax.lax.linalg.lu(a)
    determinant = _pivot_product(factors, swaps)[..., None, None]
    identity = jnp.eye(a.shape[-1], dtype=a.dtype)
    quick = determinant * SOLVE.kernel(a, identity, factors, order, transposed=False).mT
    regular = (jnp.isfinite(quick) & (determinant != 0)).all()
    return jax.lax.cond(regular, lambda: quick, lambda: _cofactors_by_svd(a))


def _pivot_product(factors: Any, swaps: Any) -> Any:
    """The determinant. It is exact where the pivots are; logarithms take over if it overflows."""
    pivots = factors.diagonal(0, -2, -1)
    sign = 1 - 2 * ((swaps != jnp.arange(swaps.shape[-1])).sum(-1) % 2)
    direct = pivots.prod(-1)
    by_logs = jnp.sign(pivots).prod(-1) * jnp.exp(jnp.log(jnp.abs(pivots)).sum(-1))
    return sign.astype(pivots.dtype) * jnp.where(
        jnp.isfinite(direct) & (direct != 0), direct, by_logs
    )


DET = Op("det", lambda a: _pivot_product(*jax.lax.linalg.lu(a)[:2]), kinds=INEXACT)
COFACTORS = Op("cofactors", _cofactors, kinds=INEXACT)
SLOGDET = Op(
    "slogdet", lambda a: jnp.linalg.slogdet(a), outputs=("sign", "logabsdet"), kinds=INEXACT
)
