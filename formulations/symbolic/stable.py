"""Floating-point code for a formula and its derivatives that neither overflows nor cancels.

Known shapes, such as log(1 + exp(x)), become functions with careful code. What cancels depends on
the rest of the formula, so a few equal forms are tried against exact values and the best is kept.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
import sympy as sp
from scipy.special import expit

from marginlab.formulations.arrays import Array
from marginlab.formulations.symbolic.algebra import derivative
from marginlab.formulations.symbolic.parse import U


class Softplus(sp.Function):
    """log(1 + exp(x))."""

    def fdiff(self, argindex: int = 1) -> Any:
        return Sigmoid(self.args[0])


class Sigmoid(sp.Function):
    """1 / (1 + exp(-x))."""

    def fdiff(self, argindex: int = 1) -> Any:
        return self * Sigmoid(-self.args[0])


class LogCosh(sp.Function):
    """log(cosh(x))."""

    def fdiff(self, argindex: int = 1) -> Any:
        return Tanh(self.args[0])


class Tanh(sp.Function):
    """tanh(x), whose slope is not written 1 - tanh(x)^2."""

    def fdiff(self, argindex: int = 1) -> Any:
        return 4 * Sigmoid(2 * self.args[0]) * Sigmoid(-2 * self.args[0])


class Hyperbola(sp.Function):
    """sqrt(1 + x^2)."""

    def fdiff(self, argindex: int = 1) -> Any:
        return Tilt(self.args[0])


class Tilt(sp.Function):
    """x / sqrt(1 + x^2)."""

    def fdiff(self, argindex: int = 1) -> Any:
        return Hyperbola(self.args[0]) ** -3


class Log1p(sp.Function):
    """log(1 + x)."""

    def fdiff(self, argindex: int = 1) -> Any:
        return 1 / (1 + self.args[0])


class Expm1(sp.Function):
    """exp(x) - 1."""


class Pick(sp.Function):
    """Pick(x, a, b) is a where x > 0, else b."""

    def _eval_derivative(self, u: Any) -> Any:
        return Pick(self.args[0], *map(derivative, self.args[1:]))


class Whole(sp.Function):
    """Whole(x, n) is x^n by multiplication, which is many times faster than NumPy's power."""


