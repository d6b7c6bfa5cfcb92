"""Errata of "Capped L2,p-Norm Metric Based on Robust Twin SVM with Welsch Loss".

J is the objective of the first plane, H = [A 1] its own class and E = [B 1] the other.
"""

import numpy as np

from marginlab.formulations.arrays import Array, with_ones
from marginlab.formulations.problem import Problem
from marginlab.solvers import solve, solve_problem
from marginlab.verification import statistics
from marginlab.verification.approximation import TOLERANCE
from marginlab.verification.bench import model
from marginlab.verification.checks import Checks
from marginlab.verification.errata.examples import BLOBS, SAME, Pair, both, classes
from marginlab.verification.outcome import Outcome, agree, at_most, worst
from marginlab.verification.printed import printed_table

checks = Checks("welsch")
ROBUST = "wctbsvm fwctbsvm"
TOY = classes([1], [0])
H, E = with_ones(TOY[0])


def _toy(name: str, p: float, sigma: float = 1.0) -> Problem:
    return model(name, c1=1, c3=1, p=p, sigma=sigma, cap=10, floor=1e-4).problems(*TOY)[0]


def _descends(problem: Problem, before: Array, after: Array) -> Outcome:
    start, end = (problem.objective(z[:-1], z[-1]) for z in (before, after))
    return at_most(end, start).noting("J after one step against J before it")


def _step(problem: Problem, z: Array) -> Array:
    """The step that the models take."""
    return solve_problem(problem.majorised(problem.values(z[:-1], z[-1])), tol=TOLERANCE).solution.z


def _weighted_step(F: float, z: Array, sigma: float = 1.0, ridge: float = 1.0) -> Array:
    """argmin F (H v)^2 + Omega (1 + E v)^2 + ridge |v|^2, with Omega taken at z.

    On the toy 1 + E v stays positive, so this is the step of both models.
    """
    omega = np.exp(-((1 + E @ z) ** 2) / (2 * sigma**2))
    matrix = F * np.outer(H, H) + omega * np.outer(E, E) + ridge * np.eye(2)
    return -np.linalg.solve(matrix, omega * E)


@checks.erratum(
    "(16), (17)", "ctsvm", "with 1/sigma^2 the step has the dual (20)", "without it, it has"
)
def stray_sigma() -> Pair:
    from marginlab.formulations.references import welsch

    sample, ones, sigma = model("lstsvm").prepare(*classes([1, 2], [0, 1.5])), np.ones(2), 2
    dual = welsch.weighted_step_dual(sample, 0, ones, ones, 0.0, True).solve()

    def optimum(D: Array) -> Outcome:
        return agree(welsch.weighted_step_primal(sample, 0, ones, D, 0.0, True).solve(), dual, SAME)

    return both(optimum, ones / sigma**2, ones)


@checks.erratum(
    "(27)", "lstsvm", "the second plane, with a minus sign, is optimal", "with a plus sign it is"
)
def plane_sign() -> Pair:
    """Predictions by distance hide the sign."""
    X, y = classes([1, 2], [-1, -2])
    best = solve(model("lstsvm", c1=1, ridge=0), X, y)[1]
    other, own = with_ones(X[y > 0]), with_ones(X[y < 0])
    z = np.linalg.solve(own.T @ own + other.T @ other, other.sum(axis=0))
    return both(lambda v: agree(best.problem.objective(v[:1], v[1]), best.objective, SAME), -z, z)


@checks.erratum(
    "(50), (52)",
    ROBUST,
    "the conjugate's last exponent is 2/(p-2)",
    "it is p/(p-2)",
)
def conjugate_exponent() -> Pair:
    """The concave conjugate inf_theta f theta - min(theta^(p/2), eps), on a fine grid."""
    p, eps, f, theta = 1, 4, 1, np.linspace(0, 50, 100_001)
    infimum, base = (f * theta - np.minimum(theta ** (p / 2), eps)).min(), 2 * f / p
    return both(
        lambda exponent: agree(f * base ** (2 / (p - 2)) - base**exponent, infimum, SAME),
        2 / (p - 2),
        p / (p - 2),
    )


