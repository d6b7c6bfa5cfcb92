"""The shape of a loss for all allowed parameters: its segments, knots, tails and convexity."""

import time
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import sympy as sp

from marginlab.formulations.symbolic import parse
from marginlab.formulations.symbolic.algebra import (
    GAVE_UP,
    ROOTS,
    Undecided,
    at,
    derivative,
    elementary,
    parameters,
)
from marginlab.formulations.symbolic.calculus import (
    NEGATIVE,
    NONNEGATIVE,
    NONZERO,
    POSITIVE,
    ZERO,
    Crossing,
    Line,
    Segment,
)
from marginlab.formulations.symbolic.decide import Outcome, decide, quick_witness
from marginlab.formulations.symbolic.intervals import Signs, truth_at
from marginlab.formulations.symbolic.limits import limit, plain_limit
from marginlab.formulations.symbolic.parse import Parsed, U
from marginlab.formulations.symbolic.region import Region

V = sp.Dummy("v", real=True)


class Knot(NamedTuple):
    """Where two segments meet, with their formulas."""

    at: Any
    left: Any
    right: Any


class Shape:
    """Facts about one formula, each worked out when first asked and given `seconds` a step.

    Raises ValueError if the formula has no value somewhere. `values` binds parameters exactly.
    """

    def __init__(self, formula: str, where: str, values: dict[str, Any], seconds: float) -> None:
        self.seconds = seconds
        self.region = Region(parse.conditions(where, values))
        self.written, domain = parse.expression(formula, values)
        self.loss = elementary(self.written)
        defined = self.decide(sp.true, domain)
        if defined.witness is not None:
            place = ", ".join(f"{x} = {value}" for x, value in sp.ordered(defined.witness.items()))
            raise ValueError(f"{defined.method}: it has no real value at {place}")
        self.defined = defined.verdict == "proved"
        self._line = Line(self.region.hypotheses, 0.0)

    def decide(self, claim: Any, domain: dict[Any, str] | None = None) -> Outcome:
        return decide(Parsed(claim, domain or {}), self.region, self.seconds)

    @property
    def line(self) -> Line:
        self._line.deadline = time.monotonic() + self.seconds
        return self._line

    def at(self, point: Any) -> Any:
        """The loss with `point` in place of u."""
        return at(self.loss, point)

    @cached_property
    def _segments(self) -> list[Segment] | None:
        try:
            return self.line.segments(self.written) if self.defined else None
        except GAVE_UP:
            return None

    @property
    def segments(self) -> list[Segment]:
        """Raises Undecided if the kinks cannot be located."""
        if self._segments is None:
            raise Undecided
        return self._segments

    @cached_property
    def knots(self) -> list[Knot]:
        """The cuts between segments, but for those at which nothing changes."""
        knots = []
        for before, after in pairwise(self.segments):
            knot = Knot(before.high, elementary(before.formula), elementary(after.formula))
            same = knot.left == knot.right and self.line.is_regular(knot.left, knot.at)
            if not same or self.jump(knot, 0) != ZERO:
                knots.append(knot)
        return knots

    def sides(self, knot: Knot, order: int) -> tuple[Any, Any]:
        """The derivative of this order just left and just right of the knot."""
        left, right = knot.left, knot.right
        for _ in range(order):
            left, right = derivative(left), derivative(right)
        return self.line.end_value(left, knot.at, -1), self.line.end_value(right, knot.at, 1)

    def jump(self, knot: Knot, order: int) -> Signs:
        """The signs of that derivative's rise across the knot; NONZERO at a pole or a gap."""
        left, right = self.sides(knot, order)
        if left.is_infinite or right.is_infinite:
            return NONZERO
        signs = self.line.constant_signs(right - left)
        if order == 0 and signs == ZERO:
            return self.line.constant_signs(self.line.value_at(self.loss, knot.at) - left)
        return signs

    def smoothness(self, most: int) -> tuple[float, bool]:
        """The proved k of C^k (-1 for none), up to `most`, and whether C^(k+1) surely fails."""
        if not self.knots:
            return float("inf"), True
        for order in range(most + 1):
            try:
                jumps = [self.jump(knot, order) for knot in self.knots]
            except GAVE_UP:
                return order - 1, False
            if any(jump != ZERO for jump in jumps):
                return order - 1, any(0 not in jump for jump in jumps)
        return most, False

    def stand_ins(self, signs: Signs) -> dict[Any, Any]:
        """Symbols that SymPy takes as positive, for the parameters that keep to these signs."""
        kept = (x for x in parameters(self.loss) if self.line.constant_signs(x) <= signs)
        return {x: sp.Dummy(positive=True) for x in kept}

    def tail(self, side: int, slope: bool) -> Any:
        """The limit of the loss, or of loss / u, as u goes to side * infinity."""
        written = self.segments[0 if side < 0 else -1].formula
        g = elementary(written)
        if g.is_polynomial(U) and sp.degree(g, U) <= int(slope):
            return sp.expand(derivative(g) if slope else g)
        positive = self.stand_ins(POSITIVE)
        try:
            found = plain_limit(written.xreplace(positive), side, slope)
            return elementary(found.xreplace({dummy: x for x, dummy in positive.items()}))
        except GAVE_UP:
            if parameters(g):
                raise
        return limit(g / U if slope else g, side * sp.oo, -side)

    @cached_property
    def convexity(self) -> Outcome:
        """Refuted at u and v: the loss lies above their chord at (u + v) / 2."""
        if not self.defined:
            return Outcome("unknown", "could not prove that the formula has a value everywhere")
        chord = sp.Le(2 * self.at((U + V) / 2), self.loss + self.at(V), evaluate=False)
        try:
            self._show_convex()
            return Outcome("proved", "second derivative >= 0, and no slope falls at a knot")
        except (Crossing, _Dent) as fault:
            point = fault.point if isinstance(fault, _Dent) else {U: fault.point}
            if witness := _chord_near(chord, point):
                return Outcome("refuted", "it lies above a chord", witness)
        except GAVE_UP:
            pass
        if self.written.has(sp.Max) and self._convex_by_parts(self.written):
            return Outcome("proved", "sums and maxima of convex parts")
        # Two variables are beyond calculus, so only z3 could use more time.
        seconds = self.seconds / 4 if chord.has(sp.exp, sp.log) else self.seconds
        outcome = decide(Parsed(chord, {}), self.region, seconds)
        methods = {"refuted": "it lies above a chord", "proved": f"every chord: {outcome.method}"}
        return outcome._replace(method=methods.get(outcome.verdict, outcome.method))

    def _show_convex(self) -> None:
        for knot in self.knots:
            gap = self.jump(knot, 0)
            rise = self.jump(knot, 1) if gap == ZERO else NEGATIVE
            if not rise <= NONNEGATIVE:
                raise Crossing(knot.at)
        for segment in self.segments:
            self._show_curving_up(segment)

    def _show_curving_up(self, segment: Segment) -> None:
        low, high, g = segment
        bends = [elementary(derivative(derivative(t))) for t in sp.Add.make_args(sp.expand_mul(g))]
        bends = [bend for bend in bends if bend != 0]
        if len(bends) > 1 and all(
            self.line.signs_by_factors(bend, low, high, 0) <= NONNEGATIVE for bend in bends
        ):
            return
        bend = elementary(derivative(derivative(g)))
        if self.line.signs_by_factors(bend, low, high, 0) <= NONNEGATIVE:
            return
        # Sampling finds most failures sooner than a proof would.
        inside = sp.And(_explicit(low) < U, _explicit(high) > U)
        region = Region(Parsed(sp.And(inside, *self.region.hypotheses), {}))
        if dent := quick_witness(sp.Ge(bend, 0, evaluate=False), region, self.seconds):
            raise _Dent({U: sp.S.Zero} | dent)  # Without u in it, the curvature is constant.
        self.line.show(bend, NONNEGATIVE, low, high)

    def _convex_by_parts(self, g: Any) -> bool:
        """For kinks that cannot be located, as in Max(exp(a*u), u + b)."""
        scale, rest = g.as_independent(U, as_Add=False)
        try:
            if not g.has(sp.Max, sp.Min, sp.Abs, sp.Piecewise):
                (whole,) = self.line.segments(g)
                self._show_curving_up(whole)
                return True
            splits = rest.func in (sp.Add, sp.Max)
            if splits and self.line.constant_signs(elementary(scale)) <= NONNEGATIVE:
                return all(map(self._convex_by_parts, rest.args))
        except GAVE_UP:
            pass
        return False


class _Dent(Undecided):
    """Convexity seems to fail near this point, which gives u and the parameters."""

    def __init__(self, point: dict[Any, Any]) -> None:
        self.point = point


def _chord_near(chord: Any, point: dict[Any, Any]) -> dict[Any, Any] | None:
    """Two numbers around the point's u at which the chord inequality surely fails."""
    if parameters(chord, point[U]) - {V, *point}:
        return None
    for digits in range(40):
        step = sp.Rational(1, 10**digits)
        near = sp.Rational(str(_explicit(point[U]).evalf(digits + 3)))
        for a, b in ((near - step, near + step), (near, near + step), (near - step, near)):
            if truth_at(chord, witness := point | {U: a, V: b}, exactly=False) is False:
                return witness
    return None


def _explicit(x: Any) -> Any:
    """x, or a fraction very near it if it is a root without a closed form."""
    return ROOTS[x][1] if x in ROOTS else x
