"""Stochastic gradient descent."""

from collections.abc import Mapping
from typing import Any

from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.ops.logic import where
from unified.optim.group import LearningRate
from unified.optim.optimizer import Optimizer


class SGD(Optimizer):
    """Gradient descent, with momentum as in PyTorch."""

    def __init__(
        self,
        params: Any,
        lr: LearningRate = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
        )

    def check(self, options: Mapping[str, Any]) -> None:
        super().check(options)
        if options["nesterov"] and (not options["momentum"] or options["dampening"]):
            raise ArgumentError("Nesterov momentum needs a momentum, and no dampening")

    def settings(self, options: Mapping[str, Any]) -> tuple[tuple[str, ...], dict[str, Any]]:
        names = ("momentum", "dampening", "weight_decay", "nesterov")
        state = ("momentum_buffer",) if options["momentum"] else ()
        return state, {name: options[name] for name in names if options[name]}

    @staticmethod
    def prepare(counts: Tensor, **values: Any) -> dict[str, Any]:
        if "dampening" in values:  # the first gradient is taken whole
            values["dampening"] = where(counts > 1, values["dampening"], 0)
        return values

    @staticmethod
    def update(param: Tensor, grad: Tensor, state: dict[str, Tensor], **values: Any) -> Tensor:
        if "weight_decay" in values:
            grad = grad + values["weight_decay"] * param
        if "momentum" in values:
            velocity = values["momentum"] * state["momentum_buffer"]
            velocity = state["momentum_buffer"] = velocity + (1 - values.get("dampening", 0)) * grad
            grad = grad + values["momentum"] * velocity if "nesterov" in values else velocity
        return param - values["lr"] * grad
