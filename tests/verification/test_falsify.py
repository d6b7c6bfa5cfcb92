import numpy as np
import pytest

import marginlab as ml
from marginlab.verification.falsify import falsify

# The generalized-pinball paper's own grid.
GRID = {
    "c1": (1e-3, 10),
    "c3": (1e-3, 10),
    "tau1": (0.1, 1),
    "tau2": (0.1, 1),
    "eps1": (0.01, 1),
    "eps2": (0.01, 1),
    "mu": (0.01, 2),
}


def squared_distance(X, y, mu, **shared):
    fits = [
        ml.model("gp-tbsvm", tol=1e-11, **shared).fit(X, y),
        ml.model("sgp-tbsvm", tol=1e-11, mu=mu, **shared).fit(X, y),
    ]
    exact, smooth = (np.append(fit.coef_[0], fit.intercept_[0]) for fit in fits)
    return np.sum((exact - smooth) ** 2)


def printed_bound(c1, tau1, tau2, mu, **_):
    return 5 / 8 * c1 * max(tau1, tau2) ** 2 * mu


@pytest.mark.filterwarnings("ignore::marginlab.estimators.CollapsedPlaneWarning")
@pytest.mark.parametrize("seed", range(2))
def test_it_rediscovers_that_the_printed_distance_theorem_fails(seed):
    def theorem(X, y, **p):
        return squared_distance(X, y, **p), printed_bound(**p)

    result = falsify(theorem, GRID, random_state=seed)
    assert result.verdict == "refuted"
    case = result.counterexample
    assert case.X.shape in ((2, 1), (3, 1))
    assert all(GRID[name][0] <= x <= GRID[name][1] for name, x in case.parameters.items())
    by_cvxpy = squared_distance(case.X, case.y, solver="cvxpy", **case.parameters)
    assert by_cvxpy > 1.01 * printed_bound(**case.parameters)


def test_the_corrected_theorem_holds():
    def theorem(X, y, **p):
        return squared_distance(X, y, **p), printed_bound(**p) / (2 * p["c3"])

    result = falsify(theorem, GRID, trials=80)
    assert (result.verdict, result.counterexample) == ("holds", None)
    assert result.tried + result.skipped == 80
    assert "no proof" in str(result)


def test_a_yes_or_no_claim_is_shrunk_to_the_least_case():
    result = falsify(lambda X, y, k, kind: len(y) < 4 or k < 3, {"k": (1, 50), "kind": ["a"]})
    case = result.counterexample
    assert case.X.tolist() == [[0]] * 4
    assert set(case.y) == {-1, 1}
    assert case.parameters["k"] == float(f"{case.parameters['k']:.1g}")
    assert "refuted" in str(result)


def test_it_climbs_into_a_small_corner_and_ignores_rounding():
    def narrow(X, y, a, b):
        return 1.01 - abs(a - 0.31) - abs(b - 0.77), 1.0

    assert falsify(narrow, {"a": (0, 1), "b": (0, 1)}, trials=1000).verdict == "refuted"
    assert falsify(lambda X, y: (1 + 1e-9, 1.0)).verdict == "holds"


@pytest.mark.parametrize(
    ("claim", "parameters", "message"),
    [
        (lambda X, y: ml.model("svm", C=-1).fit(X, y), {}, "none of 300 cases: C must"),
        (lambda X, y: (np.nan, 1), {}, "none of 300"),
        (lambda X, y: 0.5, {}, "must return a bool"),
        (lambda X, y, a: True, {"a": (2, 1)}, "range"),
    ],
)
def test_bad_input(claim, parameters, message):
    with pytest.raises(ValueError, match=message):
        falsify(claim, parameters)
