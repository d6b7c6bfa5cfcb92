"""The result of `check_loss`, as text, JSON and an HTML page."""

import io
import os
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import rich.box
import rich.console
import rich.table

from marginlab.formulations.arrays import Array
from marginlab.formulations.losses import Loss, hinge
from marginlab.reports.page import Section, Table, write_page
from marginlab.verification.outcome import Outcome
from marginlab.verification.proofs import Audit, Proof

# The relative gap, and the relative distance from CVXPY's objective, that a fit must reach.
TOLERANCE = 1e-6


class Fit(NamedTuple):
    """One model fitted with the loss; arrays have one entry a plane.

    `kind` is how the ground truth was found, "exact" or "tangent cuts", or else "local". `gap` is
    the certified relative gap or, for a local fit, the stationarity residual.
    """

    model: str
    kind: str
    objective: Array
    gap: Array
    reference: Array | None
    reference_gap: Array | None
    accuracy: float
    baseline_accuracy: float

    @property
    def passed(self) -> bool:
        if self.reference is None or self.reference_gap is None:
            return bool(np.all(self.gap <= TOLERANCE))
        # A reference that stopped short may lie above the fit, but never below it.
        excess = (self.objective - self.reference) / np.maximum(np.abs(self.reference), 1e-12)
        agrees = (excess <= TOLERANCE) & (-excess <= TOLERANCE + self.reference_gap)
        return bool(np.all(agrees & (self.gap <= TOLERANCE)))


class Theorem(NamedTuple):
    """One consequence of the bound on one plane, with its weight W and modulus sigma."""

    model: str
    statement: str
    outcome: Outcome
    weight: float
    modulus: float


