"""Reverse mode as functions of functions, as in JAX."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import unified as un
from gradients.tape import Tape
from unified.core import nest
from unified.core.dtypes import FLOAT
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.pairing import pairs
from unified.core.tensor import Tensor
from unified.nn.module import as_module
from unified.tracing.composite import composite

Argnums: TypeAlias = int | Sequence[int]


@composite
def _copies(*tensors: Tensor, fix: str) -> list[Tensor]:
    for x in tensors:
        if x.spec.kind < FLOAT:
            raise DTypeError(
                f"a gradient needs a floating-point argument, got {x.spec}; write 3.0 for 3, "
                f"or {fix}"
            )
    return list(map(un.positive, tensors))


def renewed(leaves: list[Any], fix: str = "leave this argument out of argnums") -> list[Any]:
    """With a new identity for each tensor, so that its other uses do not count as this argument."""
    places = [i for i, x in enumerate(leaves) if x is not None and as_module(x) is None]
    copies = _copies(*[leaves[i] for i in places], fix=fix) if places else ()
    new = dict(zip(places, copies, strict=True))
    return [new.get(i, x) for i, x in enumerate(leaves)]


def split_aux(value: Any, has_aux: bool) -> Sequence[Any]:
    """(result, aux), or only (result,)."""
    if has_aux and not (isinstance(value, tuple | list) and len(value) == 2):
        raise DTypeError("with has_aux=True, the function must return a pair (result, aux)")
    return value if has_aux else (value,)


def bound(
    fn: Callable[..., Any], argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Callable[[Any], Any], Any]:
    """`fn` as a function of only what `argnums` selects (one argument, or a tuple), and that."""
    positions = argnums if isinstance(argnums, Sequence) else (argnums,)
    if not all(hasattr(i, "__index__") and -len(args) <= i < len(args) for i in positions):
        raise ArgumentError(f"argnums is {argnums}, but there are {len(args)} positional arguments")
    if len({i % len(args) for i in positions}) < len(positions):
        raise ArgumentError(f"argnums {argnums} names an argument twice")

    def of_selected(selected: Any) -> Any:
        arguments = list(args)
        for i, x in zip(positions, selected if positions is argnums else (selected,), strict=True):
            arguments[i] = x
        return fn(*arguments, **kwargs)

    selected = tuple([args[i] for i in positions])
    return of_selected, selected if positions is argnums else selected[0]


def recorded(fn: Callable[[Any], Any], x: Any, persistent: bool = False) -> tuple[Tape, Any, Any]:
    """A tape of `fn` at `x`, the sources that it watched, and the result."""
    with Tape(persistent, watch_variables=False) as tape:
        leaves, structure = nest.flatten(x)
        leaves = renewed(leaves)
        tape.watch(leaves)
        sources = nest.unflatten(structure, leaves)  # not `fn`'s containers, which it may change
        return tape, sources, fn(nest.unflatten(structure, leaves))


def value_and_grad(
    fn: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives `fn`'s scalar result and its gradient for the arguments at `argnums`.

    An argument is a nest of tensors or modules. What the result does not depend on gets zeros.
    With `has_aux`, `fn` returns (result, anything), and so the value is that pair.
    """

    @functools.wraps(fn, updated=())
    def evaluate(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        tape, sources, value = recorded(*bound(fn, argnums, args, kwargs))
        target = _scalar(split_aux(value, has_aux)[0])
        return value, tape.gradient(target, sources, unconnected="zero")

    return evaluate


def _scalar(result: Any) -> Tensor:
    if not isinstance(result, Tensor | float):
        raise DTypeError(
            f"grad needs a function that returns one scalar, not {type(result).__name__}; "
            "return anything else as a second value, with has_aux=True"
        )
    result = result if isinstance(result, Tensor) else un.asarray(result)
    if result.shape:
        raise ShapeError(
            f"grad needs a scalar result, got shape {result.shape}; sum it, or use gr.jacobian"
        )
    if result.spec.kind != FLOAT:
        raise DTypeError(f"grad needs a real floating-point result, got {result.dtype}")
    return result


def grad(fn: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """Like `value_and_grad`, but gives only the gradient; with `has_aux`, (gradient, aux)."""
    both = value_and_grad(fn, argnums, has_aux)

    @functools.wraps(fn, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def vjp(fn: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fn(*primals)`, and a function from that result's gradient to a tuple of the arguments'.

    That function can be called any number of times. With `has_aux`, `fn` returns
    (result, anything), and that comes third.
    """

    def flat(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        result, *aux = split_aux(fn(*arguments), has_aux)
        leaves, structure = nest.flatten(result)
        return [None if x is None else un.asarray(x) for x in leaves], structure, aux

    tape, sources, (leaves, structure, aux) = recorded(flat, primals, persistent=True)

    def pullback(gradient: Any) -> Any:
        given = pairs(nest.unflatten(structure, leaves), gradient, "the gradient")
        known = [(x, g) for x, g in given if x is not None and g is not None]
        targets, seeds = [x for x, _ in known], [g for _, g in known]
        return tape.gradient(targets, sources, seeds, unconnected="zero")

    return nest.unflatten(structure, leaves), pullback, *aux
