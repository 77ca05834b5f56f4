"""Layer and batch normalisation."""

from unified.core.convert import TensorLike, as_tensor, number
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.spec import Shape, ShapeLike, as_shape
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.core.variable import ASSIGN, Variable
from unified.nn.functional.linear import cast_for
from unified.ops.activations import BATCH_NORM, LAYER_NORM
from unified.ops.elementwise import rsqrt
from unified.tracing.composite import composite


def _affine(y: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Shape) -> Tensor:
    y = y if weight is None else y * weight.reshape(shape)
    return y if bias is None else y + bias.reshape(shape)


def _check_shapes(name: str, x: Tensor, shape: Shape, *others: Tensor | None) -> None:
    for other in others:
        if other is not None and other.shape != shape:
            raise ShapeError(
                f"{name} cannot take {x.spec} and {other.spec}: expected shape {shape}"
            )


def layer_norm(
    input: TensorLike,
    normalized_shape: ShapeLike,
    weight: TensorLike = None,
    bias: TensorLike = None,
    eps: float = 1e-5,
) -> Tensor:
    """Mean 0 and variance 1 over the last axes, then a scale and a shift."""
    return _layer_norm(input, weight, bias, shape=as_shape(normalized_shape), eps=eps)


@composite
def _layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, shape: Shape, eps: float
) -> Tensor:
    axes = tuple(range(x.ndim - len(shape), x.ndim))
    if not shape or x.shape[-len(shape) :] != shape:
        raise ShapeError(f"layer_norm cannot take {x.spec}: its shape must end with {shape}")
    _check_shapes("layer_norm", x, shape, weight, bias)
    y, _, _ = LAYER_NORM.apply(cast_for("layer_norm", x, weight), axes=axes, eps=eps)
    return _affine(y, weight, bias, shape)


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
    if not training:
        if running_mean is None or running_var is None:
            raise ArgumentError("batch_norm needs running statistics unless training is set")
        return _batch_norm(input, weight, bias, *running, None, training=False, eps=eps)[0]
    if running_mean is None and running_var is None:
        return _batch_norm(input, weight, bias, None, None, None, training=True, eps=eps)[0]
    if not all(isinstance(statistic, Variable) for statistic in running):
        raise DTypeError("batch_norm updates the running statistics, so they must be variables")
    rate = (
        as_tensor(momentum) if isinstance(momentum, Tensor) else number(momentum, running_var.dtype)
    )
    y, *updated = _batch_norm(input, weight, bias, *running, rate, training=True, eps=eps)
    current.context.write(running, updated)
    return y


@composite
def _batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    rate: Tensor | None,
    *,
    training: bool,
    eps: float,
) -> list[Tensor]:
    """The output, and then the new running statistics if there is a `rate` to move them at."""
    if x.ndim < 2:
        raise ShapeError(f"batch_norm needs (batch, channels, ...), got {x.spec}")
    _check_shapes("batch_norm", x, x.shape[1:2], weight, bias, mean, variance)
    x = cast_for("batch_norm", x, mean if weight is None else weight)
    shape = (x.shape[1], *[1] * (x.ndim - 2))
    if not training:
        y = (x - mean.reshape(shape)) * rsqrt(variance + eps).reshape(shape)
        return [_affine(y, weight, bias, shape)]
    count = x.size // max(x.shape[1], 1)
    if count < 2:
        raise ShapeError(f"batch_norm needs over one value for each channel to train, got {x.spec}")
    y, batch_mean, batch_variance = BATCH_NORM.apply(x, axes=(0, *range(2, x.ndim)), eps=eps)
    results = [_affine(y, weight, bias, shape)]
    if rate is not None:
        for old, new in (mean, batch_mean), (variance, batch_variance * (count / (count - 1))):
            results.append(ASSIGN((1 - rate) * old + rate * new.ravel(), spec=old.spec))
    return results
