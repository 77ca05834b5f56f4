"""RMSprop."""

from collections.abc import Mapping
from typing import Any

from unified.core.tensor import Tensor
from unified.ops.elementwise import maximum, sqrt
from unified.optim.group import LearningRate
from unified.optim.optimizer import Optimizer


class RMSprop(Optimizer):
    """Divides by the root of a running mean of squares, as in PyTorch."""

    nonnegative = (*Optimizer.nonnegative, "alpha")

    def __init__(
        self,
        params: Any,
        lr: LearningRate = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            alpha=alpha,
            eps=eps,
            weight_decay=weight_decay,
            momentum=momentum,
            centered=centered,
            maximize=maximize,
        )

    def settings(self, options: Mapping[str, Any]) -> tuple[tuple[str, ...], dict[str, Any]]:
        state = ["square_avg"]
        state += ["grad_avg"] if options["centered"] else []
        state += ["momentum_buffer"] if options["momentum"] else []
        values = {name: options[name] for name in ("weight_decay", "momentum") if options[name]}
        return tuple(state), {"rate": 1 - options["alpha"], "eps": options["eps"], **values}

    @staticmethod
    def update(param: Tensor, grad: Tensor, state: dict[str, Tensor], **values: Any) -> Tensor:
        if "weight_decay" in values:
            grad = grad + values["weight_decay"] * param
        state["square_avg"] += values["rate"] * (grad * grad - state["square_avg"])
        variance = state["square_avg"]
        if "grad_avg" in state:
            state["grad_avg"] += values["rate"] * (grad - state["grad_avg"])
            # Under a steady gradient, rounding can take the difference below 0.
            variance = maximum(variance - state["grad_avg"] * state["grad_avg"], 0)
        change = grad / (sqrt(variance) + values["eps"])
        if "momentum" in values:
            change += values["momentum"] * state["momentum_buffer"]
            state["momentum_buffer"] = change
        return param - values["lr"] * change
