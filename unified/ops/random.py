"""Counter-based random numbers: the same bits op by op, fused and traced.

The stream is SplitMix64. Each element is a hash of its own position, so a draw fuses into its user.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from unified.core.context import PYTHON_EFFECT
from unified.core.convert import TensorLike, number
from unified.core.dtypes import FLOAT, INTEGER, as_dtype, bool_, float32, float64, int64, uint64
from unified.core.errors import ArgumentError, DTypeError
from unified.core.op import Op
from unified.core.sizes import as_count
from unified.core.spec import ShapeLike, TensorSpec, as_axis
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.core.variable import SharedVariable
from unified.habits import explained
from unified.ops.checks import require
from unified.ops.creation import as_floating, astype
from unified.ops.elementwise import log
from unified.ops.indexing import take
from unified.ops.logic import isfinite, where
from unified.ops.reductions import argmax
from unified.ops.reductions import max as largest
from unified.ops.shape import broadcast_to

_GAMMA = 0x9E3779B97F4A7C15
_NO_DISTRIBUTION = (
    "categorical got logits that give no probabilities: one is NaN or +inf, or all are -inf. "
    "Leave one choice unmasked; gr.detect_anomalies() finds where a NaN is made"
)


def _mix(z: Any) -> Any:
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> 31)


def _random(state: Any, *, distribution: str, spec: TensorSpec) -> tuple[Any, Any]:
    counters = jnp.arange(1, spec.size + 1, dtype=uint64).reshape(spec.shape)
    values = _mix(state[0] + counters * np.uint64(_GAMMA))
    if distribution == "permutation":
        values = jnp.argsort(values)
    elif distribution != "bits":
        wide = float64 if spec.dtype == float64 else float32
        bits = jnp.finfo(spec.dtype if distribution == "uniform" else wide).nmant + 1
        top = (values >> (64 - bits)).astype(int64 if wide == float64 else jnp.int32)
        if distribution == "uniform":
            values = top.astype(wide) * 2.0**-bits
        else:  # odd numerators, so symmetric about 0 and never -1 or 1
            signed = (2 * top + 1 - 2**bits).astype(wide) * 2.0**-bits
            values = math.sqrt(2) * jax.lax.erf_inv(signed)
    return values.astype(spec.dtype), state + np.uint64(spec.size * _GAMMA % 2**64)


RANDOM = Op("random", _random, outputs=("out", "next_state"))


def _seeded(seed: int) -> Any:
    if not isinstance(seed, int | np.integer):
        raise DTypeError(f"a seed is an integer, not {seed!r}")
    return _mix(np.array([int(seed) % 2**64], uint64) + np.uint64(_GAMMA))


class Generator:
    """A stream of random numbers. Its position is the variable `state`."""

    def __init__(self, seed: int = 0) -> None:
        self.state = SharedVariable(_seeded(seed))

    def seed(self, seed: int) -> None:
        """Start the stream again."""
        self.state.assign(_seeded(seed))

    def _draw(self, distribution: str, spec: TensorSpec) -> Tensor:
        with self.state.lock:
            values, state = RANDOM.apply(self.state, distribution=distribution, spec=spec)
            current.context.write((self.state,), (state,))
        return values

    def _draw_floats(self, distribution: str, shape: ShapeLike, dtype: Any) -> Tensor:
        spec = TensorSpec(shape, current.float_dtype if dtype is None else dtype)
        if spec.kind != FLOAT:
            raise DTypeError(f"{distribution} draws floating-point numbers, not {spec.dtype}")
        return self._draw(distribution, spec)

    @explained
    def uniform(self, shape: ShapeLike = (), *, dtype: Any = None) -> Tensor:
        """Uniform on [0, 1)."""
        return self._draw_floats("uniform", shape, dtype)

    @explained
    def normal(self, shape: ShapeLike = (), *, dtype: Any = None) -> Tensor:
        """Normal, with mean 0 and variance 1."""
        return self._draw_floats("normal", shape, dtype)

    @explained
    def randint(self, low: int, high: int, shape: ShapeLike = (), *, dtype: Any = int64) -> Tensor:
        """Integers from `low` up to, and not including, `high`."""
        if TensorSpec((), dtype).kind != INTEGER:
            raise DTypeError(f"randint draws integers, not {as_dtype(dtype)}")
        if not isinstance(low, int | np.integer) or not isinstance(high, int | np.integer):
            raise DTypeError(f"randint takes (low, high, shape) with integer ends: {low}, {high}")
        low, high = int(low), int(high)
        if not np.iinfo(dtype).min <= low < high <= np.iinfo(dtype).max + 1:
            raise ArgumentError(
                f"randint needs low < high, within {as_dtype(dtype)}: {low}, {high}"
            )
        bits = self._draw("bits", TensorSpec(shape, uint64))
        return astype(bits % (high - low) if high - low < 2**64 else bits, dtype) + low

    def bernoulli(
        self, p: TensorLike, shape: ShapeLike | None = None, *, dtype: Any = bool_
    ) -> Tensor:
        """True with probability `p`. The shape defaults to that of `p`."""
        is_known = isinstance(p, int | float | np.number | np.ndarray)
        if is_known and not np.all((p >= 0) & (p <= 1)):
            raise ArgumentError(f"a probability is from 0 to 1, got {p}")
        p = as_floating(p)
        if not is_known:
            valid = (p >= 0) & (p <= 1)
            require(valid, "bernoulli got a probability that is NaN, or not from 0 to 1")
            p = where(valid, p, 0)  # so that a failure spoils the result
        draws = self.uniform(p.shape if shape is None else shape, dtype=_at_least_single(p))
        return astype(draws < (broadcast_to(p, draws.shape) if p.shape else p), dtype)

    def categorical(self, logits: TensorLike, axis: int = -1, *, dtype: Any = int64) -> Tensor:
        """One index along `axis`, drawn with the probabilities softmax(logits).

        A logit of -inf is never drawn. NaN, +inf, or only -inf along `axis` raises.
        """
        logits = as_floating(logits)
        if type(count := logits.shape[as_axis(axis, logits.ndim)]) is int:
            number(max(count - 1, 0), as_dtype(dtype))  # this raises if it does not fit
        valid = isfinite(largest(logits, axis))
        require(valid, _NO_DISTRIBUTION)
        draws = self.uniform(logits.shape, dtype=_at_least_single(logits))
        chosen = argmax(logits - log(-log(draws + np.finfo(draws.dtype).tiny)), axis)
        return astype(where(valid, chosen, 0), dtype)  # so that a failure spoils the result

    def permutation(self, n: TensorLike, *, dtype: Any = int64) -> Tensor:
        """The integers below `n`, shuffled; or, given a tensor, its rows."""
        if np.ndim(n):
            return take(n, self.permutation(len(n)), 0)
        n = as_count(n, "permutation's n")
        number(max(n - 1, 0), as_dtype(dtype))  # this raises if it does not fit
        return self._draw("permutation", TensorSpec((n,), dtype))

    def numpy(self) -> np.random.Generator:
        """A NumPy generator seeded from this stream. Layers draw from one: it needs no compile."""
        current.context.notify(PYTHON_EFFECT, "draws random numbers on the host")
        with self.state.lock:
            state = np.array(self.state.computed(), uint64) + np.uint64(_GAMMA)
            self.state.assign(state)
        return np.random.default_rng(_mix(state))


def _at_least_single(x: Tensor) -> Any:
    return float64 if x.dtype == float64 else float32
