"""Settle a condition for all allowed values: by a proof, or by a rechecked witness."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import sympy as sp

from marginlab.formulations.symbolic import smt
from marginlab.formulations.symbolic.algebra import (
    GAVE_UP,
    Undecided,
    at,
    derivative,
    elementary,
    parameters,
)
from marginlab.formulations.symbolic.calculus import Crossing, Line
from marginlab.formulations.symbolic.intervals import ALLOWED, truth_at
from marginlab.formulations.symbolic.parse import Parsed, U
from marginlab.formulations.symbolic.region import Point, Region, lowest_points
from marginlab.formulations.symbolic.roots import closed_form_roots

_ALGEBRA = "exact real algebra (z3)"
_ORDER = "exact real algebra with order facts about exp and log (z3)"
_CALCULUS = "splitting at the kinks, monotonicity and interval arithmetic"
_RECHECKED = "rechecked in exact or interval arithmetic"
_FEWEST_SAMPLES = 50


class Outcome(NamedTuple):
    """`verdict` is proved, refuted, holds or unknown; `method` says how or why."""

    verdict: str
    method: str
    witness: Point | None = None


def decide(claim: Parsed, region: Region, seconds: float) -> Outcome:
    """The final outcome of `attempts`."""
    *_, outcome = attempts(claim, region, seconds)
    return outcome


def quick_witness(condition: Any, region: Region, seconds: float) -> Point | None:
    """A simple point at which the condition fails, if a little sampling finds one."""
    search = _Search(Parsed(condition, {}), region, time.monotonic() + seconds)
    try:
        search.sample(_FEWEST_SAMPLES, seconds)
    except _Refuted as refuted:
        return search.simplest(refuted.at)
    return None


def attempts(claim: Parsed, region: Region, seconds: float) -> Iterator[Outcome]:
    """Ever better outcomes; each can stand as the answer if time runs out."""
    search = _Search(claim, region, time.monotonic() + seconds)
    try:
        search.sample(2 * _FEWEST_SAMPLES, seconds / 8)
        for step in (
            lambda: search.by_algebra(min(0.4, seconds / 8)),
            lambda: search.descend(2, seconds / 20),
            lambda: search.by_calculus(seconds / 3),
            lambda: search.by_algebra(min(2.5, seconds / 8)),
            lambda: search.sample(1500, seconds / 8),
            lambda: search.descend(30, seconds / 10),
            lambda: search.along_lines(seconds / 6),
            lambda: search.by_algebra(seconds),
        ):
            yield search.outcome()
            step()
            if not search.open:
                break
        yield search.outcome()
    except _Refuted as refuted:
        yield Outcome("refuted", _RECHECKED, refuted.at)
        yield Outcome("refuted", _RECHECKED, search.simplest(refuted.at))


class _Refuted(Exception):
    def __init__(self, point: Point) -> None:
        self.at = point


class _Search:
    def __init__(self, claim: Parsed, region: Region, deadline: float) -> None:
        self.region, self.deadline = region, deadline
        self.goal = elementary(claim.value)
        self.domain = {elementary(c): text for c, text in claim.domain.items()}
        # In this order, each condition is defined once those before it hold.
        self.open = [c for part in (*self.domain, self.goal) for c in sp.And.make_args(part)]
        self.symbols = set().union(*(c.free_symbols for c in self.open)) | region.symbols
        self.points = region.points(self.symbols)
        self.methods: set[str] = set()
        self.passed = 0
        self.doubt: Outcome | None = None

    def outcome(self) -> Outcome:
        if not self.region.inhabited:
            return Outcome("unknown", "found no values that satisfy the hypotheses")
        if not self.open:
            methods = self.methods - {_ALGEBRA} or {_ALGEBRA}
            return Outcome("proved", "; ".join(sorted(methods)))
        if self.doubt:
            return self.doubt
        if self.passed >= _FEWEST_SAMPLES:
            return Outcome("holds", f"no proof found; true at {self.passed} sampled points")
        return Outcome("unknown", "neither a proof nor a witness was found in time")

    def left(self, seconds: float) -> float:
        return min(seconds, self.deadline - time.monotonic())

    def test(self, point: Point, exactly: bool = True) -> bool:
        """Whether the claim is surely true at an allowed point; raises if it is surely false."""
        for condition, text in self.domain.items():
            defined = truth_at(condition, point)
            if defined is False:
                self.doubt = Outcome("unknown", f"{text} is not defined everywhere", point)
            if not defined:
                return False
        truth = truth_at(self.goal, point, exactly)
        if truth is False:
            raise _Refuted(point)
        return bool(truth)

    def try_candidate(self, point: Point, exactly: bool = True) -> None:
        point = dict.fromkeys(self.symbols, sp.S.One) | point
        if self.region.contains(point):
            self.test(point, exactly)

    def simplest(self, witness: Point) -> Point:
        """A witness that is easier to read: each value in turn is made rounder while it can be."""
        for symbol in 2 * sorted(witness, key=lambda x: (x == U, str(x))):
            value = witness[symbol]
            tens = [sp.sign(value) * sp.Integer(10) ** k for k in sorted(range(-9, 10), key=abs)]
            rounded = [sp.Rational(str(value.evalf(digits))) for digits in range(1, 16)]
            for candidate in [sp.S.One, sp.S.Zero, *tens, *rounded]:
                try:
                    self.try_candidate(witness | {symbol: candidate})
                except _Refuted as refuted:
                    witness = refuted.at
                    break
        return witness

    def sample(self, count: int, seconds: float) -> None:
        stop = time.monotonic() + self.left(seconds)
        # A narrow feature usually sits where a linear part of the formula, like u - 3.7, is zero.
        sums = [x for x in sp.ordered(self.goal.atoms(sp.Add)) if _is_linear(x)]
        centres = [-x.as_independent(U)[0] / x.coeff(U) for x in sums]
        for index, point in enumerate(islice(self.points, count)):
            self.passed += self.test(point, exactly=not self.symbols)
            if index < 4 * len(centres):
                centre = centres[index % len(centres)]
                if centre.is_rational_function() and (u := centre.xreplace(point)).is_Rational:
                    self.try_candidate(point | {U: u})
            if time.monotonic() > stop:
                break

    def descend(self, lines: int, seconds: float) -> None:
        """Fix the parameters and minimise each inequality's margin along u."""
        stop = time.monotonic() + self.left(seconds)
        margins = [c.gts - c.lts for c in self.open if c.has(U) and hasattr(c, "gts")]
        for point in islice(self.region.points(self.symbols), lines if self.symbols - {U} else 1):
            for margin in margins:
                if time.monotonic() > stop:
                    return
                for candidate in lowest_points(margin, point):
                    self.try_candidate(candidate, exactly=False)

    def by_algebra(self, seconds: float) -> None:
        for condition in list(self.open):
            if self.left(seconds) <= 0:
                return
            facts = [*self.region.hypotheses, sp.Not(condition)]
            answer = smt.solve(facts, self.left(seconds))
            if answer.impossible:
                self.open.remove(condition)
                self.methods.add(_ALGEBRA if answer.exact else _ORDER)
            elif answer.point is not None:
                self.try_candidate(answer.point)
                if answer.exact and not self.doubt:
                    reason = "z3 reports a counterexample that could not be rechecked"
                    self.doubt = Outcome("unknown", reason)

    def by_calculus(self, seconds: float) -> None:
        stop = time.monotonic() + self.left(seconds)
        goals = sp.And.make_args(self.goal)
        equations = [c for c in self.region.hypotheses if isinstance(c, sp.Eq)]
        fixed = {c.lhs: c.rhs for c in equations if c.lhs.is_Symbol and c.rhs.is_Rational}
        for condition in list(self.open):
            symbols = condition.free_symbols - fixed.keys()
            variable = U if U in symbols or not symbols else min(symbols, key=str)
            swap = {variable: U, U: variable}
            try:
                hypotheses = [c.xreplace(fixed).xreplace(swap) for c in self.region.hypotheses]
                _along_u(condition.xreplace(fixed).xreplace(swap), hypotheses, stop)
                self.open.remove(condition)
                self.methods.add(_CALCULUS)
            except GAVE_UP as failure:
                if isinstance(failure, Crossing) and not parameters(failure.point):
                    self.try_candidate((self.region.example or {}) | {variable: failure.point})
                if condition not in goals:
                    return  # Calculus needs the claim to be defined.

    def along_lines(self, seconds: float) -> None:
        """Fix the parameters and bisect along u, which finds what sampling is too coarse for."""
        stop = time.monotonic() + self.left(seconds)
        for point in islice(self.region.points(self.symbols), 20 if self.symbols - {U} else 0):
            fixed = {x: value for x, value in point.items() if x != U}
            if time.monotonic() > stop or self.doubt:
                return
            for condition in self.open:
                try:
                    hypotheses = [c.xreplace(fixed) for c in self.region.hypotheses]
                    _along_u(condition.xreplace(fixed), hypotheses, stop)
                except Crossing as crossing:
                    self.try_candidate(fixed | {U: crossing.point})
                except GAVE_UP:
                    continue


