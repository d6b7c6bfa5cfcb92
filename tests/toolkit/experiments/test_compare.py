import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import marginlab as ml
from marginlab.experiments.design import Design

X, Y = load_wine(return_X_y=True)
SEED = Design().seed_of(0)
FOLDS = StratifiedKFold(5, shuffle=True, random_state=SEED)
PIPELINE = make_pipeline(StandardScaler(), SVC())
C = [0.02, 0.06, 0.3, 5]


class Constant(ClassifierMixin, BaseEstimator):
    def __init__(self, most_rows=1000):
        self.most_rows = most_rows

    def fit(self, X, y):
        if len(y) > self.most_rows:
            raise RuntimeError("too many rows")
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.full(X.shape[0], self.classes_[0])


def test_nested_figures_are_scikit_learns():
    result = ml.compare([SVC()], (X, Y), grids={"SVC": {"C": C}})
    inner = StratifiedKFold(3, shuffle=True, random_state=SEED)
    search = GridSearchCV(PIPELINE, {"svc__C": C}, cv=inner)
    np.testing.assert_allclose(result.folds["accuracy"], cross_val_score(search, X, Y, cv=FOLDS))


def test_same_folds_gives_the_best_score_of_a_grid_search():
    result = ml.compare([SVC()], (X, Y), grids={"SVC": {"C": C}}, tuning="same-folds")
    search = GridSearchCV(PIPELINE, {"svc__C": C}, cv=FOLDS).fit(X, Y)
    assert result.table().iloc[0, 0] == pytest.approx(search.best_score_)
    assert result.folds["params"][0] == {"C": search.best_params_["svc__C"]}


def test_fresh_folds_keep_one_choice_and_change_the_splits():
    options = {"grids": {"SVC": {"C": C}}, "models": [SVC()], "datasets": (X[:, :2], Y)}
    same = ml.compare(**options, tuning="same-folds").folds
    fresh = ml.compare(**options, tuning="fresh-folds", repeats=2).folds
    assert list(fresh["params"]) == 10 * [same["params"][0]]
    first, second = fresh["accuracy"].to_numpy().reshape(2, 5).tolist()
    assert first != second != list(same["accuracy"]) != first


def test_on_random_labels_only_the_papers_tuning_beats_chance():
    rng = np.random.default_rng(0)
    sets = {i: (rng.normal(size=(30, 8)), np.arange(30) % 2) for i in range(4)}
    tree = {"tree": DecisionTreeClassifier(max_features=1)}
    options = {"grids": {"tree": {"random_state": range(20)}}, "folds": 3, "inner_folds": 2}
    assert ml.compare(tree, sets, **options, tuning="same-folds").table().mean().item() > 0.62
    assert ml.compare(tree, sets, **options).table().mean().item() < 0.58


@pytest.mark.parametrize(("classes", "scorer"), [(2, "roc_auc"), (3, "roc_auc_ovr")])
def test_auc_is_scikit_learns(classes, scorer):
    data = X[classes > Y, 2:4], Y[classes > Y]
    result = ml.compare(["knn"], data, tuning="none")
    knn = make_pipeline(StandardScaler(), KNeighborsClassifier())
    expected = cross_val_score(knn, *data, cv=FOLDS, scoring=scorer)
    np.testing.assert_allclose(result.folds["auc"], expected)


def test_stability_tells_a_steady_model_from_one_that_follows_the_noise():
    models = {"constant": Constant(), "nearest": KNeighborsClassifier(1)}
    table = ml.compare(models, (X, Y), noise="label=0.5", tuning="none").table("stability")
    assert table["constant"].item() == 1
    assert table["nearest"].item() < 0.6


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_label_noise_never_reaches_the_test_rows(convert):
    # With every training label swapped, the best model is the one that learns least.
    data = convert(X[Y < 2]), Y[Y < 2]
    options = {"noise": "label=1", "grids": {"SVC": {"C": [10, 1e-6]}}, "tuning": "same-folds"}
    assert ml.compare([SVC()], data, **options).folds["params"][0] == {"C": 1e-6}
    assert ml.compare([SVC()], data, noise="label=1", tuning="none").table().iloc[0, 0] < 0.05


