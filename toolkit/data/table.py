"""From rows of text to a table: finding its header, its body and its decimal mark."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np

from marginlab.data.cells import (
    TEXT,
    as_cell,
    contains,
    is_ambiguous,
    is_missing,
    is_word,
    readings,
    tidy,
)
from marginlab.data.dataset import listing
from marginlab.data.sources import check_cells
from marginlab.formulations.arrays import Array

#: A row's line number in the file, and its cells.
Row = tuple[int, list[str]]

LABEL_NAMES = {"label", "labels", "class", "target", "y", "outcome"}
_TOTAL = re.compile(r"(grand )?totals?:?|sum", re.IGNORECASE)
_SAMPLE_ROWS, _BLOCK_CELLS = 200, 200_000


@dataclass(kw_only=True, eq=False)
class Table:
    """Cells (rows, columns) as text, with the line of the file that each row came from."""

    cells: Array
    lines: Array
    names: list[str]
    #: Whether the names are the file's own, and not "column 0", "column 1", ...
    named: bool = True
    #: What messages call a row.
    unit: str = "line"
    decimal: str = "."
    #: The label, the categorical columns and those that are no inputs, if the format says.
    declared_label: int | None = None
    nominal: set[int] = field(default_factory=set)
    unused: set[int] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def cite(self, row: int, column: int) -> str:
        """A cell's place and content, for a message."""
        place = f"{self.unit} {self.lines[row]}, {self.title(column)}"
        return f"{place} holds {self.cells[row, column][:60]!r}"

    def title(self, column: int) -> str:
        """A column as messages name it."""
        return f"column {self.names[column]!r}" if self.named else f"column {column}"

    def option(self, column: int) -> str:
        """A column as a user would type it after an option."""
        name = self.names[column]
        return name if self.named and name.isidentifier() else str(column)

    def find(self, name: str) -> int | None:
        """The column of that name; case and spacing count only where they tell columns apart."""
        if name in self.names:
            return self.names.index(name)
        close = [j for j, other in enumerate(self.names) if name_key(other) == name_key(name)]
        return close[0] if len(close) == 1 else None

    def position(self, column: str | int) -> int:
        """The column that a user means by a name or a 0-based index."""
        if isinstance(column, str) and (found := self.find(column)) is not None:
            return found
        width = len(self.names)
        if re.fullmatch(r"-?\d+", str(column)) and -width <= int(column) < width:
            return int(column) % width
        names = f"one of {listing(map(repr, self.names), 20)}, or " if self.named else ""
        raise ValueError(
            f"there is no column {column!r}: give {names}an index from 0 to {width - 1}"
        )


def name_key(name: str) -> str:
    """What "Blood pressure" and "blood_pressure" share."""
    return tidy(unicodedata.normalize("NFKC", name).replace("_", " ")).casefold()


