"""The adapter for TensorFlow with Keras's Adam: eager, or the whole step under `tf.function`."""

from collections.abc import Callable
from functools import partial

import keras
import tensorflow as tf

from benchmarks.frameworks import (
    ADAM_EPSILON,
    LEARNING_RATE,
    NORM_EPSILON,
    Loss,
    Params,
    Step,
    Tensor,
    leaves,
    map_params,
)

tf.config.experimental.enable_tensor_float_32_execution(False)

VERSION = tf.__version__
CHANNELS_LAST = True

relu = tf.nn.relu
gelu = tf.nn.gelu
tanh = tf.tanh
sigmoid = tf.sigmoid
mean = tf.reduce_mean
exp = tf.exp
sum = tf.reduce_sum
log = tf.math.log
max = tf.reduce_max
softmax = tf.nn.softmax
transpose = tf.transpose
concat = tf.concat
segment_sum = tf.math.unsorted_segment_sum
zeros = tf.zeros
reshape = tf.reshape
causal_attention = partial(keras.ops.dot_product_attention, is_causal=True)


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return tf.nn.bias_add(tf.matmul(x, weight), bias)


def embedding(indices: Tensor, table: Tensor) -> Tensor:
    return tf.gather(table, indices)


def conv2d(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return tf.nn.bias_add(tf.nn.conv2d(x, weight, 1, "VALID"), bias)


def max_pool2d(x: Tensor, size: int) -> Tensor:
    return tf.nn.max_pool2d(x, size, size, "VALID")


def layer_norm(x: Tensor, shape: tuple[int, ...], weight: Tensor, bias: Tensor) -> Tensor:
    average, variance = tf.nn.moments(x, list(range(-len(shape), 0)), keepdims=True)
    return tf.nn.batch_normalization(x, average, variance, bias, weight, NORM_EPSILON)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


def strided_conv2d(x: Tensor, weight: Tensor, stride: int, padding: int) -> Tensor:
    return tf.nn.conv2d(x, weight, stride, [[0, 0], *[[padding, padding]] * 2, [0, 0]])


def batch_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return tf.compat.v1.nn.fused_batch_norm(x, weight, bias, epsilon=NORM_EPSILON)[0]


def derivative(fn: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(x)
        y = fn(x)
    return tape.gradient(y, x)


def training_step(loss: Loss, weights: Params, traced: bool, xla: bool = False) -> Step:
    params = map_params(tf.Variable, weights)
    variables = leaves(params)
    optimizer = keras.optimizers.Adam(LEARNING_RATE, epsilon=ADAM_EPSILON)
    optimizer.build(variables)  # or `tf.function` traces twice

    def update(*batch: Tensor) -> Tensor:
        with tf.GradientTape() as tape:
            value = loss(params, *batch)
        optimizer.apply(tape.gradient(value, variables), variables)
        return value

    if traced:
        update = tf.function(update, jit_compile=xla)
    return lambda batch: float(update(*map(tf.convert_to_tensor, batch)))


def inference_step(loss: Loss, weights: Params, traced: bool, xla: bool = False) -> Step:
    forward = partial(loss, map_params(tf.Variable, weights))
    forward = tf.function(forward, jit_compile=xla) if traced else forward
    return lambda batch: float(forward(*map(tf.convert_to_tensor, batch)))