def test_results_depend_on_the_seed_and_not_on_workers_or_company():
    def run(models=(), **options):
        forest = {"forest": RandomForestClassifier(3), **dict.fromkeys(models, "knn")}
        result = ml.compare(forest, (X, Y), noise=0.3, draws=2, folds=3, **options)
        return result.folds.query("model == 'forest'").drop(columns="seconds").to_csv()

    assert run() == run(n_jobs=2) == run(["other"]) != run(seed=1)


def test_our_models_a_users_loss_and_the_baselines_together():
    loss = ml.Loss("(1-tau)*u/2 + (1+tau)/2*sqrt(u**2 + 1/100)", where="tau >= 0")
    models = {"mine": loss, "svm": "svm", "tree": "decision-tree", "nmf": "nmf"}
    grids = {"mine": {"loss__tau": [0.1, 0.5]}}
    result = ml.compare(models, ["iris"], grids=grids, draws=2, folds=3)
    assert (result.table() > 0.7).all(axis=None)
    assert result.folds["params"][0]["loss"] in (loss(tau=0.1), loss(tau=0.5))
    assert result.table("auc").notna().all(axis=None)


def test_a_dataframe_with_text_and_gaps():
    frame = pd.DataFrame({"size": X[:, 2], "colour": np.array(["red", "green", "blue"])[Y]})
    frame.iloc[::9, 0] = frame.iloc[5, 1] = None
    result = ml.compare([LogisticRegression()], (frame, Y), noise=[0, 0.1], tuning="none")
    assert (result.to_frame()["accuracy"] > 0.98).all()


def test_a_failing_model_has_no_figure_and_spoils_no_other():
    result = ml.compare({"fails": Constant(142), "works": Constant()}, (X, Y))
    assert result.failed
    assert 0 < result.folds["error"].count() < 5
    assert result.table().isna().iloc[0].tolist() == [True, False]
    assert "RuntimeError: too many rows" in result.sections()[-1].code


def test_rankings_put_the_accurate_and_the_fast_first():
    models = {"constant": Constant(), "forest": RandomForestClassifier(10)}
    result = ml.compare(models, ["iris", "wine"], tuning="none", folds=3)
    ranking = result.ranking()
    assert ranking.ranks.mean().to_dict() == {"constant": 2, "forest": 1}
    assert ranking.pairs.iloc[0, :5].tolist() == ["constant", "forest", 0, 0, 2]
    labels = {text.get_text().strip() for text in result.plot_ranks().texts}
    assert labels == {"forest (1.00)", "(2.00) constant"}
    for row in result.rows:
        row["seconds"] = 1 if row["model"] == "constant" else 2
    del result.folds
    assert result.ranking("seconds").ranks.mean().to_dict() == {"constant": 1, "forest": 2}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"models": []}, "no model"),
        ({"models": [SVC(), SVC(C=2)]}, "more than one model"),
        ({"models": [LinearRegression()]}, "classifier"),
        ({"models": [SVC]}, "instance"),
        ({"models": [SVC(kernel="precomputed")]}, "precomputed"),
        ({"models": [SVC(C=-1)]}, "every fit failed.*'C'"),
        ({"models": [ml.losses.pinball]}, "loss__tau"),
        ({"grids": {"svn": {}}}, "grid for 'svn'"),
        ({"grids": {"knn": {"depth": [1]}}}, "depth"),
        ({"grids": {"knn": {"n_neighbors": 3}}}, "list"),
        ({"datasets": (X, Y[1:])}, "needs X"),
        ({"datasets": (X, 0 * Y)}, "one class"),
        ({"datasets": (X[:133], Y[:133])}, "class '2' of data has 3 rows"),
        ({"folds": 1}, "folds"),
        ({"repeats": 10**9}, "at most"),
        ({"tuning": "flat"}, "tuning"),
        ({"scoring": "acc"}, "scoring"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(ValueError, match=message):
        ml.compare(**{"models": ["knn"], "datasets": (X, Y)} | change)
