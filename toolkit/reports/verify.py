"""The report of `verify`, as tables for the terminal and as one HTML page."""

import math
import os
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from rich import box
from rich.table import Table as TerminalTable
from rich.text import Text

from marginlab.reports.page import Section, Table, write_page
from marginlab.verification.theorems import Record, Report

COLUMNS = ("claim", "where", "observed", "bound", "verdict")
_KINDS = {
    "theorem": "theorems",
    "erratum": "errata (each printed claim should be refuted)",
    "route": "routes to the optimum, linear and RBF (relative error)",
}
_STYLES = {"proved": "bold green", "holds": "green", "refuted": "cyan"}
# A report with no more rows than this has room for every check's id and note.
_FEW = 12


def terminal_tables(report: Report, verbose: bool = False) -> Iterator[TerminalTable]:
    """One table a paper. Unless `verbose`, the models that pass one route share a row."""
    verbose = verbose or len(report.checks) <= _FEW
    for paper, records in _grouped(report.checks, "paper"):
        for kind, members in _grouped(records, "kind"):
            table = TerminalTable(
                title=Text(f"{paper}: {_KINDS[kind]}", "bold"),
                title_justify="left",
                box=box.SIMPLE_HEAD,
                show_edge=False,
                pad_edge=False,
                collapse_padding=True,
                expand=True,
            )
            table.add_column(COLUMNS[0], ratio=1, overflow="fold")
            table.add_column(COLUMNS[1], width=14, overflow="fold")
            table.add_column(COLUMNS[2], width=9, justify="right")
            table.add_column(COLUMNS[3], width=9, justify="right")
            table.add_column(COLUMNS[4], width=7)
            for record, place in _rows(members, verbose):
                claim, observed, bound = _cells(record)
                details = f"\n{record.id}\n{record.note}".rstrip() if verbose else ""
                verdict = Text(record.verdict, _STYLES.get(record.verdict, ""))
                if not record.passed:
                    verdict = Text(f"FAILED {record.verdict}", "bold red")
                table.add_row(
                    Text.assemble(claim, (details, "dim")), place, observed, bound, verdict
                )
            yield table


def _rows(records: list[Record], verbose: bool) -> Iterator[tuple[Record, str]]:
    """Each row's record and its place. A shared row shows the largest difference."""
    if records[0].kind != "route":
        yield from ((record, record.place) for record in records)
        return
    for _, family in _grouped(records, "claim"):
        shared = [record for record in family if record.passed and not verbose]
        if shared:
            place = f"{len(shared)} models" if len(shared) > 1 else shared[0].models[0]
            yield max(shared, key=lambda record: record.observed), place
        yield from ((record, record.models[0]) for record in family if record not in shared)


def _grouped(records: Sequence[Record], field: str) -> list[tuple[str, list[Record]]]:
    runs = groupby(records, lambda record: getattr(record, field))
    return [(key, list(run)) for key, run in runs]


def _cells(record: Record) -> tuple[str, str, str]:
    """The claim, the observed value and the bound as text."""
    order = "" if record.order is None else f" (observed order {record.order:.2f})"
    relation = "" if record.relation == "<=" else ">="
    return record.claim + order, _number(record.observed), relation + _number(record.bound)


def _number(x: float) -> str:
    return "-" if math.isnan(x) else f"{x + 0.0:.4g}" if abs(x) >= 1e-3 else f"{x + 0.0:.3g}"


def write_html(path: str | os.PathLike[str], report: Report) -> None:
    """Every check with its id and note, and the plots that belong to those that ran."""
    from marginlab.reports.verify_figures import figures

    def table(records: Sequence[Record]) -> Table:
        rows: list[Any] = []
        for record in records:
            claim, observed, bound = _cells(record)
            verdict = record.verdict if record.passed else f"FAILED: {record.verdict}"
            rows.append((claim, record.place, observed, bound, verdict, record.id, record.note))
        failed = [k for k, record in enumerate(records) if not record.passed]
        return Table((*COLUMNS, "check", "note"), rows, failed)

    legend = (
        'Each check compares an observed value with an upper bound. "proved" covers all values of '
        'the variables; "holds" covers this data and the parameters tried.'
    )
    failures = [table(report.failures)] if report.failures else []
    sections = [Section("Summary", f"{report.summary}. Data: {report.data}. {legend}", failures)]
    # The long tables, with a row for each model and route, go last.
    ordered = sorted(report.checks, key=lambda record: list(_KINDS).index(record.kind))
    for kind, records in _grouped(ordered, "kind"):
        for paper, members in _grouped(records, "paper"):
            plots = figures(members, report.bench)
            sections.append(Section(f"{paper}: {_KINDS[kind]}", "", [table(members)], "", plots))
    write_page(path, "marginlab verify", sections)
