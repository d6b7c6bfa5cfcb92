"""Keeping users' text as text when a spreadsheet opens a CSV file."""

from typing import Any

from marginlab.data.cells import readings


def no_formula(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text. Labels like +1 and - need none."""
    risky = (
        isinstance(cell, str)
        and cell.lstrip().startswith(("=", "+", "-", "@"))
        and cell not in ("+", "-")
        and not readings(cell)
    )
    return f"'{cell}" if risky else cell
