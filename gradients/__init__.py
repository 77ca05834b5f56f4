"""Gradients for Unified: the tape, the function transforms, and the registry of rules."""

from gradients import rules
from gradients.anomalies import AnomalyError, detect_anomalies
from gradients.check import check_gradients
from gradients.checkpoint import checkpoint
from gradients.custom import custom_gradient
from gradients.foreign import from_jax
from gradients.forward import jvp
from gradients.jacobians import hessian, hvp, jacobian
from gradients.registry import not_differentiable, register, registry
from gradients.tape import Tape
from gradients.transforms import grad, value_and_grad, vjp

__all__ = [
    "AnomalyError",
    "Tape",
    "check_gradients",
    "checkpoint",
    "custom_gradient",
    "detect_anomalies",
    "from_jax",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "not_differentiable",
    "register",
    "registry",
    "rules",
    "value_and_grad",
    "vjp",
]
