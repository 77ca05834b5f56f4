"""Rules for Fourier transforms. The complex one is a symmetric matrix, so its own transpose."""

import unified as un
from gradients.registry import register
from unified import Tensor, TensorSpec
from unified.ops.fourier import FFT, IRFFT, RFFT


def _copies(half: Tensor, axis: int, size: int) -> Tensor:
    """How many of the `size` frequencies each term of a real signal's spectrum stands for."""
    frequencies = un.arange(half.shape[axis]).reshape(-1, *[1] * (half.ndim - 1 - axis))
    return un.where(2 * frequencies % size == 0, 1, 2).astype(un.real(half).dtype)


def _rfft(g: Tensor, x_spec: TensorSpec, axis: int) -> Tensor:
    size = x_spec.shape[axis]
    return IRFFT(un.conj(g) * (size / _copies(g, axis, size)), axis=axis, size=size)


def _irfft(g: Tensor, axis: int, size: int) -> Tensor:
    half = un.conj(RFFT(g, axis=axis))
    return half * (_copies(half, axis, size) / size)


register(FFT, lambda g, axes, inverse: FFT(g, axes=axes, inverse=inverse))
register(RFFT, _rfft)
register(IRFFT, _irfft)
