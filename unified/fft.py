"""The array API's Fourier transforms.

`n` and `s` are the sizes of the signal, which is cut or padded with zeros to fit. `norm` says which
direction divides by the number of points: "backward", "forward", or both by its root ("ortho").
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from unified.core.convert import TensorLike, as_tensor
from unified.core.dtypes import COMPLEX, FLOAT, KINDS, as_dtype, complex64, float32, promote
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.sizes import with_size
from unified.core.spec import Axes, Shape, as_axes, as_shape
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.ops.arranging import roll
from unified.ops.creation import as_floating, asarray, astype, zeros
from unified.ops.elementwise import conj
from unified.ops.fourier import FFT, IRFFT, RFFT
from unified.ops.shape import concat
from unified.ops.slicing import along
from unified.tracing.composite import composite

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
Sizes: TypeAlias = Sequence[int] | None

_DIVIDES_FORWARD = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}  # a power of the size


def _resized(x: Tensor, axes: Shape, sizes: Shape) -> Tensor:
    for axis, size in zip(axes, sizes, strict=True):
        if size < x.shape[axis]:
            x = along(x, axis, slice(size))
        elif size > x.shape[axis]:
            missing = with_size(x.shape, axis, size - x.shape[axis])
            x = concat([x, zeros(missing, x.dtype)], axis)
    return x


@composite
def _run(
    x: Tensor, *, axes: Shape, sizes: Shape, real: bool, inverse: bool, power: float
) -> Tensor:
    def transform(x: Tensor, axes: Shape) -> Tensor:
        x = astype(x, promote(x.dtype, complex64))
        return FFT(x, axes=tuple(sorted(axes)), inverse=inverse) if axes else x

    x = as_floating(x)
    x = astype(x, promote(x.dtype, float32))
    if not real and x.spec.kind == FLOAT and len(axes) == 1 and not inverse:
        half = RFFT(_resized(x, axes, sizes), axis=axes[0])  # the rest is its mirror image
        x = concat([half, conj(along(half, axes[0], slice((sizes[0] - 1) // 2, 0, -1)))], axes[0])
    elif not real:
        x = transform(_resized(x, axes, sizes), axes)
    elif inverse:
        x = transform(_resized(x, axes, (*sizes[:-1], sizes[-1] // 2 + 1)), axes[:-1])
        x = IRFFT(x, axis=axes[-1], size=sizes[-1])
    else:
        x = transform(RFFT(_resized(x, axes, sizes), axis=axes[-1]), axes[:-1])
    return x * math.prod(sizes) ** (power if inverse else -power) if power else x


def _transform(
    x: TensorLike,
    s: Any,
    axes: Axes,
    norm: Norm,
    real: bool = False,
    inverse: bool = False,
    hermitian: bool = False,
) -> Tensor:
    """With `hermitian`, the other direction's scaling applies."""
    x = as_tensor(x)
    if norm not in tuple(_DIVIDES_FORWARD):
        raise ArgumentError(f'norm is "backward", "ortho" or "forward", not {norm!r}')
    if real and not inverse and x.spec.kind == COMPLEX:
        raise DTypeError(f"this transform takes real input, not {x.dtype}; use fft or fftn")
    given = None if s is None else as_shape(s)
    axes = as_axes(range(-len(given), 0) if axes is None and given is not None else axes, x.ndim)
    if real and not axes:
        raise ShapeError(f"a real transform needs an axis, and got none of shape {x.shape}")
    if given is not None and len(given) != len(axes):
        raise ArgumentError(f"the sizes {given} and the axes {axes} differ in number")
    sizes = [x.shape[axis] for axis in axes]
    if real and inverse and given is None:
        sizes[-1] = 2 * (sizes[-1] - 1)
    if given is not None:
        sizes = [own if size == -1 else size for size, own in zip(given, sizes, strict=True)]
    if any(size < 1 for size in sizes):
        raise ShapeError(f"a Fourier transform needs at least one point on each axis, got {sizes}")
    power = 1 - _DIVIDES_FORWARD[norm] if hermitian else _DIVIDES_FORWARD[norm]
    return _run(x, axes=axes, sizes=tuple(sizes), real=real, inverse=inverse, power=power)


def fft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The transform along one axis."""
    return _transform(x, n, (axis,), norm)


def ifft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `fft`."""
    return _transform(x, n, (axis,), norm, inverse=True)


