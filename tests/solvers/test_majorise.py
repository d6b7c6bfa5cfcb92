"""The non-convex models: descent, stationarity and robustness."""

import numpy as np
import pytest
from sklearn.datasets import make_classification

import marginlab as ml
from marginlab.solvers import solve

ROBUST = ["ctsvm", "wctbsvm", "fwctbsvm"]


@pytest.mark.parametrize("name", ROBUST)
def test_the_objective_never_rises(name):
    descents = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        y = np.resize([1, -1], rng.integers(6, 50))
        X = rng.standard_t(2, (len(y), rng.integers(1, 6))) + y[:, None] * rng.random()
        params = {"c1": 2 ** rng.uniform(-4, 4), "cap": rng.choice([None, 0.1, 1, 10])}
        if name != "ctsvm":
            params |= {"p": rng.uniform(0.3, 2), "sigma": 2 ** rng.uniform(-2, 2)}
            params |= {"c3": 2 ** rng.uniform(-4, 4)}
        model = ml.model(name, kernel=["linear", "rbf"][seed % 4 == 0], **params)
        for result in solve(model, X, y, max_iter=15):
            values = np.array([iterate.objective for iterate in result.solution.trace])
            assert (np.diff(values) <= 1e-13 * values[0]).all(), seed
            descents += values[-1] < values[0]
    assert descents > 300


@pytest.mark.parametrize("name", ["wctbsvm", "fwctbsvm"])
def test_the_end_point_has_no_gradient(name, cancer):
    for result in solve(ml.model(name, p=1.5), *cancer, tol=1e-13):
        start, end = (
            np.linalg.norm(result.problem.gradient(point.w, point.b))
            for point in (result.problem.start, result.solution)
        )
        assert end < 1e-4 * start


@pytest.mark.parametrize("solver", ["cvxpy", "cvxpy-dual", "interior-point"])
@pytest.mark.parametrize("name", ROBUST)
def test_every_step_solver_reaches_the_same_point(name, solver, cancer):
    X, y = cancer[0][::5, :6], cancer[1][::5]
    fitted = ml.model(name, solver=solver).fit(X, y)
    np.testing.assert_allclose(fitted.objective_, ml.model(name).fit(X, y).objective_, rtol=1e-7)
    assert fitted.stationarity_.max() <= 1e-8
    assert not hasattr(fitted, "dual_bound_")


@pytest.mark.filterwarnings("ignore::marginlab.CollapsedPlaneWarning")
def test_far_outliers_cost_the_welsch_models_less_accuracy():
    lost = dict.fromkeys(["tbsvm", "lstsvm", "wctbsvm", "fwctbsvm"], 0.0)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, y = make_classification(
            1200, 5, n_informative=3, n_redundant=0, n_clusters_per_class=1, class_sep=1.5,
            random_state=seed,
        )  # fmt: skip
        clean, spoiled = X[:200], X[:200].copy()
        spoiled[:20] += 20 * rng.normal(size=(20, 5))
        for name in lost:
            before, after = (
                ml.model(name).fit(rows, y[:200]).score(X[200:], y[200:])
                for rows in (clean, spoiled)
            )
            lost[name] += 100 * (before - after) / 20
    assert max(lost["wctbsvm"], lost["fwctbsvm"]) < min(lost["tbsvm"], lost["lstsvm"]), lost
