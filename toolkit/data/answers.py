"""Reading the planes that another program has written: a small table, or a MAT-file."""

import io
import re
from pathlib import Path

import numpy as np

from marginlab.data.cells import is_word, parse_numbers
from marginlab.data.formats import naming, read_file
from marginlab.data.sources import library_errors, read_bytes
from marginlab.data.table import Table, name_key
from marginlab.formulations.arrays import Array, dense

MOST_BYTES = 2**20
INTERCEPT_NAMES = {"b", "bias", "intercept", "(intercept)"}
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)


def read_answer(path: Path, planes: int, size: int) -> tuple[Array, Array]:
    """coef and intercept, where `planes` planes of `size` coefficients are expected.

    A table has one row a plane, with the intercept last unless a header says otherwise. Other
    shapes are returned as they are, for the check to report.
    """
    with naming(path):
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"an answer may have at most {MOST_BYTES // 2**20} MiB")
        if path.suffix == ".mat":
            return _from_matlab(read_bytes(path))
        table = read_file(path, header=False)
        if not isinstance(table, Table):
            raise ValueError("expected a table of numbers with one line a plane")
        z = _numbers(table, planes, size)
    return z[:, :-1], z[:, -1]


def _from_matlab(content: bytes) -> tuple[Array, Array]:
    from scipy.io import loadmat

    with library_errors("a MAT-file (save it with '-v7')"):
        variables = loadmat(io.BytesIO(content), variable_names=["coef", "intercept"])
    if missing := [name for name in ("coef", "intercept") if name not in variables]:
        raise ValueError(f"it has no variable called {missing[0]}")
    return dense(variables["coef"]), dense(variables["intercept"])


def _numbers(table: Table, planes: int, size: int) -> Array:
    return table
