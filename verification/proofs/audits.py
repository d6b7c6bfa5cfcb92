"""`audit`: the properties of a loss, each with its proof method or a witness."""

from dataclasses import dataclass
from typing import Any

from marginlab.formulations.losses.loss import Loss
from marginlab.formulations.symbolic import worker

PROPERTIES = ("convex", "smoothness", "knots", "tail_slopes", "bounded", "calibrated")


@dataclass(frozen=True)
class Finding:
    """One property. `status` is "proved", "sampled" (seen at sampled values only) or "unknown"."""

    value: Any = None
    status: str = "unknown"
    method: str = "not decided in time"
    witness: dict[str, float] | None = None


@dataclass(frozen=True)
class Audit:
    """What is true of a loss for all allowed parameters; `findings` gives the evidence.

    A yes-or-no property is True if proved for all parameters, False if it fails for some, and
    None otherwise. Knots and slopes are floats, or text where they depend on parameters.
    """

    loss: str
    findings: dict[str, Finding]

    def _proved(self, name: str) -> Any:
        finding = self.findings[name]
        return finding.value if finding.status == "proved" else None

    @property
    def convex(self) -> bool | None:
        """The witness of False has u and v: the loss lies above their chord at the midpoint."""
        return self._proved("convex")

    @property
    def smoothness(self) -> float | None:
        """The largest k with the loss in C^k: -1 with a jump, 0 with a kink, up to infinity."""
        return self._proved("smoothness")

    @property
    def knots(self) -> list[float | str] | None:
        """The points at which the formula changes, in rising order."""
        return self._proved("knots")

    @property
    def tail_slopes(self) -> tuple[float | str, float | str] | None:
        """The limits of l(u) / u on the left and on the right."""
        return self.findings["tail_slopes"].value

    @property
    def bounded(self) -> bool | None:
        """Whether |l| has a finite bound."""
        return self._proved("bounded")

    @property
    def calibrated(self) -> bool | None:
        """Whether minimising the expected loss gives the sign of the Bayes classifier."""
        return self._proved("calibrated")

    def rows(self) -> list[tuple[str, str, str, str]]:
        """(property, value, status, evidence) as text."""
        rows = []
        for name, finding in self.findings.items():
            at = ", ".join(f"{key} = {x:.10g}" for key, x in (finding.witness or {}).items())
            evidence = finding.method + (f" ({at})" if at else "")
            rows.append(
                (name.replace("_", " "), _words(name, finding.value), finding.status, evidence)
            )
        return rows

    def __str__(self) -> str:
        lines = [f"  {name}: {value} [{status}: {why}]" for name, value, status, why in self.rows()]
        return "\n".join([self.loss, *lines])


def _words(name: str, value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "?", True: "yes", False: "no"}[value]
    if name == "smoothness":
        return {-1: "discontinuous", float("inf"): "C-infinity"}.get(value, f"C{value}")
    return ", ".join(x if isinstance(x, str) else f"{x:.10g}" for x in value) or "none"


def audit(loss: Loss, timeout: float = 30.0) -> Audit:
    """Decide convexity, smoothness, knots, tail slopes, boundedness and calibration.

    Raises ValueError if the loss has no value somewhere or its `where` is contradictory.

    >>> audit(Loss("Min(1, Max(u, 0))")).convex
    False
    """
    if not isinstance(loss, Loss):
        raise ValueError(f"audit needs a Loss, such as Loss('Max(u, 0)'), got {loss!r}")
    job = "marginlab.verification.proofs.properties:examine"
    found = worker.run(job, timeout, loss.formula, loss.where, loss.parameters, timeout / 8) or {}
    return Audit(repr(loss), {name: found.get(name, Finding()) for name in PROPERTIES})
