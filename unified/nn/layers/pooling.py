"""Pools, as modules."""

from unified.nn import functional as F
from unified.nn.layers.wrapper import Wrapper


class MaxPool1d(Wrapper, function=F.max_pool1d): ...


class MaxPool2d(Wrapper, function=F.max_pool2d): ...


class MaxPool3d(Wrapper, function=F.max_pool3d): ...


class AvgPool1d(Wrapper, function=F.avg_pool1d): ...


class AvgPool2d(Wrapper, function=F.avg_pool2d): ...


class AvgPool3d(Wrapper, function=F.avg_pool3d): ...


class AdaptiveAvgPool1d(Wrapper, function=F.adaptive_avg_pool1d): ...


class AdaptiveAvgPool2d(Wrapper, function=F.adaptive_avg_pool2d): ...


class AdaptiveAvgPool3d(Wrapper, function=F.adaptive_avg_pool3d): ...


class AdaptiveMaxPool1d(Wrapper, function=F.adaptive_max_pool1d): ...


class AdaptiveMaxPool2d(Wrapper, function=F.adaptive_max_pool2d): ...


class AdaptiveMaxPool3d(Wrapper, function=F.adaptive_max_pool3d): ...
