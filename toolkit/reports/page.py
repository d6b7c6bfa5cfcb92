"""One self-contained HTML page of text, tables and figures. All text is escaped."""

import base64
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader

from marginlab.files import write_atomically


@dataclass
class Table:
    """Cells are shown as text. The rows whose indices are in `flagged` stand out as failures."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    flagged: Sequence[int] = ()


@dataclass
class Section:
    """A heading, then a paragraph, tables, preformatted text and Matplotlib figures."""

    heading: str
    text: str = ""
    tables: Sequence[Table] = ()
    code: str = ""
    figures: Sequence[Any] = ()


def write_page(path: str | os.PathLike[str], title: str, sections: Sequence[Section]) -> None:
    """Write the page, with its figures embedded."""
    templates = Environment(loader=PackageLoader("marginlab.reports", ""), autoescape=True)
    page = templates.get_template("page.html")
    write_atomically(path, page.render(title=title, sections=sections, embed=_embed))


def _embed(figure: Any) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110, bbox_inches="tight")
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
