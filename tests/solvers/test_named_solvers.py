"""Every named solver on every model that it accepts."""

from itertools import pairwise

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import marginlab as ml
from marginlab.solvers import SOLVERS, solve

CONVEX = [name for name in ml.model_names() if ml.model(name).convex]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", CONVEX)
def test_each_solver_certifies_or_refuses_by_name(name, kernel, cancer):
    X, y = cancer[0][::5, :10], cancer[1][::5]
    model, ran = ml.model(name, kernel=kernel), 0
    expected = solve(model, X, y)
    for solver in sorted(set(SOLVERS) - {"auto", "cvxpy", "cvxpy-dual"}):
        if not SOLVERS[solver].accepts(expected[0].problem):
            with pytest.raises(ValueError, match=f"{solver}' needs"):
                solve(model, X, y, solver)
            continue
        ran += 1
        for result, best in zip(solve(model, X, y, solver), expected, strict=True):
            assert result.certificate.relative_gap <= 1e-8, solver
            assert result.objective == pytest.approx(best.objective, rel=2e-8), solver
            assert result.solution.trace, solver
    assert ran >= 2


@pytest.mark.parametrize("solver", ["newton", "bfgs"])
def test_trace_descends_within_each_continuation_stage(solver, cancer):
    trace = ml.model("pin-sgtbsvm", solver=solver).fit(*cancer).trace_[0]
    assert (trace[0].smoothing, trace[-1].smoothing) == (1, 1e-6)
    for before, after in pairwise(trace):
        if before.smoothing == after.smoothing:
            assert after.objective <= before.objective * (1 + 1e-14)


def test_printed_newton_stops_at_the_printed_gradient_norm(cancer):
    model = ml.model("pin-sgtbsvm", eps=0.1)
    trace = solve(model, *cancer, "newton", options="printed")[0].solution.trace
    assert trace[-1].error < 1e-4 <= trace[-2].error
    assert {iterate.smoothing for iterate in trace} == {0.1}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("l2-fsvm", {"solver": "ffpin", "solver_options": "printed"}),
        ("fpin-svm", {"solver": "nfpin2", "solver_options": "printed"}),
        ("pin-sgtbsvm", {"solver": "newton", "max_iter": 3}),
        ("svm", {"solver": "interior-point", "max_iter": 3}),
        ("svm", {"solver": "smo", "max_iter": 3}),
        ("svm", {"max_iter": 2}),
        ("ssvm", {"max_iter": 1}),
    ],
    ids=str,
)
def test_an_early_stop_warns_and_its_gap_covers_the_error(name, settings, cancer):
    with pytest.warns(ConvergenceWarning, match="relative gap"):
        early = ml.model(name, **settings).fit(*cancer)
    excess = 1 - ml.model(name).fit(*cancer).objective_ / early.objective_
    assert (excess > 1e-8).all()
    assert (excess <= early.gap_ * (1 + 1e-9)).all()


@pytest.mark.parametrize("solver", ["auto", "smo", "cvxpy", "cvxpy-dual"])
def test_an_interval_of_intercepts_gives_its_midpoint(solver):
    fitted = ml.model("svm", C=0.01, solver=solver).fit([[0.0], [1.0]], [0, 1])
    np.testing.assert_allclose([*fitted.coef_[0], *fitted.intercept_], [0.01, -0.005], atol=1e-8)
