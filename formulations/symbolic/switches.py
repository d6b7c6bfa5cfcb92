"""Max, Min, Abs and Piecewise, replaced by the branch that holds on an interval or at a point."""

from collections.abc import Callable
from typing import Any

import sympy as sp

from marginlab.formulations.symbolic.algebra import Undecided
from marginlab.formulations.symbolic.intervals import Signs, truth_of
from marginlab.formulations.symbolic.parse import U

_SWITCHES = (sp.Max, sp.Min, sp.Abs, sp.Piecewise)


class Unresolved(Undecided):
    """The branch depends on the sign of `switch`, which varies."""

    def __init__(self, switch: Any) -> None:
        self.switch = switch


def resolve(g: Any, signs: Callable[[Any], Signs]) -> Any:
    """g with each switch in u replaced by the branch that `signs` selects."""
    if not g.has(U) or not g.has(*_SWITCHES):
        return g
    if isinstance(g, sp.Piecewise):
        for value, condition in g.args:
            unsure: list[Any] = []

            def strictly(s: Any, unsure: list[Any] = unsure) -> Signs:
                s = resolve(s, signs)
                possible = signs(s)
                unsure += [s] if len(possible) > 1 else []
                return possible

            truth = truth_of(condition, strictly)
            if truth is None:
                raise Unresolved(unsure[0])
            if truth:
                return resolve(value, signs)
        raise Undecided
    args = [resolve(arg, signs) for arg in g.args]
    if not isinstance(g, _SWITCHES):
        rebuilt = g.func(*args)  # SymPy may turn sqrt(x**2) into a new Abs.
        return rebuilt if rebuilt == g else resolve(rebuilt, signs)
    rivals = [args[0], -args[0]] if isinstance(g, sp.Abs) else args
    direction = -1 if isinstance(g, sp.Min) else 1
    # Constants first: comparing against them gives the true kinks of Max(a, b, 0).
    best, *others = sorted(rivals, key=lambda x: x.has(U))
    for other in others:
        lead = direction * (other - best)
        possible = signs(lead)
        if possible >= {-1, 1}:
            raise Unresolved(lead)
        best = other if 1 in possible else best
    return best
