"""The models of Li and Lv, "Smooth twin bounded support vector machine with pinball loss"."""

from typing import Any, ClassVar

from marginlab.formulations import losses
from marginlab.formulations.losses import Loss
from marginlab.formulations.models.base import Model, PerPlane, parameters
from marginlab.formulations.models.single import SinglePlane
from marginlab.formulations.models.twin import BoundedTwin, UnboundedTwin
from marginlab.formulations.ranges import fraction

PAPER = "smooth-pinball"


@parameters
class PinballLoss(Model):
    """Gives a model the pinball loss max(u, -tau u), or the version of it named in `family`."""

    family: ClassVar[Loss] = losses.pinball

    tau: PerPlane = 0.5

    def margin_loss(self, plane: int) -> Loss:
        fraction("tau", self._of_plane("tau", plane))
        return self._bound(self.family, plane)


@parameters
class _ChksLoss(PinballLoss):
    family = losses.chks

    eps: PerPlane = 1e-6


@parameters
class _SoftplusLoss(PinballLoss):
    family = losses.softplus_pair

    alpha: PerPlane = 5.0


@parameters
class SSVM(SinglePlane):
    """Smooth SVM: the squared hinge, with softplus of sharpness alpha in place of max(u, 0)."""

    name, paper, equation = "ssvm", PAPER, "(7)"
    surface, gram_copies = True, 5

    alpha: float = 5.0

    def margin_loss(self, plane: int) -> Loss:
        return self._bound(losses.squared_softplus, plane)


@parameters
class TWSVM(UnboundedTwin):
    """Twin SVM: the hinge loss."""

    name, paper, equation = "twsvm", PAPER, "(8), (9)"

    def margin_loss(self, plane: int) -> Loss:
        return losses.hinge


@parameters
class TBSVM(BoundedTwin):
    """Twin bounded SVM: the hinge loss, or any `loss`."""

    name, paper, equation = "tbsvm", PAPER, "(12), (13)"

    loss: Any = "hinge"

    def margin_loss(self, plane: int) -> Loss:
        return self._given_loss(plane)


@parameters
class PinGTWSVM(PinballLoss, UnboundedTwin):
    """Twin SVM with the pinball loss."""

    name, paper, equation = "pin-gtwsvm", PAPER, "(19), (20) without c3, c4"


@parameters
class PinGTBSVM(PinballLoss, BoundedTwin):
    """Twin bounded SVM with the pinball loss."""

    name, paper, equation = "pin-gtbsvm", PAPER, "(19), (20)"


@parameters
class PinSGTWSVM(_ChksLoss, UnboundedTwin):
    """Twin SVM with the pinball loss smoothed by the CHKS function of width eps."""

    name, paper, equation = "pin-sgtwsvm", PAPER, "(27), (28) without c3, c4"


@parameters
class PinSGTBSVM(_ChksLoss, BoundedTwin):
    """Twin bounded SVM with the pinball loss smoothed by the CHKS function of width eps."""

    name, paper, equation = "pin-sgtbsvm", PAPER, "(27), (28)"


@parameters
class PinPSGTWSVM(_SoftplusLoss, UnboundedTwin):
    """Twin SVM with the pinball loss smoothed by two softplus terms of sharpness alpha."""

    name, paper, equation = "pin-psgtwsvm", PAPER, "(27), (28) with softplus, without c3, c4"


@parameters
class PinPSGTBSVM(_SoftplusLoss, BoundedTwin):
    """Twin bounded SVM with the pinball loss smoothed by two softplus terms of sharpness alpha."""

    name, paper, equation = "pin-psgtbsvm", PAPER, "(27), (28) with softplus"
