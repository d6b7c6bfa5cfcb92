"""Errata of "A nonparallel support vector machine with pinball loss"."""

import numpy as np

from marginlab.verification import statistics
from marginlab.verification.checks import Checks
from marginlab.verification.errata.examples import SAME, Pair, both, classes, first_plane
from marginlab.verification.outcome import Outcome, agree, at_most
from marginlab.verification.printed import printed_table

checks = Checks("nonparallel")


@checks.erratum(
    "(24)",
    "pin-npsvm",
    "with a positive lower-left block, the dual has the primal's optimum",
    "with both off-diagonal blocks negative, as in (30), it has",
)
def block_sign() -> Pair:
    """With opposite signs the two blocks cancel in the quadratic form."""
    import cvxpy as cp

    own, other, c, tau = 2, 1, 10, 0.5
    primal = first_plane("pin-npsvm", classes([own], [other]), c1=c, c2=c, tau=tau).objective

    def optimum(sign: int) -> Outcome:
        Q = np.array([[own * own, -own * other], [sign * other * own, other * other]])
        a = cp.Variable(2)
        box = [a[0] == a[1], a <= c, a >= [-c, -tau * c]]
        objective = cp.Maximize(a[1] - cp.quad_form(a, (Q + Q.T) / 2) / 2)
        return agree(cp.Problem(objective, box).solve("CLARABEL"), primal, SAME)

    return both(optimum, 1, -1)


@checks.erratum(
    "section 5",
    "npsvm pin-npsvm",
    "the RBF kernel with a positive exponent is semidefinite",
    "with a negative exponent it is",
)
def kernel_exponent() -> Pair:
    x = np.array([0.0, 1.0])

    def semidefinite(sign: int) -> Outcome:
        least = np.linalg.eigvalsh(np.exp(sign * (x[:, None] - x) ** 2 / 2))[0]
        return at_most(-least, 0).noting("minus the least eigenvalue")

    return both(semidefinite, 1, -1)


@checks.erratum(
    "Tables 2, 5",
    "npsvm pin-npsvm",
    "wins/ties/losses against NPSVM are 9/3/2 and 11/3/0",
    "they are 9/2/3 and 11/0/3",
)
def win_counts() -> Pair:
    tables = [printed_table("nonparallel", number) for number in (2, 5)]
    counted = [statistics.win_tie_loss(table.values[:, 4], table.values[:, 2]) for table in tables]
    printed = [[table.footer[row][2] for row in ("wins", "ties", "losses")] for table in tables]
    return both(
        lambda counts: at_most(np.abs(np.subtract(counts, counted)).max(), 0),
        printed,
        [(9, 2, 3), (11, 0, 3)],
    )


@checks.erratum("Table 2", "svm", "SVM's mean accuracy is 84.14", "it is 84.18")
def mean_accuracy() -> Pair:
    table = printed_table("nonparallel", 2)
    mean = table.values[:, 0].mean()
    return both(lambda value: agree(value, mean, 0.005), table.footer["mean"][0], 84.18)


@checks.erratum(
    "Table 7",
    "npsvm pin-npsvm",
    "the mean ranks of NPSVM and Pin-NPSVM are 4.67 and 1",
    "they are 4.50 and 1.17",
)
def defect_ranks() -> Pair:
    """NPSVM has the best accuracy on one class of defects."""
    table = printed_table("nonparallel", 7)
    ranks = statistics.ranks(table.values).mean(axis=0)[4:]
    pairs = table.footer["mean_rank"][4:], np.array([4.50, 1.17])
    return both(lambda values: at_most(np.abs(values - ranks).max(), 0.005), *pairs)
