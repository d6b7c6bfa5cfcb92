"""The small data sets on which the errata show, and what their checks share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from marginlab.formulations.arrays import Array
from marginlab.solvers import Result, solve
from marginlab.verification.approximation import TOLERANCE
from marginlab.verification.bench import model
from marginlab.verification.outcome import Outcome, at_most

Data = tuple[Array, Array]
# The outcomes of the printed version and of the corrected one.
Pair = tuple[Outcome, Outcome]
# Two numbers of order 1 from different solvers count as equal within this.
SAME = 1e-5


def classes(A: Sequence[Any] | Array, B: Sequence[Any] | Array) -> Data:
    """X and y from the positive rows A and the negative rows B; a row may be one number."""
    X = np.array([*A, *B], dtype=float)
    return X.reshape(len(X), -1), np.repeat([1.0, -1.0], [len(A), len(B)])


TWO_POINTS = classes([1], [-1])
_NOISE = np.random.default_rng(0).standard_normal((2, 20, 2))
BLOBS = classes(_NOISE[0] + 1.5, _NOISE[1] - 1.5)


def first_plane(name: str, data: Data, **parameters: Any) -> Result:
    """The certified first plane of a model."""
    return solve(model(name, **parameters), *data, tol=TOLERANCE)[0]


def both(outcome: Callable[[Any], Outcome], printed: Any, corrected: Any) -> Pair:
    """The same test of the printed version and of the corrected one."""
    return outcome(printed), outcome(corrected)


def decision_rule() -> Pair:
    """On two crossing lines, sgn(d1 + d2) is one hyperplane, and cannot follow the nearer plane."""
    X, y = classes([(1, 1), (-1, -1), (2, 2)], [(1, -1), (-1, 1), (2, -2)])
    planes = solve(model("pin-gtbsvm", c1=0.1, c3=0.01, tau=0.5), X, y)
    d1, d2 = (plane.values / np.linalg.norm(plane.solution.w) for plane in planes)

    def errors(score: Array) -> Outcome:
        return at_most((np.sign(score) != y).sum(), 0).noting("errors on 6 rows")

    return both(errors, d1 + d2, np.abs(d2) - np.abs(d1))


RULE_CLAIMS = "sgn(d1 + d2) classifies two crossing lines", "the nearest plane does"
