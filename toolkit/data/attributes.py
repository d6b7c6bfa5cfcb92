"""ARFF files, and KEEL's dialect of them."""

import re
from collections.abc import Iterator

from marginlab.data.cells import as_cell
from marginlab.data.sources import library_errors
from marginlab.data.table import Row, Table, distinct_names, stack

_ATTRIBUTE = re.compile(r"""@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""", re.IGNORECASE)


def attribute_table(lines: Iterator[str]) -> Table:
    """The table of an ARFF or KEEL file, with its label and its nominal attributes."""
    import arff

    roles: dict[str, list[str]] = {}
    line_number = 0

    def as_arff() -> Iterator[str]:
        """The lines without KEEL's additions; dates become strings, and integers are not cut."""
        nonlocal line_number
        for line_number, line in enumerate(lines, start=1):  # noqa: B007
            line = line.strip()
            if role := re.match(r"@(input|output)s?\s+(.*)", line, re.IGNORECASE):
                roles[role[1].lower()] = [name.strip(" '\"") for name in role[2].split(",")]
                yield ""
            elif line.lower().startswith("@relation"):
                yield "@relation data"
            elif attribute := _ATTRIBUTE.match(line):
                kind = re.sub(r"(?i)^(real|integer|numeric)\b.*", "real", attribute[2])
                yield f"@attribute {attribute[1]} {re.sub(r'(?i)^date.*', 'string', kind)}"
            else:
                yield line.replace("<null>", "?")

    def rows() -> Iterator[Row]:
        with library_errors("ARFF or KEEL", at=lambda: line_number):
            for values in parsed["data"]:
                yield line_number, [as_cell(value).strip() for value in values]

    with library_errors("ARFF or KEEL", at=lambda: line_number):
        parsed = arff.load(as_arff(), return_type=arff.DENSE_GEN)
    names, kinds = zip(*parsed["attributes"], strict=True)
    cells, numbers = stack(rows(), len(names), "line")
    if not len(cells):
        raise ValueError("the file has a header but no rows of data")
    table = Table(cells=cells, lines=numbers, names=distinct_names(names))
    table.nominal = {j for j, kind in enumerate(kinds) if kind != "REAL"}
    if outputs := roles.get("output"):
        table.declared_label = table.position(outputs[0]) if len(outputs) == 1 else None
    elif isinstance(kinds[-1], list):
        table.declared_label = len(names) - 1  # Weka's convention.
    if "input" in roles:
        table.unused = set(range(len(names))) - {*map(table.position, roles["input"])}
    return table
