"""Imputing, encoding and scaling, learnt from the training rows alone."""

from collections import Counter
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from marginlab.formulations.arrays import Array, Matrix
from marginlab.formulations.memory import require_memory

SCALES = ("standard", "minmax", None)
MOST_CATEGORIES = 100


def preprocessor(X: Matrix, scale: str | None = "standard") -> "Preprocessor":
    """The unfitted transformer for data like `X`, to stand first in a Pipeline.

    It takes nothing from `X` but which columns hold text, so no fold learns from its test rows.
    """
    return Preprocessor(scale=scale, text_columns=text_columns(X))


def text_columns(X: Matrix) -> tuple[int, ...]:
    """The positions of the columns of an array or DataFrame that hold strings."""
    if sparse.issparse(X):
        return ()
    cells = np.asarray(X, dtype=None if hasattr(X, "shape") else object)
    if cells.dtype.kind not in "OUT":
        return ()
    return tuple(j for j, column in enumerate(cells.T) if any(isinstance(x, str) for x in column))


class Preprocessor(TransformerMixin, BaseEstimator):
    """Numeric columns as (x - offset_) / scale_, followed by indicators for the text columns.

    A missing number becomes its column's median. `scale` is "standard" (mean 0, variance 1),
    "minmax" (onto [0, 1]) or None. Sparse data is never shifted, so it stays sparse: it is divided
    by its deviation or by its largest magnitude, and a missing value in it becomes 0.

    A text column gets an unscaled 0/1 indicator for each of its 100 commonest values, or a single
    one if it has two. Any other value, or none, becomes the training means of the indicators.
    """

    def __init__(self, scale: str | None = "standard", text_columns: tuple[int, ...] = ()) -> None:
        self.scale = scale
        self.text_columns = text_columns

    def fit(self, X: Matrix, y: Any = None) -> Self:
        """Learn the medians, the scaling and the categories of X (rows, features)."""
        if self.scale not in SCALES:
            raise ValueError(f"scale must be one of {SCALES}, got {self.scale!r}")
        numbers, texts = self._split(X, reset=True)
        self.fill_ = np.zeros(numbers.shape[1]) if sparse.issparse(numbers) else _medians(numbers)
        self.offset_, self.scale_ = _scaling(_filled(numbers, self.fill_), self.scale)
        self.categories_: list[list[str]] = []
        self.shares_: list[Array] = []
        for column in texts:
            counts = Counter(x for x in column if x is not None)
            kept = sorted(sorted(counts, key=lambda x: (-counts[x], x))[:MOST_CATEGORIES])
            self.categories_.append(kept)
            # Beside a lone value, such as a tick, an empty cell means "no".
            shares = [counts[x] / counts.total() if len(kept) > 1 else 0.0 for x in kept]
            self.shares_.append(np.array(shares))
        return self

    def transform(self, X: Matrix) -> Matrix:
        """A float matrix without missing values, one row for each of X."""
        check_is_fitted(self)
        numbers, texts = self._split(X, reset=False)
        numbers = _filled(numbers, self.fill_)
        if sparse.issparse(numbers) and not self.offset_.any():
            numbers.data /= self.scale_[numbers.indices]
            return numbers
        numbers = numbers.toarray() if sparse.issparse(numbers) else numbers
        numbers -= self.offset_
        numbers /= self.scale_
        if not texts:
            return numbers
        width = numbers.shape[1] + sum(map(len, self.categories_))
        require_memory(2 * len(numbers) * width, "encoding the text columns", "Drop some of them.")
        return np.hstack([numbers, *map(_indicators, texts, self.categories_, self.shares_)])

    def _split(self, X: Matrix, reset: bool) -> tuple[Matrix, list[list[str | None]]]:
        """The numeric columns as one float matrix, and the text columns."""
        rules: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
        if not self.text_columns:
            return validate_data(self, X, reset=reset, accept_sparse="csr", **rules), []
        import pandas as pd

        cells = validate_data(self, X, reset=reset, dtype=object, ensure_all_finite=False)
        cells = np.where(pd.isna(cells), np.nan, cells)
        numbers = np.delete(cells, self.text_columns, axis=1)
        texts = [[str(x) if x == x else None for x in cells[:, j]] for j in self.text_columns]
        return check_array(numbers, ensure_min_features=0, **rules), texts

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _medians(numbers: Array) -> Array:
    """Of the values present; 0 for a column that has none."""
    missing = np.isnan(numbers)
    if not missing.any():
        return np.median(numbers, axis=0)
    return np.nanmedian(np.where(missing.all(axis=0), 0.0, numbers), axis=0)


def _filled(numbers: Matrix, fill: Array) -> Matrix:
    """A copy without NaN."""
    if not sparse.issparse(numbers):
        return np.where(np.isnan(numbers), fill, numbers)
    copy = numbers.copy()
    copy.data = np.where(np.isnan(copy.data), fill[copy.indices], copy.data)
    return copy


def _scaling(numbers: Matrix, scale: str | None) -> tuple[Array, Array]:
    """The offset and the divisor of each column."""
    zeros, dense = np.zeros(numbers.shape[1]), not sparse.issparse(numbers)
    if scale is None or not zeros.size:
        return zeros, zeros + 1
    if scale == "standard":
        standard = StandardScaler(with_mean=dense).fit(numbers)
        return standard.mean_ if dense else zeros, standard.scale_
    if not dense:
        return zeros, MaxAbsScaler().fit(numbers).scale_
    minmax = MinMaxScaler().fit(numbers)
    return minmax.data_min_, 1 / minmax.scale_


def _indicators(column: list[str | None], categories: list[str], shares: Array) -> Array:
    position: dict[str | None, int] = {category: k for k, category in enumerate(categories)}
    codes = np.vstack([np.eye(len(categories)), shares])
    indicators = codes[[position.get(x, -1) for x in column]]
    return indicators[:, 1:] if len(categories) == 2 else indicators
