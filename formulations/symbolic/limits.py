"""Limits: part by part where nothing indeterminate arises, else by Gruntz's algorithm.

That takes seconds on exp(u) + exp(0.37*u), and is right only for generic parameters.
"""

from functools import lru_cache
from typing import Any

import sympy as sp
from sympy.series.gruntz import gruntz

from marginlab.formulations.symbolic import stable
from marginlab.formulations.symbolic.algebra import (
    GAVE_UP,
    Undecided,
    briefly,
    derivative,
    elementary,
    exp_products,
)
from marginlab.formulations.symbolic.intervals import enclose
from marginlab.formulations.symbolic.parse import U

# function -> (its limits at -infinity and +infinity, its formula)
_CAREFUL = {
    stable.Softplus: (0, sp.oo, lambda x: sp.log(1 + sp.exp(x))),
    stable.Sigmoid: (0, 1, lambda x: 1 / (1 + sp.exp(-x))),
    stable.LogCosh: (sp.oo, sp.oo, lambda x: sp.log(sp.cosh(x))),
    stable.Tanh: (-1, 1, sp.tanh),
    stable.Hyperbola: (sp.oo, sp.oo, lambda x: sp.sqrt(1 + x**2)),
    stable.Tilt: (-1, 1, lambda x: x / sp.sqrt(1 + x**2)),
    stable.Log1p: (sp.nan, sp.oo, lambda x: sp.log(1 + x)),
}


def limit(g: Any, end: Any, side: int) -> Any:
    """A one-sided limit without parameters, confirmed by an enclosure close to the end."""
    if (value := _limit(g, end, side)) is None:
        raise Undecided
    return value


@lru_cache(maxsize=1024)
def _limit(g: Any, end: Any, side: int) -> Any:
    x = sp.Dummy(positive=True)
    path = -side * x if end.is_infinite else end + side / x
    try:
        value = _at_infinity(g, -side) if end.is_infinite else None
        value = briefly(gruntz, g.xreplace({U: path}), x, sp.oo) if value is None else value
    except GAVE_UP:
        return None
    low, high = enclose(g, {U: enclose(path.xreplace({x: sp.Integer(10) ** 40}))})
    if value in (sp.oo, -sp.oo):
        confirmed = high > 0 if value > 0 else low < 0
    else:
        target = enclose(value)[0]
        slack = (1 + abs(target)) / 100
        confirmed = target.is_finite() and low - slack < target and target < high + slack
    return value if confirmed else None


def _at_infinity(g: Any, side: int) -> Any:
    """The plain limit, or None if Gruntz's algorithm is worth a try."""
    try:
        return elementary(plain_limit(g, side, slope=False))
    except Undecided:
        products = exp_products(a for a in g.atoms(sp.exp) if a.has(U)).values()
        rates = {t for product in products for t, _ in product if t.has(U)}
        if len(rates) > len({t.as_coeff_Mul()[1] for t in rates}):
            raise  # Rates such as 1 and 0.37 would need a very long series.
        return None


def plain_limit(g: Any, side: int, slope: bool) -> Any:
    """The limit of g, or of g / u, as u goes to side * infinity. Raises Undecided otherwise."""
    g = stable.careful(g)
    try:
        rate = _by_parts(derivative(g), side)  # By l'Hopital's rule, also the limit of g / u.
    except Undecided:
        rate = sp.nan
    if slope and rate is not sp.nan:
        return rate
    if rate.is_extended_positive or rate.is_extended_negative:
        return side * sp.sign(rate) * sp.oo
    return _by_parts(g / U if slope else g, side)


def _by_parts(e: Any, side: int) -> Any:
    if e == U:
        return side * sp.oo
    if not e.has(U):
        return e
    args = [_by_parts(arg, side) for arg in e.args]
    if e.func in _CAREFUL:
        left, right, formula = _CAREFUL[e.func]
        value = sp.S({-sp.oo: left, sp.oo: right}.get(args[0], formula(args[0])))
    else:
        value = e.func(*args)
    # A pole may hide in a parameter, or a zero in a factor that SymPy cannot see through.
    critical = e.func in (sp.log, stable.Log1p) or (e.is_Pow and not e.exp.is_positive)
    inner = args[0] + 1 if e.func == stable.Log1p else args[0]
    if (
        (critical and not inner.is_extended_nonzero)
        or (e.is_Pow and e.exp.has(U))
        or value.has(sp.nan, sp.zoo, sp.I)
        or (value.has(sp.oo, -sp.oo) and not value.is_Number)
    ):
        raise Undecided
    return value
