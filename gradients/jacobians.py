"""Whole Jacobians and second derivatives, each from one batched pass."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

import unified as un
from gradients.forward import jvp
from gradients.sources import Sources
from gradients.transforms import Argnums, bound, fresh, grad, split_aux, vjp
from unified.core.dtypes import FLOAT
from unified.core.errors import ArgumentError, DTypeError
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.tracing.composite import composite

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
    return jvp(grad(fn), (x,), (v,))[1]


def _by_rows(fn: Callable[[Any], Any], x: Any, chunk_size: int | None) -> tuple[Any, Any]:
    result, pullback, aux = vjp(fn, x, has_aux=True)
    targets = Sources(result)

    def row(number: Tensor) -> Any:
        return pullback(targets.arrange(_unit(number, specs=specs)))[0]

    specs = _real_specs(targets.leaves, "result", "forward")
    rows = Sources(_for_each_element(row, specs, 0, chunk_size))
    blocks = [_split(y, specs, 0) for y in rows.leaves]
    by_target = [rows.arrange([parts[i] for parts in blocks]) for i in range(len(specs))]
    return targets.arrange(by_target), aux


def _by_columns(fn: Callable[[Any], Any], x: Any, chunk_size: int | None) -> tuple[Any, Any]:
    x = fresh(x)
    sources = Sources(x)

    def column(number: Tensor) -> tuple[Any, Any]:
        return jvp(fn, (x,), (sources.arrange(_unit(number, specs=specs)),), has_aux=True)[1:]

    specs = _real_specs(sources.leaves, "argument", "reverse")
    result, aux = _for_each_element(column, specs, (-1, None), chunk_size)
    columns = Sources(result)
    return columns.arrange(
        [sources.arrange(_split(y, specs, y.ndim - 1)) for y in columns.leaves]
    ), aux


def _real_specs(tensors: Sequence[Tensor], what: str, other_mode: str) -> tuple[TensorSpec, ...]:
    for x in tensors:
        if x.spec.kind != FLOAT:
            raise DTypeError(
                f"this Jacobian needs a real floating-point {what}, got {x.spec}; "
                + (
                    f'use mode="{other_mode}", or keep the real and imaginary parts apart'
                    if x.spec.kind > FLOAT
                    else "return it as a second value, with has_aux=True"
                )
            )
    return tuple([x.spec for x in tensors])


def _for_each_element(
    fn: Callable[[Tensor], Any], specs: Sequence[TensorSpec], out_axes: Any, chunk_size: int | None
) -> Any:
    numbers = un.arange(sum(spec.size for spec in specs))
    return un.vmap(fn, 0, out_axes, "same", chunk_size)(numbers)


@composite
def _unit(number: Tensor, *, specs: tuple[TensorSpec, ...]) -> list[Tensor]:
    """Tensors that are 0 but for one element, counted through them all."""
    return [
        (un.arange(spec.size) + start == number).astype(spec.dtype).reshape(spec.shape)
        for spec, start in zip(specs, _starts(specs), strict=False)
    ]


def _split(x: Tensor, specs: Sequence[TensorSpec], axis: int) -> list[Tensor]:
    """One part of `x` for each spec, whose shape takes the place of `axis`."""
    parts = un.split(x, _starts(specs)[1:-1], axis) if len(specs) > 1 else [x]
    return [
        part.reshape((*x.shape[:axis], *spec.shape, *x.shape[axis + 1 :]))
        for part, spec in zip(parts, specs, strict=False)
    ]


def _starts(specs: Sequence[TensorSpec]) -> list[int]:
    return [0, *itertools.accumulate(spec.size for spec in specs)]
