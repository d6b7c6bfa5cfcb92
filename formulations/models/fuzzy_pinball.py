"""The models of Verma et al., "A new fuzzy support vector machine with pinball loss"."""

from typing import Any

from marginlab.formulations import losses
from marginlab.formulations.arrays import Array
from marginlab.formulations.losses import Loss
from marginlab.formulations.memberships import memberships, rank_weights
from marginlab.formulations.models.base import Model, parameters
from marginlab.formulations.models.single import SinglePlane
from marginlab.formulations.models.smooth_pinball import PinballLoss
from marginlab.formulations.ranges import fraction, positive
from marginlab.formulations.sample import Sample

PAPER = "fuzzy-pinball"


@parameters
class _Fuzzy(SinglePlane):
    membership: Any = "auto"
    delta: float = 1e-3

    def row_weights(self, sample: Sample) -> Array:
        return sample.weights * memberships(sample, self.membership, self.delta)


@parameters
class _FuzzySurface(_Fuzzy):
    surface, gram_copies = True, 5


@parameters
class SVM(SinglePlane):
    """The soft-margin SVM with a free intercept: the hinge loss, or any `loss`."""

    name, paper, equation = "svm", PAPER, "(2)"
    free_intercept = True

    loss: Any = "hinge"

    def margin_loss(self, plane: int) -> Loss:
        return self._given_loss(plane)


@parameters
class PinSVM(PinballLoss, SinglePlane):
    """SVM with the pinball loss and a free intercept."""

    name, paper, equation = "pin-svm", PAPER, "(8)"
    free_intercept = True


@parameters
class FSVM(_Fuzzy):
    """Fuzzy SVM: the hinge loss, weighted by memberships that fall away from the class centre."""

    name, paper, equation = "fsvm", PAPER, "(13)"
    free_intercept = True

    def margin_loss(self, plane: int) -> Loss:
        return losses.hinge


@parameters
class OWAWAFSVM(FSVM):
    """A reconstruction of OWAWA-FSVM, whose published definition was not at hand.

    FSVM with s = beta * rank weight + (1 - beta) * v. The ranks are those of a plain SVM's
    violations, weighted by the quantifier t^exponent. v is `membership`: pass a function that
    rises with recency where the rows have a time order.
    """

    name, equation = "owawa-fsvm", "(13), with reconstructed memberships"

    beta: float = 0.5
    exponent: float = 0.8

    def pilot(self) -> Model:
        return SVM(C=self.C)

    def row_weights(self, sample: Sample) -> Array:
        beta, plane = fraction("beta", self.beta), sample.pilot[0]
        violations = 1 - sample.y * (sample.space.values(plane.w) + plane.b)
        ranked = rank_weights(violations, sample.weights, positive("exponent", self.exponent))
        return beta * sample.weights * ranked + (1 - beta) * super().row_weights(sample)


@parameters
class FPinSVM(PinballLoss, _FuzzySurface):
    """Fuzzy SVM with the squared pinball loss and a penalised intercept."""

    name, paper, equation = "fpin-svm", PAPER, "(15)"
    family = losses.squared_pinball


@parameters
class L2FSVM(_FuzzySurface):
    """Fuzzy SVM with the squared hinge loss: FPin-SVM at tau = 0."""

    name, paper, equation = "l2-fsvm", PAPER, "(29)"

    def margin_loss(self, plane: int) -> Loss:
        return losses.squared_hinge


@parameters
class LSFSVM(_FuzzySurface):
    """Least-squares fuzzy SVM: FPin-SVM at tau = 1."""

    name, paper, equation = "ls-fsvm", PAPER, "(30)"

    def margin_loss(self, plane: int) -> Loss:
        return losses.square
