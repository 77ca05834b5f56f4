"""Discrete Fourier transforms. The inverse ones divide by the number of points."""

from typing import Any

import jax.numpy as jnp

from unified.core.dtypes import COMPLEX, FLOAT
from unified.core.op import Family, Op

_MAX_AXES = 3  # in one of XLA's transforms


def _fft(x: Any, *, axes: tuple[int, ...], inverse: bool) -> Any:
    transform = jnp.fft.ifftn if inverse else jnp.fft.fftn
    for start in range(0, len(axes) if x.size else 0, _MAX_AXES):
        x = transform(x, axes=axes[start : start + _MAX_AXES])
    return x


def _irfft(x: Any, *, axis: int, size: int) -> Any:
    # Not every platform ignores the imaginary parts that a real signal cannot have.
    unpaired = 2 * jnp.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 1 - axis)) % size == 0
    return jnp.fft.irfft(jnp.where(unpaired, x.real.astype(x.dtype), x), size, axis)


FFT = Op("fft", _fft, Family.LINEAR, kinds=(COMPLEX,))
RFFT = Op("rfft", lambda x, *, axis: jnp.fft.rfft(x, axis=axis), Family.LINEAR, kinds=(FLOAT,))
IRFFT = Op("irfft", _irfft, Family.LINEAR, kinds=(COMPLEX,))
