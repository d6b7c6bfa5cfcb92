"""Results as CSV, LaTeX, HTML and terminal text. In each, users' names stay plain text."""

from __future__ import annotations

import math
import os
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from marginlab.data.dataset import printable
from marginlab.files import write_atomically
from marginlab.reports.page import Section, Table, write_page
from marginlab.reports.spreadsheets import no_formula

if TYPE_CHECKING:
    import pandas as pd

LATEX_OPENING = "% Tables by marginlab. They need the booktabs package.\n"
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # After the \\ that ends a row, a bare [ or * would be read as its argument.
    | {character: "{" + character + "}" for character in "[*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
)


class Report(ABC):
    """A result that has one row for each figure, and sections for people to read."""

    title: str

    @property
    @abstractmethod
    def failed(self) -> bool: ...

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def to_frame(self) -> pd.DataFrame: ...

    @abstractmethod
    def sections(self, figures: bool = False) -> list[Section]: ...

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `to_frame()`. Text that a spreadsheet would run gets an apostrophe before it."""
        write_atomically(path, self.to_frame().map(no_formula).to_csv(index=False))

    def to_latex(self, path: str | os.PathLike[str]) -> None:
        """Write every table as a `table` environment; they need the booktabs package."""
        tables = [(part.heading, table) for part in self.sections() for table in part.tables]
        write_atomically(path, LATEX_OPENING + "\n".join(_latex_table(*pair) for pair in tables))

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page, with the plots."""
        write_page(path, self.title, self.sections(figures=True))

    def show(self) -> None:
        """Print the sections. A wide table runs past the edge rather than lose digits."""
        console = Console()
        for section in self.sections():
            console.print(Text(printable(section.heading), "bold"))
            for line in [section.text, *section.code.splitlines()]:
                if line:
                    console.print(Text(printable(line)))
            for table in section.tables:
                shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False)
                for column in table.columns:
                    shown.add_column(Text(printable(column)), no_wrap=True)
                for row in table.rows:
                    shown.add_row(*(Text(printable(cell)) for cell in row))
                Console(width=10_000).print(shown)
            if not section.tables:
                console.print()


def number(value: float, pattern: str = ".2f") -> str:
    """A dash for a figure that is not there."""
    return "-" if math.isnan(value) else format(value, pattern)


def _latex_table(caption: str, table: Table) -> str:
    head, *body = (
        " & ".join(printable(cell).translate(_LATEX) for cell in row) + r" \\"
        for row in [table.columns, *table.rows]
    )
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{printable(caption).translate(_LATEX)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(table.columns) - 1)}}}",
        *[r"\toprule", head, r"\midrule", *body, r"\bottomrule"],
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
