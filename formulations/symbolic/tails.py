"""Limits at infinity that need no series: each part has a limit, and nothing indeterminate arises.

Gruntz's algorithm takes seconds on exp(u) + exp(0.37*u), and is right only for generic parameters.
"""

from typing import Any

import sympy as sp

from marginlab.formulations.symbolic import stable
from marginlab.formulations.symbolic.algebra import Undecided, derivative
from marginlab.formulations.symbolic.parse import U

# function -> (its limits at -infinity and +infinity, its formula)
_CAREFUL = {
    stable.Softplus: (0, sp.oo, lambda x: sp.log(1 + sp.exp(x))),
    stable.Sigmoid: (0, 1, lambda x: 1 / (1 + sp.exp(-x))),
    stable.LogCosh: (sp.oo, sp.oo, lambda x: sp.log((sp.exp(x) + sp.exp(-x)) / 2)),
    stable.Tanh: (-1, 1, lambda x: 1 - 2 / (1 + sp.exp(2 * x))),
    stable.Hyperbola: (sp.oo, sp.oo, lambda x: sp.sqrt(1 + x**2)),
    stable.Tilt: (-1, 1, lambda x: x / sp.sqrt(1 + x**2)),
    stable.Log1p: (sp.nan, sp.oo, lambda x: sp.log(1 + x)),
}


def plain_limit(g: Any, side: int, slope: bool) -> Any:
    """The limit of g, or of g / u, as u goes to side * infinity. Raises Undecided otherwise."""
    g = stable.careful(g)
    try:
        rate = _limit(derivative(g), side)  # By l'Hopital's rule, also the limit of g / u.
    except Undecided:
        rate = sp.nan
    if slope and rate is not sp.nan:
        return rate
    if rate.is_extended_positive or rate.is_extended_negative:
        return side * sp.sign(rate) * sp.oo
    return _limit(g / U if slope else g, side)


def _limit(e: Any, side: int) -> Any:
    if e == U:
        return side * sp.oo
    if not e.has(U):
        return e
    args = [_limit(arg, side) for arg in e.args]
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