@checks.erratum(
    "(54), (55)",
    ROBUST,
    "a step with weight 0 at residual 0 lowers J",
    "one with the largest weight there does",
)
def zero_residual() -> Pair:
    problem, z = _toy("wctbsvm", p=1), np.zeros(2)
    return _descends(problem, z, _weighted_step(0.0, z)), _descends(problem, z, _step(problem, z))


@checks.erratum(
    "(58), (73)",
    ROBUST,
    "a step with the weights p/2 |r|^(p-2) lowers J",
    "one with p |r|^(p-2) does",
)
def halved_weights() -> Pair:
    """(58) puts 1/2 before the quadratic term of (56), and leaves its weights as they were."""
    problem, z = _toy("wctbsvm", p=2), np.array([0.2, -0.31])
    return _descends(problem, z, _weighted_step(1.0, z)), _descends(problem, z, _step(problem, z))


@checks.erratum(
    "(65), (66)",
    "wctbsvm",
    "the dual with a <= C1 has the step's optimum",
    "the dual with only a >= 0 has",
)
def dual_box() -> Pair:
    from marginlab.formulations.references import welsch

    C1, C3, sigma = 1, 10, 0.5
    step = model("lstsvm").prepare(*TOY), 0, np.ones(1), np.array([C1 / sigma**2]), C3, True
    primal, dual = welsch.weighted_step_primal(*step), welsch.weighted_step_dual(*step)
    boxed = dual.subject_to(np.sqrt(C1) / sigma * dual.var_dict["g"] <= C1)
    return both(lambda program: agree(program.solve(), primal.solve(), SAME), boxed, dual)


@checks.erratum(
    "(80), (84)",
    "fwctbsvm",
    "the closed form with the ridge C3 / C1 lowers J",
    "the one with sigma^2 C3 / C1 does",
)
def closed_form_ridge() -> Pair:
    """The two agree at sigma = 1."""
    sigma = 2.0
    problem, z = _toy("fwctbsvm", 2, sigma), np.array([0.07, -0.11])
    steps = (_weighted_step(2 * sigma**2, z, sigma, ridge) for ridge in (1, sigma**2))
    return both(lambda after: _descends(problem, z, after), *steps)


@checks.erratum(
    "Theorem 2, proof",
    ROBUST,
    "a step lowers the own class's term by itself",
    "it lowers the sum of all terms",
)
def separate_descent() -> Pair:
    problem, z = _toy("wctbsvm", p=2), np.zeros(2)
    after = _step(problem, z)
    own = at_most((H @ after) ** 2, (H @ z) ** 2).noting("that term after one step and before it")
    return own, _descends(problem, z, after)


@checks.erratum(
    "section 4.1",
    f"ctsvm {ROBUST}",
    "a cap of 1e-5 leaves most own rows a weight",
    "a cap taken from the data does",
)
def tiny_cap() -> Pair:
    """The paper's 1e-5 may be meant as a ridge."""

    def capped(cap: float | None) -> Outcome:
        last = solve(model("wctbsvm", p=1, cap=cap), *BLOBS)[0]
        own = last.problem.blocks[0]
        share = np.mean(own.loss.value(own.violations(last.values)) >= own.loss.parameters["cap"])
        return at_most(float(share), 0.5).noting("the share of own rows at the cap")

    return both(capped, 1e-5, None)


@checks.erratum(
    "(105), Table 5",
    ROBUST,
    "Tables 2 to 4 give chi2 = 36.54, 32.53, 36.46",
    "they give 40.67, 39.60, 41.02",
)
def friedman_statistic() -> Pair:
    """The printed values follow from Table 5, whose rows of mean ranks do not add up to 21."""
    found = [statistics.friedman(printed_table("welsch", n).values).chi2 for n in (2, 3, 4)]
    return both(
        lambda values: worst(agree(a, b, 0.005) for a, b in zip(values, found, strict=True)),
        (36.54, 32.53, 36.46),
        (40.67, 39.60, 41.02),
    )


@checks.erratum(
    "Nemenyi test",
    ROBUST,
    "Nemenyi's critical difference has q = 2.326",
    "it has q = 2.589",
)
def critical_difference() -> Pair:
    """2.326 is the value of the Bonferroni-Dunn test, which compares with one control."""
    nemenyi = statistics.critical_difference(6, 9, alpha=0.1)
    return both(lambda q: agree(q * np.sqrt(6 * 7 / (6 * 9)), nemenyi, 1e-3), 2.326, 2.589)