def tabulate(
    rows: Iterable[Row], header: bool | None, expected: Collection[str] = (), unit: str = "line"
) -> Table:
    """The table among a file's rows. A first row with some of the `expected` names is a header."""
    stripped = ((line, [cell.strip() for cell in cells]) for line, cells in rows)
    rest = (row for row in stripped if any(row[1]))
    head = list(islice(rest, _SAMPLE_ROWS))
    if not head:
        raise ValueError("the file holds no rows")
    width = Counter(len(cells) for _, cells in reversed(head)).most_common(1)[0][0]
    start = _table_start([cells for _, cells in head], width)
    notes = [f"skipped the text above {unit} {head[start][0]}"] if start else []
    (top_line, top), below = head[start], head[start + 1 :]
    sample = [cells for _, cells in below if len(cells) == width][: 20 + _BLOCK_CELLS // width]
    names = _aligned(top, sample, width)
    if header is None:
        header = _is_header(names, sample, expected, f"{unit} {top_line}")
    body = chain(below if header else head[start:], rest)
    cells, lines = stack(chain([(top_line, names)] if header else [], body), width, unit)
    if header:
        names, cells, lines = cells[0].tolist(), cells[1:], lines[1:]
        # Stray separators and a sheet's margins leave columns with neither name nor values.
        used = [j for j, name in enumerate(names) if name or (cells[:, j] != "").any()]
        if len(used) < width:
            names, cells = [names[j] for j in used], cells[:, used]
    if not len(cells):
        raise ValueError("the file has a header but no rows of data")
    if header:
        _refuse_second_header(names, cells, lines, unit)
    if _ends_in_totals(cells):
        notes.append(f"skipped the totals in {unit} {lines[-1]}")
        cells, lines = cells[:-1], lines[:-1]
    names = distinct_names(names if header else [""] * width)
    return Table(cells=cells, lines=lines, names=names, named=header, unit=unit, notes=notes)


def table_of(names: list[str], rows: Collection[Iterable[object]]) -> Table:
    """The table of typed values."""
    cells = np.array([[as_cell(value) for value in row] for row in rows], TEXT)
    lines = np.arange(1, len(rows) + 1)
    return Table(cells=cells, lines=lines, names=distinct_names(names), unit="row")


def stack(rows: Iterable[Row], width: int, unit: str) -> tuple[Array, Array]:
    """The cells and the line numbers of rows that must all have this width."""
    rows, lines = iter(rows), []
    blocks: list[Array] = [np.empty((0, width), TEXT)]
    while block := list(islice(rows, 1 + _BLOCK_CELLS // width)):
        for line, cells in block:
            if len(cells) < width or any(cells[width:]):
                raise ValueError(
                    f"{unit} {line} should have {width} cells like the others, not {len(cells)} "
                    f"({listing((repr(cell[:40]) for cell in cells), 4)}). Correct or delete it; "
                    "a value that holds the separator needs quotes"
                )
            del cells[width:]
            lines.append(line)
        check_cells(len(lines) * width)
        blocks.append(np.array([cells for _, cells in block], TEXT))
    return np.concatenate(blocks), np.array(lines)


def distinct_names(names: Iterable[str]) -> list[str]:
    """The names, with "column 3" for a blank one and "age (2)" for a second "age"."""
    result: dict[str, None] = {}
    copies: Counter[str] = Counter()
    for j, written in enumerate(names):
        name = first = tidy(written) or f"column {j}"
        while name in result:
            copies[first] += 1
            name = f"{first} ({copies[first] + 1})"
        result[name] = None
    return list(result)


def _table_start(head: list[list[str]], width: int) -> int:
    """How many rows of titles and comments stand above the table."""
    full = max(sum(map(bool, cells)) for cells in head if len(cells) == width)

    def is_prose(cells: list[str]) -> bool:
        filled = [j for j, cell in enumerate(cells) if cell]
        first = filled[0]
        if len(cells) != width and cells[0].startswith(("#", "%")):
            return True
        if len(filled) > 2 or len(filled) + (len(filled) == 2 or first > 0) >= full:
            return False
        # A word that recurs in its column is a value, in a row that lacks most others.
        copies = sum(other[first : first + 1] == [cells[first]] for other in head)
        return is_word(cells[first]) and copies == 1

    return next(i for i, cells in enumerate(head) if not is_prose(cells))


def _aligned(top: list[str], sample: list[list[str]], width: int) -> list[str]:
    """The first row as column names, one for each column if it can be."""
    names = [re.sub(r"^#\s+", "", top[0]), *top[1:]]  # As numpy.savetxt writes a header.
    if len(names) == width + 1 and names[0] == "#":
        return names[1:]
    if len(names) == width - 1 and not any(cells[-1] for cells in sample):
        return [*names, ""]
    firsts = {cells[0] for cells in sample}
    if len(names) == width - 1 and len(firsts) == len(sample) and not any("." in x for x in firsts):
        return ["", *names]  # R writes no name above its row names.
    return names


def _is_header(top: list[str], sample: list[list[str]], expected: Collection[str], at: str) -> bool:
    """Whether the first row is unlike the rows below it."""
    known = {name_key(name) for name in expected}
    if 2 * sum(name_key(cell) in known for cell in top) > len(top):
        return True
    # pandas heads the columns of an array 0, 1, 2, ..., which could be a row of small integers too.
    filled = [cell for cell in top if cell]
    counting = [str(j) for j in range(len(filled))]
    numbered = len(filled) > 3 and filled[:-1] in (counting[:-1], counting[1:])
    if numbered and filled == counting and not all(x.isdigit() for row in sample for x in row):
        return True
    names = numbers = repeated = strangers = 0
    for cell, column in zip(top, zip(*sample, strict=True), strict=False):
        values = [value for value in column if not is_missing(value)]
        if is_missing(cell) or not values:
            continue
        if name_key(cell) in LABEL_NAMES - {"y"} and cell not in values:
            return True
        if 2 * sum(map(is_word, values[:20])) <= len(values[:20]):
            names += is_word(cell)
            numbers += not is_word(cell)
        elif cell in values:
            repeated += 1
        else:
            strangers += 1 < len(set(values)) <= len(values) / 10
    if not sample:
        return not expected and all(map(is_word, top))
    if names > numbers + repeated or (strangers > repeated and not numbers):
        return True
    like_data = strangers < repeated or (not strangers and (numbers or repeated or expected))
    if like_data and not names and not numbered:
        return False
    raise ValueError(
        f"{at} could be column names or data ({listing(map(repr, top), 6)}): "
        "say which with --header or --no-header"
    )


def _refuse_second_header(names: list[str], cells: Array, lines: Array, unit: str) -> None:
    for row in np.flatnonzero(cells[:, -1] == names[-1]):
        if cells[row].tolist() == names and any(map(is_word, names)):
            raise ValueError(f"{unit} {lines[row]} repeats the header: delete it")
    first, *others = cells[:4].tolist()
    numeric = [j for j in range(len(names)) if others and _are_numbers([row[j] for row in others])]
    above = [first[j] for j in numeric if first[j]]
    if len(above) > 1 and all(map(is_word, above)):
        raise ValueError(
            f"{unit} {lines[0]} looks like units or a second row of names "
            f"({listing(map(repr, above), 4)}): keep one header row only"
        )


def _are_numbers(cells: list[str]) -> bool:
    return any(map(readings, cells)) and not any(map(is_word, cells))


def _ends_in_totals(cells: Array) -> bool:
    last = cells[-1].tolist()
    words = [j for j, cell in enumerate(last) if is_word(cell)]
    if len(cells) < 3 or len(words) != 1 or not _TOTAL.fullmatch(last[words[0]]):
        return False
    return not (cells[:-1, words[0]] == last[words[0]]).any()


def decimal_mark(table: Table, separator: str | None) -> str:
    """The mark by which to read cells like 1,234 and 1.234, from the numbers that have one reading.

    `separator` is None for a workbook, whose true numbers say nothing about those typed as text.
    """

    def places(mark: str) -> Iterator[tuple[int, int, str]]:
        rows, columns = np.nonzero(contains(table.cells, mark))
        return ((int(i), int(j), table.cells[i, j]) for i, j in zip(rows, columns, strict=True))

    # Where 1.234 is over a thousand, spreadsheets separate by semicolons or tabs.
    suspect = separator == ";" or (separator == "\t" and len(table.cells) >= 10)
    if not suspect and not any(readings(cell) for _, _, cell in places(",")):
        return "."
    point_cells = places("." if separator else ",")
    point = any(list(readings(cell)) == ["."] for _, _, cell in point_cells)
    comma = any(list(readings(cell)) == [","] for _, _, cell in places(","))
    if point != comma:
        return "." if point else ","
    for row, column, cell in chain(places(","), places(".")):
        if is_ambiguous(cell):
            values = " or ".join(f"{value:.12g}" for value in readings(cell).values())
            raise ValueError(
                f"{table.cite(row, column)}, which could be {values}: "
                "name the decimal mark with --decimal . or --decimal ,"
            )
    return "."