def rfft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The n // 2 + 1 frequencies of a real signal that are not negative."""
    return _transform(x, n, (axis,), norm, real=True)


def irfft(
    x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> Tensor:
    """The inverse of `rfft`. Without `n`, the signal's length is taken to be even."""
    return _transform(x, n, (axis,), norm, real=True, inverse=True)


def hfft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The real spectrum of a Hermitian signal, given its first half."""
    return _transform(conj(x), n, (axis,), norm, real=True, inverse=True, hermitian=True)


def ihfft(
    x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> Tensor:
    """The inverse of `hfft`."""
    return conj(_transform(x, n, (axis,), norm, real=True, hermitian=True))


def fftn(x: TensorLike, /, s: Sizes = None, axes: Axes = None, norm: Norm = "backward") -> Tensor:
    """The transform along several axes; by default, all."""
    return _transform(x, s, axes, norm)


def ifftn(x: TensorLike, /, s: Sizes = None, axes: Axes = None, norm: Norm = "backward") -> Tensor:
    """The inverse of `fftn`."""
    return _transform(x, s, axes, norm, inverse=True)


def rfftn(x: TensorLike, /, s: Sizes = None, axes: Axes = None, norm: Norm = "backward") -> Tensor:
    """`rfft` along the last of `axes`, and `fft` along the others."""
    return _transform(x, s, axes, norm, real=True)


def irfftn(x: TensorLike, /, s: Sizes = None, axes: Axes = None, norm: Norm = "backward") -> Tensor:
    """The inverse of `rfftn`."""
    return _transform(x, s, axes, norm, real=True, inverse=True)


def fft2(x: TensorLike, /, s: Sizes = None, axes: Axes = (-2, -1), norm: Norm = None) -> Tensor:
    """`fftn` along the last two axes."""
    return fftn(x, s, axes, norm)


def ifft2(x: TensorLike, /, s: Sizes = None, axes: Axes = (-2, -1), norm: Norm = None) -> Tensor:
    """The inverse of `fft2`."""
    return ifftn(x, s, axes, norm)


def rfft2(x: TensorLike, /, s: Sizes = None, axes: Axes = (-2, -1), norm: Norm = None) -> Tensor:
    """`rfftn` along the last two axes."""
    return rfftn(x, s, axes, norm)


def irfft2(x: TensorLike, /, s: Sizes = None, axes: Axes = (-2, -1), norm: Norm = None) -> Tensor:
    """The inverse of `rfft2`."""
    return irfftn(x, s, axes, norm)


def _frequencies(function: Any, n: int, d: float, dtype: Any, device: Any) -> Tensor:
    dtype = current.float_dtype if dtype is None else as_dtype(dtype)
    if KINDS[dtype] != FLOAT:
        raise DTypeError(f"frequencies are real floating-point numbers, not {dtype}")
    if not isinstance(n, int | np.integer) or n < 1 or d == 0:
        raise ArgumentError(f"frequencies need a whole n above 0 and a d other than 0: {n}, {d}")
    with np.errstate(over="ignore", invalid="ignore"):
        return asarray(function(n, float(d)), dtype=dtype, device=device)


def fftfreq(n: int, /, d: float = 1.0, *, dtype: Any = None, device: Any = None) -> Tensor:
    """The frequencies of `fft`'s result, for `n` samples that are `d` apart."""
    return _frequencies(np.fft.fftfreq, n, d, dtype, device)


def rfftfreq(n: int, /, d: float = 1.0, *, dtype: Any = None, device: Any = None) -> Tensor:
    """The frequencies of `rfft`'s result, for `n` samples that are `d` apart."""
    return _frequencies(np.fft.rfftfreq, n, d, dtype, device)


def _shifted(x: TensorLike, axes: Axes, direction: int) -> Tensor:
    x = as_tensor(x)
    axes = as_axes(axes, x.ndim)
    return roll(x, tuple(direction * (x.shape[axis] // 2) for axis in axes), axes) if axes else x


def fftshift(x: TensorLike, /, axes: Axes = None) -> Tensor:
    """`x` with frequency 0 moved to the middle of `axes`; by default, of all."""
    return _shifted(x, axes, 1)


def ifftshift(x: TensorLike, /, axes: Axes = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)
