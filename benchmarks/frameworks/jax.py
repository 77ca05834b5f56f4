"""The adapter for JAX with optax: op by op, or the whole step under `jax.jit`."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import optax

from benchmarks.frameworks import (
    ADAM_EPSILON,
    LEARNING_RATE,
    NORM_EPSILON,
    Batch,
    Loss,
    Params,
    Step,
    Tensor,
    map_params,
)

jax.config.update("jax_default_matmul_precision", "highest")  # or a GPU would use TF32

VERSION = jax.__version__
CHANNELS_LAST = True
LAYOUTS = ("NHWC", "HWIO", "NHWC")

relu = jax.nn.relu
gelu = partial(jax.nn.gelu, approximate=False)
tanh = jnp.tanh
sigmoid = jax.nn.sigmoid
mean = jnp.mean
exp = jnp.exp
sum = jnp.sum
log = jnp.log
max = jnp.max
softmax = jax.nn.softmax
transpose = jnp.transpose
concat = jnp.concatenate
segment_sum = jax.ops.segment_sum
zeros = jnp.zeros
reshape = jnp.reshape
causal_attention = partial(jax.nn.dot_product_attention, is_causal=True)


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return x @ weight + bias


def embedding(indices: Tensor, table: Tensor) -> Tensor:
    return jnp.take(table, indices, axis=0)


def conv2d(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    y = jax.lax.conv_general_dilated(x, weight, (1, 1), "VALID", dimension_numbers=LAYOUTS)
    return y + bias


def max_pool2d(x: Tensor, size: int) -> Tensor:
    window = (1, size, size, 1)
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, window, "VALID")


def layer_norm(x: Tensor, shape: tuple[int, ...], weight: Tensor, bias: Tensor) -> Tensor:
    axes = tuple(range(-len(shape), 0))
    return jax.nn.standardize(x, axes, epsilon=NORM_EPSILON) * weight + bias


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def strided_conv2d(x: Tensor, weight: Tensor, stride: int, padding: int) -> Tensor:
    pads = [(padding, padding)] * 2
    return jax.lax.conv_general_dilated(x, weight, (stride,) * 2, pads, dimension_numbers=LAYOUTS)


def batch_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return jax.nn.standardize(x, (0, 1, 2), epsilon=NORM_EPSILON) * weight + bias


def derivative(fn: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return jax.grad(lambda x: fn(x).sum())(x)


def training_step(loss: Loss, weights: Params, traced: bool) -> Step:
    params = map_params(jnp.array, weights)
    optimizer = optax.adam(LEARNING_RATE, eps=ADAM_EPSILON)
    state = optimizer.init(params)

    def update(
        params: Params, state: optax.OptState, batch: Batch
    ) -> tuple[Params, optax.OptState, Tensor]:
        value, grads = jax.value_and_grad(loss)(params, *map(jnp.asarray, batch))
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state, value

    if traced:
        update = jax.jit(update, donate_argnums=(0, 1))

    def step(batch: Batch) -> float:
        nonlocal params, state
        params, state, value = update(params, state, batch)
        return float(value)

    return step


def inference_step(loss: Loss, weights: Params, traced: bool) -> Step:
    params, forward = map_params(jnp.array, weights), jax.jit(loss) if traced else loss
    return lambda batch: float(forward(params, *(batch if traced else map(jnp.asarray, batch))))
