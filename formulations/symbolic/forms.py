"""The `Form` of a formula whose parameters are bound."""

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import mpmath
import numpy as np
import sympy as sp

from marginlab.formulations.arrays import Array
from marginlab.formulations.losses.form import FAR, Form, Surrogate
from marginlab.formulations.losses.loss import Loss
from marginlab.formulations.losses.piecewise import PiecewiseForm
from marginlab.formulations.symbolic import parse, worker
from marginlab.formulations.symbolic.convex_part import (
    ConvexPart,
    Corner,
    corners_in_floats,
    just_before,
    rising_pieces,
)
from marginlab.formulations.symbolic.stable import Pick, to_mpmath, to_numpy

_STEP_SECONDS, _TOTAL_SECONDS = 8.0, 40.0
# Stands in for the infinite curvature of |u|^1.5 at 0, which no Newton system could hold.
_STEEPEST = 1e12


class Blueprint(NamedTuple):
    """What the worker found out about a formula.

    `code` is the value and two derivatives in SymPy. `plain` is the same for arbitrary precision,
    given where `code` may overflow. `corners` is None if the kinks were not located exactly.
    `quadratics` has (l'', l'(0)) of each segment of a piecewise quadratic. `smoothness` is -1
    unless the loss is proved continuous.
    """

    code: list[Any]
    plain: list[Any] | None
    corners: list[Corner] | None = None
    quadratics: list[tuple[float, float]] | None = None
    smoothness: int = 0
    convex: bool = False
    slopes: tuple[float, float] | None = None


@lru_cache(maxsize=512)
def form_of(formula: str, where: str, parameters: tuple[tuple[str, float], ...]) -> Form:
    """The exact piecewise form if there is one, else generated code."""
    values = dict(parameters)
    if parse.conditions(where, parse.exact(values)).value != sp.true:
        given = ", ".join(f"{name}={value:g}" for name, value in parameters)
        raise ValueError(f"the loss needs {where}, got {given}")
    job = "marginlab.formulations.symbolic.blueprint:draw_up"
    blueprint = worker.run(job, _TOTAL_SECONDS, formula, values, _STEP_SECONDS)
    if blueprint is None:
        raise ValueError(f"{formula} is too involved to compile in {_TOTAL_SECONDS:g} s")
    form = FormulaForm(blueprint)
    if not blueprint.convex or blueprint.quadratics is None:
        return form
    pieces = rising_pieces(blueprint.corners, blueprint.quadratics)
    # Where the piece with the slope nearest zero begins, the others are zero.
    at = np.array([min(pieces, key=lambda piece: max(piece[1], -piece[2]))[0]])
    value, part = form.value(at)[0], PiecewiseForm(pieces).value(at)[0]
    return PiecewiseForm(pieces, float(value - part))


class FormulaForm(Form):
    """Generated NumPy code. `convex` is True only where that was proved."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self._code = [to_numpy(e) for e in blueprint.code]
        # For each derivative, the knots at which the code gives a wrong answer, and the right one.
        self._patches: list[dict[float, float]] = [{}, {}, {}]
        for at, value, left, right in blueprint.corners or []:
            slope = min(max(0.0, min(left, right)), max(left, right))
            found = [float(self._evaluate(order, np.array(at))) for order in range(3)]
            bend = np.nan_to_num(found[2], posinf=_STEEPEST, neginf=-_STEEPEST)
            for patches, got, wanted in zip(
                self._patches, found, (value, slope, bend), strict=True
            ):
                if not abs(got - wanted) <= 1e-14 * (1 + abs(wanted)):
                    patches[at] = float(wanted)
        self.convex, self.smoothness = blueprint.convex, max(blueprint.smoothness, 0)
        if self.convex:
            # Slopes that are really attained give a smaller box, and so still a valid certificate.
            left, right = blueprint.slopes or self.derivative(np.array([-FAR, FAR]))
            self.slopes = (float(left), float(right))

    def __reduce__(self) -> tuple[Any, ...]:
        return FormulaForm, (self._blueprint,)

    def _evaluate(self, order: int, u: Array) -> Array:
        with np.errstate(all="ignore"):
            result = np.asarray(self._code[order](u), dtype=float)
        if result.shape != np.shape(u) or result is u:
            result = result + np.zeros(np.shape(u))
        if self._blueprint.plain and (lost := ~np.isfinite(result) & np.isfinite(u)).any():
            result = np.array(result)
            result[lost] = [self._precisely(order, x) for x in np.asarray(u)[lost]]
        for at, wanted in self._patches[order].items():
            result = np.where(u == at, wanted, result)
        return result

    @cached_property
    def _plain(self) -> list[Any]:
        return [to_mpmath(e) for e in self._blueprint.plain or []]

    def _precisely(self, order: int, u: float) -> float:
        try:
            with mpmath.workdps(60):
                return float(self._plain[order](mpmath.mpf(u)))
        except (ZeroDivisionError, OverflowError):
            return np.inf

    def value(self, u: Array) -> Array:
        return self._evaluate(0, u)

    def derivative(self, u: Array) -> Array:
        return self._evaluate(1, u)

    def second_derivative(self, u: Array) -> Array:
        return self._evaluate(2, u)

    @cached_property
    def _convex_part(self) -> Loss:
        corners, quadratics = self._blueprint.corners, self._blueprint.quadratics
        if corners is None:
            code = self._blueprint.code[0]
            switches = [pick.args[0] for pick in code.atoms(Pick)]
            switches += [test.lhs - test.rhs for test in code.atoms(sp.Rel)]
            corners = corners_in_floats(self, [to_numpy(switch) for switch in switches])
        for corner in corners:
            if self._blueprint.smoothness < 0 or np.isinf([corner.left, corner.right]).any():
                raise ValueError(
                    "cannot fit this loss: it must be continuous with finite slopes, "
                    "and it has a jump or a cusp"
                )
        part: Form
        if quadratics and quadratics[0][0] >= 0 and quadratics[-1][0] >= 0:
            part = PiecewiseForm(rising_pieces(corners, quadratics))
        else:
            part = ConvexPart(self, corners)
        name = f"convex part of {self._blueprint.code[0]}"
        return Loss.with_form(name, name, "", "", lambda: part)

    def majorise(self, u: Array) -> list[Surrogate]:
        """The loss is a convex part plus a concave rest, which lies below its tangent at u."""
        part = self._convex_part
        before = just_before(u)  # Both slopes from one side of a kink.
        slope = self.derivative(before) - part.derivative(before)
        return [
            Surrogate(part, np.ones_like(u)),
            Surrogate(_LINE, np.abs(slope), np.where(slope < 0, -1.0, 1.0)),
        ]


_LINE = Loss.with_form("line", "u", "", "", lambda: PiecewiseForm([(0, 1, 1, 0)]))
