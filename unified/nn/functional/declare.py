"""Declares a layer's function, with PyTorch's signature, as a cached program."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from unified.core.errors import DTypeError
from unified.core.tensor import Tensor
from unified.tracing.composite import composite

Result = TypeVar("Result")


def bound(name: str, signature: inspect.Signature, args: Any, kwargs: Any) -> dict[str, Any]:
    """The arguments that were given, by name. `axis` is another name for `dim`."""
    if "axis" in kwargs and "dim" in signature.parameters and "dim" not in kwargs:
        kwargs = {"dim" if key == "axis" else key: value for key, value in kwargs.items()}
    try:
        return signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise DTypeError(f"{name}: {error}") from None


def layer_function(function: Callable[..., Result]) -> Callable[..., Result]:
    """`composite` for any signature: parameters annotated as tensors are the program's inputs.

    They take whatever converts to a tensor. The others are options, and a new value traces again.
    """
    signature = inspect.signature(function)
    parameters = signature.parameters
    inputs = [name for name, p in parameters.items() if p.annotation in (Tensor, Tensor | None)]
    defaults = [p.default for p in parameters.values()]

    @composite
    def cached(*tensors: Tensor | None, **options: Any) -> Result:
        for name, x in zip(inputs, tensors, strict=True):
            if x is None and parameters[name].annotation is Tensor:
                raise DTypeError(f"{function.__name__} needs a tensor for {name}, and got None")
        return function(**dict(zip(inputs, tensors, strict=True)), **options)

    @functools.lru_cache(maxsize=64)
    def plan(count: int, *keywords: str) -> tuple[list[int], list[tuple[str, int]]]:
        """Where each input and option is, among the arguments followed by the defaults."""
        places = {name: count + i for i, name in enumerate(keywords)}
        given = bound(function.__name__, signature, range(count), places)
        places = {
            name: given.get(name, count + len(places) + i) for i, name in enumerate(parameters)
        }
        return [places.pop(name) for name in inputs], list(places.items())

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Result:
        tensors, options = plan(len(args), *kwargs)
        line = (*args, *kwargs.values(), *defaults)
        named = {}
        for name, place in options:
            value = line[place]
            named[name] = tuple(value) if type(value) is list else value
        return cached(*map(line.__getitem__, tensors), **named)

    return call


def for_each_rank(
    make: Callable[[str, int], Callable[..., Tensor]], name: str
) -> list[Callable[..., Tensor]]:
    """The functions `name`1d, `name`2d and `name`3d."""
    functions = [make(f"{name}{rank}d", rank) for rank in (1, 2, 3)]
    for rank, function in enumerate(functions, 1):
        for wrapper in (function, inspect.unwrap(function)):
            wrapper.__name__ = wrapper.__qualname__ = f"{name}{rank}d"
    return functions
