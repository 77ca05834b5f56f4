"""Gradients for Unified: the tape, the function transforms, and the registry of rules."""

from gradients import rules
from gradients._exports_forward import *  # noqa: F403
from gradients.registry import not_differentiable, register, registry
from gradients.tape import Tape
from gradients.transforms import grad, value_and_grad

__all__ = ["Tape", "grad", "not_differentiable", "register", "registry", "rules", "value_and_grad"]
