"""The array API standard's `linalg` extension, with NumPy's `norm`, `lstsq` and `cond`.

Each function takes stacks of matrices in the last two axes. Factorizations are LAPACK's.
"""

from numpy.linalg import LinAlgError

from ._linalg_entries import cross, diagonal, outer, trace
from ._linalg_factors import cholesky, eig, eigh, eigvals, eigvalsh, qr, svd, svdvals
from ._linalg_norms import cond, matrix_norm, norm, vector_norm
from ._linalg_rank import lstsq, matrix_rank, pinv
from ._linalg_solvers import det, inv, matrix_power, slogdet, solve
from ._linear_algebra import matmul, matrix_transpose, tensordot, vecdot

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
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
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
