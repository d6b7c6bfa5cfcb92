"""Rigorous enclosures of SymPy expressions, with Arb's balls rounding each end outwards.

Ends may be infinite. An enclosure covers the points of the box at which the expression is defined.
"""

from collections.abc import Mapping
from functools import lru_cache, reduce
from typing import Any

import sympy as sp
from flint import arb, ctx, fmpq

from marginlab.formulations.symbolic.algebra import ROOTS, Undecided, is_zero
from marginlab.formulations.symbolic.parse import MAX_DEGREE

ctx.prec = 512
Interval = tuple[Any, Any]
Signs = frozenset[int]

INF, ZERO, ONE = arb.pos_inf(), arb(0), arb(1)
ANY: Signs = frozenset({-1, 0, 1})
# The signs of lhs - rhs under which a relation holds.
ALLOWED = {"<": {-1}, "<=": {-1, 0}, ">": {1}, ">=": {0, 1}, "==": {0}, "!=": {-1, 1}}


def _outward(low: Any, high: Any) -> Interval:
    return (
        low if low.is_exact() and not low.is_nan() else low.lower() if low.is_finite() else -INF,
        high
        if high.is_exact() and not high.is_nan()
        else high.upper()
        if high.is_finite()
        else INF,
    )


def _add(x: Interval, y: Interval) -> Interval:
    return _outward(x[0] + y[0], x[1] + y[1])


def _product(a: Any, b: Any) -> Interval:
    if a == 0 or b == 0:
        return ZERO, ZERO
    if a.is_finite() and b.is_finite():
        return _outward(a * b, a * b)
    return (INF, INF) if (a > 0) == (b > 0) else (-INF, -INF)


def _hull(parts: list[Interval]) -> Interval:
    return min(part[0] for part in parts), max(part[1] for part in parts)


def _multiply(x: Interval, y: Interval) -> Interval:
    return _hull([_product(a, b) for a in x for b in y])


def _absolute(x: Interval) -> Interval:
    return max(x[0], -x[1], ZERO), max(-x[0], x[1])


def _inverse(x: Interval) -> Interval:
    low, high = x
    if low < 0 < high or low == high == 0:
        return -INF, INF
    return _outward(
        -INF if high == 0 else 1 / high if high.is_finite() else ZERO,
        INF if low == 0 else 1 / low if low.is_finite() else ZERO,
    )


def _exp(x: Interval) -> Interval:
    low, high = _outward(*(a.exp() if a.is_finite() else max(a, ZERO) for a in x))
    # Arb gives up on exp of a huge number; 1 + x still bounds it from below.
    return max(low, _add(x, (ONE, ONE))[0], ZERO), high


def _log(x: Interval) -> Interval:
    if not x[1] > 0:
        return -INF, INF
    return _outward(*(-INF if a <= 0 else a.log() if a.is_finite() else INF for a in x))


def _whole_power(x: Interval, n: int) -> Interval:
    if n < 0:
        return _inverse(_whole_power(x, -n))
    ends = x if n % 2 else _absolute(x)
    return _outward(*(a**n if a.is_finite() else a for a in ends))


@lru_cache(maxsize=4096)
def _rational(p: int, q: int) -> Interval:
    ball = arb(fmpq(p, q))
    return _outward(ball, ball)


def enclose(e: Any, box: Mapping[Any, Interval] | None = None) -> Interval:
    """An interval that holds e for all values of its symbols in `box`."""
    return _Box(box or {}).enclose(e)


def signs_of(x: Interval) -> Signs:
    """The signs that occur in the interval."""
    occurs = {-1: x[0] < 0, 0: x[0] <= 0 <= x[1], 1: x[1] > 0}
    return frozenset(sign for sign in occurs if occurs[sign])


