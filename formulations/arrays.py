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


def weighted_gram(X: Matrix, rows: Array, weights: Array) -> Array:
    """A' diag(weights) A for A = [X[rows] 1], without a copy of X; shape (n + 1, n + 1)."""
    n = X.shape[1]
    gram = np.zeros((n + 1, n + 1))
    unit = bool((weights == 1).all())
    height = max(2**16 // n, 2 * n)
    for top in range(0, len(rows), height):
        roots, chosen = np.sqrt(weights[top : top + height]), rows[top : top + height]
        chunk = X[chosen].toarray() if sparse.issparse(X) else X.take(chosen, axis=0)
        if not unit:
            chunk *= roots[:, None]
        gram[:n, :n] += chunk.T @ chunk
        gram[n, :n] += roots @ chunk
    gram[:n, n], gram[n, n] = gram[n, :n], weights.sum()
    return gram
