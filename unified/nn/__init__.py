"""Layers and losses, with the names, arguments and layouts of `torch.nn` and its `functional`."""

from unified.nn.functional.activations import (
    dropout,
    gelu,
    leaky_relu,
    log_softmax,
    silu,
    softmax,
    softplus,
)
from unified.nn.functional.attention import scaled_dot_product_attention
from unified.nn.functional.linear import embedding, linear
from unified.nn.functional.losses import cross_entropy, mse_loss
from unified.nn.functional.normalization import batch_norm, layer_norm
from unified.nn.functional.spatial import conv1d, conv2d, conv3d, max_pool1d, max_pool2d, max_pool3d
from unified.nn.layers.containers import Sequential
from unified.nn.layers.linear import Embedding, Linear
from unified.nn.layers.normalization import BatchNorm1d, BatchNorm2d, BatchNorm3d, LayerNorm
from unified.nn.layers.spatial import Conv1d, Conv2d, Conv3d, MaxPool1d, MaxPool2d, MaxPool3d
from unified.nn.layers.stateless import (
    GELU,
    CrossEntropyLoss,
    Dropout,
    Flatten,
    Identity,
    LeakyReLU,
    LogSoftmax,
    MSELoss,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from unified.nn.module import Buffer, Module
from unified.ops.activations import relu
from unified.ops.elementwise import sigmoid, tanh

__all__ = [
    "GELU",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "Buffer",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "CrossEntropyLoss",
    "Dropout",
    "Embedding",
    "Flatten",
    "Identity",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "Module",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "batch_norm",
    "conv1d",
    "conv2d",
    "conv3d",
    "cross_entropy",
    "dropout",
    "embedding",
    "gelu",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "mse_loss",
    "relu",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
]
