"""Real arithmetic in z3. Algebraic conditions are translated exactly.

Each exp, log and general power becomes an unknown tied to its argument by true facts about the
exponential. "No solution" is then still a proof, but a solution is only a candidate.
"""

import operator
from collections.abc import Iterator
from functools import reduce
from itertools import combinations, permutations
from typing import Any, NamedTuple

import sympy as sp
import z3

from marginlab.formulations.symbolic.algebra import (
    ROOTS,
    SMALL_POWER,
    Undecided,
    exp_products,
)
from marginlab.formulations.symbolic.intervals import as_rational, enclose

_RELATIONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


class Answer(NamedTuple):
    """`impossible` is a proof. Otherwise `point` may hold z3's solution.

    `exact` says that nothing was abstracted, so that a solution surely exists if z3 found one.
    """

    impossible: bool
    point: dict[Any, Any] | None = None
    exact: bool = False


def solve(conditions: list[Any], seconds: float) -> Answer:
    """Look for real values that satisfy all the conditions."""
    translator = _Translator(conditions)
    try:
        facts = [translator.condition(condition) for condition in conditions]
    except Undecided:
        return Answer(False)
    facts += translator.facts
    exact = translator.exact and not translator.pairs
    rounds = [facts + list(translator.order_facts())]
    if translator.pairs:
        rounds.append(rounds[0] + list(translator.tangent_facts()))
        rounds.append(rounds[1] + list(translator.growth_facts()))
    point = None
    for assertions in rounds:
        # Cylindrical decomposition is complete; the other engine is quicker on many cases.
        for engine, share in (("qfnra-nlsat", 0.1), ("smt", 0.3), ("qfnra-nlsat", 0.6)):
            solver = z3.Tactic(engine).solver()
            solver.set(timeout=max(1, int(1000 * seconds * share / len(rounds))))
            solver.add(assertions)
            result = solver.check()
            if result == z3.unsat:
                return Answer(True, exact=exact)
            if result == z3.sat:
                model = solver.model()
                point = {
                    symbol: _number(model.eval(unknown, model_completion=True))
                    for symbol, unknown in translator.unknowns.items()
                }
                break
    return Answer(False, point, exact)


def _number(value: Any) -> Any:
    if z3.is_rational_value(value):
        return sp.Rational(value.as_fraction())
    near = sp.Rational(value.approx(40).as_fraction())
    coefficients = [sp.Rational(c.as_fraction()) for c in value.poly()]
    if len(coefficients) != 3:
        return near
    roots = sp.Poly(coefficients[::-1], sp.Dummy()).all_roots()
    return min(roots, key=lambda root: abs((root - near).evalf(50)))


def _power(x: Any, n: int) -> Any:
    product = reduce(operator.mul, [x] * abs(n)) if n else z3.RealVal(1)
    return product if n >= 0 else 1 / product


def _same_order(a: Any, b: Any, x: Any, y: Any) -> Any:
    return z3.And((a < b) == (x < y), (a > b) == (x > y))


