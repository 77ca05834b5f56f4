from tests.table.row import real
from tests.table.shape import shared

ROWS = [
    shared("meshgrid", lambda xp, x, y: xp.meshgrid(x, y, x[:1]), real(2), real(3)),
    shared("broadcast_arrays", lambda xp, *xs: xp.broadcast_arrays(*xs), real(2, 1), real()),
    shared(
        "stacks",
        lambda xp, x: (xp.vstack([x, x[0]]), xp.hstack([x, x]), xp.column_stack([x, x[:, 0]])),
        real(2, 3),
    ),
    shared("array_split", lambda xp, x: tuple(xp.array_split(xp.append(x, x[0]), 3)), real(4)),
    shared("linspace", lambda xp, x, y: xp.linspace(x, y, 4, endpoint=False), real(), real(2)),
    shared("nested", lambda xp, x: xp.sum([[x[0], 0.1], x[1:]], axis=-2), real(3)),
    shared(
        "quantile",
        lambda xp, x: (xp.median(x, -1), xp.quantile(x, [0, 0.3], (0, 1), keepdims=True)),
        real(2, 4),
    ),
    shared(
        "reductions-scalar",
        lambda xp, x: (xp.max(x), xp.prod(x), xp.mean(x), xp.std(x), xp.cumsum(x)),
        real(),
    ),
    shared(
        "reductions-empty",
        lambda xp, x: (xp.max(x, -1), xp.prod(x, 0), xp.mean(x, -1), xp.std(x, -1)),
        real(0, 3),
    ),
    shared("flip", lambda xp, x: (xp.flip(x, -1), xp.roll(x, (1, -4), (0, -1))), real(2, 3)),
    shared("tile", lambda xp, x: (xp.tile(x, (2, 1, 2)), xp.tile(x, 0)), real(2, 3)),
    shared("repeat", lambda xp, x: (xp.repeat(x, 2, -2), xp.repeat(x, [2, 0, 1], 1)), real(2, 3)),
    shared(
        "pad",
        lambda xp, x: (xp.pad(x, ((1, 0), (2, 1))), xp.pad(x, (1, 4), "reflect")),
        real(2, 3),
    ),
    shared("triangles", lambda xp, x: (xp.tril(x), xp.triu(x, 1)), real(2, 2, 3)),
    shared(
        "cumulative_sum",
        lambda xp, x: (xp.cumulative_sum(x, axis=-1, include_initial=True), xp.cumsum(x[:0])),
        real(2, 3),
    ),
    shared("cumulative_prod", lambda xp, x: (xp.cumprod(x, -2), xp.cumprod(x[:0], 0)), real(3, 2)),
    shared("diff", lambda xp, x: xp.diff(x, n=2, axis=-1, prepend=1.0, append=x), real(2, 3)),
]
