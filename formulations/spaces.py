"""Where w lives: among feature vectors, or in a kernel's function space.

A space keeps what is costly to compute from the rows, so that planes and refits share it.
"""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy import linalg, sparse

from marginlab.formulations.arrays import Array, Matrix, dense, row_norms_squared
from marginlab.formulations.kernels import KernelMatrix
from marginlab.formulations.memory import require_memory

T = TypeVar("T")


class Space:
    """The map w -> f on the `m` training rows, and the norm of w, which has `size` entries."""

    m: int
    size: int
    # How many results of a kind `remember` keeps; refits of a twin need one a plane.
    capacity = 1

    def __init__(self) -> None:
        self._remembered: dict[str, dict[Hashable, Any]] = {}

    def remember(self, kind: str, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, kept for the latest keys of each kind."""
        kept = self._remembered.setdefault(kind, {})
        if key not in kept:
            if len(kept) >= self.capacity:
                del kept[next(iter(kept))]
            kept[key] = compute()
        return kept[key]

    def values(self, w: Array) -> Array:
        """f - b on every row; shape (m,)."""
        raise NotImplementedError

    def combine(self, r: Array) -> Array:
        """The w that equals sum_i r_i x_i."""
        raise NotImplementedError

    def norm_squared(self, w: Array, values: Array | None = None) -> float:
        """|w|^2; `values` saves work where `values(w)` is at hand."""
        raise NotImplementedError

    def block(self, rows: Any, columns: Any) -> Array:
        """Inner products of these rows with those."""
        raise NotImplementedError

    @cached_property
    def diagonal(self) -> Array:
        """|x_i|^2 for every row."""
        chunks = np.array_split(np.arange(self.m), self.m // 64 + 1)
        return np.concatenate([self.block(rows, rows).diagonal() for rows in chunks])

    @cached_property
    def gram(self) -> Array:
        """All inner products; shape (m, m)."""
        require_memory(self.m**2, f"the Gram matrix of {self.m:,} rows")
        return self.block(slice(None), slice(None))

    def store_gram(self) -> None:
        """Announce that most inner products will be needed, so that `block` reads from `gram`."""
        _ = self.gram

    @property
    def has_gram(self) -> bool:
        return "gram" in self.__dict__

    @cached_property
    def _cholesky(self) -> tuple[Array, Array]:
        require_memory(4 * self.m**2, f"a factor of the Gram matrix of {self.m:,} rows")
        threshold = 1e-14 * self.gram.diagonal().max()
        lower, pivots, rank, _ = linalg.lapack.dpstrf(self.gram, lower=True, tol=threshold)
        factor = np.zeros((self.m, max(rank, 1)))
        factor[pivots - 1, :rank] = np.tril(lower[:, :rank])
        return factor, pivots[:rank] - 1

    @property
    def factor(self) -> Array:
        """P with P P' = gram, so that the rows of P serve as features; shape (m, rank)."""
        return self._cholesky[0]

    def from_factor(self, v: Array) -> Array:
        """The w with values(w) = P v and |w| = |v|."""
        factor, pivots = self._cholesky
        r = np.zeros(self.m)
        if len(pivots):
            r[pivots] = linalg.solve_triangular(factor[pivots], v, lower=True, trans="T")
        return self.combine(r)


class FeatureSpace(Space):
    """f = X w + b and |w|^2 = w'w. For a kernel-generated surface, X is the kernel matrix."""

    def __init__(self, X: Matrix) -> None:
        super().__init__()
        self.X = X
        self.m, self.size = X.shape

    def values(self, w: Array) -> Array:
        return self.X @ w

    def combine(self, r: Array) -> Array:
        return r @ self.X

    def norm_squared(self, w: Array, values: Array | None = None) -> float:
        return float(w @ w)

    def store_gram(self) -> None:
        # Sparse products are cheap to repeat, and the whole Gram matrix would dwarf the data.
        if not sparse.issparse(self.X):
            super().store_gram()

    def block(self, rows: Any, columns: Any) -> Array:
        if self.has_gram:
            return self.gram[rows][:, columns]
        left = self.X[rows]
        return dense(left @ (left if rows is columns else self.X[columns]).T)

    @cached_property
    def diagonal(self) -> Array:
        return row_norms_squared(self.X)

    @cached_property
    def orthonormal(self) -> tuple["FeatureSpace", Array, Array]:
        """Features U with orthonormal columns, the mean row, and T with (X - mean) T = U.

        U spans all that X can add to a constant. Where that is nothing, it is one zero column.
        """
        require_memory(4 * self.m * self.size, "a fit with ridge=0", "Use a positive ridge.")
        X = dense(self.X)
        mean, lengths = X.mean(axis=0), np.maximum(np.linalg.norm(X, axis=0), 1e-150)
        U, singular, directions = linalg.svd((X - mean) / lengths, full_matrices=False)
        kept = singular > 1e-15 * max(X.shape)
        if not kept.any():
            return FeatureSpace(np.zeros((self.m, 1))), mean, np.zeros((self.size, 1))
        to_w = directions[kept].T / singular[kept] / lengths[:, None]
        to_w[lengths <= 1e-150] = 0
        return FeatureSpace(np.ascontiguousarray(U[:, kept])), mean, to_w


class KernelSpace(Space):
    """f = K w + b and |w|^2 = w'K w, with one coefficient a training row."""

    def __init__(self, kernel: KernelMatrix | Array) -> None:
        super().__init__()
        if isinstance(kernel, KernelMatrix):
            self.kernel = kernel
            self.m = self.size = kernel.left.shape[0]
        else:
            self.gram = kernel
            self.m = self.size = len(kernel)

    def values(self, w: Array) -> Array:
        support = np.flatnonzero(w)
        if not self.has_gram:
            return self.kernel.times(support, w[support])
        return self.gram @ w if 3 * len(support) > self.m else w[support] @ self.gram[support]

    def combine(self, r: Array) -> Array:
        return r

    def norm_squared(self, w: Array, values: Array | None = None) -> float:
        return abs(float(w @ (self.values(w) if values is None else values)))

    def block(self, rows: Any, columns: Any) -> Array:
        return self.gram[rows][:, columns] if self.has_gram else self.kernel.block(rows, columns)
