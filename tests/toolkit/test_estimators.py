"""One conformance suite for every classifier, and the behaviour that they share."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import marginlab as ml

pytestmark = pytest.mark.filterwarnings("ignore::marginlab.CollapsedPlaneWarning")
SURFACE = "a repeated row adds a basis function to a kernel-generated surface; a weight does not"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", ml.model_names())
def test_scikit_learn_checks(name, kernel):
    model, excused = ml.model(name, kernel=kernel), {}
    if model.surface and kernel != "linear":
        excused = {
            f"check_sample_weight_equivalence_on_{x}_data": SURFACE for x in ("dense", "sparse")
        }
    check_estimator(model, expected_failed_checks=excused)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", ml.model_names())
def test_attributes_describe_the_planes_and_weight_zero_drops_a_row(name, kernel, cancer):
    X, y = cancer[0][::4], cancer[1][::4]
    kept = np.arange(len(y)) % 5 > 0
    fitted = ml.model(name, kernel=kernel).fit(X, y, sample_weight=kept)
    if kernel == "linear":
        expected = X @ fitted.coef_.T + fitted.intercept_
    else:
        expected = rbf_kernel(X, gamma=1 / (30 * X[kept].var())) @ fitted.dual_coef_.T
        expected += fitted.intercept_
    assert expected.shape == (len(y), fitted.planes) == (len(y), *fitted.gap_.shape)
    np.testing.assert_allclose(fitted.plane_values(X), expected, atol=1e-9)
    dropped = ml.model(name, kernel=kernel).fit(X[kept], y[kept])
    np.testing.assert_allclose(dropped.plane_values(X), expected, atol=1e-6)
    if fitted.planes == 2:
        assert expected[y < 0, 0].mean() < expected[y > 0, 0].mean() < 0.2
        assert expected[y > 0, 1].mean() > expected[y < 0, 1].mean() > -0.2


@pytest.mark.parametrize("params", [{"kernel": "rbf"}, {"kernel": "poly", "degree": 2, "coef0": 1}])
def test_svm_is_scikit_learns_svc(params, cancer):
    params = params | {"C": 2.0, "class_weight": "balanced"}
    ours, theirs = ml.model("svm", **params).fit(*cancer), SVC(tol=1e-9, **params).fit(*cancer)
    np.testing.assert_allclose(*(m.decision_function(cancer[0]) for m in (ours, theirs)), atol=1e-4)


@pytest.mark.parametrize("multiclass", ["ovo", "ovr", "tree"])
@pytest.mark.parametrize("name", ["fsvm", "tbsvm", "gp-tbsvm"])
def test_precomputed_and_callable_kernels_equal_the_named_one(name, multiclass):
    X, y = load_wine(return_X_y=True)
    X, unseen, y, truth = scale(X)[::2], scale(X)[1::2], y[::2], y[1::2]
    model = ml.model(name, kernel="rbf", gamma=1 / 13, multiclass=multiclass)
    expected = model.fit(X, y).decision_function(unseen)
    assert model.score(unseen, truth) > 0.9
    assert len(model.estimators_) == (2 if multiclass == "tree" else 3)
    model.set_params(kernel=rbf_kernel, n_jobs=2).fit(X, y)
    np.testing.assert_allclose(model.decision_function(unseen), expected, atol=1e-5)
    model.set_params(kernel="precomputed").fit(rbf_kernel(X), y)
    np.testing.assert_allclose(model.decision_function(rbf_kernel(unseen, X)), expected, atol=1e-5)


def test_the_tree_cuts_between_groups_of_classes():
    X = np.repeat([0.0, 10, 1, 11], 5)[:, None] + np.tile(np.linspace(0, 0.1, 5), 4)[:, None]
    fitted = ml.model("svm", C=100, multiclass="tree").fit(X, np.repeat(list("abcd"), 5))
    assert fitted.splits_.tolist() == [[-1, 1, -1, 1], [-1, 0, 1, 0], [0, -1, 0, 1]]
    assert fitted.predict([[0], [1], [10], [11]]).tolist() == list("acbd")


def test_a_gram_matrix_may_be_indefinite_by_rounding_only(cancer):
    X, y = cancer[0][:150, :3], cancer[1][:150]
    gram, model = (X @ X.T).astype(np.float32), ml.model("svm", kernel="precomputed")
    assert np.linalg.eigvalsh(gram.astype(float))[0] < -1e-7
    np.testing.assert_allclose(
        model.fit(gram, y).objective_, ml.model("svm").fit(X, y).objective_, 1e-5
    )
    with pytest.raises(ValueError, match=r"smallest eigenvalue is -0\.5"):
        model.fit(X @ X.T - 0.5 * np.eye(150), y)


def test_the_nearest_plane_rule_separates_cross_planes_and_the_sum_rule_cannot():
    X, y = [[1, 1], [-1, -1], [2, 2], [1, -1], [-1, 1], [2, -2]], [1, 1, 1, 0, 0, 0]
    model = ml.model("pin-gtbsvm", c1=0.1, c3=0.01)
    assert model.fit(X, y).score(X, y) == 1
    assert model.set_params(rule="sum").fit(X, y).score(X, y) == pytest.approx(4 / 6)


@pytest.mark.parametrize("solver", ["auto", "interior-point", "cvxpy"])
def test_collapsed_planes_are_exactly_flat_and_prediction_uses_what_is_left(solver):
    rng = np.random.default_rng(0)
    y = np.arange(200) < 40
    X = rng.normal(size=(200, 2)) + 0.8 * y[:, None]
    with pytest.warns(ml.CollapsedPlaneWarning, match='class_weight="balanced"'):
        one = ml.model("tbsvm", c1=100, c2=0.1, solver=solver).fit(X, y)
        both = ml.model("tbsvm", c1=100, solver=solver).fit(X, y)
    assert not one.coef_[0].any() and one.coef_[1].any() and not both.coef_.any()
    assert np.corrcoef(one.decision_function(X), one.plane_values(X)[:, 1])[0, 1] > 0.999999
    assert one.score(X, y) > 0.8
    assert not both.predict(X).any()


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("svm", {"C": 0}, "C must be positive"),
        ("svm", {"C": "1"}, "C must be a finite number"),
        ("tbsvm", {"c4": -1}, "c4 must be positive"),
        ("pin-gtbsvm", {"tau": 1.5}, r"tau must lie in \[0, 1\]"),
        ("pin-gtbsvm", {"tau": (0.1, 0.2, 0.3)}, "one value or a pair"),
        ("pin-svm", {"tau": (0.1, 0.2)}, "tau must be one value"),
        ("pin-sgtbsvm", {"eps": 0}, "eps must be positive"),
        ("gp-svm", {"eps1": 1}, "eps1 must be less than tau1"),
        ("wctbsvm", {"p": 3}, r"p must lie in \(0, 2\]"),
        ("twsvm", {"ridge": 0, "kernel": "rbf"}, "singular"),
        ("svm", {"kernel": "gauss"}, "kernel must be one of"),
        ("svm", {"kernel": "precomputed"}, "must be square"),
        ("svm", {"gamma": -1, "kernel": "rbf"}, "gamma must not be negative"),
        ("svm", {"solver": "magic"}, "solver must be one of"),
        ("svm", {"solver_options": {"speed": 11}}, "no option 'speed'"),
        ("svm", {"loss": "pinball"}, "without a value"),
        ("svm", {"tau": 0.5}, "svm has no parameter 'tau'"),
        ("tbsvm", {"rule": "far"}, "rule must be one of"),
        ("pin-gtbsmv", {}, "Did you mean 'pin-gtbsvm'"),
    ],
)
def test_a_bad_parameter_is_named(name, params, message, cancer):
    with pytest.raises(ValueError, match=message):
        ml.model(name, **params).fit(*cancer)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[np.nan], [1]], [0, 1], "X contains NaN"),
        ([[np.inf], [1]], [0, 1], "X contains infinity"),
        ([[1e200], [1]], [0, 1], "too large"),
        ([0, 1], [0, 1], "Expected 2D array"),
        ([[0], [1]], [1, 1], "one class"),
        ([[0], [1]], [0, 1, 1], "2 rows and y has 3"),
        ([[0], [1]], [0, np.nan], "y contains NaN"),
        ([[0], [1]], pd.Series(["a", None]), "missing labels"),
    ],
)
def test_bad_data_is_named_and_the_earlier_fit_survives(X, y, message):
    fitted = ml.model("tbsvm").fit([[0.0], [1.0]], ["no", "yes"])
    with pytest.raises(ValueError, match=message):
        fitted.fit(X, y)
    assert fitted.predict([[0.0], [1.0]]).tolist() == ["no", "yes"]


def test_reordered_columns_are_refused(cancer):
    table = pd.DataFrame(cancer[0][:, :3], columns=list("abc"))
    with pytest.raises(ValueError, match="same order"):
        ml.model("svm").fit(table, cancer[1]).predict(table[list("cba")])


def test_heavy_libraries_load_only_when_used():
    script = """
import sys, marginlab as ml
heavy = {"cvxpy", "numba", "sympy", "matplotlib"}
assert not (heavy | {"sklearn"}) & set(sys.modules)
ml.model("svm", solver="interior-point").fit([[0], [1]], [0, 1])
print(sorted(heavy & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
