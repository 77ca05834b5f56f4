"""An exponential moving average of the weights."""

import contextlib
from collections.abc import Iterator
from typing import Any

from unified.core.convert import number
from unified.core.dtypes import FLOAT, float64
from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.core.variable import ASSIGN, Variable
from unified.nn.module import Module
from unified.nn.parameters import Buffer, Replaced
from unified.ops.elementwise import minimum
from unified.optim.group import state_dtype
from unified.optim.matching import variables_in
from unified.tracing.composite import composite


class EMA(Module):
    """Averages of `params`, a module or any nest of variables. They start at the present values.

    With `warmup`, the n-th update has a decay of at most n / (n + 9), so the start is soon
    forgotten. Half-precision parameters are averaged in float32.
    """

    def __init__(self, params: Any, decay: float = 0.999, warmup: bool = False) -> None:
        if not 0 <= decay <= 1:
            raise ArgumentError(f"decay is from 0 to 1, got {decay}")
        self.decay, self.warmup = decay, warmup
        # Parameters are keys here, so they are not taken for this module's own variables.
        self._names = {x: name for name, x in variables_in(params).items() if x.spec.kind >= FLOAT}
        if not self._names:
            raise ArgumentError("EMA got no parameters")
        self.averages = {name: Buffer(x, dtype=state_dtype(x)) for x, name in self._names.items()}
        self.updates = Buffer(0)
        self._replaced = Replaced()

    def update(self) -> None:
        """Move each average towards its parameter. Call it after the optimizer's step."""
        self._replaced.refuse(self._names, self._names, "EMA")
        context, own = current.context, [self.updates, *self.averages.values()]
        values = context.read([*own, *self._names])
        context.write(own, _moved(number(self.decay, float64), *values, warmup=bool(self.warmup)))

    def copy_to_params(self) -> None:
        """Give the parameters their averages for good."""
        self._assign(current.context.read(list(self.averages.values())))

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Inside the block, the parameters hold their averages."""
        trained = current.context.read(list(self._names))
        self.copy_to_params()
        try:
            yield
        finally:
            self._assign(trained)

    def _assign(self, values: Any) -> None:
        params: list[Variable] = list(self._names)
        self._replaced.refuse(params, params, "EMA")
        current.context.write(params, list(map(Variable.fitted, params, values)))


@composite
def _moved(decay: Tensor, updates: Tensor, *tensors: Tensor, warmup: bool) -> list[Tensor]:
    averages, params = tensors[: len(tensors) // 2], tensors[len(tensors) // 2 :]
    updates += 1
    rate = 1 - (minimum(decay, updates.astype(float64) / (updates + 9)) if warmup else decay)
    moved = [
        ASSIGN(mean + rate.astype(mean.dtype) * (x - mean), spec=mean.spec)
        for mean, x in zip(averages, params, strict=True)
    ]
    return [updates, *moved]
