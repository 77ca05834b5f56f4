"""Optimizers. They are handed gradients, and never compute them."""

from unified.optim.adam import Adam, AdamW
from unified.optim.optimizer import Optimizer
from unified.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]
