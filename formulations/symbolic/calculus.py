"""Signs of functions of u, argued as by hand: split at the kinks, factor, differentiate, bisect.

A function that rises from a non-negative end is non-negative. That closes bounds which are
attained, where enclosures alone never can. Every function must be defined on its interval.
"""

import math
import time
from collections import deque
from typing import Any, NamedTuple

import sympy as sp

from marginlab.formulations.symbolic import smt
from marginlab.formulations.symbolic.algebra import (
    ROOTS,
    Undecided,
    at,
    derivative,
    elementary,
    factors,
    is_zero,
    parameters,
)
from marginlab.formulations.symbolic.intervals import (
    ANY,
    Signs,
    as_rational,
    enclose,
    signs_of,
)
from marginlab.formulations.symbolic.limits import limit
from marginlab.formulations.symbolic.parse import U, raised
from marginlab.formulations.symbolic.roots import roots
from marginlab.formulations.symbolic.switches import Unresolved, resolve

POSITIVE, ZERO, NEGATIVE = frozenset({1}), frozenset({0}), frozenset({-1})
NONNEGATIVE, NONPOSITIVE, NONZERO = POSITIVE | ZERO, NEGATIVE | ZERO, POSITIVE | NEGATIVE
_TESTS = {-1: sp.Lt, 0: sp.Eq, 1: sp.Gt}
_SLIVER = sp.Rational(1, 2**300)
_MAX_CELLS = 2000
_QUERY_SECONDS = 1.0
# Differentiating costs 1 where an end is zero or infinite, which bisection cannot help, else 3.
_EFFORT = 6


class Segment(NamedTuple):
    """On the open interval (low, high) the function equals `formula`, which is analytic there."""

    low: Any
    high: Any
    formula: Any


class Crossing(Undecided):
    """The function has a forbidden sign at u = `point`."""

    def __init__(self, point: Any) -> None:
        self.point = point


