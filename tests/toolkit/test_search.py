import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import marginlab as ml

pytestmark = pytest.mark.filterwarnings("ignore::marginlab.CollapsedPlaneWarning")
TWIN_GRID = {"c1": [0.01, 0.2, 8], "c3": [0.1, 4], "tau": [0, 0.5]}


def assert_same_as_scikit_learn(estimator, grid, X, y, **options):
    ours, theirs = (
        s(estimator, grid, cv=3, **options).fit(X, y) for s in (ml.GridSearch, GridSearchCV)
    )
    for column in ("mean_test_score", "split1_test_score", "rank_test_score"):
        np.testing.assert_allclose(ours.cv_results_[column], theirs.cv_results_[column])
    assert ours.best_index_ == theirs.best_index_
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize(
    ("name", "grid"),
    [
        ("pin-gtbsvm", TWIN_GRID | {"kernel": ["linear", "rbf"]}),
        ("pin-sgtbsvm", TWIN_GRID | {"kernel": ["linear", "rbf"]}),
        ("pin-psgtbsvm", TWIN_GRID | {"kernel": ["linear", "rbf"]}),
        ("npsvm", {"c1": [0.1, 1], "eps": [0, 0.1], "kernel": ["linear", "rbf"]}),
        ("fsvm", {"C": [8, 0.1], "gamma": [0.01, "scale"], "kernel": ["rbf"]}),
        ("svm", [{"class_weight": ["balanced"]}, {"C": [0.01]}, {"loss": ["square", "hinge"]}]),
        ("tbsvm", {"loss": ["square", "hinge", "squared_hinge"], "kernel": ["linear", "rbf"]}),
        ("wctbsvm", {"c1": [0.1, 1], "sigma": [1, 2]}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_same_scores_as_grid_search_cv(name, grid, cancer):
    assert_same_as_scikit_learn(ml.model(name), grid, cancer[0][::3], cancer[1][::3])


def test_pipelines_with_several_classes_and_other_estimators():
    X, y = load_wine(return_X_y=True, as_frame=True)
    grid = [
        {
            "standardscaler": [StandardScaler(), MinMaxScaler()],
            "tbsvm__multiclass": ["ovo", "tree"],
        },
        {"tbsvm__kernel": ["rbf"], "tbsvm__c1": [0.1, 1]},
        {"tbsvm": [KNeighborsClassifier()], "tbsvm__n_neighbors": [1, 9]},
    ]
    assert_same_as_scikit_learn(make_pipeline(StandardScaler(), ml.model("tbsvm")), grid, X, y)


def test_precomputed_kernel_and_another_score(cancer):
    gram, y = rbf_kernel(cancer[0][::3]), cancer[1][::3]
    model = ml.model("svm", kernel="precomputed")
    assert_same_as_scikit_learn(model, {"C": [0.1, 10]}, gram, y)
    assert_same_as_scikit_learn(model, {"C": [0.1, 10]}, gram, y, scoring="roc_auc")


def test_failed_candidates_score_nan_and_are_reported(cancer):
    with pytest.warns(FitFailedWarning, match="C must be positive"):
        search = ml.GridSearch(ml.model("svm"), {"C": [-1, 1]}).fit(*cancer)
    assert search.best_params_ == {"C": 1}
    with pytest.raises(ValueError, match="every candidate failed: C must be positive"):
        ml.GridSearch(ml.model("svm"), {"C": [-1]}).fit(*cancer)
