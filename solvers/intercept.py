"""The exact intercept for a fixed w, and the recognition of a plane that has collapsed to w = 0."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from marginlab.formulations.arrays import Array
from marginlab.formulations.problem import Problem, Solution
from marginlab.solvers.terms import Terms


def best_intercept(problem: Problem, values: Array) -> float:
    """The b that minimises the objective at f = values + b; of an interval, its midpoint.

    Averaging over the free multipliers would not do: there may be none.
    """
    if problem.piecewise and not problem.ridge_b:
        terms = Terms.of(problem.blocks)
        if len(terms.row) and not terms.soft.any():
            knots = terms.target - values[terms.row]
            order = np.argsort(knots)
            rises = np.cumsum((terms.hi - terms.lo)[order])
            ends = np.searchsorted(rises, -terms.lo.sum() + np.array([-1e-13, 1e-13]) * rises[-1])
            return float(knots[order[np.minimum(ends, len(order) - 1)]].mean())

    def slope(b: float) -> float:
        return problem.ridge_b * b + problem.forces(problem.slopes(values + b)).sum()

    reach = 2 + float(np.abs(values).max())
    while reach < 1e12 and not slope(-reach) <= 0 <= slope(reach):
        reach *= 16
    return (
        brentq(slope, -reach, reach, xtol=1e-18, maxiter=200, disp=False) if reach < 1e12 else 0.0
    )


def settle_plane(problem: Problem, solution: Solution, f: Array) -> tuple[Solution, Array]:
    """The solution and its values, with w = 0 exactly if that is no worse.

    Near a collapsed optimum w is a solver's rounding noise, and must not decide any prediction.
    """
    head = f[:64]
    if not head.max() - head.min() < 1e-3 or not np.ptp(f) < 1e-3:
        return solution, f
    w, b = np.zeros_like(solution.w), best_intercept(problem, np.zeros_like(f))
    flat, given = np.full_like(f, b), problem.objective(solution.w, solution.b, f)
    if problem.objective(w, b, flat) <= given + 4e-15 * abs(given):
        return replace(solution, w=w, b=b), flat
    return solution, f
