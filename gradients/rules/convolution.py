"""Rules for convolution, pooling and resampling. Each group of ops has its own derivatives."""

from gradients.registry import register
from unified import Tensor, TensorSpec
from unified.ops.convolution import CONV, CONV_TO_INPUT, CONV_TO_WEIGHT
from unified.ops.pooling import MAX_POOL, PICK, UNPOOL
from unified.ops.resampling import RESAMPLE
from unified.ops.windows import Window


def _to_input(y: Tensor, w: Tensor, x_spec: TensorSpec, window: Window, groups: int) -> Tensor:
    return CONV_TO_INPUT(y, w, window=window, groups=groups, shape=x_spec.shape)


def _unpool(g: Tensor, places: Tensor, x_spec: TensorSpec, window: Window) -> Tensor:
    return UNPOOL(g, places, window=window, shape=x_spec.shape)


register(
    CONV,
    _to_input,
    lambda g, x, window, groups: CONV_TO_WEIGHT(x, g, window=window, groups=groups),
)
register(
    CONV_TO_INPUT,
    lambda g, w, window, groups: CONV(g, w, window=window, groups=groups),
    lambda g, y, window, groups: CONV_TO_WEIGHT(g, y, window=window, groups=groups),
)
register(
    CONV_TO_WEIGHT,
    lambda g, y, x_spec, window, groups: _to_input(y, g, x_spec, window, groups),
    lambda g, x, window, groups: CONV(x, g, window=window, groups=groups),
)
register(
    MAX_POOL,
    lambda g, places, x_spec, window: _unpool(g[0], places, x_spec, window),
    unused_gradients=(1,),
)
register(UNPOOL, lambda g, places, window: PICK(g, places, window=window), None)
register(PICK, _unpool, None)
register(
    RESAMPLE,
    lambda g, axis, method, sizes, options, back: RESAMPLE(
        g, axis=axis, method=method, sizes=sizes, options=options, back=not back
    ),
)
