"""Gradients for Unified: the tape, the function transforms, and the registry of rules."""

from gradients import _exports_forward, rules
from gradients._exports_forward import *  # noqa: F403
from gradients.anomalies import AnomalyError, detect_anomalies
from gradients.checkpoint import checkpoint
from gradients.custom import custom_gradient
from gradients.foreign import from_jax
from gradients.registry import not_differentiable, register, registry
from gradients.tape import Tape
from gradients.transforms import grad, value_and_grad

__all__ = [
    "AnomalyError",
    "Tape",
    "checkpoint",
    "custom_gradient",
    "detect_anomalies",
    "from_jax",
    "grad",
    "not_differentiable",
    "register",
    "registry",
    "rules",
    "value_and_grad",
]
__all__ += _exports_forward.__all__
