"""What the sweep times. `n` is the side of a square input, and other sizes follow from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

SIZES = {"small": 32, "medium": 1024, "large": 2048}


class Inputs:
    """The same float32 arrays for every framework."""

    def __init__(self, n: int) -> None:
        self.n, self.generator = n, np.random.default_rng(0)

    def normal(self, *shape: int) -> np.ndarray:
        return self.generator.standard_normal(shape or (self.n, self.n), np.float32)

    def uniform(self, low: float, high: float) -> np.ndarray:
        return self.generator.uniform(low, high, (self.n, self.n)).astype(np.float32)

    def indices(self, bound: int, *shape: int) -> np.ndarray:
        return self.generator.integers(0, bound, shape)

    def definite(self, side: int, *stack: int) -> np.ndarray:
        x = self.normal(*stack, side, side)
        return x @ x.mT / (8 * side) + 0.9 * np.eye(side, dtype=np.float32)


@dataclass(frozen=True)
class Case:
    """Both functions take the framework's namespace, then the inputs, and give one tensor."""

    inputs: Callable[[Inputs], list[np.ndarray]]
    unified: Callable[..., Any]
    torch: Callable[..., Any] | None = None  # where it is spelled differently
    differentiable: bool = True
    comparable: bool = True  # whether both frameworks must compute the same numbers


def one(make):
    return [make.normal()]


def two(make):
    return [make.normal(), make.normal()]


def fractions(make):
    return [make.uniform(0.05, 0.95)]


