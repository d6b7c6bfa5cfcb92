"""Errata of "Smooth twin bounded support vector machine with pinball loss"."""

from itertools import pairwise

import numpy as np

from marginlab.formulations import losses
from marginlab.formulations.arrays import Array, with_ones
from marginlab.solvers import solve
from marginlab.verification.approximation import Approximation
from marginlab.verification.bench import model
from marginlab.verification.checks import Checks
from marginlab.verification.errata import examples
from marginlab.verification.errata.examples import BLOBS, SAME, TWO_POINTS, Pair, both
from marginlab.verification.outcome import Outcome, agree, at_most

checks = Checks("smooth-pinball")
checks.erratum("decision rule", "tbsvm pin-gtbsvm pin-sgtbsvm", *examples.RULE_CLAIMS)(
    examples.decision_rule
)
TOY = {"c1": 1, "c3": 1, "tau": 0.5}


@checks.erratum(
    "Theorem 2",
    "pin-sgtbsvm pin-gtbsvm",
    "at a fixed eps the iterates reach the nonsmooth solution",
    "they come within |dz|^2 <= 2 c1 m2 eps / sigma",
)
def fixed_eps() -> Pair:
    (problem, _), eps = model("pin-gtbsvm", **TOY).problems(*TWO_POINTS), 0.1
    phi, L = losses.chks(tau=0.5, eps=eps), losses.pinball(tau=0.5)
    pair = Approximation.of(problem, phi, L, 0, 2 * eps)
    return pair.solution_distance(0.0), pair.solution_distance()


@checks.erratum(
    "step 3",
    "pin-sgtbsvm",
    "Newton-Armijo is superlinear with delta = 1/2",
    "it is with 0 < delta < 1/2",
)
def armijo_constant() -> Pair:
    """At 1/2 the cubic Taylor term decides whether the full step passes, and here none does."""

    def last_ratio(delta: float) -> Outcome:
        options = {"armijo": delta, "gradient_tol": 1e-4, "continuation": False, "slack": 0.0}
        fit = model("pin-sgtbsvm", **TOY, eps=0.1)
        trace = solve(fit, *TWO_POINTS, "newton", options=options)[0].solution.trace
        ratios = [after.error / before.error for before, after in pairwise(trace)]
        return at_most(ratios[-1], 0.1).noting(f"the last of {len(ratios)} ratios of gradients")

    return both(last_ratio, 0.5, 1e-4)


@checks.erratum(
    "(8), (9), (12), (13)",
    "twsvm tbsvm",
    "without xi >= 0 the primal has its dual's optimum",
    "with xi >= 0 it has",
)
def slack_sign() -> Pair:
    import cvxpy as cp

    c1, (H, G) = 2, with_ones(TWO_POINTS[0])
    dual = model("tbsvm", c1=c1, c3=1).cvxpy_dual(*TWO_POINTS)[0].solve()

    def optimum(nonnegative: bool) -> Outcome:
        z, xi = cp.Variable(2), cp.Variable(nonneg=nonnegative)
        objective = cp.Minimize(cp.square(H @ z) / 2 + cp.sum_squares(z) / 2 + c1 * xi)
        return agree(cp.Problem(objective, [-G @ z + xi >= 1]).solve("CLARABEL"), dual, SAME)

    return both(optimum, False, True)


def _surface() -> tuple[Array, Array]:
    """H and G of the kernel-generated surface on the blobs."""
    X, y = BLOBS
    rows = with_ones(np.exp(-((X[:, None] - X) ** 2).sum(axis=2)))
    return rows[y > 0], rows[y < 0]


@checks.erratum(
    "(29)",
    "pin-gtbsvm pin-sgtbsvm",
    "constraints on class 1 keep the surface nearer to class 1",
    "constraints on class 2 do",
)
def kernel_constraints() -> Pair:
    import cvxpy as cp

    H, G = _surface()

    def nearness(pushed: Array) -> Outcome:
        z = cp.Variable(H.shape[1])
        xi = cp.maximum(1 + pushed @ z, -0.5 * (1 + pushed @ z))
        objective = cp.sum_squares(H @ z) / 2 + cp.sum_squares(z) / 2 + cp.sum(xi)
        cp.Problem(cp.Minimize(objective)).solve("CLARABEL")
        ratio = np.abs(H @ z.value).mean() / np.abs(G @ z.value).mean()
        return at_most(ratio, 0.5).noting("mean |f| on class 1 over that on class 2")

    return both(nearness, H, G)


@checks.erratum(
    "(10), (11)",
    "twsvm pin-gtwsvm pin-sgtwsvm pin-psgtwsvm",
    "with a kernel, the twin's matrices have an inverse",
    "they have one with a ridge",
)
def kernel_inverse() -> Pair:
    """H'H and every Newton matrix H'H + G'D G have m + 1 columns, and rank m at most."""
    rows = np.vstack(_surface())
    size = rows.shape[1]

    def nullity(ridge: float) -> Outcome:
        rank = np.linalg.matrix_rank(np.vstack([rows, np.sqrt(ridge) * np.eye(size)]))
        return at_most(size - rank, 0).noting(f"rank {rank} of {size}")

    return both(nullity, 0.0, 1e-3)


@checks.erratum(
    "(18)",
    "pin-sgtbsvm pin-sgtwsvm",
    "at tau = 0, phi meets the hinge far from the kink",
    "it meets the hinge plus eps",
)
def smooth_hinge() -> Pair:
    """The constant moves the objective, and not the minimiser."""
    eps = 0.1
    far = float(losses.chks(tau=0, eps=eps).value(-1e6))
    return agree(far, 0, SAME), agree(far, eps, SAME)
