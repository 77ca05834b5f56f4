import numpy as np

import unified as un
from tests.table.row import integers, real, row


def shared(name, function, *makers, **options):
    """For a function of (namespace, *inputs) that means the same in NumPy."""
    ours, theirs = (lambda *xs: function(un, *xs)), (lambda *xs: function(np, *xs))
    return row(name, ours, theirs, *makers, **options)


ROWS = [
    shared("reshape", lambda xp, x: x.reshape(3, -1), real(2, 3)),
    shared("transpose", lambda xp, x: x.transpose(2, 0, -2), real(2, 3, 4)),
    shared("moveaxis", lambda xp, x: xp.moveaxis(x, (0, -1), (1, 0)), real(2, 3, 4)),
    shared("squeeze", lambda xp, x: xp.expand_dims(x.squeeze(), (0, -1)), real(2, 1, 3)),
    shared("broadcast_to", lambda xp, x: xp.broadcast_to(x, (4, 2, 3)), real(2, 1)),
    shared("concat", lambda xp, *xs: xp.concat(xs, axis=-1), real(2, 3), real(2, 0), real(2, 1)),
    shared("stack", lambda xp, *xs: xp.stack(xs, axis=1), real(2, 3), real(2, 3)),
    shared("split", lambda xp, x: tuple(xp.split(x, [1, 3], axis=1)), real(2, 4)),
    shared("slice", lambda xp, x: x[1, ::-2, None, ..., 1:3], real(2, 3, 4)),
    shared("slice-empty", lambda xp, x: x[:, 2:1], real(2, 3)),
    shared("slices-overlap", lambda xp, x: x[:2] * x[1:3] + x[4:], real(6, 2)),
    shared("take", lambda xp, x, i: xp.take(x, i, axis=1), real(2, 3), integers(-3, 3, 2, 4)),
    shared("gathers", lambda xp, x, i: x[i] * x[i[::-1]], real(3, 2), integers(-3, 3, 4)),
    shared("gather-apart", lambda xp, x, i: x[i, 1:, -1], real(2, 3, 4), integers(-2, 2, 5)),
    shared("creation", lambda xp, x: x * xp.arange(3) + xp.ones_like(x), real(2, 3)),
    *[
        shared(f"{name}-{axis}", lambda xp, x, f=name, a=axis: getattr(xp, f)(x, a), real(2, 3, 3))
        for name in ("sum", "mean", "max", "min", "prod", "var", "std")
        for axis in (-1, (0, 1))
    ],
    shared("sum-empty", lambda xp, x: x.sum(0, keepdims=True), real(0, 3)),
    shared("sum-scalar", lambda xp, x: x.sum(), real()),
    shared("argmax", lambda xp, x: (x.argmax(-1), x.argmin()), real(2, 3), differentiable=False),
    shared("all", lambda xp, x: (x.all(0), x.any()), integers(0, 2, 2, 3), differentiable=False),
    *[
        shared(f"matmul-{a}-{b}", lambda xp, x, y: x @ y, real(*a), real(*b))
        for a, b in [
            ((2, 3), (3, 4)),
            ((3,), (3,)),
            ((3,), (2, 3, 4)),
            ((2, 2, 3), (3, 4)),
            ((2, 1, 2, 3), (4, 3, 2)),
            ((2, 0), (0, 3)),
        ]
    ],
]
