"""The worker's side of `audit`: try each property for all parameters, then at sampled ones."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations, islice
from typing import Any

import sympy as sp

from marginlab.formulations.symbolic import parse, smt
from marginlab.formulations.symbolic.algebra import (
    GAVE_UP,
    Undecided,
    briefly,
    derivative,
    elementary,
    parameters,
)
from marginlab.formulations.symbolic.calculus import NONNEGATIVE, ZERO
from marginlab.formulations.symbolic.intervals import midpoint, truth_of
from marginlab.formulations.symbolic.parse import U
from marginlab.formulations.symbolic.shape import Shape
from marginlab.verification.proofs.audits import Finding

_HIGHEST_ORDER = 6
_SAMPLES = 5
_UNDECIDED = Finding(method="neither a proof nor a witness was found")


def examine(formula: str, where: str, values: dict[str, float], seconds: float) -> Iterator[Any]:
    """Yield {property: Finding}, ever more complete."""

    def subject(point: dict[Any, Any], nonzero: Sequence[Any] = ()) -> _Subject:
        bound = parse.exact(values) | {str(x): point[x] for x in point}
        hypotheses = ", ".join([f"({where or True})", *(f"{x} != 0" for x in nonzero)])
        return _Subject(Shape(formula, hypotheses, bound, seconds))

    whole, found = subject({}), {}
    divisors = _divisors(whole, subject)
    cases = []
    for count in range(len(divisors) + 1):
        for zeros in combinations(divisors, count):
            point, nonzero = dict.fromkeys(zeros, sp.S.Zero), set(divisors) - set(zeros)
            facts = [*(sp.Eq(x, 0) for x in zeros), *(sp.Ne(x, 0) for x in nonzero)]
            if not smt.solve([*whole.shape.region.hypotheses, *facts], seconds).impossible:
                cases.append((point, subject(point, [*nonzero]) if divisors else whole))
    for name in ("knots", "smoothness", "convex", "tail_slopes", "bounded", "calibrated"):
        findings = []
        for point, case in cases[: 1 if name in ("knots", "tail_slopes") else None]:
            finding = case.find(name)
            if finding.status != "proved" and case.free:
                finding = _from_samples(name, finding, case.samples(subject, point))
            if finding.witness is not None or (point and finding.value is False):
                finding = replace(finding, witness=_floats(point) | (finding.witness or {}))
            findings.append(finding)
            if finding.value is False:
                break
        found[name] = min(findings, key=_weakness)
        if divisors and name in ("knots", "tail_slopes"):
            unless = "".join(f", for {x} != 0" for x in divisors)
            found[name] = replace(found[name], method=found[name].method + unless)
        yield found


def _weakness(finding: Finding) -> tuple[Any, ...]:
    """Of several cases, a failure speaks for all; then a doubt; then the least value."""
    status = ("unknown", "sampled", "proved").index(finding.status)
    return finding.value is not False, status, finding.value or 0


def _divisors(whole: "_Subject", subject: Callable[..., "_Subject"]) -> list[Any]:
    """Parameters whose value 0 is a case of its own: a knot like eps / tau is then missing."""

    def settled(nonzero: list[Any]) -> int:
        case = subject({}, nonzero) if nonzero else whole
        return sum(case.find(name).status == "proved" for name in ("knots", "tail_slopes"))

    needed = [x for x in sp.ordered(whole.free) if whole.shape.line.constant_signs(x) > ZERO]
    if not needed or (plain := settled([])) == 2 or (most := settled(needed)) <= plain:
        return []
    for x in needed:
        fewer = [other for other in needed if other != x]
        needed = fewer if fewer and settled(fewer) == most else needed
    return needed


def _from_samples(name: str, general: Finding, samples: list[tuple[Any, "_Subject"]]) -> Finding:
    """Settle by one sample what the general argument left open, or report what all share."""
    seen = []
    for point, subject in samples:
        finding = subject.find(name)
        if finding.status != "proved":
            continue
        worst = name == "smoothness" and finding.value == general.value
        if finding.value is False or worst:
            method = general.method if worst else finding.method
            return replace(finding, method=method, witness=_floats(point) | (finding.witness or {}))
        seen.append((point, finding.value))
    if name == "tail_slopes" and general.value:
        for point, slopes in seen:
            scope = {str(x): value for x, value in point.items()}
            expected = (
                x if isinstance(x, float) else midpoint(parse.expression(x, scope).value)
                for x in general.value
            )
            if not all(map(math.isclose, expected, slopes)):
                return _UNDECIDED
        return general if seen else _UNDECIDED
    if not seen:
        return _UNDECIDED
    if name in ("knots", "tail_slopes"):
        point, numbers = seen[0]
        example = ", ".join(f"{x:.6g}" for x in numbers) or "none"
        return Finding(
            method=f"no general formula found; one example: {example}", witness=_floats(point)
        )
    least = min(value for _, value in seen)
    return Finding(least, "sampled", f"proved at {len(seen)} sampled parameter values only")


def _floats(point: dict[Any, Any] | None) -> dict[str, float]:
    return dict(sorted((x.name, midpoint(value)) for x, value in (point or {}).items()))


def _shown(e: Any) -> float | str:
    return sp.sstr(e) if parameters(e) else midpoint(e)


class _Subject:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.free = parameters(shape.loss)
        self.suspects: list[dict[Any, Any]] = []  # Parameters at which a condition failed.
        self._samples: dict[str, _Subject] = {}

    def find(self, name: str) -> Finding:
        try:
            return getattr(self, name)()
        except GAVE_UP:
            return _UNDECIDED

    def samples(self, subject: Callable[..., "_Subject"], fixed: dict[Any, Any]) -> list[Any]:
        """(point, the loss there) for a few allowed values of the free parameters."""
        region = self.shape.region
        ones = dict.fromkeys(self.free, sp.S.One)
        drawn = islice(region.points(self.free), 200)
        moderate = (p for p in drawn if all(x == 0 or 0.01 < abs(x) < 100 for x in p.values()))
        points = [ones | p for p in (*self.suspects, {}, *islice(moderate, _SAMPLES))]
        found = {str(point): point for point in points if region.contains(point)}
        for key in found.keys() - self._samples.keys():
            self._samples[key] = subject(fixed | found[key])
        return [(point, self._samples[key]) for key, point in found.items()]

    def holds(self, condition: Any) -> bool:
        """A condition without u; raises Undecided rather than say False for some parameters."""
        if not self.free:
            truth = truth_of(condition, self.shape.line.constant_signs)
            if truth is not None:
                return truth
            raise Undecided
        outcome = self.shape.decide(condition)
        if outcome.verdict == "proved":
            return True
        self.suspects += [outcome.witness] if outcome.witness else []
        raise Undecided

    def proves(self, claim: Any) -> bool:
        return self.shape.decide(claim).verdict == "proved"

    def knots(self) -> Finding:
        knots = [_shown(knot.at) for knot in self.shape.knots]
        return Finding(knots, "proved", "the formula is analytic everywhere else")

    def smoothness(self) -> Finding:
        order, exact = self.shape.smoothness(_HIGHEST_ORDER)
        if not self.shape.knots:
            return Finding(order, "proved", "analytic, without knots")
        method = f"derivative {order + 1} is the first to break at a knot"
        if order < 0:
            method = "the one-sided limits and the value differ at a knot"
        if exact and not self.free:
            return Finding(order, "proved", method)
        if self.free:
            return Finding(order, "unknown", method)  # A sample must show that no more holds.
        return Finding(method=f"at least C{order}") if order >= 0 else _UNDECIDED

    def convex(self) -> Finding:
        verdict, method, witness = self.shape.convexity
        status = {"holds": "sampled", "unknown": "unknown"}.get(verdict, "proved")
        value = None if verdict == "unknown" else verdict != "refuted"
        return Finding(value, status, method, _floats(witness) or None)

    def tail_slopes(self) -> Finding:
        try:
            slopes = [self.shape.tail(side, slope=True) for side in (-1, 1)]
            status, method = "proved", "limits of l(u) / u"
        except Undecided:
            slopes = self._generic_limits(slope=True)
            status, method = "sampled", "limits of l(u) / u, confirmed at sampled parameters"
        return Finding(tuple(map(_shown, slopes)), status, method)

    def _generic_limits(self, slope: bool) -> list[Any]:
        """SymPy's limits, which special parameter values may escape."""
        if not self.free:
            raise Undecided
        names = self.shape.stand_ins(NONNEGATIVE)
        limits = []
        for side, segment in ((-1, self.shape.segments[0]), (1, self.shape.segments[-1])):
            g = elementary(segment.formula).xreplace(names)
            found = briefly(sp.limit, g / U if slope else g, U, side * sp.oo)
            if found.has(sp.Limit, sp.nan) or (found.has(sp.oo, -sp.oo) and found.free_symbols):
                raise Undecided
            limits.append(found.xreplace({dummy: x for x, dummy in names.items()}))
        return limits

    @cached_property
    def _ends(self) -> list[Any]:
        """The limits at both infinities and beside each knot."""
        try:
            tails = [self.shape.tail(side, slope=False) for side in (-1, 1)]
        except Undecided:
            tails = self._generic_limits(slope=False)
        return tails + [x for knot in self.shape.knots for x in self.shape.sides(knot, 0)]

    def _bounded_on(self, side: int) -> bool:
        """Whether side * loss has an upper bound."""
        if not self.free:
            return side * sp.oo not in self._ends
        if side < 0 and self.proves(self.shape.loss >= 0):
            return True
        if side * sp.oo not in self._ends:
            guesses = [
                side * x for x in (*self._ends, self.shape.at(sp.S.Zero)) if not x.is_infinite
            ]
            if self.proves(side * self.shape.loss <= sp.Max(*guesses)):
                return True
        raise Undecided

    def bounded(self) -> Finding:
        for side, word in ((1, "grows"), (-1, "falls")):
            if not self._bounded_on(side):
                place = ("u -> -inf", "u -> +inf", "u nears a knot")
                where = place[min(self._ends.index(side * sp.oo), 2)]
                return Finding(False, "proved", f"it {word} without limit as {where}")
        method = "it stays between its limits" if self.free else "all its limits are finite"
        return Finding(True, "proved", method)

    def calibrated(self) -> Finding:
        if not self._bounded_on(-1):
            return Finding(method="calibration is defined for losses that are bounded below")
        if self.shape.convexity.verdict == "proved":
            # Bartlett, Jordan and McAuliffe (2006), Theorem 2: the margin 0 is u = 1.
            if not self._rises_at_one():
                return Finding(False, "proved", "convex, with no positive slope", {"u": 1.0})
            if not self._no_kink_at_one(sp.Eq):
                return Finding(False, "proved", "convex, with a kink at margin 0", {"u": 1.0})
            return Finding(True, "proved", "convex, with a positive derivative at u = 1")
        return self._calibrated_without_convexity()

    def _rises_at_one(self) -> bool:
        """Whether the slope just left of u = 1 is positive."""
        conditions = []
        for low, high, g in self.shape.segments:
            outside = sp.Or(sp.Ge(low, 1), sp.Lt(high, 1))
            if truth_of(outside, self.shape.line.constant_signs) is not True:
                slope = self.shape.line.end_value(derivative(elementary(g)), sp.S.One, -1)
                conditions.append(sp.Or(outside, slope > 0))
        return self.holds(sp.And(*conditions))

    def _no_kink_at_one(self, relation: Any) -> bool:
        """Whether relation(right slope, left slope) holds at u = 1."""
        knots = [k for k in self.shape.knots if 0 in self.shape.line.constant_signs(k.at - 1)]
        slopes = [(k.at, *self.shape.sides(k, 1)) for k in knots if self.shape.jump(k, 1) != ZERO]
        return self.holds(sp.And(*(sp.Or(sp.Ne(at, 1), relation(b, a)) for at, a, b in slopes)))

    def _calibrated_without_convexity(self) -> Finding:
        """A sufficient condition: no margin of the wrong sign comes near the least risk.

        With class probability p > 1/2, the margin -t costs (2p - 1) D more than +t, where
        D = l(1+t) - l(1-t). If D >= 0 and l(1+t) >= l(1), then -t loses by D or, where D is small,
        does no better than the margin 0. So it is enough that some margin beats 0.
        """
        at, t = self.shape.at, sp.Abs(U)
        wrong, right, zero = at(1 + t), at(1 - t), at(sp.S.One)
        if self.proves(wrong <= right):
            return Finding(False, "proved", "a margin of the wrong sign never costs more")
        if not self.proves(sp.And(wrong >= right, wrong >= zero)):
            raise Undecided
        pairs = [(at(sp.Integer(1 + k)), at(sp.Integer(1 - k))) for k in (1, 2, 10)]
        if any(self.proves(sp.And(a > b, a + b <= 2 * zero)) for a, b in pairs) or (
            self.shape.smoothness(0)[0] >= 0
            and self._rises_at_one()
            and self._no_kink_at_one(sp.Le)
        ):
            return Finding(
                True, "proved", "a margin of the wrong sign never attains the least risk"
            )
        raise Undecided
