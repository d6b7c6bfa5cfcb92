"""Exact rewriting that stays cheap: the few SymPy steps that the proofs rest on."""

import itertools
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from inspect import CO_GENERATOR
from typing import Any

import sympy as sp

from marginlab.formulations.symbolic.parse import U, raised

# The highest power of exp(t) or of a root that is treated as a polynomial.
SMALL_POWER = 8
_MOST_STEPS = 1_000_000
# Roots without a closed form: symbol -> (its equation in u, a rational below, a rational above).
ROOTS: dict[Any, tuple[Any, Any, Any]] = {}
# Written out, because SymPy's `rewrite` also turns x**2 in an argument into exp(2*log(x)).
_HYPERBOLIC = {
    sp.sinh: lambda x: (sp.exp(x) - sp.exp(-x)) / 2,
    sp.cosh: lambda x: (sp.exp(x) + sp.exp(-x)) / 2,
    sp.tanh: lambda x: 1 - 2 / (sp.exp(2 * x) + 1),
    sp.coth: lambda x: 1 + 2 / (sp.exp(2 * x) - 1),
    sp.sech: lambda x: 2 / (sp.exp(x) + sp.exp(-x)),
    sp.csch: lambda x: 2 / (sp.exp(x) - sp.exp(-x)),
    sp.asinh: lambda x: sp.log(x + sp.sqrt(x**2 + 1)),
    sp.acosh: lambda x: sp.log(x + sp.sqrt(x**2 - 1)),
    sp.atanh: lambda x: sp.log((1 + x) / (1 - x)) / 2,
}


class Undecided(Exception):
    """This line of argument does not apply, or has run out of time."""


# How SymPy says that it cannot do something.
GAVE_UP = (
    Undecided,
    NotImplementedError,
    ValueError,
    TypeError,
    OverflowError,
    RecursionError,
    sp.PoleError,
    sp.BasePolynomialError,
)


def briefly(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Call a SymPy routine that may never return, and raise Undecided if it takes too many steps.

    Counting calls, not seconds, gives the same outcome on a busy machine.
    """
    steps = itertools.count()

    def count(frame: Any, event: str, _: Any) -> None:
        # Python would swallow an error raised while it closes a generator.
        if (
            next(steps) > _MOST_STEPS
            and event == "call"
            and not frame.f_code.co_flags & CO_GENERATOR
        ):
            raise Undecided

    before = sys.getprofile()
    sys.setprofile(count)
    try:
        return function(*args, **options)
    finally:
        sys.setprofile(before)


def parameters(*expressions: Any) -> set[Any]:
    """The free symbols other than u."""
    return {x for e in expressions for x in e.free_symbols if x != U and x not in ROOTS}


def at(g: Any, point: Any) -> Any:
    """g with `point` in place of u."""
    if g == U or not g.has(U):
        return point if g == U else g
    return (raised if g.is_Pow else g.func)(*(at(arg, point) for arg in g.args))


def elementary(e: Any) -> Any:
    """`e` with exp and log as its only transcendental functions."""
    return e.replace(lambda x: x.func in _HYPERBOLIC, lambda x: _HYPERBOLIC[x.func](x.args[0]))


@lru_cache(maxsize=4096)
def derivative(g: Any) -> Any:
    """g'(u), for g without Max, Min or Abs in u; a Piecewise is taken branch by branch."""
    # Powers by hand: SymPy writes (u**p)' as p*u**p/u, which has no value at 0.
    if not g.has(U):
        return sp.S.Zero
    if g.is_Add:
        return sp.Add(*map(derivative, g.args))
    if g.is_Mul:
        first, rest = g.as_two_terms()
        return derivative(first) * rest + first * derivative(rest)
    if g.is_Pow and not g.exp.has(U):
        return g.exp * g.base ** (g.exp - 1) * derivative(g.base)
    if isinstance(g, sp.Function) and len(g.args) == 1:
        return g.fdiff() * derivative(g.args[0])
    if isinstance(g, sp.Piecewise):
        return sp.Piecewise(*((derivative(value), condition) for value, condition in g.args))
    return g.diff(U)


def exp_products(atoms: Iterable[Any]) -> dict[Any, list[tuple[Any, int]]]:
    """Each exp(x) as a product of exp(t)**k over shared t, so that exp(2u) is exp(u) squared."""
    terms = {a: sp.expand_mul(a.args[0]).as_coefficients_dict() for a in sp.ordered(atoms)}
    sizes: dict[Any, list[Any]] = {}
    for coefficients in terms.values():
        for t, c in coefficients.items():
            sizes.setdefault(t, []).append(abs(c))

    def split(t: Any, c: Any) -> tuple[Any, int]:
        unit = sp.gcd_list(sizes[t])
        unit = unit if max(sizes[t]) <= SMALL_POWER * unit else abs(c)
        return unit * t, int(c / unit)

    return {a: [split(t, c) for t, c in terms[a].items() if c] for a in terms}


@lru_cache(maxsize=4096)
def factors(g: Any) -> tuple[tuple[Any, int], ...]:
    """(factor, integer power) pairs whose product is g wherever g is smooth."""
    top, bottom = g, sp.S.One
    for _ in range(2):  # The second pass sees the squares of roots that the first one made.
        masked, back = _mask(top)
        top, more = sp.fraction(sp.together(masked))
        top, bottom = sp.expand(top).xreplace(back), bottom * more.xreplace(back)
    found: dict[Any, int] = {}
    for part, side in ((top, 1), (bottom, -1)):
        masked, back = _mask(part)
        for product in sp.Mul.make_args(sp.factor(masked)):
            base, power = product.as_base_exp() if product.is_Pow else (product, 1)
            base = base.xreplace(back)
            found[base] = found.get(base, 0) + side * int(power)
    return tuple((base, power) for base, power in found.items() if power and base != 1)


def _mask(g: Any) -> tuple[Any, dict[Any, Any]]:
    """g as a rational function of stand-in symbols, and the way back.

    Left alone, SymPy would factor exp(0.123456*u) as a polynomial of degree 123456.
    """
    names: dict[Any, Any] = {}
    products = exp_products(g.atoms(sp.exp))

    def name(x: Any) -> Any:
        return names.setdefault(x, sp.Symbol(f"_{len(names)}"))

    def walk(x: Any) -> Any:
        if x.is_Rational or x.is_Symbol:
            return x
        if isinstance(x, sp.Add | sp.Mul | sp.Tuple):
            return x.func(*map(walk, x.args))
        if x in products:
            return sp.Mul(*(name(sp.exp(t)) ** k for t, k in products[x]))
        if x.is_Pow and x.base != 0:
            whole = sp.floor(x.exp.as_coeff_Add()[0])
            part = x.exp - whole
            return walk(x.base) ** whole * (name(x.base**part) if part != 0 else 1)
        return name(x)

    masked = walk(g)
    return masked, {symbol: x for x, symbol in names.items()}


@lru_cache(maxsize=4096)
def is_zero(e: Any) -> bool:
    """True only if e is exactly zero."""
    if e == 0 or any(base == 0 for base, _ in factors(e)):
        return True
    for root in e.free_symbols & ROOTS.keys():
        return is_multiple(e, at(ROOTS[root][0], root))
    try:
        return bool(e.is_number and briefly(sp.simplify, sp.expand_log(e, factor=True)) == 0)
    except Undecided:
        return False


def is_multiple(e: Any, of: Any) -> bool:
    """True only if e is a constant times `of`."""
    (top, bottom), back = _mask(sp.Tuple(e, of))
    return bottom != 0 and not sp.cancel(top / bottom).xreplace(back).free_symbols
