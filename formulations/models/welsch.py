"""The models of "Capped L2,p-Norm Metric Based on Robust Twin SVM with Welsch Loss"."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from marginlab.formulations import losses
from marginlab.formulations.arrays import Array
from marginlab.formulations.losses import Loss
from marginlab.formulations.models.base import Model, PerPlane, parameters
from marginlab.formulations.models.smooth_pinball import TBSVM
from marginlab.formulations.models.twin import BoundedTwin, Twin, UnboundedTwin
from marginlab.formulations.problem import Problem
from marginlab.formulations.ranges import positive
from marginlab.formulations.sample import Sample

if TYPE_CHECKING:
    from marginlab.formulations.references.program import Program

PAPER = "welsch"
# A default cap lies just above this quantile of the residuals at the starting plane.
CAP_QUANTILE = 0.9


@parameters
class LSTSVM(UnboundedTwin):
    """Least-squares twin SVM."""

    name, paper, equation = "lstsvm", PAPER, "(22)"

    c1: float = 1.0

    def margin_loss(self, plane: int) -> Loss:
        return losses.square


@parameters
class _Robust(Twin):
    """A twin with bounded losses, started from the plane of a convex pilot."""

    cap: PerPlane | None = None

    @property
    def convex(self) -> bool:
        return False

    def bounded_losses(self, sample: Sample, plane: int) -> tuple[Loss, Loss]:
        """The losses on the own class and on the other, with their caps settled."""
        raise NotImplementedError

    def problem(self, sample: Sample, plane: int) -> Problem:
        own, other = self.bounded_losses(sample, plane)
        blocks = self._blocks(sample, plane, (own, 1.0), (other, self._constant("c1", "c2", plane)))
        ridge, start = self.ridge_of(plane), replace(sample.pilot[plane], multipliers=None)
        return Problem(sample.space, blocks, ridge, ridge, start)

    def _start(self, sample: Sample, plane: int) -> Array:
        return sample.space.values(sample.pilot[plane].w) + sample.pilot[plane].b

    def _cap(self, name: str, sample: Sample, plane: int, rows: Array, sizes: Array) -> float:
        """The cap as given, or else from the `sizes` of the starting residuals."""
        given = self._of_plane(name, plane)
        if given is not None:
            return positive(name, given)
        weights = sample.weights[rows]
        quantile = np.quantile(sizes[rows], CAP_QUANTILE, weights=weights, method="inverted_cdf")
        return max(1.01 * float(quantile), 1e-3)

    def _cap_text(self, name: str, plane: int) -> str:
        given = self._of_plane(name, plane)
        return f"{name} from the data" if given is None else f"{given:.12g}"


@parameters
class CTSVM(_Robust, UnboundedTwin):
    """Capped twin SVM: min(|f|, cap) on the own class, min(hinge, cap_other) on the other."""

    name, paper, equation = "ctsvm", PAPER, "(14)"

    c1: float = 1.0
    cap_other: PerPlane | None = None

    def pilot(self) -> Model:
        return LSTSVM(c1=self.c1, c2=self.c2, ridge=self.ridge_of(0))

    def margin_loss(self, plane: int) -> Loss:
        return losses.capped_hinge

    def bounded_losses(self, sample: Sample, plane: int) -> tuple[Loss, Loss]:
        f, (own, other) = self._start(sample, plane), sample.classes(plane)
        cap = self._cap("cap", sample, plane, own, np.abs(f))
        cap_other = self._cap("cap_other", sample, plane, other, np.maximum(1 - sample.y * f, 1))
        return losses.capped_absolute(cap=cap), losses.capped_hinge(cap=cap_other)

    def program(
        self, sample: Sample, plane: int, dual: bool, visited: Sequence[Array] = ()
    ) -> Program:
        from marginlab.formulations.references import welsch

        f = visited[-1] if visited else self._start(sample, plane)
        caps = (loss.parameters["cap"] for loss in self.bounded_losses(sample, plane))
        kept = welsch.uncapped_rows(sample, plane, f, *caps)
        build = welsch.capped_step_dual if dual else welsch.capped_step_primal
        return build(sample, plane, *kept, self._constant("c1", "c2", plane), self.ridge_of(plane))

    def _objective_text(self, plane: int) -> str:
        own = f"min(|f(x)|, {self._cap_text('cap', plane)})"
        other = f"capped_hinge(cap={self._cap_text('cap_other', plane)})"
        sums = self._sums_text(plane, own, f"{self._constant('c1', 'c2', plane):.12g}", other)
        return f"{sums} + {self._penalty_text(plane)}"


@parameters
class WCTBSVM(_Robust, BoundedTwin):
    """min(|f|^p, cap) on the own class, and the Welsch loss of width sigma on the other's hinge.

    Inside |f| < floor a parabola replaces |f|^p, whose weight would be infinite at f = 0.
    """

    name, paper, equation = "wctbsvm", PAPER, "(30)"
    one_sided: ClassVar[bool] = True

    c1: float = 1.0
    p: PerPlane = 2.0
    sigma: PerPlane = 1.0
    floor: PerPlane = 1e-4

    def pilot(self) -> Model:
        """The step with weights 2 on the own class and c1 / sigma^2 on the other, halved."""
        c1, c2 = (
            self._constant("c1", "c2", k) / (2 * self.margin_loss(k).parameters["sigma"] ** 2)
            for k in (0, 1)
        )
        loss = losses.squared_hinge if self.one_sided else losses.square
        return TBSVM(c1=c1, c2=c2, c3=self.ridge_of(0) / 2, c4=self.ridge_of(1) / 2, loss=loss)

    def margin_loss(self, plane: int) -> Loss:
        return self._bound(losses.welsch_hinge if self.one_sided else losses.welsch, plane)

    def bounded_losses(self, sample: Sample, plane: int) -> tuple[Loss, Loss]:
        p, floor = self._of_plane("p", plane), self._of_plane("floor", plane)
        sizes = losses.capped_power(p=p, cap=1e300, floor=floor).value(self._start(sample, plane))
        cap = self._cap("cap", sample, plane, sample.classes(plane)[0], sizes)
        return losses.capped_power(p=p, cap=cap, floor=floor), self.margin_loss(plane)

    def program(
        self, sample: Sample, plane: int, dual: bool, visited: Sequence[Array] = ()
    ) -> Program:
        from marginlab.formulations.references import welsch

        f = visited[-1] if visited else self._start(sample, plane)
        own, other = self.bounded_losses(sample, plane)
        c1 = self._constant("c1", "c2", plane)
        F, D = welsch.step_weights(
            sample, plane, f, c1, self.one_sided, **own.parameters, **other.parameters
        )
        build = welsch.weighted_step_dual if dual else welsch.weighted_step_primal
        return build(sample, plane, F, D, self.ridge_of(plane), self.one_sided)

    def _objective_text(self, plane: int) -> str:
        p, floor = self._of_plane("p", plane), self._of_plane("floor", plane)
        own = f"min(|f(x)|^{p:.12g}, {self._cap_text('cap', plane)})"
        constant = f"{self._constant('c1', 'c2', plane):.12g}"
        sums = self._sums_text(plane, own, constant, self.margin_loss(plane))
        return f"{sums} + {self._penalty_text(plane)}, the power a parabola in |f| < {floor:.12g}"


@parameters
class FWCTBSVM(WCTBSVM):
    """The fast WCTBSVM: the Welsch loss of the violation itself, so each step is a linear solve."""

    name, equation = "fwctbsvm", "(67)"
    one_sided = False
