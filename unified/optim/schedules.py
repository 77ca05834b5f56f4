"""Learning-rate schedules. Any function from the number of steps taken to a rate is one."""

import bisect
import math
from collections.abc import Callable, Iterable
from typing import TypeAlias

from unified.core.errors import ArgumentError

Schedule: TypeAlias = Callable[[float], float]


def linear(lr: float, total_steps: int, final_lr: float = 0.0) -> Schedule:
    """A straight line from `lr` to `final_lr`, where it stays."""
    _at_least(0, lr=lr, final_lr=final_lr)
    _at_least(1, total_steps=total_steps)
    return lambda step: final_lr + (lr - final_lr) * max(1 - step / total_steps, 0)


def cosine(lr: float, total_steps: int, final_lr: float = 0.0) -> Schedule:
    """Half a cosine wave from `lr` to `final_lr`, where it stays."""
    _at_least(0, lr=lr, final_lr=final_lr)
    _at_least(1, total_steps=total_steps)
    return lambda step: (
        final_lr + (lr - final_lr) * (1 + math.cos(math.pi * min(step / total_steps, 1))) / 2
    )


def step_decay(lr: float, step_size: int, gamma: float = 0.1) -> Schedule:
    """`lr`, multiplied by `gamma` after every `step_size` steps."""
    _at_least(0, lr=lr, gamma=gamma)
    _at_least(1, step_size=step_size)
    return lambda step: lr * gamma ** (step // step_size)


def multi_step_decay(lr: float, milestones: Iterable[int], gamma: float = 0.1) -> Schedule:
    """`lr`, multiplied by `gamma` at each of these steps."""
    _at_least(0, lr=lr, gamma=gamma)
    ordered = sorted(milestones)
    return lambda step: lr * gamma ** bisect.bisect_right(ordered, step)


def exponential(lr: float, gamma: float) -> Schedule:
    """`lr`, multiplied by `gamma` after every step."""
    return step_decay(lr, 1, gamma)


def warmup(lr: float | Schedule, warmup_steps: int) -> Schedule:
    """A straight line from 0 to where `lr` starts; then `lr`, which counts its steps from there."""
    _at_least(0, warmup_steps=warmup_steps)
    after = lr if callable(lr) else linear(lr, 1, lr)
    return lambda step: (
        after(0) * step / warmup_steps if step < warmup_steps else after(step - warmup_steps)
    )


def warmup_cosine(
    lr: float, warmup_steps: int, total_steps: int, final_lr: float = 0.0
) -> Schedule:
    """Up from 0 to `lr`, then down a cosine to `final_lr`. `total_steps` includes the warm-up."""
    _at_least(warmup_steps + 1, total_steps=total_steps)
    return warmup(cosine(lr, total_steps - warmup_steps, final_lr), warmup_steps)


def one_cycle(
    max_lr: float,
    total_steps: int,
    pct_start: float = 0.3,
    div_factor: float = 25.0,
    final_div_factor: float = 1e4,
) -> Schedule:
    """The rates of PyTorch's `OneCycleLR`. Momentum is not cycled."""
    peak = pct_start * total_steps - 1
    if not 0 < peak < total_steps - 1:
        raise ArgumentError(f"pct_start={pct_start} of {total_steps} steps leaves a phase empty")
    first = max_lr / div_factor
    up, down = cosine(first, 1, max_lr), cosine(max_lr, 1, first / final_div_factor)
    return lambda step: (
        up(step / peak) if step <= peak else down((step - peak) / (total_steps - 1 - peak))
    )


def _at_least(least: int, **values: float) -> None:
    for name, value in values.items():
        if not value >= least:
            raise ArgumentError(f"{name} must be at least {least}, got {value}")