def _whole(x: Array, n: int) -> Array:
    if n < 0:
        return 1 / _whole(x, -n)
    return x if n == 1 else x * _whole(x, n - 1) if n % 2 else np.square(_whole(x, n // 2))


def _log_cosh(x: Array) -> Array:
    size = np.abs(x)
    return np.where(size < 20, np.log1p(2 * np.sinh(size / 2) ** 2), size - np.log(2))


_NUMPY = {
    "Softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "Sigmoid": expit,
    "LogCosh": _log_cosh,
    "Tanh": np.tanh,
    "Hyperbola": lambda x: np.sqrt(1 + x * x),
    "Tilt": lambda x: x / np.sqrt(1 + x * x),
    "Log1p": np.log1p,
    "Expm1": np.expm1,
    "Whole": _whole,
    "Pick": lambda x, a, b: np.where(x > 0, a, b),
}
# Each function as its value at 0 plus a small rest.
_NEAR_ZERO = {
    Hyperbola: lambda x: 1 + x**2 / (1 + Hyperbola(x)),
    Softplus: lambda x: sp.log(2) + x / 2 + LogCosh(x / 2),
    Sigmoid: lambda x: (1 + Tanh(x / 2)) / 2,
    sp.exp: lambda x: 1 + Expm1(x),
    sp.cosh: lambda x: 1 + 2 * sp.sinh(x / 2) ** 2,
}
# Each function as its asymptote plus a small rest, where side * x > 0.
_FAR_OUT = {
    Hyperbola: lambda x, side: side * x + 1 / (Hyperbola(x) + side * x),
    Tilt: lambda x, side: side - side / (Hyperbola(x) * (Hyperbola(x) + side * x)),
    Softplus: lambda x, side: x + Softplus(-x) if side > 0 else Softplus(x),
    Sigmoid: lambda x, side: 1 - Sigmoid(-x) if side > 0 else Sigmoid(x),
    LogCosh: lambda x, side: side * x - sp.log(2) + Softplus(-2 * side * x),
    Tanh: lambda x, side: side - 2 * side * Sigmoid(-2 * side * x),
}


def to_numpy(e: Any) -> Callable[[Array], Any]:
    """`e` as a function of an array; a constant gives a scalar."""
    return sp.lambdify(U, _with_floats(e), [_NUMPY, "numpy"], cse=True, docstring_limit=0)


def to_mpmath(e: Any) -> Callable[[Any], Any]:
    """`e`, free of careful functions, as a function of one number of any precision."""
    return sp.lambdify(U, e, [{"Pick": lambda x, a, b: a if x > 0 else b}, "mpmath"])


def _with_floats(e: Any) -> Any:
    if isinstance(e, sp.Expr) and not e.has(U):
        return e if e.is_Integer and abs(e) < 1000 else e.evalf(20)
    if e.is_Pow and e.exp.is_Integer and e.exp not in (-1, 2):
        return Whole(_with_floats(e.base), e.exp)
    return e.func(*map(_with_floats, e.args)) if e.args else e


def with_picks(g: Any) -> Any:
    """g with each Max, Min and Abs as a Pick, which can be differentiated branch by branch."""
    if not g.has(U) or not g.args:
        return g
    args = [with_picks(arg) for arg in g.args]
    if g.func == sp.Abs:
        return Pick(args[0], args[0], -args[0])
    if g.func in (sp.Max, sp.Min):
        return reduce(lambda a, b: Pick(a - b if g.func == sp.Max else b - a, a, b), args)
    return g.func(*args)


def careful(g: Any) -> Any:
    """g with each known shape replaced by its careful function."""
    if not g.has(U) or not g.args:
        return g
    if g.func == sp.log:
        inner = g.args[0]
        if inner.func == sp.cosh:
            return LogCosh(careful(inner.args[0]))
        if exponents := _exponents(inner):
            return reduce(lambda total, x: total + Softplus(x - total), exponents)
        constant, rest = inner.as_independent(U, as_Add=True)
        if constant.is_positive:
            return sp.log(constant) + Log1p(careful(rest / constant))
    if g.is_Pow and g.exp.is_negative and len(exponents := _exponents(g.base)) == 2:
        first, second = exponents
        return sp.exp(g.exp * first) * Sigmoid(first - second) ** -g.exp
    if g.is_Pow and (2 * g.exp).is_odd and g.base.is_polynomial(U) and sp.degree(g.base, U) == 2:
        a, b, c = sp.Poly(g.base, U).all_coeffs()
        least = c - b**2 / (4 * a)
        if a.is_positive and least.is_positive:
            return least**g.exp * Hyperbola(sp.sqrt(a / least) * (U + b / (2 * a))) ** (2 * g.exp)
    g = (Tanh if g.func == sp.tanh else g.func)(*map(careful, g.args))
    for factor in g.args if g.is_Mul else ():
        if factor.func == Sigmoid and (rising := sp.exp(-factor.args[0])) in g.args:
            return g / (factor * rising) * Sigmoid(-factor.args[0])
    return g


def _exponents(total: Any) -> list[Any]:
    """The x_i with total = sum of exp(x_i), or nothing."""
    found = []
    for term in sp.Add.make_args(total):
        scale, rest = term.as_independent(U, as_Add=False)
        if not scale.is_positive or not (rest == 1 or rest.func == sp.exp):
            return []
        found.append(sp.log(scale) + (0 if rest == 1 else careful(rest.args[0])))
    return sorted(found, key=lambda x: x.has(U))


def equal_forms(g: Any, order: int) -> Iterator[Any]:
    """Ways to write this derivative of a smooth g, the cheapest first."""
    e = careful(g)
    for _ in range(order):
        e = derivative(e)
    yield e
    if e.is_polynomial(U):
        yield sp.horner(e)
    if e.is_rational_function(U):
        yield sp.factor(e)
    near = _rewritten(e, {x: _NEAR_ZERO[x.func](x.args[0]) for x in e.atoms(*_NEAR_ZERO)})
    yield near
    atoms = list(sp.ordered(e.atoms(*_FAR_OUT)))[:3]
    far = _by_sides(e, atoms, {})
    yield far
    for x in list(sp.ordered(e.atoms(*_NEAR_ZERO, *_FAR_OUT)))[:1]:
        yield Pick(x.args[0] ** 2 - 1, far, near)


def _rewritten(e: Any, rules: dict[Any, Any]) -> Any:
    """`e` by these rules, with constants multiplied in so that equal terms cancel exactly."""

    def spread(x: Any) -> Any:
        scale, rest = x.as_independent(U, as_Add=False)
        return sp.Add(*(spread(scale * term) for term in rest.args)) if rest.is_Add else x

    return spread(e.xreplace({x: rule for x, rule in rules.items() if x.has(U)}))


def _by_sides(e: Any, atoms: list[Any], rules: dict[Any, Any]) -> Any:
    """`e` with each atom in the far form for the sign of its argument."""
    if not atoms:
        return _rewritten(e, rules)
    x = atoms[0].args[0]
    ratios = {atom: sp.cancel(atom.args[0] / x) if x.is_polynomial(U) else U for atom in atoms}
    alike = {atom: sp.sign(r) for atom, r in ratios.items() if r.is_number} | {atoms[0]: 1}
    others = [atom for atom in atoms if atom not in alike]
    right, left = (
        {a: _FAR_OUT[a.func](a.args[0], side * sign) for a, sign in alike.items()}
        for side in (1, -1)
    )
    return Pick(x, _by_sides(e, others, rules | right), _by_sides(e, others, rules | left))
