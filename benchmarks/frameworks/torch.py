"""The adapter for PyTorch: eager, or the model under `torch.compile`. Both use fused Adam."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torch._dynamo  # the first optimizer would import it, adding a second to the first step
import torch.nn.functional as F

from benchmarks.frameworks import (
    ADAM_EPSILON,
    LEARNING_RATE,
    Batch,
    Loss,
    Params,
    Step,
    Tensor,
    leaves,
    map_params,
)

# As XLA and TensorFlow do. Adam's moments for a dead unit decay into denormals, which are slow.
torch.set_flush_denormal(True)

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
torch.backends.cudnn.allow_tf32 = False  # float32 means float32 for every framework
from_numpy = torch.from_numpy if DEVICE.type == "cpu" else partial(torch.as_tensor, device=DEVICE)

VERSION = f"{torch.__version__} on {DEVICE}"
CHANNELS_LAST = False

relu = F.relu
gelu = F.gelu
tanh = torch.tanh
sigmoid = torch.sigmoid
mean = torch.mean
exp = torch.exp
sum = torch.sum
log = torch.log
max = torch.amax
softmax = torch.softmax
transpose = torch.permute
concat = torch.cat
zeros = partial(torch.zeros, device=DEVICE)
reshape = torch.reshape
linear = F.linear
embedding = F.embedding
conv2d = F.conv2d
max_pool2d = F.max_pool2d
layer_norm = F.layer_norm
cross_entropy = F.cross_entropy


def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
    return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)


def strided_conv2d(x: Tensor, weight: Tensor, stride: int, padding: int) -> Tensor:
    return F.conv2d(x, weight, None, stride, padding)


def batch_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.batch_norm(x, None, None, weight, bias, training=True)


def segment_sum(rows: Tensor, segments: Tensor, count: int) -> Tensor:
    return rows.new_zeros(count, rows.shape[1]).index_add_(0, segments, rows)


def derivative(fn: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    x.requires_grad_()
    return torch.autograd.grad(fn(x).sum(), x, create_graph=True)[0]


def training_step(loss: Loss, weights: Params, traced: bool) -> Step:
    params = map_params(_parameter, weights)
    optimizer = torch.optim.Adam(leaves(params), lr=LEARNING_RATE, eps=ADAM_EPSILON, fused=True)
    forward = torch.compile(loss) if traced else loss

    def step(batch: Batch) -> float:
        optimizer.zero_grad(set_to_none=True)
        value = forward(params, *map(from_numpy, batch))
        value.backward()
        optimizer.step()
        return value.item()

    return step


def _parameter(array: np.ndarray) -> torch.nn.Parameter:
    # As `model.to(memory_format=torch.channels_last)`: the faster layout for a CNN on a CPU.
    memory_format = torch.channels_last if array.ndim == 4 else torch.contiguous_format
    return torch.nn.Parameter(torch.tensor(array, device=DEVICE).to(memory_format=memory_format))


def inference_step(loss: Loss, weights: Params, traced: bool) -> Step:
    params, forward = map_params(_parameter, weights), torch.compile(loss) if traced else loss

    @torch.inference_mode()
    def step(batch: Batch) -> float:
        return forward(params, *map(from_numpy, batch)).item()

    return step
