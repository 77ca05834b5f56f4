from tests.table.row import real
from tests.table.shape import shared

ROWS = [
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
