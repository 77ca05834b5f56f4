"""Names for `un`."""

from unified import fft, linalg
from unified.linalg.diagonals import diag, diagonal, trace
from unified.linalg.einstein import einsum
from unified.linalg.products import dot, outer, tensordot, vecdot
from unified.ops.special import digamma, erfc, erfinv, lgamma, logsumexp, xlogy

__all__ = [
    "diag",
    "diagonal",
    "digamma",
    "dot",
    "einsum",
    "erfc",
    "erfinv",
    "fft",
    "lgamma",
    "linalg",
    "logsumexp",
    "outer",
    "tensordot",
    "trace",
    "vecdot",
    "xlogy",
]
