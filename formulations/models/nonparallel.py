"""The models of "A nonparallel support vector machine with pinball loss"."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from marginlab.formulations import losses
from marginlab.formulations.arrays import Array
from marginlab.formulations.losses import Loss
from marginlab.formulations.models.base import PerPlane, parameters
from marginlab.formulations.models.smooth_pinball import PinballLoss
from marginlab.formulations.models.twin import TwoPlanes
from marginlab.formulations.problem import Problem
from marginlab.formulations.sample import Sample

if TYPE_CHECKING:
    from marginlab.formulations.references.program import Program

PAPER = "nonparallel"


@parameters
class _Nonparallel(TwoPlanes):
    """|w|^2 / 2 + c1 sum_own max(|f| - eps, 0) + c2 sum_other pinball(1 + f), with a free b.

    The second plane takes c3 and c4, which default to c1 and c2.
    """

    default_rule = "raw"

    c1: float = 1.0
    c2: float = 1.0
    c3: float | None = None
    c4: float | None = None

    def own_loss(self, plane: int) -> Loss:
        return losses.absolute

    def _constants(self, plane: int) -> tuple[float, float]:
        return self._constant("c1", "c3", plane), self._constant("c2", "c4", plane)

    def problem(self, sample: Sample, plane: int) -> Problem:
        c1, c2 = self._constants(plane)
        own, other = (self.own_loss(plane), c1), (self.margin_loss(plane), c2)
        return Problem(sample.space, self._blocks(sample, plane, own, other), 1.0, 0.0)

    def program(
        self, sample: Sample, plane: int, dual: bool, visited: Sequence[Array] = ()
    ) -> Program:
        from marginlab.formulations.references import nonparallel

        eps = self.own_loss(plane).parameters.get("eps", 0.0)
        tau = self.margin_loss(plane).parameters.get("tau", 0.0)
        build = nonparallel.dual if dual else nonparallel.primal
        return build(sample, plane, *self._constants(plane), eps, tau)

    def _objective_text(self, plane: int) -> str:
        c1, c2 = self._constants(plane)
        eps = self.own_loss(plane).parameters.get("eps")
        own = f"max(|f(x)| - {eps:.12g}, 0)" if eps else "|f(x)|"
        return f"|w|^2/2 + {c1:.12g} " + self._sums_text(
            plane, own, f"{c2:.12g}", self.margin_loss(plane)
        )


@parameters
class NPSVM(_Nonparallel):
    """Nonparallel SVM: an eps-insensitive band around the own class, the hinge on the other."""

    name, paper, equation = "npsvm", PAPER, "(3), (4)"

    eps: PerPlane = 0.1

    def own_loss(self, plane: int) -> Loss:
        return self._bound(losses.insensitive_absolute, plane)

    def margin_loss(self, plane: int) -> Loss:
        return losses.hinge


@parameters
class PinNPSVM(PinballLoss, _Nonparallel):
    """Nonparallel SVM with |f| on the own class and the pinball loss on the other."""

    name, paper, equation = "pin-npsvm", PAPER, "(12), (13)"