class _Translator:
    def __init__(self, conditions: list[Any]) -> None:
        self.products = exp_products(set().union(*(c.atoms(sp.exp) for c in conditions)))
        self.unknowns: dict[Any, Any] = {}
        self.terms: dict[Any, Any] = {}
        self.facts: list[Any] = []
        # key -> (x, exp(x)); `constant` lists the keys whose exp(x) is rational.
        self.pairs: dict[Any, tuple[Any, Any]] = {}
        self.constant: list[Any] = []
        self.exact = True

    def condition(self, c: Any) -> Any:
        if c in (sp.true, sp.false):
            return z3.BoolVal(bool(c))
        if c.is_Relational:
            return _RELATIONS[c.rel_op](self.term(c.lhs), self.term(c.rhs))
        join = {sp.And: z3.And, sp.Or: z3.Or, sp.Not: z3.Not, sp.ITE: z3.If}[c.func]
        return join(*map(self.condition, c.args))

    def term(self, e: Any) -> Any:
        if e not in self.terms:
            self.terms[e] = self._term(e)
            if e in ROOTS or (e.is_number and (e.func in (sp.exp, sp.log) or e.is_NumberSymbol)):
                self.pin(e)
        return self.terms[e]

    def pin(self, constant: Any) -> None:
        low, high = enclose(constant)
        if low.is_finite() and high.is_finite():
            scale = 2**100
            below = sp.floor(as_rational(low) * scale) / scale
            above = sp.ceiling(as_rational(high) * scale) / scale
            unknown = self.terms[constant]
            self.facts += [self.term(below) <= unknown, unknown <= self.term(above)]
        self.exact = False

    def _term(self, e: Any) -> Any:
        if e.is_Rational:
            return z3.RealVal(f"{e.p}/{e.q}")
        if e in ROOTS or e == sp.pi:
            return z3.FreshReal()
        if e.is_Symbol:
            return self.unknowns.setdefault(e, z3.Real(str(e)))
        if e == sp.E:
            return self.exp(sp.S.One)
        if e.is_Add or e.is_Mul:
            return reduce(operator.add if e.is_Add else operator.mul, map(self.term, e.args))
        if e.is_Pow:
            return self.power(e.base, e.exp)
        if isinstance(e, sp.Abs):
            x = self.term(e.args[0])
            return z3.If(x >= 0, x, -x)
        if isinstance(e, sp.Max | sp.Min):
            wins = operator.ge if isinstance(e, sp.Max) else operator.le
            return reduce(lambda a, b: z3.If(wins(a, b), a, b), map(self.term, e.args))
        if isinstance(e, sp.Piecewise):
            result = z3.FreshReal()
            for value, condition in reversed(e.args):
                result = z3.If(self.condition(condition), self.term(value), result)
            return result
        if isinstance(e, sp.exp):
            parts = self.products.get(e) or [(e.args[0], 1)]
            if len(parts) == 1 and parts[0][1] == 1:
                return self.exp(parts[0][0])
            product = reduce(operator.mul, (_power(self.exp(t), k) for t, k in parts))
            # Summed from the parts: where a denominator is 0, the argument could differ from them.
            total = reduce(operator.add, (k * self.term(t) for t, k in parts))
            self.pairs.setdefault(("whole", e), (total, product))
            return product
        if isinstance(e, sp.log):
            return self.log(e.args[0])
        raise Undecided

    def exp(self, x: Any) -> Any:
        if ("exp", x) not in self.pairs:
            self.pairs["exp", x] = (self.term(x), z3.FreshReal())
        return self.pairs["exp", x][1]

    def log(self, x: Any) -> Any:
        if ("log", x) not in self.pairs:
            inner = positive = self.term(x)
            if not x.is_positive or x.has(sp.Pow):
                # The facts must not force an argument to be positive where it is not.
                positive = z3.FreshReal()
                self.facts.append(z3.Implies(inner > 0, positive == inner))
            self.pairs["log", x] = (z3.FreshReal(), positive)
            self.constant += [("log", x)] if x.is_Rational else []
        return self.pairs["log", x][0]

    def power(self, base: Any, exponent: Any) -> Any:
        x = self.term(base)
        if exponent.is_Integer:
            return _power(x, int(exponent))
        if exponent.is_Rational and exponent.q <= SMALL_POWER:
            if (base, exponent.q) not in self.terms:
                root = self.terms[base, exponent.q] = z3.FreshReal()
                self.facts += [root >= 0, z3.Implies(x >= 0, _power(root, exponent.q) == x)]
            return _power(self.terms[base, exponent.q], exponent.p)
        whole = sp.floor(exponent.as_coeff_Add()[0])
        key, p = ("power", base, exponent - whole), self.term(exponent)
        if key not in self.pairs:
            self.pairs[key] = (self.term(exponent - whole) * self.log(base), z3.FreshReal())
        at_zero = z3.If(p > 0, 0, z3.If(p == 0, 1, z3.FreshReal()))
        elsewhere = z3.If(x == 0, at_zero, z3.FreshReal())
        return z3.If(x > 0, self.pairs[key][1] * _power(x, int(whole)), elsewhere)

    def order_facts(self) -> Iterator[Any]:
        """exp is positive and increasing, and exp(x + log k) = k exp(x)."""
        for x, e in self.pairs.values():
            yield z3.And(e > 0, _same_order(x, 0, e, 1))
        for (x, e), (y, f) in combinations(self.pairs.values(), 2):
            yield _same_order(x, y, e, f)
        for log_k, k in map(self.pairs.__getitem__, self.constant):
            for (x, e), (y, f) in permutations(self.pairs.values(), 2):
                yield _same_order(x, y + log_k, e, k * f)

    def tangent_facts(self) -> Iterator[Any]:
        """1 + x < exp(x) and 1 - x < exp(-x) unless x = 0, and exp(x) exp(y) = exp(x + y)."""
        for x, e in self.pairs.values():
            yield z3.Or(x == 0, z3.And(e > 1 + x, e * (1 - x) < 1))
        for (x, e), (y, f) in combinations(self.pairs.values(), 2):
            yield _same_order(x + y, 0, e * f, 1)

    def growth_facts(self) -> Iterator[Any]:
        """exp lies above its cubic Taylor polynomial, and above its tangent at any other point."""
        for x, e in self.pairs.values():
            yield 6 * e >= 6 + x * (6 + x * (3 + x))
        for (x, e), (y, f) in permutations(self.pairs.values(), 2):
            yield e >= f * (1 + x - y)
