"""Normalisation. Statistics are taken in at least float32."""

import math
from collections.abc import Sequence

import numpy as np

from unified.core.convert import TensorLike, as_tensor, number
from unified.core.errors import ArgumentError, DTypeError
from unified.core.op import Op
from unified.core.spec import Shape, ShapeLike, as_shape
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.core.variable import ASSIGN, Variable
from unified.nn.functional.checks import cast_for, check_shapes, misfit, widened
from unified.nn.functional.declare import layer_function
from unified.ops.activations import BATCH_NORM, LAYER_NORM
from unified.ops.creation import ones
from unified.ops.elementwise import rsqrt
from unified.ops.shape import broadcast_to
from unified.tracing.composite import composite


def _affine(y: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Shape) -> Tensor:
    y = y if weight is None else y * weight.reshape(shape)
    return y if bias is None else y + bias.reshape(shape)


def _normalized(
    op: Op, x: Tensor, weight: Tensor | None, shape: Shape, axes: Shape, eps: float
) -> Sequence[Tensor]:
    """`x` normalised over `axes` and times the weight, seen in `shape`; its mean; its variance."""
    shape = (1,) * (x.ndim - len(shape)) + shape
    weight = ones((1,) * x.ndim, x.dtype) if weight is None else weight.reshape(shape)
    return op.apply(x, weight, axes=axes, eps=eps)


def _last_axes(name: str, x: Tensor, shape: Shape, **weights: Tensor | None) -> tuple[int, ...]:
    if not shape or x.shape[-len(shape) :] != shape:
        raise misfit(name, x, why=f"its shape must end with {shape}")
    check_shapes(name, x, shape, **weights)
    return tuple(range(x.ndim - len(shape), x.ndim))


def _channel_shape(name: str, x: Tensor, **weights: Tensor | None) -> Shape:
    """The shape in which something for each channel broadcasts against `x`."""
    if x.ndim < 2:
        raise misfit(name, x, why="it needs (batch, channels, ...)")
    check_shapes(name, x, x.shape[1:2], **weights)
    return (x.shape[1], *[1] * (x.ndim - 2))


@layer_function
def layer_norm(
    input: Tensor,
    normalized_shape: ShapeLike,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Mean 0 and variance 1 over the last axes, then a scale and a shift."""
    shape = as_shape(normalized_shape)
    axes = _last_axes("layer_norm", input, shape, weight=weight, bias=bias)
    x = cast_for("layer_norm", input, weight)
    return _affine(_normalized(LAYER_NORM, x, weight, shape, axes, eps)[0], None, bias, shape)


@layer_function
def rms_norm(
    input: Tensor,
    normalized_shape: ShapeLike,
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """A mean square of 1 over the last axes, then a scale. `eps` defaults to the dtype's."""
    shape = as_shape(normalized_shape)
    axes = _last_axes("rms_norm", input, shape, weight=weight)
    x = cast_for("rms_norm", input, weight)
    wide = widened(x)
    eps = float(np.finfo(wide.dtype).eps) if eps is None else eps
    y = wide * rsqrt((wide**2).mean(axes, keepdims=True) + eps)
    return _affine(y.astype(x.dtype), weight, None, shape)


@layer_function
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each group of channels (axis 1) of each example, then scale and shift."""
    shape = _channel_shape("group_norm", input, weight=weight, bias=bias)
    if num_groups < 1 or input.shape[1] % num_groups:
        raise misfit("group_norm", input, why=f"its channels do not form {num_groups} groups")
    x = cast_for("group_norm", input, weight)
    wide, spatial = widened(x), tuple(range(2, x.ndim))

    def group_means(x: Tensor) -> Tensor:
        """For each channel. `x` itself is not reshaped, so it can stay channels-last."""
        channels = x.mean(spatial).reshape(x.shape[0], num_groups, shape[0] // num_groups)
        means = broadcast_to(channels.mean(2, keepdims=True), channels.shape)
        return means.reshape(x.shape[0], *shape)

    centred = wide - group_means(wide)
    scale = _affine(rsqrt(group_means(centred * centred) + eps), weight, None, shape)
    return _affine((centred * scale).astype(x.dtype), None, bias, shape)


def batch_norm(
    input: TensorLike,
    running_mean: TensorLike,
    running_var: TensorLike,
    weight: TensorLike = None,
    bias: TensorLike = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel (axis 1) by the running statistics, then scale and shift it.

    In training it uses the batch's own, and moves the running ones, if given, towards them.
    """
    running = [running_mean, running_var]
    return _tracking("batch_norm", input, running, weight, bias, training, momentum, eps)


def instance_norm(
    input: TensorLike,
    running_mean: TensorLike = None,
    running_var: TensorLike = None,
    weight: TensorLike = None,
    bias: TensorLike = None,
    use_input_stats: bool = True,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Like `batch_norm`, but each example has statistics of its own."""
    running = [running_mean, running_var]
    return _tracking("instance_norm", input, running, weight, bias, use_input_stats, momentum, eps)


def _tracking(
    name: str,
    x: TensorLike,
    running: list[TensorLike],
    weight: TensorLike,
    bias: TensorLike,
    training: bool,
    momentum: float | Tensor,
    eps: float,
) -> Tensor:
    mean, variance = running
    rate = None
    if not training and (mean is None or variance is None):
        raise ArgumentError(f"{name} needs running statistics, unless it takes the input's own")
    if training and (mean is not None or variance is not None):
        if not (isinstance(mean, Variable) and isinstance(variance, Variable)):
            raise DTypeError(f"{name} updates the running statistics, so they must be variables")
        is_tensor = isinstance(momentum, Tensor)
        rate = as_tensor(momentum) if is_tensor else number(momentum, variance.dtype)
    y, *updated = _by_channel(
        x, weight, bias, mean, variance, rate, name=name, training=training, eps=eps
    )
    if updated:
        current.context.write(running, updated)
    return y


@composite
def _by_channel(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    rate: Tensor | None,
    *,
    name: str,
    training: bool,
    eps: float,
) -> list[Tensor]:
    """The output, and then the new running statistics if there is a `rate` to move them at."""
    shape = _channel_shape(name, x, weight=weight, bias=bias, mean=mean, variance=variance)
    x = cast_for(name, x, mean if weight is None else weight)
    if not training:
        y = (x - mean.reshape(shape)) * rsqrt(variance + eps).reshape(shape)
        return [_affine(y, weight, bias, shape)]
    axes = (*[0] * (name == "batch_norm"), *range(2, x.ndim))
    count = math.prod(x.shape[axis] for axis in axes)
    if count < 2:
        raise misfit(name, x, why="training needs over one value for each channel")
    y, new_mean, new_variance = _normalized(BATCH_NORM, x, weight, shape, axes, eps)
    results = [_affine(y, None, bias, shape)]
    if rate is not None:
        for old, new in (mean, new_mean), (variance, new_variance * (count / (count - 1))):
            new = new.mean(0) if name == "instance_norm" else new
            results.append(ASSIGN((1 - rate) * old + rate * new.ravel(), spec=old.spec))
    return results
