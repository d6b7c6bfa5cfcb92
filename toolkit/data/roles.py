"""Which column is the label, and which columns only identify rows."""

import re

import numpy as np

from marginlab.data.columns import Column
from marginlab.data.dataset import listing
from marginlab.data.table import LABEL_NAMES, Table, name_key

_ID_NAME = re.compile(r"id|uuid|unnamed: 0|row ?(id|no|number|names?)|#")
_ID_LIKE_NAME = re.compile(r"(.*[ .-])?id|id[ .-].*|index|row|no\.?|nr\.?|.*code number")


def find_label(table: Table, columns: list[Column]) -> Column:
    """The column that the format declares, that its name marks, or that alone could be classes."""
    declared = [column for column in columns if column.position == table.declared_label]
    if declared and table.unused:  # KEEL's @inputs and @outputs leave no doubt.
        return declared[0]
    plausible = [column for column in columns if _could_be_classes(column)]
    named = [column for column in plausible if _key(column) in ("label", "labels", "target")]
    # "class" and "y" also name features, such as a passenger's class: trust them at an edge only.
    first = [c for c in columns[:1] if _key(c) in LABEL_NAMES and c in plausible]
    last = [
        c for c in columns[-1:] if _key(c) in LABEL_NAMES and (c in plausible or _key(c) != "y")
    ]
    choices = list(dict.fromkeys(named + last)) or first or declared
    if not choices:
        choices = _without_shared_scales(plausible, columns)
        # With no name to go by, a lone integer code amid the columns is more likely a feature.
        if not table.named and not any(
            c.has_words or c in (columns[0], columns[-1]) for c in choices
        ):
            raise ValueError(_question(table, plausible))
    if len(choices) != 1:
        raise ValueError(_question(table, choices or plausible))
    return choices[0]


def _key(column: Column) -> str:
    return name_key(re.sub(r" \(\d+\)$", "", column.name))


def _could_be_classes(column: Column) -> bool:
    """Repeated words; or repeated integers that are few, or that count up from 0 or 1."""
    if not (column.has_words or column.is_whole):
        return False
    values = column.distinct
    if not 2 <= len(values) <= max(2, column.count / 2):
        return False
    if column.has_words:
        return column.is_text or len(values) <= 20
    return len(values) <= 10 or (values[0] in (0, 1) and values[-1] - values[0] < len(values))


def _without_shared_scales(plausible: list[Column], columns: list[Column]) -> list[Column]:
    """Without ratings and grey levels: six or more values, over a range that most columns share."""
    wide = [column for column in plausible if not column.has_words and len(column.distinct) > 5]
    ranges = [(column.distinct[0], column.distinct[-1]) for column in wide]
    shared = {span for span in set(ranges) if ranges.count(span) > max(2, len(columns) / 2)}
    scales = {column for column, span in zip(wide, ranges, strict=True) if span in shared}
    return [column for column in plausible if column not in scales]


def _question(table: Table, choices: list[Column]) -> str:
    ask = "Name it with --label (label= in Python), by name or 0-based index"
    if not choices:
        names = f" The columns: {listing(map(repr, table.names), 20)}" if table.named else ""
        return f"no column is clearly the label. {ask}.{names}"

    def describe(column: Column) -> str:
        values = sorted(set(column.cells[column.present].tolist()))
        shown = " / ".join(values) if len(values) <= 3 else f"{len(values)} values"
        return f"{table.title(column.position)} ({shown})"

    # Labels usually stand at an edge, so those candidates come first.
    ordered = dict.fromkeys([choices[0], choices[-1], *choices])
    return f"which column is the label? It could be {listing(map(describe, ordered), 5)}. {ask}"


def id_columns(table: Table, columns: list[Column]) -> tuple[list[Column], list[Column]]:
    """The columns that only identify rows, and those that may but look like the other features."""
    sure = [column for column in columns if _is_id(table, column)]
    rest = [column for column in columns if column not in sure]
    if not rest:
        return sure, []
    doubtful = [column for column in rest if table.named and _has_id_name(column)]
    first = rest[0]
    if first.position == 0 and first not in doubtful and _is_serial(first):
        unnamed = first.name == "column 0"
        alone = unnamed and not any(_is_serial(column) for column in rest[1:])
        (sure if alone else doubtful).append(first)
    return sure, doubtful


def _is_id(table: Table, column: Column) -> bool:
    if table.named and _ID_NAME.fullmatch(name_key(column.name)):
        return True
    if not (column.has_words or column.is_whole):
        return False
    if table.named and _has_id_name(column):
        return 2 * len(column.distinct) > column.count
    if table.named and column.name == "column 0":  # The row index that pandas and R write.
        return len(column.distinct) == column.count
    return column.is_text and _hardly_repeats(column)


def _has_id_name(column: Column) -> bool:
    words = re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", column.name)
    return bool(_ID_LIKE_NAME.fullmatch(name_key(words)))


def _hardly_repeats(column: Column) -> bool:
    return column.count >= 10 and len(column.distinct) >= 0.9 * column.count


def _is_serial(column: Column) -> bool:
    """Integers that hardly repeat, and that either count the rows or have five digits or more."""
    if not column.is_whole or not _hardly_repeats(column) or column.count < len(column.cells):
        return False
    values = column.distinct
    return values[0] >= 0 and (np.median(values) >= 10_000 or np.ptp(values) == column.count - 1)
