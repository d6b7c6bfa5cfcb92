"""A certificate must bound the true error of any answer, however it was obtained."""

from dataclasses import replace

import numpy as np
import pytest

import marginlab as ml
from marginlab.formulations.certificate import certify
from marginlab.formulations.problem import Solution
from marginlab.solvers import solve

CASES = [(name, {}) for name in ("svm", "npsvm", "sgp-svm", "pin-sgtbsvm", "gp-tbsvm", "fpin-svm")]
CASES = [*CASES, *[(name, {"kernel": "rbf"}) for name, _ in CASES]]
CASES += [("twsvm", {"ridge": 0}), ("svm", {"loss": ml.losses.softplus_pair(tau=0.2, alpha=4)})]


@pytest.mark.parametrize("rows", [8, 60])
@pytest.mark.parametrize(("name", "params"), CASES, ids=str)
def test_bounds_hold_for_perturbed_answers(name, params, rows, cancer):
    X, y = cancer[0][15 : 15 + rows, :6], cancer[1][15 : 15 + rows]
    best, rng = solve(ml.model(name, **params), X, y, "cvxpy")[0], np.random.default_rng(0)
    exact, problem = best.solution, best.problem
    for size in 10.0 ** np.arange(-6, 2):

        def shaken(x, size=size):
            return x + size * rng.normal(size=np.shape(x))

        for multipliers in (None, exact.multipliers, [shaken(a) for a in exact.multipliers]):
            answer = Solution(shaken(exact.w), shaken(exact.b), multipliers)
            found = certify(problem, answer)
            assert found.dual <= best.objective + 1e-12 * max(found.primal, found.gap, 1)
            miss = problem.space.norm_squared(answer.w - exact.w)
            miss += bool(problem.ridge_b) * (answer.b - exact.b) ** 2
            assert miss**0.5 <= found.distance + best.certificate.distance


def test_gap_of_a_problem_solved_by_hand():
    # min w^2/2 + 2 max(1 - w, 0) has w = 1 and the value 1/2. At w = 1/2 the objective is 9/8.
    (problem,) = ml.model("svm").problems([[1.0], [-1.0]], [1, -1])
    found = certify(problem, Solution(np.array([0.5]), 0.0, [np.array([0.5, 0.5])]))
    assert (found.primal, found.dual, found.relative_gap) == pytest.approx((9 / 8, 1 / 2, 5 / 9))


def test_nan_is_never_certified(cancer):
    (result,) = solve(ml.model("svm"), *cancer)
    assert certify(result.problem, replace(result.solution, b=np.nan)).relative_gap == np.inf


def test_a_non_convex_problem_gets_no_gap(cancer):
    problem = ml.model("wctbsvm").problems(*cancer)[0]
    with pytest.raises(ValueError, match="non-convex"):
        certify(problem, problem.start)
