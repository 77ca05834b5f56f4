"""Adam and AdamW."""

from collections.abc import Mapping
from typing import Any, ClassVar

from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.ops.elementwise import maximum, rsqrt, sqrt
from unified.optim.group import LearningRate
from unified.optim.optimizer import Optimizer


class Adam(Optimizer):
    """Adam, as in PyTorch. `weight_decay` is added to the gradient."""

    decay: ClassVar[str] = "l2"

    def __init__(
        self,
        params: Any,
        lr: LearningRate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
        )

    def check(self, options: Mapping[str, Any]) -> None:
        super().check(options)
        if len(betas := options["betas"]) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ArgumentError(f"betas are two numbers from 0 up to 1, got {betas}")

    def settings(self, options: Mapping[str, Any]) -> tuple[tuple[str, ...], dict[str, Any]]:
        beta1, beta2 = options["betas"]
        values = {"rate1": 1 - beta1, "rate2": 1 - beta2, "eps": options["eps"]}
        if options["weight_decay"]:
            values[self.decay] = options["weight_decay"]
        return ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")[: 2 + bool(options["amsgrad"])], values

    @staticmethod
    def prepare(counts: Tensor, **values: Any) -> dict[str, Any]:
        values["step_size"] = values["lr"] / (1 - (1 - values["rate1"]) ** counts)
        values["unbias"] = rsqrt(1 - (1 - values["rate2"]) ** counts)
        return values

    @staticmethod
    def update(param: Tensor, grad: Tensor, state: dict[str, Tensor], **values: Any) -> Tensor:
        if "l2" in values:
            grad = grad + values["l2"] * param
        if "shrink" in values:
            param = param * (1 - values["lr"] * values["shrink"])
        state["exp_avg"] += values["rate1"] * (grad - state["exp_avg"])
        state["exp_avg_sq"] += values["rate2"] * (grad * grad - state["exp_avg_sq"])
        square = state["exp_avg_sq"]
        if "max_exp_avg_sq" in state:
            square = state["max_exp_avg_sq"] = maximum(state["max_exp_avg_sq"], square)
        return param - values["step_size"] * state["exp_avg"] / (
            sqrt(square) * values["unbias"] + values["eps"]
        )


class AdamW(Adam):
    """Adam whose `weight_decay` shrinks the parameters directly."""

    decay = "shrink"

    def __init__(
        self,
        params: Any,
        lr: LearningRate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)
