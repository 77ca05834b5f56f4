"""The adapter for Unified: eager, or the whole step under `un.function`."""

from collections.abc import Callable

import gradients as gr
import unified as un
from benchmarks.frameworks import (
    ADAM_EPSILON,
    LEARNING_RATE,
    Loss,
    Params,
    Step,
    Tensor,
    leaves,
    map_params,
)
from unified import nn, optim

VERSION = un.__version__
CHANNELS_LAST = False

relu = nn.relu
gelu = nn.gelu
tanh = un.tanh
sigmoid = un.sigmoid
mean = un.mean
exp = un.exp
sum = un.sum
log = un.log
max = un.max
softmax = nn.softmax
transpose = un.permute_dims
concat = un.concat
segment_sum = un.segment_sum
zeros = un.zeros
reshape = un.reshape
linear = nn.linear
embedding = nn.embedding
conv2d = nn.conv2d
max_pool2d = nn.max_pool2d
layer_norm = nn.layer_norm
cross_entropy = nn.cross_entropy


def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    swap = (0, 2, 1, 3)
    q, k, v = q.transpose(swap), k.transpose(swap), v.transpose(swap)
    return nn.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(swap)


def strided_conv2d(x: Tensor, weight: Tensor, stride: int, padding: int) -> Tensor:
    return nn.conv2d(x, weight, None, stride, padding)


def batch_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return nn.batch_norm(x, None, None, weight, bias, training=True)


def derivative(fn: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    with gr.Tape() as tape:
        tape.watch(x)
        total = fn(x).sum()
    return tape.gradient(total, x)


def training_step(loss: Loss, weights: Params, traced: bool) -> Step:
    params = map_params(un.Variable, weights)
    variables = leaves(params)
    optimizer = optim.Adam(variables, lr=LEARNING_RATE, eps=ADAM_EPSILON)

    def update(*batch: Tensor) -> Tensor:
        with gr.Tape() as tape:
            value = loss(params, *batch)
        optimizer.step(tape.gradient(value, variables))
        return value

    if traced:
        # Strict, or a fall back to eager would be reported as a traced time.
        update = un.function(update, strict=True)
    return lambda batch: float(update(*map(un.asarray, batch)))


def inference_step(loss: Loss, weights: Params, traced: bool) -> Step:
    params = map_params(un.Variable, weights)

    def forward(*batch: Tensor) -> Tensor:
        return loss(params, *batch)

    forward = un.function(forward, strict=True) if traced else forward
    return lambda batch: float(forward(*map(un.asarray, batch)))
