"""Kernel functions, evaluated in blocks by one matrix product and one elementwise map."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

from marginlab.formulations.arrays import Array, Matrix, dense, is_very_sparse, row_norms_squared
from marginlab.formulations.ranges import non_negative, number, one_of, whole

KERNELS = ("linear", "rbf", "poly", "precomputed")
# Entries of one block: few enough to stay in the cache between the product and the map.
BLOCK_SIZE = 2**16
# A Gram matrix stored in single precision is indefinite by less than this share of its norm.
ROUNDING = 1e-6


@dataclass(frozen=True)
class Kernel:
    """k(x, z), with scikit-learn's parameters. A callable maps two matrices to k of them."""

    kind: str | Callable[[Any, Any], Any]
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @classmethod
    def for_data(
        cls, kind: Any, gamma: Any, degree: Any, coef0: Any, X: Matrix, weights: Array | None
    ) -> "Kernel":
        """Check the parameters, and turn gamma = "scale" or "auto" into its number."""
        if not callable(kind):
            one_of("kernel", kind, KERNELS)
        if not isinstance(gamma, str):
            gamma = non_negative("gamma", gamma)
        elif one_of("gamma", gamma, ("scale", "auto")) == "auto" or kind not in ("rbf", "poly"):
            gamma = 1 / X.shape[1]
        else:
            gamma = 1 / (X.shape[1] * _variance(X, weights) or 1.0)
        return cls(kind, gamma, whole("degree", degree), number("coef0", coef0))

    @property
    def surely_semidefinite(self) -> bool:
        return self.kind == "rbf" or (self.kind == "poly" and self.coef0 >= 0)

    def between(self, A: Matrix, B: Matrix) -> "KernelMatrix":
        """The matrix k(A_i, B_j), not yet evaluated. With "precomputed", A is that matrix."""
        return KernelMatrix(self, A, B)


class KernelMatrix:
    """Gives any block of k(A_i, B_j), or its product with coefficients, without storing it."""

    def __init__(self, kernel: Kernel, A: Matrix, B: Matrix) -> None:
        self.kernel = kernel
        if kernel.kind in ("rbf", "poly"):
            if is_very_sparse(B):
                A = sparse.csr_array(A)
            else:
                A, B = dense(A), dense(B)
        if kernel.kind == "rbf":
            A, B = _lift(A, B, kernel.gamma)
        self.left, self.right = A, B

    def block(self, rows: Any = slice(None), columns: Any = slice(None)) -> Array:
        """The entries in these rows and columns."""
        return self._evaluate(self.left[rows], self._columns(columns))

    def times(self, columns: Any, coefficients: Array, rows: Any = slice(None)) -> Array:
        """K[rows, columns] @ coefficients, a cache-sized block at a time."""
        left = self.left[rows]
        result = np.zeros((left.shape[0], *coefficients.shape[1:]))
        columns = np.arange(len(coefficients)) if isinstance(columns, slice) else columns
        cheap_calls = self.kernel.kind in ("rbf", "poly") and not sparse.issparse(left)
        width = min(max(len(columns), 1), 512 if cheap_calls else 4096)
        height = max(BLOCK_SIZE, 256 * left.shape[1]) // width if cheap_calls else 1024
        for first in range(0, len(columns), width):
            right = self._columns(columns[first : first + width])
            share = coefficients[first : first + width]
            for top in range(0, len(result), height):
                result[top : top + height] += (
                    self._evaluate(left[top : top + height], right) @ share
                )
        return result

    def _columns(self, columns: Any) -> Any:
        return columns if self.kernel.kind == "precomputed" else self.right[columns]

    def _evaluate(self, left: Matrix, right: Any) -> Array:
        kernel = self.kernel
        if kernel.kind == "precomputed":
            return dense(left[:, right])
        if callable(kernel.kind):
            block = np.asarray(dense(kernel.kind(left, right)), dtype=float)
            if block.shape != (left.shape[0], right.shape[0]):
                raise ValueError(
                    f"kernel(A, B) must return a matrix of shape {left.shape[0], right.shape[0]}, "
                    f"one row for each row of A; it returned shape {block.shape}"
                )
        else:
            block = dense(left @ right.T)
            if kernel.kind == "rbf":
                # The floor keeps denormal numbers, which are slow, out of later products.
                return np.exp(block.clip(-100.0, 0.0, out=block), out=block)
            with np.errstate(over="ignore"):
                block = (kernel.gamma * block + kernel.coef0) ** kernel.degree
        if not np.isfinite(block).all():
            raise ValueError("the kernel gives NaN or infinity: scale X or change its parameters")
        return block


def semidefinite(gram: Array) -> Array:
    """A Gram matrix freed of asymmetry and negative eigenvalues that come from rounding."""
    size = float(np.linalg.norm(gram))
    if np.abs(gram - gram.T).max() > ROUNDING * size:
        raise ValueError("the kernel matrix is not symmetric")
    gram = (gram + gram.T) / 2
    if linalg.lapack.dpotrf(gram + 1e-14 * size * np.eye(len(gram)), overwrite_a=True)[1] == 0:
        return gram
    values, vectors = linalg.eigh(gram)
    if values[0] < -ROUNDING * size:
        raise ValueError(
            "the kernel matrix is indefinite (not positive semidefinite), so the problem is not "
            f"convex: its smallest eigenvalue is {values[0]:.4g}, its largest {values[-1]:.4g}"
        )
    roots = vectors * np.sqrt(np.maximum(values, 0))
    return roots @ roots.T


def _lift(A: Matrix, B: Matrix, gamma: float) -> tuple[Matrix, Matrix]:
    """Rows with two more columns, so that left_i . right_j = -gamma |A_i - B_j|^2."""
    if not sparse.issparse(B) and len(B):
        centre = B.mean(axis=0)  # Distances between far-off points would cancel.
        A, B = A - centre, B - centre

    def widened(X: Matrix, order: int) -> Matrix:
        ends = np.column_stack([-gamma * row_norms_squared(X), np.ones(X.shape[0])][::order])
        parts = [np.sqrt(2 * gamma) * X, ends]
        return sparse.hstack(parts, format="csr") if sparse.issparse(X) else np.hstack(parts)

    return widened(A, 1), widened(B, -1)


def _variance(X: Matrix, weights: Array | None) -> float:
    """The variance of all entries of X, each row counted by its weight."""
    mean = np.average(X @ np.ones(X.shape[1]), weights=weights) / X.shape[1]
    if sparse.issparse(X):
        return float(np.average(row_norms_squared(X), weights=weights) / X.shape[1] - mean**2)
    return float(np.average(row_norms_squared(X - mean), weights=weights) / X.shape[1])
