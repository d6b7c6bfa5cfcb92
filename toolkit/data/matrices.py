"""Files that hold a feature matrix and its labels apart: LIBSVM and MATLAB."""

import io
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from marginlab.data.cells import TEXT, as_cell
from marginlab.data.dataset import listing
from marginlab.data.sources import MOST_FEATURES, check_cells, library_errors
from marginlab.data.table import LABEL_NAMES, Table
from marginlab.formulations.arrays import Array, Matrix

LIBSVM_START = re.compile(
    r"\s*([^\s:,;]+\s+)?(qid:\d+\s+)?\d+:[-+.\d][-+.\deE]*(\s+\d+:|\s*#|\s*$)"
)


@dataclass(kw_only=True, eq=False)
class Matrices:
    """Features (rows, features), and the labels as a table of one column, blank if absent."""

    X: Matrix
    labels: Table
    #: Whether column j of X is LIBSVM's index j, counted from 0 whatever the file's first index.
    indexed: bool = False
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if np.isinf(self.X.data if sparse.issparse(self.X) else self.X).any():
            row = np.flatnonzero(np.isinf(abs(self.X).sum(axis=1)) | np.isnan(self.X.sum(axis=1)))[
                0
            ]
            raise ValueError(f"{self.labels.unit} {self.labels.lines[row]} holds an infinite value")


def read_libsvm(lines: Iterable[str]) -> Matrices:
    """Lines of `label index:value ...`; the label may be text, or absent."""
    from sklearn.datasets import load_svmlight_file

    labels, numbers, body = [], [], io.BytesIO()
    for number, line in enumerate(lines, start=1):
        if parts := line.partition("#")[0].split(maxsplit=1):
            labels.append("" if ":" in parts[0] else parts.pop(0))
            if "," in labels[-1]:
                raise ValueError(f"line {number} has several labels; a row may have only one")
            numbers.append(number)
            body.write(f"0 {' '.join(parts).strip()}\n".encode())
    if not labels:
        raise ValueError("the file holds no rows")
    body.seek(0)
    # The parser reads line by line, so its position in the text tells where it failed.
    with library_errors(
        "LIBSVM (label index:value ...)",
        at=lambda: numbers[body.getvalue().count(b"\n", 0, body.tell()) - 1],
    ):
        X, _ = load_svmlight_file(body, zero_based=True)
    _check_width(X.shape[1] - 1)
    return Matrices(X=X, labels=_label_table("label", labels, numbers, "line"), indexed=True)


def read_matlab(content: bytes, label: str | int | None) -> Matrices | Table:
    """The largest matrix of a MAT-file with the vector of its labels; a lone matrix is a table."""
    from scipy.io import loadmat, whosmat

    if content.startswith(b"MATLAB 7.3"):
        raise ValueError("this is a version 7.3 MAT-file: save it again with save(..., '-v7')")
    with library_errors("a MAT-file"):
        listed = [entry for entry in whosmat(io.BytesIO(content)) if len(entry[1]) == 2]
    shapes = {name: shape for name, shape, _ in listed}
    matrices = [
        name
        for name, shape, kind in listed
        if kind not in ("cell", "char", "struct") and (min(shape) > 1 or name.lower() == "x")
    ]
    if len(matrices) != 1 and not (matrices := [name for name in matrices if name.lower() == "x"]):
        found = listing(f"{name} ({rows} x {columns})" for name, (rows, columns) in shapes.items())
        raise ValueError(
            f"expected one matrix of features, or one called X; found {found or 'none'}"
        )
    name = matrices[0]
    vector = _label_variable({k: shapes[k] for k in shapes if k != name}, shapes[name], label)
    check_cells(
        sum(math.prod(shape) for k, shape, kind in listed if k == name and kind != "sparse")
    )
    with library_errors("a MAT-file"):
        variables = loadmat(io.BytesIO(content), variable_names=[name, vector or name])
        X = variables[name]
        if sparse.issparse(X):
            X.check_format()
    if np.iscomplexobj(X):
        raise ValueError(f"{name} holds complex numbers")
    if vector is None:
        return _matrix_table(X)
    values = variables[vector]
    values = values.toarray() if sparse.issparse(values) else values
    labels = [as_cell(np.asarray(x).item()) if np.size(x) == 1 else "" for x in values.ravel()]
    notes = [f"features from {name!r}" + (", transposed" if X.shape[0] != len(labels) else "")]
    X = X if X.shape[0] == len(labels) else X.T
    _check_width(X.shape[1])
    X = sparse.csr_matrix(X, dtype=float) if sparse.issparse(X) else np.ascontiguousarray(X, float)
    rows = range(1, len(labels) + 1)
    return Matrices(X=X, labels=_label_table(vector, labels, rows, "row"), notes=notes)


def _label_variable(
    shapes: dict[str, tuple[int, int]], size: tuple[int, int], label: str | int | None
) -> str | None:
    """The vector with one entry a row of the features; None if the label is a column of theirs."""
    vectors = [name for name, shape in shapes.items() if min(shape) == 1 and max(shape) in size]
    if label in vectors:
        return str(label)
    if label is not None and re.fullmatch(r"-?\d+", str(label)):
        return None
    usual = [name for name in vectors if name.lower() in {*LABEL_NAMES, "gnd"}]
    by_row = [name for name in vectors if max(shapes[name]) == size[0]]
    if label is None and len(usual or by_row) == 1:
        return (usual or by_row)[0]
    if label is None and not vectors:
        if misfits := [name for name in shapes if name.lower() in LABEL_NAMES]:
            raise ValueError(f"{misfits[0]} is {shapes[misfits[0]]}, but the features are {size}")
        return None
    raise ValueError(f"name the label's variable with --label: {listing(vectors) or 'none fits'}")


def _matrix_table(X: Matrix) -> Table:
    check_cells(math.prod(X.shape))
    values = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)
    cells = values.astype(TEXT)
    whole = (values == np.round(values)) & (np.abs(values) < 2**53)
    cells[whole] = values[whole].astype(np.int64).astype(TEXT)
    names = [f"column {j}" for j in range(X.shape[1])]
    return Table(
        cells=cells, lines=np.arange(1, len(cells) + 1), names=names, named=False, unit="row"
    )


def _label_table(name: str, labels: list[str], lines: Iterable[int], unit: str) -> Table:
    cells: Array = np.strings.strip(np.array(labels, TEXT))
    return Table(cells=cells[:, None], lines=np.array(lines), names=[name], unit=unit)


def _check_width(features: int) -> None:
    if features > MOST_FEATURES:
        raise ValueError(f"{features:,} features are more than the limit of {MOST_FEATURES:,}")