@dataclass(frozen=True, eq=False, repr=False)
class LossReport:
    """`loss` and `target` carry the values of the fits; `gap` bounds their difference there."""

    loss: Loss
    target: Loss | None
    audit: Audit
    proofs: list[Proof]
    gap: tuple[float, float] | None
    data: str
    fits: list[Fit]
    theorems: list[Theorem]
    notes: list[str]

    @property
    def passed(self) -> bool:
        """Whether every claim is proved or holds, and the loss was fitted to tolerance."""
        verdicts = [proof.verdict for proof in self.proofs]
        verdicts += [theorem.outcome.verdict for theorem in self.theorems]
        fitted = bool(self.fits) and all(fit.passed for fit in self.fits)
        return fitted and not _failures(verdicts)

    def to_dict(self) -> dict[str, Any]:
        """The whole report as plain values and arrays."""
        target = self.target and {"formula": self.target.formula, **_values(self.target)}
        return {
            "passed": self.passed,
            "loss": {"formula": self.loss.formula, "latex": self._latex, **_values(self.loss)},
            "approximates": target,
            "audit": {name: _finding(asdict(x)) for name, x in self.audit.findings.items()},
            "proofs": [asdict(proof) for proof in self.proofs],
            "gap": self.gap,
            "data": self.data,
            "fits": [fit._asdict() | {"passed": fit.passed} for fit in self.fits],
            "theorems": [t._asdict() | {"outcome": asdict(t.outcome)} for t in self.theorems],
            "notes": self.notes,
        }

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """One self-contained page, with plots of the loss and of its gap."""
        from matplotlib.figure import Figure

        from marginlab.plots import plot_loss, plot_loss_gap

        panels = 1 if self.target is None else 2
        figure = Figure(figsize=(5.5 * panels, 3.8), layout="constrained")
        left = plot_loss(self.loss, derivatives=1, label="f", ax=figure.add_subplot(1, panels, 1))
        if self.target is not None and self.gap is not None:
            plot_loss(self.target, label="L", ax=left)
            right = figure.add_subplot(1, 2, 2)
            plot_loss_gap(self.loss, self.target, *self.gap, label="f - L", ax=right)
        sections = self._sections()
        sections[0].figures = [figure]
        write_page(path, f"Loss check: {'passed' if self.passed else 'failed'}", sections)

    def text(self, width: int = 100) -> str:
        """The report for a terminal of this width."""
        out = io.StringIO()
        console = rich.console.Console(
            file=out, width=width, markup=False, emoji=False, force_jupyter=False
        )
        for section in self._sections():
            console.print(section.heading, section.code, section.text, sep="\n", soft_wrap=False)
            for table in section.tables:
                columns = (rich.table.Column(name, overflow="fold") for name in table.columns)
                grid = rich.table.Table(*columns, box=rich.box.SIMPLE_HEAD, show_edge=False)
                for row in table.rows:
                    grid.add_row(*row)
                console.print(grid)
            console.print("\f")
        lines = [line.rstrip() for line in out.getvalue().split("\n") if line]
        return "\n".join([*lines, "PASSED" if self.passed else "FAILED"])

    def __repr__(self) -> str:
        return self.text()

    @property
    def _latex(self) -> str:
        return Loss(self.loss.formula).latex()

    def _sections(self) -> list[Section]:
        definitions = [_definition("f", self.loss), f"LaTeX: {self._latex}"]
        definitions += [] if self.target is None else [_definition("L", self.target)]
        properties = Table(("property", "value", "status", "evidence"), self.audit.rows())
        sections = [
            Section("Loss", code="\n".join(definitions)),
            Section(
                "Audit",
                "Yes is for all allowed parameters; no names values where it fails.",
                [properties],
            ),
        ]
        if self.proofs:
            rows = [(proof.claim, proof.verdict, proof.evidence) for proof in self.proofs]
            table = Table(("claim", "verdict", "evidence"), rows, _failures([r[1] for r in rows]))
            sections.append(Section("Claims", tables=[table]))
        sections += [self._fits()] if self.fits else []
        sections += [self._theorems()] if self.theorems else []
        return sections + ([Section("Notes", code="\n".join(self.notes))] if self.notes else [])

    def _fits(self) -> Section:
        baseline = hinge if self.target is None else self.target
        values = baseline.parameters | self.loss.parameters
        at = ", ".join(f"{name} = {x:g}" for name, x in values.items())
        text = f"Linear models at their defaults{at and ', with ' + at}, on {self.data}. "
        local = self.fits[0].kind == "local"
        if local:
            text += "The loss is not proved convex, so each fit is a local, stationary point."
        else:
            text += f"The ground truth is CVXPY's ({self.fits[0].kind})."
        columns = ["model", "objective", *(["stationarity"] if local else ["gap", "ground truth"])]
        columns += ["CV accuracy", "with hinge" if self.target is None else "with L", "check"]
        rows = [
            [
                fit.model,
                _numbers(fit.objective, ".9g"),
                _numbers(fit.gap, ".0e"),
                *([] if fit.reference is None else [_numbers(fit.reference, ".9g")]),
                f"{fit.accuracy:.1%}",
                f"{fit.baseline_accuracy:.1%}",
                "ok" if fit.passed else "failed",
            ]
            for fit in self.fits
        ]
        failed = [index for index, fit in enumerate(self.fits) if not fit.passed]
        return Section("Fits", text, [Table(columns, rows, failed)])

    def _theorems(self) -> Section:
        low, high = self.gap or (np.nan, np.nan)
        constants = {t.model: f"W = {t.weight:.4g}, sigma = {t.modulus:.4g}" for t in self.theorems}
        text = (
            f"G and z_g are the objective and minimiser with f, and F and z_l those with L; "
            f"low = {low:.6g} and high = {high:.6g}. W sums the loss's weights, and sigma is the "
            f"modulus of strong convexity ({'; '.join(map(': '.join, constants.items()))})."
        )
        rows = [
            (model, statement, f"{x.observed:.4g} {x.relation} {x.bound:.4g}", x.verdict)
            for model, statement, x, _, _ in self.theorems
        ]
        columns = ("model", "statement", "observed, bound", "verdict")
        table = Table(columns, rows, _failures([row[3] for row in rows]))
        return Section("What the bound implies", text, [table])


def _failures(verdicts: list[str]) -> list[int]:
    return [index for index, verdict in enumerate(verdicts) if verdict not in ("proved", "holds")]


def _numbers(values: Array, style: str) -> str:
    return ", ".join(format(x, style) for x in values)


def _definition(name: str, loss: Loss) -> str:
    return f"{name}(u) = {loss.formula}" + (f"   where {loss.where}" if loss.where else "")


def _values(loss: Loss) -> dict[str, Any]:
    return {"where": loss.where, "parameters": loss.parameters}


def _finding(finding: dict[str, Any]) -> dict[str, Any]:
    """Infinity as text, since JSON would turn it into the null of an undecided property."""

    def plain(x: Any) -> Any:
        if isinstance(x, list | tuple):
            return [plain(item) for item in x]
        return str(x) if x in (np.inf, -np.inf) else x

    return finding | {"value": plain(finding["value"])}
