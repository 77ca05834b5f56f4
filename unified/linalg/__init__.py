"""Linear algebra, as in the array API. Matrices are the last two axes; the others are a stack."""

from unified.linalg.diagonals import matrix_diagonal as diagonal
from unified.linalg.diagonals import matrix_trace as trace
from unified.linalg.factorizations import (
    cholesky,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    expm,
    qr,
    slogdet,
    svd,
    svdvals,
)
from unified.linalg.norms import matrix_norm, norm, vector_norm
from unified.linalg.products import cross, tensordot, vecdot
from unified.linalg.products import vector_outer as outer
from unified.linalg.solvers import (
    inv,
    lstsq,
    matrix_power,
    matrix_rank,
    pinv,
    solve,
    solve_triangular,
)
from unified.linalg.stacks import LinAlgError
from unified.ops.contraction import matmul
from unified.ops.shape import matrix_transpose

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "expm",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
