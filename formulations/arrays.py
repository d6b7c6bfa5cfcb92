"""The array types that pass between modules, and operations that serve dense and sparse alike."""

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

Array: TypeAlias = np.ndarray[Any, Any]
# A dense array or a scipy.sparse CSR matrix.
Matrix: TypeAlias = Any


def dense(X: Matrix) -> Array:
    return X.toarray() if sparse.issparse(X) else X


def row_norms_squared(X: Matrix) -> Array:
    if sparse.issparse(X):
        return X.multiply(X) @ np.ones(X.shape[1])
    return np.einsum("ij,ij->i", X, X)


def with_ones(X: Matrix) -> Matrix:
    """[X 1]."""
    ones = np.ones((X.shape[0], 1))
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_array(ones)], format="csr")
    return np.hstack([X, ones])


def take_rows(X: Matrix, rows: Array) -> Matrix:
    return X[rows] if sparse.issparse(X) else X.take(rows, axis=0)


def is_very_sparse(X: Matrix) -> bool:
    """Whether a sparse product of X with itself beats a dense one."""
    return sparse.issparse(X) and X.nnz < 0.05 * X.shape[0] * X.shape[1]


def weighted_gram(X: Matrix, rows: Array, weights: Array) -> Array:
    """A' diag(weights) A for A = [X[rows] 1], without a dense copy of X; shape (n + 1, n + 1)."""
    n = X.shape[1]
    gram = np.zeros((n + 1, n + 1))
    unit = bool((weights == 1).all())
    height = len(rows) + 1 if is_very_sparse(X) else max(2**16 // n, 2 * n)
    for top in range(0, len(rows), height):
        roots, chunk = np.sqrt(weights[top : top + height]), take_rows(X, rows[top : top + height])
        if is_very_sparse(X):
            chunk = sparse.diags_array(roots) @ chunk
        else:
            chunk = dense(chunk)
            if not unit:
                chunk *= roots[:, None]
        gram[:n, :n] += dense(chunk.T @ chunk)
        gram[n, :n] += roots @ chunk
    gram[:n, n], gram[n, n] = gram[n, :n], weights.sum()
    return gram