class Line:
    """Reasoning along u, for all parameters that satisfy `hypotheses`, until `deadline`."""

    def __init__(self, hypotheses: list[Any], deadline: float) -> None:
        self.hypotheses, self.deadline = hypotheses, deadline
        self._known: dict[Any, Signs] = {}

    def constant_signs(self, e: Any) -> Signs:
        """The signs that an expression without u can take."""
        if e.has(sp.nan, sp.zoo, sp.I):
            return ANY
        if parameters(e):
            return ZERO if is_zero(e) else self._ask(e, [])
        signs = signs_of(enclose(e))
        return ZERO if len(signs) > 1 and is_zero(e) else signs

    def value_at(self, g: Any, point: Any) -> Any:
        """g at a point, with its switches settled there where possible."""
        try:
            g = resolve(g, lambda s: self.constant_signs(at(s, point)))
        except Unresolved:
            if not parameters(g, point):
                raise
        return at(g, point)

    def end_value(self, g: Any, end: Any, side: int) -> Any:
        """The limit of a smooth g at `end`, from the right (`side` 1) or the left (-1)."""
        if not g.has(U):
            return g
        if not end.is_infinite and self.is_regular(g, end, roots_may_vanish=True):
            return at(g, end)
        if parameters(g, end) or end in ROOTS:
            # SymPy's limits hold only for generic parameters; u**p at 0 is the one safe case.
            scale, power = g.as_independent(U, as_Add=False)
            base, exponent = power.as_base_exp()
            vanishes = base.is_polynomial(U) and not exponent.has(U) and not end.is_infinite
            if vanishes and self.constant_signs(exponent) <= NONNEGATIVE:
                return scale * raised(at(base, end), exponent)
            raise Undecided
        return limit(g, end, side)

    def is_regular(self, g: Any, point: Any, roots_may_vanish: bool = False) -> bool:
        """Whether no denominator, radicand or argument of a log vanishes at the point.

        A root of something that vanishes is still continuous there, though not analytic.
        """
        for node in sp.postorder_traversal(g):
            if node.func == sp.log or (node.is_Pow and not (node.exp.is_Integer and node.exp > 0)):
                allowed = NONZERO if node.is_Pow and node.exp.is_Integer else POSITIVE
                if roots_may_vanish and node.is_Pow and node.exp.is_Rational and node.exp > 0:
                    allowed = NONNEGATIVE
                if not self.constant_signs(at(node.args[0], point)) <= allowed:
                    return False
        return True

    def segments(self, g: Any, low: Any = -sp.oo, high: Any = sp.oo) -> list[Segment]:
        """Cut (low, high) into rising segments. With parameters, one may be empty for some."""

        def signs(s: Any) -> Signs:
            return self._switch_signs(elementary(s), low, high)

        try:
            smooth = resolve(g, signs)
            for node in sp.postorder_traversal(elementary(smooth)):
                radical = node.is_Pow and not node.exp.is_Integer and node.has(U)
                if radical and not signs(node.base) <= POSITIVE:
                    raise Unresolved(node.base)
            return [Segment(low, high, smooth)]
        except Unresolved as unresolved:
            cut = self._cut(elementary(unresolved.switch), low, high)
        if cut is None:
            raise Undecided
        return self.segments(g, low, cut) + self.segments(g, cut, high)

    def _cut(self, s: Any, low: Any, high: Any) -> Any:
        for root in roots(s) if s.has(U) else []:
            gaps = [root - low] * (not low.is_infinite) + [high - root] * (not high.is_infinite)
            if self.is_regular(root, sp.S.Zero) and all(
                self.constant_signs(gap) in (POSITIVE, NONNEGATIVE) for gap in gaps
            ):
                return root
        return None

    def _switch_signs(self, s: Any, low: Any, high: Any) -> Signs:
        if not s.has(U):
            return self.constant_signs(s)
        if is_zero(s):
            return ZERO
        # A switch is differentiated only once its own radicands are known to stay positive.
        parts = self.segments(s, low, high)
        if len(parts) > 1:
            raise Unresolved(U - parts[0].high)
        signs = self.signs(s, low, high, 1)
        if len(signs) > 1 and self._cut(s, low, high) is None:
            for wanted in (POSITIVE, NEGATIVE):
                try:
                    self.show(s, wanted, low, high)
                    return wanted
                except Undecided:
                    continue
        return signs

    def show(self, g: Any, allowed: Signs, low: Any, high: Any) -> None:
        """Prove that a smooth g keeps to the allowed signs on (low, high), or raise Undecided."""
        if parameters(g, low, high):
            # z3 is complete for algebraic functions; with exp or log it is the second choice.
            if not g.has(sp.exp, sp.log) and self.signs(g, low, high, 0, allowed) <= allowed:
                return
            if self._show_rescaled(g, allowed, low, high):
                return
        cells = deque([(low, high)])
        for _ in range(_MAX_CELLS):
            if not cells:
                return
            a, b = cells.popleft()
            whole = a.is_infinite and b.is_infinite
            if not self.signs(g, a, b, 0 if whole else _EFFORT, allowed) <= allowed:
                if parameters(g, a, b) and not whole:
                    raise Undecided
                if self._tail_keeps(g, allowed, a, b):
                    continue
                middle = _between(a, b)
                signs = self._end_signs(g, middle, 1)
                if not signs <= allowed:
                    raise Undecided if signs & allowed else Crossing(middle)
                cells += [(a, middle), (middle, b)]
        raise Undecided

    def _tail_keeps(self, g: Any, allowed: Signs, low: Any, high: Any) -> bool:
        """Enclosures are blind to what cancels at infinity, so z3 is asked about a few tails."""
        if low.is_infinite == high.is_infinite or parameters(g):
            return False
        end, inside = (high, high > U) if low.is_infinite else (low, low < U)
        if not (end.is_Rational and 1 < abs(end) < 1e5):
            return False
        breach = sp.Or(*(_TESTS[sign](g, 0, evaluate=False) for sign in ANY - allowed))
        return smt.solve([inside, breach], _QUERY_SECONDS / 2).impossible

    def _show_rescaled(self, g: Any, allowed: Signs, low: Any, high: Any) -> bool:
        """Many parameters only stretch the axes, and leave once u is measured in their units."""
        symbols = sorted(parameters(g, low, high), key=str)
        positive = {x: sp.Dummy(positive=True) for x in symbols if self._ask(x, []) <= POSITIVE}
        back = {dummy: x for x, dummy in positive.items()}
        half = sp.S.Half
        for unit in [sp.S.One, *(x**k for x in back for k in (-1, 1, half, -half))]:
            ends = [end.xreplace(positive) / unit for end in (low, high)]
            parts = factors(g.xreplace(positive).xreplace({U: unit * U}))
            shape = sp.Mul(*(base**power for base, power in parts if base.has(U)))
            if parameters(shape, *ends):
                continue
            scale = sp.Mul(*(base**power for base, power in parts if not base.has(U)))
            signs = self.constant_signs(scale.xreplace(back))
            needed = frozenset(s for s in ANY if _times(signs, frozenset({s})) <= allowed)
            try:
                self.show(shape, needed, *ends)
            except Crossing:
                raise Undecided from None
            return True
        return False

    def signs(self, g: Any, low: Any, high: Any, effort: int, enough: Signs = ZERO) -> Signs:
        """The signs that a smooth g can take on (low, high); it stops once they are `enough`."""
        if time.monotonic() > self.deadline:
            raise Undecided
        if not g.has(U):
            return self.constant_signs(g)
        if g.func == sp.exp or (g.is_Pow and not g.exp.is_Integer):
            return POSITIVE
        key = (g, low, high, effort, enough)
        if key not in self._known:
            signs = self._directly(g, low, high)
            for argument in (self.signs_by_factors, self._by_slope):
                if len(signs) > 1 and not signs <= enough:
                    signs &= argument(g, low, high, effort)
            self._known[key] = signs
        return self._known[key]

    def _directly(self, g: Any, low: Any, high: Any) -> Signs:
        if parameters(g, low, high):
            inside = [low < U] * (not low.is_infinite) + [high > U] * (not high.is_infinite)
            return self._ask(g, inside)
        return signs_of(enclose(g, {U: (enclose(low)[0], enclose(high)[1])}))

    def signs_by_factors(self, g: Any, low: Any, high: Any, effort: int) -> Signs:
        """The signs of g as a product of the signs of its factors."""
        total = POSITIVE
        for base, power in factors(g):
            if base.is_Add and base.has(U):
                signs = self._directly(base, low, high)
                if len(signs) > 1:
                    signs &= self._by_slope(base, low, high, effort)
            elif base == U:
                signs = self._directly(U, low, high) & self._by_slope(U, low, high, _EFFORT)
            elif base.func == sp.log:
                signs = self.signs(base.args[0] - 1, low, high, effort)
            else:
                signs = self.signs(base, low, high, effort)
            signs = signs - ZERO if power < 0 else signs
            total = _times(total, signs if power % 2 else frozenset(s * s for s in signs))
        return total

    def _by_slope(self, g: Any, low: Any, high: Any, effort: int) -> Signs:
        if effort <= 0:
            return ANY
        ends = {1: low, -1: high}
        finite = {
            side: self._end_signs(g, x, side) for side, x in ends.items() if not x.is_infinite
        }
        if len(finite) == 2 and _times(*finite.values()) == NEGATIVE:
            return ANY
        stuck = ZERO in finite.values() or len(finite) < 2
        slope = self.signs(derivative(g), low, high, effort - (1 if stuck else 3))
        if slope >= NONZERO:
            return ANY
        signs = ANY
        for side in sorted(ends, key=lambda side: side not in finite):  # Limits cost the most.
            start = finite[side] if side in finite else self._end_signs(g, ends[side], side)
            change = _times(slope, frozenset({side}))
            if start | change <= NONNEGATIVE or start | change <= NONPOSITIVE:
                signs &= frozenset(a or b for a in start for b in change) | (change - ZERO)
            if len(signs) == 1:
                break
        return signs

    def _end_signs(self, g: Any, end: Any, side: int) -> Signs:
        if end.is_Rational and not parameters(g):
            # Over a sliver, not at the point: g may have a limit there but no value.
            bounds = enclose(g, {U: (enclose(end - _SLIVER)[0], enclose(end + _SLIVER)[1])})
            if bounds[0].is_finite() and bounds[1].is_finite() and 0 not in signs_of(bounds):
                return signs_of(bounds)
        try:
            return self.constant_signs(self.end_value(g, end, side))
        except Undecided:
            return ANY

    def _ask(self, e: Any, inside: list[Any]) -> Signs:
        key = (e, *inside)
        if key not in self._known:
            possible: set[int] = set()
            for sign in (-1, 1, 0):
                if (left := self.deadline - time.monotonic()) < 0:
                    raise Undecided
                facts = [*self.hypotheses, *inside, _TESTS[sign](e, 0, evaluate=False)]
                if possible == NONZERO and inside:
                    possible.add(0)
                elif not smt.solve(facts, min(left, _QUERY_SECONDS)).impossible:
                    possible.add(sign)
            self._known[key] = frozenset(possible)
        return self._known[key]


