"""Errata of "A new fuzzy support vector machine with pinball loss"."""

from itertools import islice
from typing import Any

import numpy as np

from marginlab.formulations.arrays import with_ones
from marginlab.formulations.losses.smooth import softplus
from marginlab.formulations.problem import Problem
from marginlab.solvers import solve_problem
from marginlab.solvers.papers import Objective, armijo_descent, integrated_softplus
from marginlab.verification.bench import model
from marginlab.verification.checks import Checks
from marginlab.verification.errata.examples import (
    SAME,
    TWO_POINTS,
    Data,
    Pair,
    both,
    classes,
    first_plane,
)
from marginlab.verification.outcome import Outcome, agree, at_most

checks = Checks("fuzzy-pinball")
# The eight mean ranks that the paper puts into Friedman's statistic, over 33 data sets.
MEAN_RANKS = (6.3030, 5.5152, 4.3182, 7.3333, 4.9091, 3.0303, 2.0758, 2.5303)


def _fpin(data: Data, C: float, tau: float, s: float = 1.0) -> Problem:
    """FPin-SVM with the same membership s on every row."""
    fit = model("fpin-svm", C=C, tau=tau, membership=lambda X, y: np.full(len(y), s))
    return fit.problems(*data)[0]


def _newton_converges(objective: Objective, armijo: float) -> Outcome:
    steps = armijo_descent(objective, np.zeros(2), objective.newton_direction, armijo, 0.0)
    least = min(iterate.error for iterate, _ in islice(steps, 30))
    return at_most(least, 1e-6).noting("the least gradient norm in 30 steps")


@checks.erratum(
    "(3), (5), (11)",
    "svm pin-svm fsvm",
    "the dual without 1/2 has the primal's optimum",
    "the dual with 1/2 has, as in (9)",
)
def dual_half() -> Pair:
    import cvxpy as cp

    (X, y), C = TWO_POINTS, 1

    def optimum(factor: float) -> Outcome:
        a = cp.Variable(2)
        objective = cp.Maximize(cp.sum(a) - factor * cp.sum_squares(X.T @ cp.multiply(y, a)))
        value = cp.Problem(objective, [y @ a == 0, a >= 0, a <= C]).solve("CLARABEL")
        return agree(value, first_plane("svm", TWO_POINTS, C=C).objective, SAME)

    return both(optimum, 1.0, 0.5)


@checks.erratum(
    "(20), section 5",
    "fpin-svm",
    "10 steps of FFPin reach the minimiser",
    "stopping on the gap does",
)
def ten_steps() -> Pair:
    problem = _fpin(classes([1, 10], [-1, -10]), C=10, tau=0.1)
    (w,) = solve_problem(problem, "generalized-newton").solution.w

    def reached(options: Any) -> Outcome:
        found = solve_problem(problem, "functional-iteration", options).solution
        return agree(found.w[0], w, 1e-3).noting(f"w after {found.iterations} steps")

    return both(reached, "printed", None)


@checks.erratum(
    "(21)",
    "fpin-svm",
    "NFPin1 converges with (21) as Armijo's slope",
    "it does with the gradient, which is C/2 times (21)",
)
def armijo_slope() -> Pair:
    """The factor 2 / C multiplies Armijo's constant, and no step passes once that reaches 1."""
    C = delta = 0.25
    objective = Objective(_fpin(TWO_POINTS, C, tau=0.5))
    return _newton_converges(objective, delta * 2 / C), _newton_converges(objective, delta)


@checks.erratum(
    "(23)",
    "fpin-svm",
    "x + (1 + exp(-a x)) / a is within ln2 / a of max(x, 0)",
    "x + log(1 + exp(-a x)) / a is",
)
def missing_logarithm() -> Pair:
    a, x = 5, np.linspace(-1, 1, 201)
    return both(
        lambda p: at_most(np.abs(p - np.maximum(x, 0)).max(), np.log(2) / a, 0, 1e-15),
        x + (1 + np.exp(-a * x)) / a,
        softplus(a * x) / a,
    )


@checks.erratum(
    "(24)",
    "fpin-svm",
    "NFPin2 converges with Armijo steps on L",
    "it does on the antiderivative of (24)",
)
def merit_function() -> Pair:
    """The paper defines no other objective than L, of which (24) is not the gradient."""
    exact = _fpin(TWO_POINTS, C=10, tau=0.1)
    smooth = exact.with_loss(integrated_softplus(0.1, 5))

    class MeritOfL(Objective):
        def value(self, z: np.ndarray) -> float:
            return exact.objective(z[:-1], z[-1])

    return _newton_converges(MeritOfL(smooth), 1e-4), _newton_converges(Objective(smooth), 1e-4)


@checks.erratum(
    "section 4.1",
    "fpin-svm",
    "u / C + C G'D S [...] vanishes at the minimiser",
    "u / C + G'D S [...] does, as in (26)",
)
def extra_constant() -> Pair:
    (X, y), C, tau = TWO_POINTS, 10, 0.5
    u = solve_problem(_fpin(TWO_POINTS, C, tau), "generalized-newton").solution.z
    M = y[:, None] * with_ones(X)
    pull = M.T @ (-np.maximum(1 - M @ u, 0) + tau**2 * np.maximum(M @ u - 1, 0))
    return both(lambda factor: at_most(np.abs(u / C + factor * pull).max(), SAME), C, 1)


@checks.erratum(
    "(31)",
    "fpin-svm",
    "the error and scatter terms with s^2 add up to FPin-SVM",
    "they do with s",
)
def squared_membership() -> Pair:
    import cvxpy as cp

    (X, y), C, tau, s = TWO_POINTS, 1, 0.5, 0.5
    optimum = solve_problem(_fpin(TWO_POINTS, C, tau, s)).objective

    def same_optimum(weight: float) -> Outcome:
        u = cp.Variable(2)
        e = 1 - (y[:, None] * with_ones(X)) @ u
        terms = (1 - tau**2) * cp.sum_squares(cp.pos(e)) + tau**2 * cp.sum_squares(e)
        objective = cp.Minimize(cp.sum_squares(u) / 2 + C / 2 * weight * terms)
        return agree(cp.Problem(objective).solve("CLARABEL"), optimum, SAME)

    return both(same_optimum, s**2, s)


@checks.erratum(
    "section 5.2",
    "fpin-svm",
    "the eight mean ranks add up to 36",
    "they do with one rank total lower by 1/2",
)
def rank_sum() -> Pair:
    """Friedman's test rejects either way."""
    totals = sum(MEAN_RANKS), sum(MEAN_RANKS) - 0.5 / 33
    return both(lambda total: agree(total, 36, 8 * 5e-5), *totals)
