"""Errata of "A Novel Twin-Bounded SVM with Smooth Generalized Pinball Loss"."""

import numpy as np

from marginlab.formulations import losses
from marginlab.solvers import solve_problem
from marginlab.verification.approximation import Approximation
from marginlab.verification.bench import model
from marginlab.verification.checks import Checks
from marginlab.verification.errata import examples
from marginlab.verification.errata.examples import BLOBS, SAME, TWO_POINTS, Pair, both, first_plane
from marginlab.verification.outcome import Outcome, agree, at_most
from marginlab.verification.printed import printed_table

checks = Checks("generalized-pinball")
checks.erratum("decision rule", "sp-tbsvm gp-tbsvm sgp-tbsvm", *examples.RULE_CLAIMS)(
    examples.decision_rule
)


@checks.erratum(
    "Theorem 5(ii)",
    "sgp-tbsvm gp-tbsvm",
    "|dz|^2 <= c1 5/8 tau0^2 mu for every c3",
    "the bound divided by sigma = 2 c3 + lambda_min(H'H)",
)
def missing_modulus() -> Pair:
    """All of these parameters lie on the paper's grid."""
    c1, mu, arms = 0.1, 1.0, {"tau1": 1, "tau2": 1, "eps1": 0.01, "eps2": 1}
    problem, _ = model("gp-tbsvm", c1=c1, c3=0.1, **arms).problems(*TWO_POINTS)
    P, L = losses.quartic_sextic(**arms, mu=mu), losses.generalized_pinball(**arms)
    pair = Approximation.of(problem, P, L, -5 / 8 * mu, 0)
    return pair.solution_distance(c1 * 5 / 8 * mu), pair.solution_distance()


@checks.erratum(
    "(7), (18)",
    "gp-tbsvm sgp-tbsvm",
    "with the hinge loss, (18) is (7) at the same c3",
    "it is (7) at twice its c3",
)
def doubled_ridge() -> Pair:
    """With one row a class the mean loss is the sum, so `tbsvm` is (7)."""
    hinge = {"tau1": 1, "tau2": 0, "eps1": 0, "eps2": 0}
    (w,) = first_plane("gp-tbsvm", TWO_POINTS, c1=0.25, c3=1, **hinge).solution.w

    def same_plane(c3: float) -> Outcome:
        return agree(first_plane("tbsvm", TWO_POINTS, c1=0.25, c3=c3).solution.w[0], w, SAME)

    return both(same_plane, 1, 2)


@checks.erratum(
    "(25), (26)",
    "gp-tbsvm sgp-tbsvm",
    "with b inside the sum over j, the problem is (27)",
    "with b outside it is",
)
def intercept_in_sum() -> Pair:
    import cvxpy as cp

    (X, y), c1, c3 = BLOBS, 10, 1
    fit = {"c1": c1, "c3": c3, "mu": 0.5, "kernel": "rbf", "gamma": 1}
    values, vectors = np.linalg.eigh(np.exp(-((X[:, None] - X) ** 2).sum(axis=2)))
    features = vectors * np.sqrt(values.clip(min=0))

    def optimum(copies: int) -> Outcome:
        w, b = cp.Variable(len(y)), cp.Variable()
        loss = model("sgp-tbsvm", **fit).margin_loss(0)
        P, constraints = loss.cvxpy(1 + features[y < 0] @ w + copies * b)
        objective = cp.sum_squares(features[y > 0] @ w + b) / 2 + c1 * cp.mean(P)
        objective += c3 * (cp.sum_squares(w) + cp.square(b))
        value = cp.Problem(cp.Minimize(objective), constraints).solve("CLARABEL")
        return agree(value, first_plane("sgp-tbsvm", BLOBS, **fit).objective, SAME)

    return both(optimum, len(y), 1)


@checks.erratum(
    "Table 2",
    "gp-svm sgp-svm gp-tbsvm sgp-tbsvm",
    "eps1 >= tau1 gives a plane that beats w = 0, b = 0",
    "eps1 < tau1 does",
)
def dead_zone() -> Pair:
    """The violation at z = 0 is 1. If that costs nothing, z = 0 is optimal on any data."""
    problem, _ = model("gp-tbsvm", c1=10, c3=1).problems(*BLOBS)

    def gain(eps1: float) -> Outcome:
        loss = losses.generalized_pinball(tau1=0.5, tau2=0.5, eps1=eps1, eps2=0.1)
        best = solve_problem(problem.with_loss(loss))
        change = best.objective - best.problem.objective_at_zero
        return at_most(change, -SAME, best.certificate.gap).noting("the optimum less F(0)")

    return both(gain, 0.6, 0.1)


@checks.erratum(
    "section 4.2",
    "sgp-tbsvm",
    "in one table P wins on five sets and is fastest on three",
    "the wins are Table 5's and the times Table 6's",
)
def mixed_tables() -> Pair:
    def misses(wins_in: int, times_in: int) -> int:
        accuracy = printed_table("generalized-pinball", wins_in).values
        seconds = np.asarray(printed_table("generalized-pinball", times_in).seconds)
        return abs((accuracy.argmax(1) == 2).sum() - 5) + abs((seconds.argmin(1) == 2).sum() - 3)

    counts = min(misses(5, 5), misses(6, 6)), misses(5, 6)
    return both(lambda count: at_most(count, 0).noting("data sets miscounted"), *counts)
