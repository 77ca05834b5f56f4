"""The examples' larger models, as PyTorch's users have them."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional as F


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
        shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential(*shortcut[: 2 * (stride > 1)])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())) + self.downsample(x)).relu_()


def resnet18() -> nn.Module:
    model = nn.Sequential()
    model.conv1, model.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
    model.relu, model.pool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    for i, (inputs, outputs) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        model.add_module(
            f"layer{i}", nn.Sequential(Block(inputs, outputs), Block(outputs, outputs))
        )
    model.mean, model.flatten, model.fc = (
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(512, 1000),
    )
    return model.to(memory_format=torch.channels_last)


class TreeLSTM(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.digits, self.head = nn.Embedding(10, width), nn.Linear(width, 10)
        self.operators = nn.ModuleList(nn.Linear(2 * width, 5 * width) for _ in range(2))

    def encode(self, tree: Any) -> tuple[torch.Tensor, torch.Tensor]:
        if isinstance(tree, int):
            memory = F.embedding(torch.tensor(tree), self.digits.weight)
            return memory.tanh(), memory
        (a, first), (b, second) = self.encode(tree[1]), self.encode(tree[2])
        new, gates = self.operators[tree[0]](torch.cat([a, b])).tensor_split([len(a)])
        i, f, g, o = gates.sigmoid().chunk(4)
        memory = i * new.tanh() + f * first + g * second
        return o * memory.tanh(), memory

    def forward(self, tree: Any) -> torch.Tensor:
        return self.head(self.encode(tree)[0])
