"""Optimizers. They are handed gradients, and never compute them."""

from unified.optim.adagrad import Adagrad
from unified.optim.adam import Adam, AdamW
from unified.optim.clipping import clip_grad_norm, clip_grad_value
from unified.optim.ema import EMA
from unified.optim.lbfgs import LBFGS
from unified.optim.optimizer import Optimizer
from unified.optim.rmsprop import RMSprop
from unified.optim.scaling import LossScaler
from unified.optim.schedules import (
    cosine,
    exponential,
    linear,
    multi_step_decay,
    one_cycle,
    step_decay,
    warmup,
    warmup_cosine,
)
from unified.optim.sgd import SGD

__all__ = [
    "EMA",
    "LBFGS",
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "LossScaler",
    "Optimizer",
    "RMSprop",
    "clip_grad_norm",
    "clip_grad_value",
    "cosine",
    "exponential",
    "linear",
    "multi_step_decay",
    "one_cycle",
    "step_decay",
    "warmup",
    "warmup_cosine",
]