def definite(fraction):
    return lambda make: [make.definite(make.n // fraction)]


def system(make):
    return [make.definite(make.n // 2), make.normal(make.n // 2, make.n // 16)]


def tall(make):
    return [make.normal(make.n // 2, make.n // 4)]


def images(*kernel):
    return lambda make: [
        make.normal(make.n // 32, 32, 32, 32),
        *map(lambda k: make.normal(*k), kernel),
    ]


def functional(xp):
    return xp.nn.functional if xp.__name__ == "torch" else xp.nn


def layer(name, inputs, *args, **options):
    return Case(inputs, lambda xp, *xs: getattr(functional(xp), name)(*xs, *args, **options))


def plain(name, inputs, *args, **options):
    return Case(inputs, lambda xp, *xs: getattr(xp, name)(*xs, *args), **options)


def linalg(name, inputs, **options):
    return Case(inputs, lambda xp, *xs: getattr(xp.linalg, name)(*xs), **options)


def fourier(name):
    return Case(one, lambda xp, x: getattr(xp.fft, name)(x))


FAMILIES = {
    "elementwise": {
        "add": plain("add", two),
        "broadcast multiply": plain("multiply", lambda m: [m.normal(), m.normal(m.n)]),
        "pow": plain("pow", lambda m: [m.uniform(0.5, 2), m.normal()]),
        "where": Case(two, lambda xp, x, y: xp.where(x > 0, x, y)),
        **{
            name: plain(name, fractions)
            for name in (
                "exp",
                "log",
                "sin",
                "tan",
                "asin",
                "tanh",
                "sinh",
                "asinh",
                "log1p",
                "expm1",
                "sqrt",
            )
        },
        "atan2": plain("atan2", two),
    },
    "special": {
        **{name: plain(name, fractions) for name in ("erf", "erfc", "erfinv", "lgamma", "digamma")},
        "xlogy": plain("xlogy", lambda m: [m.normal(), m.uniform(0.5, 2)]),
        "logsumexp": plain("logsumexp", one, -1),
    },
    "reductions": {
        "sum of rows": plain("sum", one, 1),
        "sum of columns": plain("sum", one, 0),
        "max": Case(one, lambda xp, x: xp.max(x, 1), lambda xp, x: x.amax(1)),
        "argmax": plain("argmax", one, 1, differentiable=False),
        "prod": plain("prod", lambda m: [m.uniform(0.99, 1.01)], 1),
        "var": Case(one, lambda xp, x: xp.var(x, 1, correction=1)),
        "vector_norm": Case(one, lambda xp, x: xp.linalg.vector_norm(x, axis=1)),
    },
    "cumulative": {
        "cumsum of rows": plain("cumsum", one, 1),
        "cumsum of columns": plain("cumsum", one, 0),
        "cumsum of a vector": plain("cumsum", lambda m: [m.normal(m.n**2)], 0),
        "cumprod": plain("cumprod", lambda m: [m.uniform(0.99, 1.01)], 1),
    },
    "sorting": {
        "sort": Case(one, lambda xp, x: xp.sort(x), lambda xp, x: x.sort(stable=True).values),
        "argsort of a vector": Case(
            lambda m: [m.normal(m.n**2 // 4)],
            lambda xp, x: xp.argsort(x, stable=True),
            differentiable=False,
        ),
        "top_k": Case(one, lambda xp, x: xp.top_k(x, 8)[0], lambda xp, x: x.topk(8)[0]),
        "searchsorted": plain(
            "searchsorted", lambda m: [np.sort(m.normal(m.n)), m.normal()], differentiable=False
        ),
    },
    "shape": {
        "transpose": Case(one, lambda xp, x: x.T, lambda xp, x: x.T.contiguous()),
        "concat": Case(two, lambda xp, x, y: xp.concat([x, y], 1)),
        "strided slice": Case(one, lambda xp, x: x[1:, ::2] * 2),
        "pad": Case(one, lambda xp, x: xp.pad(x, 2), lambda xp, x: functional(xp).pad(x, [2] * 4)),
        "flip": plain("flip", one, (1,)),
        "tril": plain("tril", one),
    },
    "indexing": {
        "gather rows": Case(lambda m: [m.normal(), m.indices(m.n, m.n)], lambda xp, x, i: x[i]),
        "gather columns": Case(
            lambda m: [m.normal(), m.indices(m.n, m.n)], lambda xp, x, i: x[:, i]
        ),
        "take_along_axis": Case(
            lambda m: [m.normal(), m.indices(m.n, m.n, m.n)],
            lambda xp, x, i: xp.take_along_axis(x, i, 1),
            lambda xp, x, i: x.gather(1, i),
        ),
        "segment_sum": Case(
            lambda m: [m.normal(16 * m.n, m.n // 16), m.indices(32, 16 * m.n)],
            lambda xp, x, i: xp.segment_sum(x, i, 32),
            lambda xp, x, i: x.new_zeros(32, x.shape[1]).index_add_(0, i, x),
        ),
        "set rows": Case(
            lambda m: [
                m.normal(),
                m.generator.permutation(m.n)[::2].copy(),
                m.normal(m.n // 2, m.n),
            ],
            lambda xp, x, i, rows: x.at[i].set(rows),
            lambda xp, x, i, rows: x.index_put((i,), rows),
        ),
    },
    "products": {
        "matmul": plain("matmul", two),
        "matrix @ vector": plain("matmul", lambda m: [m.normal(), m.normal(m.n)]),
        "stacked matmul": plain("matmul", lambda m: [m.normal(m.n, 32, 32), m.normal(m.n, 32, 32)]),
        "einsum": Case(
            lambda m: [m.normal(8, m.n // 8, 8, 64), m.normal(8, m.n // 8, 8, 64)],
            lambda xp, q, k: xp.einsum("bqhd,bkhd->bhqk", q, k),
        ),
    },
    "solvers": {
        "solve": linalg("solve", system),
        "stacked solve": linalg(
            "solve", lambda m: [m.definite(8, 4 * m.n), m.normal(4 * m.n, 8, 2)]
        ),
        "solve_triangular": Case(
            system, lambda xp, a, b: xp.linalg.solve_triangular(a, b, upper=True)
        ),
        **{name: linalg(name, definite(2)) for name in ("inv", "det")},
        "pinv": linalg("pinv", tall),
        "lstsq": Case(
            lambda m: [*tall(m), m.normal(m.n // 2, 4)],
            lambda xp, a, b: xp.linalg.lstsq(a, b).solution,
            lambda xp, a, b: xp.linalg.lstsq(a, b, driver="gelsd").solution,
        ),
        "expm": Case(definite(4), lambda xp, a: xp.linalg.expm(a), lambda xp, a: a.matrix_exp()),
    },
    "factorizations": {
        "cholesky": linalg("cholesky", definite(2)),
        "qr": Case(tall, lambda xp, a: xp.linalg.qr(a).Q),
        "svd": Case(tall, lambda xp, a: xp.linalg.svd(a, full_matrices=False).U, comparable=False),
        "svdvals": linalg("svdvals", tall),
        "eigh": Case(definite(4), lambda xp, a: xp.linalg.eigh(a)[1], comparable=False),
        "eigvalsh": linalg("eigvalsh", definite(4)),
        "eigvals": linalg("eigvals", lambda m: [m.normal(m.n // 8, m.n // 8)], comparable=False),
    },
    "fourier": {name: fourier(name) for name in ("fft", "rfft", "fft2", "rfft2")},
    "layers": {
        "softmax": layer("softmax", one, -1),
        "gelu": layer("gelu", one),
        "layer_norm": Case(one, lambda xp, x: functional(xp).layer_norm(x, x.shape[1:])),
        "cross_entropy": layer("cross_entropy", lambda m: [m.normal(), m.indices(m.n, m.n)]),
        "conv2d": layer("conv2d", images((32, 32, 3, 3)), padding=1),
        "strided conv2d": layer("conv2d", images((64, 32, 3, 3)), stride=2, padding=1),
        "depthwise conv2d": layer("conv2d", images((32, 1, 3, 3)), padding=1, groups=32),
        "max_pool2d": layer("max_pool2d", images(), 2),
        "avg_pool2d": layer("avg_pool2d", images(), 2),
    },
    "random": {
        name: Case(
            one,
            lambda xp, x, name=name: getattr(xp.random, name)(x.shape),
            lambda xp, x, theirs=theirs: getattr(xp, theirs)(x.shape),
            differentiable=False,
            comparable=False,
        )
        for name, theirs in (("uniform", "rand"), ("normal", "randn"))
    },
}
