from dataclasses import replace
from math import nan

import numpy as np
import pytest

from marginlab.formulations import losses
from marginlab.solvers import solve_problem
from marginlab.verification.approximation import Approximation
from marginlab.verification.bench import model
from marginlab.verification.outcome import agree, at_least, at_most, between, worst
from marginlab.verification.theorems import generalized_pinball, smooth_pinball

PHI, L = losses.chks(tau=0.5, eps=0.1), losses.pinball(tau=0.5)
ARMS = {"tau1": 1, "tau2": 1, "eps1": 0.01, "eps2": 1}


@pytest.mark.parametrize(
    ("outcome", "verdict"),
    [
        (at_most(1, 2, error=0.5), "holds"),
        (at_most(1.9, 2, error=0.5), "unknown"),
        (at_most(2.1, 2, error=0.5), "unknown"),
        (at_most(3, 2, error=0.5), "refuted"),
        (at_most(3, 2, error=np.inf), "unknown"),
        (at_most(nan, 2), "unknown"),
        (at_most(2 + 1e-15, 2), "refuted"),
        (at_most(2 + 1e-15, 2, rounding=1e-14), "holds"),
        (at_least(1, 2), "refuted"),
        (between([-1e-3, 0.5], 0, 1), "refuted"),
        (between([0.5, nan], 0, 1), "unknown"),
        (agree(1, 1.1, 0.01), "refuted"),
        (worst([at_most(0, 1), at_most(nan, 1), at_most(1, 1)]), "unknown"),
    ],
)
def test_a_verdict_allows_for_the_error(outcome, verdict):
    assert outcome.verdict == verdict


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", ["svm", "tbsvm", "gp-svm", "gp-tbsvm", "pin-npsvm"])
def test_the_theorems_hold_for_every_shape_of_problem(cancer, name, kernel):
    X, y = cancer
    for problem in model(name, kernel=kernel).problems(X[::8], y[::8]):
        outcomes = Approximation.of(problem, PHI, L, 0, 0.2).outcomes()
        assert [outcome.verdict for outcome in outcomes.values()] == ["holds"] * 4


def test_a_false_gap_is_refuted(cancer):
    problem = model("tbsvm").problems(*cancer)[0]
    outcomes = Approximation.of(problem, PHI, L, 0, 1e-5).outcomes()
    assert {outcome.verdict for outcome in outcomes.values()} == {"refuted"}


def test_the_distance_bound_divides_by_the_modulus():
    problem = model("gp-tbsvm", c1=0.1, c3=0.1, **ARMS).problems([[1], [-1]], [1, -1])[0]
    smooth, exact = losses.quartic_sextic(**ARMS, mu=1), losses.generalized_pinball(**ARMS)
    outcome = Approximation.of(problem, smooth, exact, -5 / 8, 0).solution_distance()
    assert (outcome.observed, outcome.bound) == pytest.approx((0.172695, 0.3125), rel=1e-5)


def test_a_loose_solve_can_neither_fake_nor_hide_a_violation(cancer):
    pair = Approximation.of(model("tbsvm").problems(*cancer)[0], PHI, L, 0, 0.2)
    loose = replace(pair, exact=solve_problem(pair.exact.problem, "interior-point", max_iter=2))
    for bound in (0.9 * loose.distance**2, 1.1 * loose.distance**2):
        assert loose.solution_distance(bound).verdict == "unknown"


def test_no_distance_is_claimed_without_strong_convexity():
    problem = model("pin-gtwsvm", ridge=0).problems([[0], [-1], [1]], [1, -1, -1])[0]
    pair = Approximation.of(problem, PHI, L, 0, 0.2)
    assert len(pair.outcomes()) == 3
    assert pair.solution_distance().verdict == "unknown"


def test_non_convex_losses_are_refused(cancer):
    with pytest.raises(ValueError, match="convex"):
        Approximation.of(model("svm").problems(*cancer)[0], losses.welsch(sigma=1), L, -1, 1)


@pytest.mark.parametrize(
    ("smooth", "exact", "constant"),
    [
        (losses.chks(tau=1, eps=1), losses.pinball(tau=1), smooth_pinball.CHKS_PULL),
        (losses.softplus_pair(tau=1, alpha=1), losses.pinball(tau=1), smooth_pinball.SOFTPLUS_PULL),
        (generalized_pinball.ARM, losses.hinge, generalized_pinball.PULL),
    ],
)
def test_the_sharp_constants_are_rounded_up(smooth, exact, constant):
    u = np.linspace(0, 3, 300_001)
    largest = (u * (exact.derivative(u) - smooth.derivative(u))).max()
    assert largest <= constant <= 1.0002 * largest
