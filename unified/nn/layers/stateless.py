"""Layers that hold only their function's options."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

from unified.core.convert import TensorLike
from unified.core.errors import DTypeError
from unified.core.tensor import Tensor
from unified.nn.functional import activations, losses
from unified.nn.module import Buffer, Module
from unified.ops import elementwise, shape
from unified.ops.activations import relu


class Stateless(Module):
    """Takes the arguments that `function` has after its inputs, and keeps each as an attribute."""

    function: ClassVar[Callable[..., Tensor]]
    options: ClassVar[inspect.Signature]

    def __init_subclass__(
        cls, function: Callable[..., Tensor] | None = None, inputs: int = 1
    ) -> None:
        if function:
            cls.function, cls.__doc__ = staticmethod(function), cls.__doc__ or function.__doc__
            cls.options = inspect.Signature(
                list(inspect.signature(function).parameters.values())[inputs:]
            )

    def __init__(self, *args: Any, inplace: bool = False, **kwargs: Any) -> None:
        """`inplace` is accepted for PyTorch's sake; memory is reused wherever that is safe."""
        try:
            given = self.options.bind(*args, **kwargs)
        except TypeError as error:
            raise DTypeError(f"{type(self).__name__}: {error}") from None
        given.apply_defaults()
        vars(self).update(given.arguments)
        if given.arguments.get("weight") is not None:  # saved with the model, as in PyTorch
            self.weight = Buffer(given.arguments["weight"])

    def forward(self, *inputs: TensorLike) -> Tensor:
        return type(self).function(
            *inputs, **{name: getattr(self, name) for name in self.options.parameters}
        )


class ReLU(Stateless, function=relu): ...


class LeakyReLU(Stateless, function=activations.leaky_relu): ...


class GELU(Stateless, function=activations.gelu): ...


class SiLU(Stateless, function=activations.silu): ...


class Sigmoid(Stateless, function=elementwise.sigmoid): ...


class Tanh(Stateless, function=elementwise.tanh): ...


class Softplus(Stateless, function=activations.softplus): ...


class Softmax(Stateless, function=activations.softmax): ...


class LogSoftmax(Stateless, function=activations.log_softmax): ...


class MSELoss(Stateless, function=losses.mse_loss, inputs=2): ...


class CrossEntropyLoss(Stateless, function=losses.cross_entropy, inputs=2): ...


class Identity(Module):
    """Returns its input."""

    def forward(self, x: Any) -> Any:
        return x


class Flatten(Module):
    """Merges axes; by default, all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: TensorLike) -> Tensor:
        return shape.flatten(x, self.start_dim, self.end_dim)


class Dropout(Module):
    """In training, zeroes each element with probability `p`."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p = p

    def forward(self, x: TensorLike) -> Tensor:
        return activations.dropout(x, self.p, self.training)
