"""Makes a module of a function that has options and no weights."""

import inspect
import itertools
from collections.abc import Callable
from typing import Any, ClassVar

from unified.core.convert import TensorLike
from unified.core.errors import DTypeError
from unified.core.tensor import Tensor
from unified.nn.functional.declare import bound
from unified.nn.module import Module
from unified.nn.parameters import Buffer

_ARRAYS = ("weight", "pos_weight")  # a loss's, which PyTorch saves with the model


class Wrapper(Module):
    """Takes the arguments that `function` has after its inputs, and keeps each as an attribute.

    An argument named `training` is the module's own flag.
    """

    function: ClassVar[Callable[..., Tensor]]
    _names: ClassVar[tuple[str, ...]]
    _options: ClassVar[inspect.Signature]

    def __init_subclass__(
        cls, function: Callable[..., Tensor] | None = None, inputs: int = 1
    ) -> None:
        if function:
            cls.function, cls.__doc__ = staticmethod(function), cls.__doc__ or function.__doc__
            options = list(inspect.signature(function).parameters.values())[inputs:]
            cls._names = tuple(option.name for option in options)
            cls._options = inspect.Signature([x for x in options if x.name != "training"])
            cls.__signature__ = cls._options  # type: ignore[attr-defined]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kind = type(self).__name__
        options = itertools.chain(self._options.parameters, itertools.repeat(None))
        for value, name in zip(args, options, strict=False):
            if isinstance(value, Tensor) and value.shape and name not in _ARRAYS:
                raise DTypeError(f"{kind} makes a layer, which takes the input: nn.{kind}()(x)")
        given = bound(kind, self._options, args, kwargs)
        for name, option in self._options.parameters.items():
            value = given.get(name, option.default)
            setattr(self, name, Buffer(value) if name in _ARRAYS and value is not None else value)

    def forward(self, *inputs: TensorLike, **named: TensorLike) -> Tensor:
        if named and (options := named.keys() & self._names):
            kind, name = type(self).__name__, min(options)
            fix = "call .train() or .eval()" if name == "training" else f"nn.{kind}({name}=...)"
            raise DTypeError(f"{name} belongs to the {kind} layer, and not to a call: {fix}")
        for name in self._names:
            named[name] = getattr(self, name)
        return type(self).function(*inputs, **named)

    def extra_repr(self) -> str:
        """The options that are not at their defaults."""
        return ", ".join(
            f"{name}={value!r}"
            for name, option in self._options.parameters.items()
            if name not in _ARRAYS and (value := getattr(self, name)) != option.default
        )
