"""The result tables that the papers print, transcribed with their faults.

generalized-pinball has Tables 3 to 6, welsch 2 to 5 and nonparallel 2 to 7. Each paper's file
credits its source.
"""

import tomllib
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from marginlab.formulations.arrays import Array

PAPERS = ("generalized-pinball", "welsch", "nonparallel")


@dataclass(frozen=True, eq=False)
class PrintedTable:
    """`values`, `sd` and `seconds` are (rows, models); the last two are None where not printed.

    `footer` holds the summary rows under the table, such as "mean", "wins" or "mean_rank".
    """

    source: str
    caption: str
    rows: tuple[str, ...]
    models: tuple[str, ...]
    values: Array
    sd: Array | None
    seconds: Array | None
    footer: dict[str, Array]

    def value(self, row: str, model: str) -> float:
        """One cell."""
        return float(self.values[self.rows.index(row), self.models.index(model)])


def printed_table(paper: str, number: int) -> PrintedTable:
    """Table `number` of `paper`."""
    if paper not in PAPERS:
        raise ValueError(f"no printed tables of {paper!r}; there are some of {', '.join(PAPERS)}")
    tables = tomllib.loads(files(__name__).joinpath(f"{paper}.toml").read_text(encoding="utf-8"))
    if str(number) not in tables:
        numbers = ", ".join(filter(str.isdigit, tables))
        raise ValueError(f"{paper} has no printed Table {number} here, only {numbers}")
    table = tables[str(number)]
    rows = tuple(table["values"])

    def matrix(part: str) -> Array:
        return np.array([table[part][row] for row in rows], dtype=float)

    return PrintedTable(
        source=tables["source"],
        caption=table["caption"],
        rows=rows,
        models=tuple(table.get("models", tables["models"])),
        values=matrix("values"),
        sd=matrix("sd") if "sd" in table else None,
        seconds=matrix("seconds") if "seconds" in table else None,
        footer={name: np.array(row, dtype=float) for name, row in table.get("footer", {}).items()},
    )
