"""Names for `un`."""

from unified import fft, linalg
from unified.linalg.diagonals import diag, diagonal, trace
from unified.linalg.einstein import einsum
from unified.linalg.products import cross, dot, inner, kron, outer, tensordot, vecdot
from unified.ops.special import digamma, erfc, erfinv, lgamma, logsumexp, xlogy

__all__ = [
    "cross",
    "diag",
    "diagonal",
    "digamma",
    "dot",
    "einsum",
    "erfc",
    "erfinv",
    "fft",
    "inner",
    "kron",
    "lgamma",
    "linalg",
    "logsumexp",
    "outer",
    "tensordot",
    "trace",
    "vecdot",
    "xlogy",
]
