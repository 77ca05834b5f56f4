"""Dropout, and the layers that only rearrange or resize."""

from typing import Any, ClassVar

from unified.core.convert import TensorLike
from unified.core.spec import as_shape
from unified.core.tensor import Tensor
from unified.nn import functional as F
from unified.nn.functional.spatial import Sizes
from unified.nn.layers.wrapper import Wrapper
from unified.nn.module import Module
from unified.ops.shape import flatten


class Dropout(Wrapper, function=F.dropout): ...


class Dropout1d(Wrapper, function=F.dropout1d): ...


class Dropout2d(Wrapper, function=F.dropout2d): ...


class Dropout3d(Wrapper, function=F.dropout3d): ...


class Upsample(Wrapper, function=F.interpolate): ...


class PixelShuffle(Wrapper, function=F.pixel_shuffle): ...


class PixelUnshuffle(Wrapper, function=F.pixel_unshuffle): ...


class Unflatten(Wrapper, function=F.unflatten): ...


class Identity(Module):
    """Returns its input. It ignores its arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return input


class Flatten(Module):
    """Merges axes; by default, all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: TensorLike) -> Tensor:
        return flatten(input, self.start_dim, self.end_dim)


class _Pad(Module):
    rank: ClassVar[int]
    mode: ClassVar[str]

    def __init_subclass__(cls, rank: int = 0, mode: str = "") -> None:
        if rank:
            cls.rank, cls.mode = rank, mode
            cls.__doc__ = f"Pads the last {rank} axes as `nn.pad` does in mode {mode!r}."

    def __init__(self, padding: Sizes) -> None:
        widths = as_shape(padding)
        self.padding = widths * 2 * self.rank if len(widths) == 1 else widths

    def forward(self, input: TensorLike) -> Tensor:
        return F.pad(input, self.padding, self.mode)


class ZeroPad1d(_Pad, rank=1, mode="constant"): ...


class ZeroPad2d(_Pad, rank=2, mode="constant"): ...


class ZeroPad3d(_Pad, rank=3, mode="constant"): ...


class ReflectionPad1d(_Pad, rank=1, mode="reflect"): ...


class ReflectionPad2d(_Pad, rank=2, mode="reflect"): ...


class ReflectionPad3d(_Pad, rank=3, mode="reflect"): ...


class ReplicationPad1d(_Pad, rank=1, mode="replicate"): ...


class ReplicationPad2d(_Pad, rank=2, mode="replicate"): ...


class ReplicationPad3d(_Pad, rank=3, mode="replicate"): ...


class CircularPad1d(_Pad, rank=1, mode="circular"): ...


class CircularPad2d(_Pad, rank=2, mode="circular"): ...


class CircularPad3d(_Pad, rank=3, mode="circular"): ...