def _is_linear(g: Any) -> bool:
    slopes = [term.as_independent(U, as_Add=False) for term in g.args if term.has(U)]
    return len(slopes) == 1 and slopes[0][1] == U


def _along_u(relation: Any, hypotheses: list[Any], deadline: float) -> None:
    """Prove one comparison for all allowed u, or raise Undecided."""
    if relation == sp.true:
        return
    if not relation.is_Relational:
        raise Undecided
    line = Line([c for c in hypotheses if not c.has(U)], deadline)
    g, allowed = relation.lhs - relation.rhs, frozenset(ALLOWED[relation.rel_op])
    low, high, points = _range_of_u([c for c in hypotheses if c.has(U)])
    segments = line.segments(g, low, high)
    for point in points + [segment.high for segment in segments[:-1]]:
        signs = line.constant_signs(line.value_at(g, point))
        if not signs <= allowed:
            raise Undecided if signs & allowed or point.free_symbols else Crossing(point)
    for a, b, formula in segments:
        for start, end in _at_touching_points(line, formula, a, b, allowed):
            line.show(formula, allowed, start, end)


def _at_touching_points(line: Line, g: Any, low: Any, high: Any, allowed: Any) -> list[Any]:
    """(low, high), cut at an irrational double root of g, which bisection would never hit."""
    if 0 in allowed and not parameters(g, low, high) and sp.count_ops(g) < 12:
        for x in closed_form_roots(derivative(g)):
            inside = all(line.constant_signs(gap) == {1} for gap in (x - low, high - x))
            if inside and x.is_real and line.constant_signs(at(g, x)) == {0}:
                return [(low, x), (x, high)]
    return [(low, high)]


def _range_of_u(bounds: list[Any]) -> tuple[Any, Any, list[Any]]:
    """The ends of the interval that the bounds describe, and those that belong to it."""
    ends, closed = {}, []
    for bound in bounds:
        if not bound.is_Relational or bound.rel_op in ("==", "!="):
            raise Undecided
        slack = sp.expand(bound.gts - bound.lts)
        slope = slack.coeff(U)
        if not slope.is_Rational or slope == 0 or (slack - slope * U).has(U) or (slope > 0) in ends:
            raise Undecided
        end = ends[slope > 0] = sp.expand(U - slack / slope)
        closed += [end] if "=" in bound.rel_op else []
    return ends.get(sp.true, -sp.oo), ends.get(sp.false, sp.oo), closed
