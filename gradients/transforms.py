"""Gradients as functions of functions, as in JAX."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import unified as un
from gradients.tape import Tape
from unified.core import nest
from unified.core.dtypes import FLOAT
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.tensor import Tensor
from unified.nn.module import as_module


def _fresh(argument: Any) -> Any:
    """With a new identity for each tensor, so that its other uses do not count as this argument."""

    def renew(x: Any) -> Any:
        if x is None or as_module(x) is not None:
            return x
        x = un.asarray(x)
        if x.spec.kind < FLOAT:
            raise DTypeError(
                f"a gradient needs a floating-point argument, got {x.spec}; write 3.0 for 3, or "
                "leave this argument out of argnums"
            )
        return un.positive(x)

    leaves, structure = nest.flatten(argument)
    return nest.unflatten(structure, [renew(x) for x in leaves])


def value_and_grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives `fn`'s scalar result and its gradient for the arguments at `argnums`.

    An argument is a nest of tensors or modules. What the result does not depend on gets zeros.
    With `has_aux`, `fn` returns (result, anything), and so the value is that pair.
    """
    positions = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(fn, updated=())
    def evaluate(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        if not all(-len(args) <= position < len(args) for position in positions):
            raise ArgumentError(
                f"argnums is {argnums}, but there are {len(args)} positional arguments"
            )
        arguments = list(args)
        with Tape(watch_variables=False) as tape:
            for position in positions:
                arguments[position] = _fresh(args[position])
            sources = tuple(arguments[position] for position in positions)
            tape.watch(sources)
            value = fn(*arguments, **kwargs)
        if has_aux and not (isinstance(value, tuple | list) and len(value) == 2):
            raise DTypeError("with has_aux=True, the function must return a pair (result, aux)")
        gradients = tape.gradient(
            _scalar(value[0] if has_aux else value), sources, unconnected="zero"
        )
        return value, gradients[0] if isinstance(argnums, int) else gradients

    return evaluate


def _scalar(result: Any) -> Tensor:
    if not isinstance(result, Tensor | float):
        raise DTypeError(
            f"grad needs a function that returns one scalar, not {type(result).__name__}; "
            "return anything else as a second value, with has_aux=True"
        )
    result = result if isinstance(result, Tensor) else un.asarray(result)
    if result.shape:
        raise ShapeError(f"grad needs a scalar result, got shape {result.shape}; sum it first")
    if result.spec.kind != FLOAT:
        raise DTypeError(f"grad needs a real floating-point result, got {result.dtype}")
    return result


def grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `value_and_grad`, but gives only the gradient; with `has_aux`, (gradient, aux)."""
    both = value_and_grad(fn, argnums, has_aux)

    @functools.wraps(fn, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient
