"""Loss scaling, which keeps small gradients from underflowing in float16."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from unified.core.context import AbstractContext
from unified.core.dtypes import float32, promote
from unified.core.errors import ArgumentError, DTypeError
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.core.variable import Variable
from unified.nn.module import Module
from unified.nn.parameters import Buffer
from unified.ops.creation import asarray
from unified.ops.logic import isfinite, where
from unified.ops.shape import broadcast_to
from unified.optim.clipping import gradients_in
from unified.optim.optimizer import Optimizer
from unified.tracing.composite import composite

_SCALES = np.finfo(float32)


class LossScaler(Module):
    """Takes gradients at a larger scale, and skips the steps at which they overflow.

        grads = scaler.gradient(tape, loss, model)
        scaler.step(opt, grads)

    No value is read on the host, so a traced step stays one graph.
    """

    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
    ) -> None:
        if not (init_scale > 0 and 0 < backoff_factor < 1 <= growth_factor and growth_interval > 0):
            raise ArgumentError(
                "a LossScaler needs init_scale > 0, 0 < backoff_factor < 1 <= growth_factor and "
                "growth_interval > 0"
            )
        self.growth_factor, self.backoff_factor = growth_factor, backoff_factor
        self.growth_interval = growth_interval
        self.scale = Buffer(init_scale, dtype=float32)
        self.streak = Buffer(0)  # finite steps since the scale last changed

    def gradient(self, tape: Any, loss: Tensor, sources: Any) -> Any:
        """`tape.gradient(loss, sources)`, computed at `scale` times its size and scaled back."""
        if not isinstance(loss, Tensor):
            raise DTypeError(f"the loss must be one tensor, not {type(loss).__name__}")
        seed = broadcast_to(self.scale, loss.shape)
        scaled, rebuilt = gradients_in(tape.gradient(loss, sources, output_gradients=seed))
        return rebuilt(_unscaled(self.scale, *scaled))

    def step(self, optimizer: Optimizer, grads: Any) -> Tensor:
        """Step if all gradients are finite, and return whether they are. Adjusts the scale."""
        finite, scale, streak = _judged(
            self.scale,
            self.streak,
            *gradients_in(grads)[0],
            growth=self.growth_factor,
            backoff=self.backoff_factor,
            interval=self.growth_interval,
        )
        with _WritesOnlyIf(finite, always=optimizer.steps):  # a schedule goes on, as in PyTorch
            optimizer.step(grads)
        current.context.write((self.scale, self.streak), (scale, streak))
        current.context.cut()
        return finite


class _WritesOnlyIf(AbstractContext):
    def __init__(self, condition: Tensor, always: Variable) -> None:
        self._condition, self._always = condition, always

    def call(self, program: Any, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.parent.call(program, inputs)

    def write(
        self, variables: Sequence[Variable], values: Sequence[Tensor], later_checks: int = 0
    ) -> None:
        start = int(variables[0] is self._always)  # an optimizer writes its count of steps first
        chosen = _chosen(self._condition, *values[start:], *self.read(variables[start:]))
        values = [*values[:start], *chosen]
        self.parent.write(variables, values, later_checks)

    def cut(self) -> None:
        """The step ends after the scale's own update."""


@composite
def _chosen(condition: Tensor, *tensors: Tensor) -> list[Tensor]:
    pairs = zip(tensors[: len(tensors) // 2], tensors[len(tensors) // 2 :], strict=True)
    return [where(condition, new, old) for new, old in pairs]


@composite
def _unscaled(scale: Tensor, *grads: Tensor) -> list[Tensor]:
    return [x.astype(promote(x.dtype, float32)) / scale for x in grads]


@composite
def _judged(
    scale: Tensor, streak: Tensor, *grads: Tensor, growth: float, backoff: float, interval: int
) -> list[Tensor]:
    finite = functools.reduce(operator.and_, [isfinite(x).all() for x in grads], asarray(True))
    streak = where(finite, streak + 1, 0)
    wanted = where(finite, where(streak >= interval, scale * growth, scale), scale * backoff)
    usable = (wanted >= float(_SCALES.tiny)) & (wanted <= float(_SCALES.max))
    return [finite, where(usable, wanted, scale), streak % interval]