def truth_of(condition: Any, signs: Any) -> bool | None:
    """The condition's truth, given a function from lhs - rhs to its possible signs."""
    if condition in (sp.true, sp.false):
        return bool(condition)
    if condition.is_Relational:
        possible, allowed = signs(_difference(condition)), ALLOWED[condition.rel_op]
        return True if possible <= allowed else None if possible & allowed else False
    if not isinstance(condition, sp.And | sp.Or):
        return truth_of(condition.to_nnf(simplify=False), signs)
    decisive, unsure = isinstance(condition, sp.Or), False
    for part in condition.args:
        truth = truth_of(part, signs)
        if truth is decisive:
            return decisive
        unsure |= truth is None
    return None if unsure else not decisive


@lru_cache(maxsize=4096)
def _difference(relation: Any) -> Any:
    return relation.lhs - relation.rhs


def truth_at(condition: Any, point: Mapping[Any, Any], exactly: bool = True) -> bool | None:
    """The condition's truth at a point of exact numbers; `exactly` also settles ties."""
    box = _Box({symbol: enclose(value) for symbol, value in point.items()})

    def signs(e: Any) -> Signs:
        possible = box.signs(e)
        if len(possible) == 1 or not exactly:
            return possible
        powers = [x.exp for x in e.atoms(sp.Pow, sp.exp) if x.is_Pow or x.has(sp.log)]
        numbers = [n for x in powers for n in x.xreplace(point).atoms(sp.Rational)]
        if any(max(abs(n.p), n.q) > MAX_DEGREE for n in numbers):
            return possible  # The exact power would not fit in memory.
        value = e.xreplace(point)
        if value.has(sp.nan, sp.zoo, sp.I):
            return ANY
        return frozenset({0}) if is_zero(value) else possible & signs_of(enclose(value))

    return truth_of(condition, signs)


def midpoint(e: Any) -> float:
    """The constant e as a float."""
    low, high = enclose(e)
    return float(e) if e.is_infinite else float((low + high) / 2)


def as_rational(end: Any) -> Any:
    """A finite end of an interval as a SymPy fraction."""
    mantissa, exponent = end.man_exp()
    if abs(exponent) > 10_000:
        raise Undecided
    return sp.Integer(int(mantissa)) * sp.Integer(2) ** int(exponent)


class _Box:
    def __init__(self, known: Mapping[Any, Interval]) -> None:
        self.known = dict(known)

    def signs(self, e: Any) -> Signs:
        return signs_of(self.enclose(e))

    def enclose(self, e: Any) -> Interval:
        if e not in self.known:
            self.known[e] = self._enclose(e)
        return self.known[e]

    def _enclose(self, e: Any) -> Interval:
        if e.is_Rational:
            return _rational(e.p, e.q)
        if e in ROOTS:
            return _hull([self.enclose(end) for end in ROOTS[e][1:]])
        if e.is_Atom:
            balls = {sp.oo: INF, -sp.oo: -INF, sp.pi: arb.pi(), sp.E: ONE.exp()}
            return _outward(balls[e], balls[e]) if e in balls else (-INF, INF)
        if isinstance(e, sp.Piecewise):
            reached = []
            for value, condition in e.args:
                truth = truth_of(condition, self.signs)
                if truth is not False:
                    reached.append(self.enclose(value))
                if truth:
                    return _hull(reached)
            return -INF, INF
        args = [self.enclose(arg) for arg in e.args]
        if e.is_Add or e.is_Mul:
            return reduce(_add if e.is_Add else _multiply, args)
        if e.is_Pow and e.exp.is_Integer:
            return _whole_power(args[0], int(e.exp))
        if e.is_Pow:
            if args[0][1] == 0 and args[1][0] > 0:
                return ZERO, ZERO
            return _exp(_multiply(_log(args[0]), args[1]))
        if isinstance(e, sp.Max | sp.Min):
            pick = max if isinstance(e, sp.Max) else min
            return pick(x[0] for x in args), pick(x[1] for x in args)
        rule = {sp.exp: _exp, sp.log: _log, sp.Abs: _absolute}.get(e.func)
        return rule(args[0]) if rule else (-INF, INF)
