"""Adagrad."""

from collections.abc import Mapping
from typing import Any

from unified.core.tensor import Tensor
from unified.ops.elementwise import sqrt
from unified.ops.logic import where
from unified.optim.group import LearningRate
from unified.optim.optimizer import Optimizer


class Adagrad(Optimizer):
    """Divides by the root of the sum of all squared gradients so far, as in PyTorch."""

    nonnegative = (*Optimizer.nonnegative, "lr_decay", "initial_accumulator_value")

    def __init__(
        self,
        params: Any,
        lr: LearningRate = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            lr_decay=lr_decay,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            eps=eps,
            maximize=maximize,
        )

    def settings(self, options: Mapping[str, Any]) -> tuple[tuple[str, ...], dict[str, Any]]:
        names = ("lr_decay", "weight_decay", "initial_accumulator_value")
        return ("sum",), {"eps": options["eps"], **{x: options[x] for x in names if options[x]}}

    @staticmethod
    def prepare(counts: Tensor, **values: Any) -> dict[str, Any]:
        if "lr_decay" in values:
            values["lr"] /= 1 + (counts - 1) * values["lr_decay"]
        if "initial_accumulator_value" in values:  # state starts at 0, so the first step adds it
            values["start"] = where(counts == 1, values["initial_accumulator_value"], 0)
        return values

    @staticmethod
    def update(param: Tensor, grad: Tensor, state: dict[str, Tensor], **values: Any) -> Tensor:
        if "weight_decay" in values:
            grad = grad + values["weight_decay"] * param
        if "start" in values:
            state["sum"] += values["start"]
        state["sum"] += grad * grad
        return param - values["lr"] * grad / (sqrt(state["sum"]) + values["eps"])
