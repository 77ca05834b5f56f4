"""Convolutions in groups, and weight gradients for very few images.

XLA's own weight gradient for 4 to 32 groups takes 100 to 700 times as long as these.
"""

import math
from typing import Any

import jax.numpy as jnp

from unified.core.spec import Shape
from unified.graph.passes.cpu_kernels.alternative import Use, alternative
from unified.graph.passes.cpu_kernels.narrow import best_conv
from unified.ops.barrier import barrier
from unified.ops.convolution import CONV, CONV_TO_INPUT, CONV_TO_WEIGHT
from unified.ops.windows import Window

_MAX_GROUPS, _MAX_TAPS = 32, 128  # each one is written out
_FEW_IMAGES, _MANY_POSITIONS = 2, 1024


def _by_group(x: Any, w: Any, *, window: Window, groups: int) -> Any:
    """One plain convolution for each group: twice as fast."""
    pairs = zip(jnp.split(x, groups, -1), jnp.split(w, groups), strict=True)
    return jnp.concatenate([best_conv(*pair, window=window, groups=1) for pair in pairs], -1)


def _to_input_by_group(y: Any, w: Any, *, window: Window, groups: int, shape: Shape) -> Any:
    pairs = zip(jnp.split(y, groups, -1), jnp.split(w, groups), strict=True)
    own = {"window": window, "groups": 1, "shape": (*shape[:-1], w.shape[1])}
    return jnp.concatenate([CONV_TO_INPUT.kernel(*pair, **own) for pair in pairs], -1)


def _to_weight_by_group(x: Any, y: Any, *, window: Window, groups: int) -> Any:
    pairs = zip(jnp.split(x, groups, -1), jnp.split(y, groups, -1), strict=True)
    own = {"window": window, "groups": 1}
    return jnp.concatenate([CONV_TO_WEIGHT.kernel(*pair, **own) for pair in pairs])


def _to_weight_by_tap(x: Any, y: Any, *, window: Window, groups: int) -> Any:
    """For each place in the window, one matrix product for each group."""
    outputs, channels = y.shape[-1], x.shape[-1] // groups
    x = barrier(jnp.moveaxis(x.reshape(*x.shape[:-1], groups, channels), -2, 0))
    y = barrier(y.reshape(-1, outputs).T.reshape(groups, outputs // groups, -1))
    taps = [y @ tap.reshape(groups, -1, channels) for tap in window.taps(x, first_axis=2)]
    return jnp.stack(taps, -1).reshape(outputs, channels, *window.size)


def _has_few_groups(use: Use) -> bool:
    return 1 < use.attrs["groups"] <= _MAX_GROUPS


def _has_few_wide_groups(use: Use) -> bool:
    return _has_few_groups(use) and use.inputs[1].shape[1] > 1


def _has_few_taps(use: Use) -> bool:
    return all(use.inputs[0].shape) and math.prod(use.attrs["window"].size) <= _MAX_TAPS


def _suits_taps(use: Use) -> bool:
    """XLA takes the images for channels, so it is 2 to 3 times slower on one or two large ones."""
    x, y = (spec.shape for spec in use.inputs)
    few_images = x[0] <= _FEW_IMAGES and x[-1] > 3 and math.prod(y[1:-1]) >= _MANY_POSITIONS
    return (few_images or use.attrs["groups"] > _MAX_GROUPS) and _has_few_taps(use)


ALTERNATIVES = [
    alternative(CONV, _has_few_wide_groups, _by_group),
    alternative(CONV_TO_INPUT, _has_few_wide_groups, _to_input_by_group),
    alternative(CONV_TO_WEIGHT, _suits_taps, _to_weight_by_tap),
    alternative(CONV_TO_WEIGHT, _has_few_groups, _to_weight_by_group),
]
