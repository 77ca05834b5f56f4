import numpy as np
import scipy.special

import unified as un
from tests.table.row import between, bools, complexes, integers, positive, real, row


def like_numpy(names, *makers, suffix="", **options):
    return [
        row(name + suffix, getattr(un, name), getattr(np, name), *makers, **options)
        for name in names.split()
    ]


def together(name, names, *makers, **options):
    """Several functions of the same inputs in one row, which costs one compile."""
    ours, theirs = ([getattr(xp, each) for each in names.split()] for xp in (un, np))
    return row(
        name,
        lambda *xs: tuple(f(*xs) for f in ours),
        lambda *xs: tuple(f(*xs) for f in theirs),
        *makers,
        **options,
    )


UNARY = "tan asin acos atan sinh cosh asinh atanh exp2"
BINARY = "atan2 hypot copysign logaddexp"
ROWS = [
    together("trigonometry", UNARY + " deg2rad rad2deg", between(-0.9, 0.9, 2, 3)),
    together("trigonometry-complex", UNARY + " acosh angle log2 log10", complexes(3)),
    together("logarithms", "log2 log10 acosh", between(1.5, 3, 2, 3)),
    together("pairs-broadcast", BINARY, real(2, 1), real(3)),
    together("pairs-scalar", "atan2 hypot pow divide maximum nextafter", positive(), positive()),
    together("pairs-empty", BINARY + " pow divide minimum remainder", real(0, 1), real(3)),
    together("unary-scalar", "abs sqrt log tanh asin sinh", between(0.2, 0.8)),
    together("unary-empty", "abs sqrt log tanh asin sinh", real(2, 0)),
    together("trunc", "trunc signbit", real(2, 3), differentiable=False),
    row(
        "round-decimals", lambda x: x.round(1), lambda x: x.round(1), real(3), differentiable=False
    ),
    row("clip-tensors", un.clip, np.clip, real(4, 3), between(-1, 0, 3), between(0, 1, 4, 1)),
    *like_numpy("negative positive abs sign exp expm1 sin cos tanh square", real(2, 3)),
    *like_numpy("sqrt log log1p reciprocal", positive(2, 3)),
    *like_numpy("abs sign conj real imag exp", complexes(2, 3), suffix="-complex"),
    *like_numpy("add subtract multiply maximum minimum logaddexp", real(2, 3), real(2, 3)),
    *like_numpy("divide pow remainder", positive(2, 3), positive(2, 3)),
    *like_numpy("add multiply", real(2, 1), real(3), suffix="-broadcast"),
    *like_numpy("multiply", real(), real(2, 3), suffix="-scalar"),
    *like_numpy("add", real(3, 1), real(3, 0), suffix="-empty"),
    *like_numpy("multiply divide", complexes(2, 3), real(2, 3), suffix="-complex"),
    *like_numpy("floor ceil round isnan isinf isfinite", real(2, 3), differentiable=False),
    *like_numpy(
        "equal not_equal less less_equal greater greater_equal floor_divide bitwise_and bitwise_or "
        "bitwise_xor bitwise_left_shift bitwise_right_shift",
        integers(-4, 5, 2, 3),
        integers(1, 4, 3),
        differentiable=False,
    ),
    *like_numpy("logical_and logical_or logical_xor", bools(2, 3), bools(3), differentiable=False),
    *like_numpy("logical_not bitwise_invert", bools(2, 3), differentiable=False),
    row("rsqrt", un.rsqrt, lambda x: x**-0.5, positive(2, 3)),
    row("sigmoid", un.sigmoid, scipy.special.expit, real(2, 3)),
    row("erf", un.erf, scipy.special.erf, real(2, 3)),
    row("integer_pow", lambda x: x**3 + x**-2 + x**0, lambda x: x**3 + x**-2 + 1, positive(2, 3)),
    row("roots", lambda x: x**0.5 + x**-0.5, lambda x: x**0.5 + x**-0.5, positive(2, 3)),
    row("numbers", lambda x: 2 / (1 - 0.5**x), lambda x: 2 / (1 - 0.5**x), positive(2, 3)),
    row("stop_gradient", un.stop_gradient, np.copy, real(2, 3), differentiable=False),
    row("where", un.where, np.where, bools(2, 3), real(2, 3), real(3)),
    row("clip", lambda x: un.clip(x, -0.3, 0.5), lambda x: x.clip(-0.3, 0.5), real(2, 3)),
    row("astype", lambda x: x.astype(un.complex128), lambda x: x.astype(complex), real(2, 3)),
]
