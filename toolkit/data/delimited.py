"""CSV, TSV and UCI's .data files."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from marginlab.data.cells import is_word
from marginlab.data.sources import LONGEST_LINE, check_cells
from marginlab.data.table import Row

# On a tie the first wins: a comma or a space is the likeliest to stand inside a value.
SEPARATORS = ("\t", ";", "|", ",", " ")


def delimited_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows of a text. A space as the separator means any run of spaces and tabs."""
    reader = _reader(lines, separator, strict=True)
    line, count = 1, 0
    try:
        for cells in reader:
            check_cells(count := count + len(cells))
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {line} has an unmatched quote or too long a cell ({error})"
        ) from None


def _reader(lines: Iterable[str], separator: str, strict: bool) -> Any:
    lines = map(_within_limit, lines)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _within_limit(line: str) -> str:
    if len(line) > LONGEST_LINE:
        raise ValueError(f"a line is longer than the limit of {LONGEST_LINE:,} characters")
    return line


def find_separator(sample: list[str]) -> str:
    """The separator that cuts these lines most evenly, and into the most numbers.

    `csv.Sniffer` is no help here: it takes decimal commas for separators, and gives up on titles
    and on aligned columns.
    """

    def score(separator: str) -> float:
        try:
            rows = [cells for cells in _reader(sample, separator, strict=False) if cells]
        except csv.Error:
            return 0
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        if not widths:
            return 0
        width, count = widths.most_common(1)[0]
        even = (cells for cells in reversed(rows) if len(cells) == width and any(cells))
        cells = [cell.strip() for row in islice(even, 20) for cell in row[:100]]
        numbers = sum(not is_word(cell) for cell in cells) / max(len(cells), 1)
        return round(count / len(rows) * (0.5 + numbers), 9)

    return max(SEPARATORS, key=score)
