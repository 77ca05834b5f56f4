"""Whole Jacobians and second derivatives, each from one batched pass."""

import functools
from collections.abc import Callable
from typing import Any, Literal, get_args

from gradients.basis import columns, rows
from gradients.forward import jvp
from gradients.sources import Sources
from gradients.transforms import Argnums, bound, grad, renewed, split_aux, vjp
from unified.core import nest
from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.core.thread import current

Mode = Literal["reverse", "forward"]


def jacobian(
    fn: Callable[..., Any],
    argnums: Argnums = 0,
    has_aux: bool = False,
    mode: Mode = "reverse",
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that gives the derivative of each element of `fn`'s result in each argument's.

    Each tensor in the result is replaced by a nest like the arguments at `argnums`, whose tensors
    have the result's axes and then their own. "reverse" costs one backward pass for each element
    of the result, and "forward" one pass for each of the arguments'; `chunk_size` bounds how many
    run at once. With `has_aux`, it gives (jacobian, aux).
    """
    if mode not in get_args(Mode):
        raise ArgumentError(f"mode is one of {get_args(Mode)}, not {mode!r}")
    compute = _by_rows if mode == "reverse" else _by_columns

    @functools.wraps(fn, updated=())
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        of_selected, x = bound(fn, argnums, args, kwargs)

        def with_aux(x: Any) -> tuple[Any, Any]:
            result, *aux = split_aux(of_selected(x), has_aux)
            return result, aux

        result, aux = compute(with_aux, x, chunk_size)
        return (result, *aux) if has_aux else result

    return evaluate


def hessian(
    fn: Callable[..., Any],
    argnums: Argnums = 0,
    has_aux: bool = False,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that gives `fn`'s second derivatives: the Jacobian of its Jacobian."""
    return jacobian(jacobian(fn, argnums, has_aux), argnums, has_aux, "forward", chunk_size)


def hvp(fn: Callable[[Any], Any], x: Any, v: Any) -> Any:
    """The Hessian of the scalar function `fn` at `x`, times `v`, without building the Hessian."""
    current.context.cut()  # as a tape does, so that a solver's loop repeats one program
    return jvp(grad(fn), (x,), (v,))[1]


def _by_rows(fn: Callable[[Any], Any], x: Any, chunk_size: int | None) -> tuple[Any, Any]:
    result, pullback, aux = vjp(fn, x, has_aux=True)
    targets = Sources(result)
    blocks = rows(lambda seeds: pullback(targets.arrange(seeds))[0], targets.leaves, chunk_size)
    return targets.arrange(blocks), aux


def _by_columns(fn: Callable[[Any], Any], x: Any, chunk_size: int | None) -> tuple[Any, Any]:
    leaves, structure = nest.flatten(x)
    x = nest.unflatten(structure, renewed(leaves))
    sources = Sources(x)

    def pushforward(tangents: list[Tensor]) -> tuple[Any, ...]:
        return jvp(fn, (x,), (sources.arrange(tangents),), has_aux=True)[1:]

    return columns(pushforward, sources, chunk_size)