def _times(a: Signs, b: Signs) -> Signs:
    return frozenset(s * t for s in a for t in b)


def _between(low: Any, high: Any) -> Any:
    """A short fraction well inside (low, high): bounds tend to be attained at short ones."""
    if high.is_infinite:
        return sp.S.Zero if low.is_infinite else _beyond(as_rational(enclose(low)[1]))
    if low.is_infinite:
        return -_beyond(-as_rational(enclose(high)[0]))
    a, b = as_rational(enclose(low)[1]), as_rational(enclose(high)[0])
    if not a < b:
        raise Undecided
    if a * b < 0:
        return sp.S.Zero
    near, far = sorted((abs(a), abs(b)))
    if far > 16 * near >= 16:
        return sp.sign(a) * math.isqrt(int(near * far))
    return _shortest((3 * a + b) / 4, (a + 3 * b) / 4)


def _beyond(x: Any) -> Any:
    if x > 10**1000:
        raise Undecided
    return sp.S.Zero if x < 0 else sp.floor(x * max(x, 3)) + 1


def _shortest(a: Any, b: Any) -> Any:
    whole = sp.ceiling(a)
    if whole <= b:
        return max(whole, sp.floor((a + b) / 2))
    return whole - 1 + 1 / _shortest(1 / (b - whole + 1), 1 / (a - whole + 1))
