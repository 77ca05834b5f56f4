import numpy as np

import unified as un
from tests.table.row import bools, integers, real, row
from tests.table.shape import shared


def assigned(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def added(x, key, value):
    x = x.copy()
    np.add.at(x, key, value)
    return x


def updates(name, key, *makers):
    """`key` maps the inputs after `x` and the value to an index."""
    return row(
        f"at-{name}",
        lambda x, v, *rest: (x.at[key(*rest)].set(v), x.at[key(*rest)].add(v)),
        lambda x, v, *rest: (assigned(x, key(*rest), v), added(x, key(*rest), v)),
        *makers,
    )


ROWS = [
    updates("block", lambda: np.s_[1, 1:], real(2, 3), real(2)),
    updates("strided", lambda: np.s_[None, :, ::-2], real(2, 3), real()),
    updates("repeated", lambda i: np.s_[1:, i], real(3, 3), real(2, 5), integers(-3, 3, 5)),
    updates("mask", lambda mask: mask, real(2, 3), real(), bools(2, 3)),
    updates("empty", lambda i: i, real(2, 3), real(3), integers(0, 2, 0)),
    updates("scalar", lambda: (), real(), real()),
    row(
        "dynamic_slice",
        lambda x, v, i: (
            un.dynamic_slice(x, (0, i), (2, 2)),
            un.dynamic_update_slice(x, v, (1, i)),
        ),
        lambda x, v, i: (x[:, i : i + 2], assigned(x, np.s_[1:, i : i + 2], v)),
        real(2, 4),
        real(1, 2),
        integers(1, 3),
    ),
    shared(
        "take_along_axis",
        lambda xp, x, i: (xp.take_along_axis(x, i, -1), xp.take_along_axis(x, i[:1], axis=1)),
        real(2, 3),
        integers(-3, 3, 2, 4),
    ),
    row(
        "segment_sum",
        lambda x, i: un.segment_sum(x, i, 4),
        lambda x, i: added(np.zeros((4, 2)), i, x),
        real(5, 2),
        integers(0, 3, 5),
    ),
    row(
        "one_hot",
        lambda i: (un.one_hot(i, 4), un.one_hot(i, 3, dtype=un.bool, axis=-2)),
        lambda i: (np.eye(4, dtype="float32")[i], np.eye(3, dtype=bool)[i].T),
        integers(0, 3, 5),
        differentiable=False,
    ),
    shared("sort", lambda xp, x: (xp.sort(x), xp.sort(x, 0), xp.sort(x[:, :0])), real(2, 3)),
    row(
        "top_k",
        lambda x: (*un.top_k(x, 2, axis=-2), un.top_k(x, 0).values),
        lambda x: (-np.sort(-x, 0)[:2], np.argsort(-x, 0)[:2], x[:, :0]),
        real(4, 3),
    ),
    shared(
        "searchsorted",
        lambda xp, x, y: xp.searchsorted(x, y, "right", xp.argsort(x, stable=True)),
        integers(0, 4, 5),
        integers(-1, 5, 2, 3),
        differentiable=False,
    ),
]
