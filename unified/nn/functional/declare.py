"""Declares a layer's function, with PyTorch's signature, as a cached program."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from unified.core.errors import DTypeError
from unified.core.tensor import Tensor
from unified.tracing.composite import as_input, composite

Result = TypeVar("Result")
_OPTIONAL = Tensor | None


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
    annotations = {name: x.annotation for name, x in signature.parameters.items()}

    @functools.lru_cache(maxsize=64)
    def parameters(count: int, keywords: Sequence[str]) -> list[str]:
        """The one that each argument of such a call is for."""
        places = {keyword: count + i for i, keyword in enumerate(keywords)}
        given = bound(function.__name__, signature, range(count), places)
        return sorted(given, key=given.__getitem__)

    def convert(parameter: str, x: Any) -> Any:
        if annotations[parameter] not in (Tensor, _OPTIONAL):
            return tuple(x) if type(x) is list else x
        if x is None and annotations[parameter] is Tensor:
            raise DTypeError(f"{function.__name__} needs a tensor for {parameter}, and got None")
        return None if x is None else as_input(x)

    @functools.wraps(function)
    def by_any_name(*args: Any, **kwargs: Any) -> Result:
        return function(**bound(function.__name__, signature, args, kwargs))

    return composite(
        by_any_name,
        lambda count, names, values: list(map(convert, parameters(count, names), values)),
    )


def for_each_rank(
    make: Callable[[str, int], Callable[..., Tensor]], name: str
) -> list[Callable[..., Tensor]]:
    """The functions `name`1d, `name`2d and `name`3d."""
    functions = [make(f"{name}{rank}d", rank) for rank in (1, 2, 3)]
    for rank, function in enumerate(functions, 1):
        for wrapper in (function, inspect.unwrap(function)):
            wrapper.__name__ = wrapper.__qualname__ = f"{name}{rank}d"
    return functions
