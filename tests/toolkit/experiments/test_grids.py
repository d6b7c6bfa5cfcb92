import pytest
from scipy import stats
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import marginlab as ml
from marginlab.experiments.grids import candidates, default_grid


@pytest.mark.parametrize("name", ml.model_names())
def test_every_model_has_a_grid_that_holds_its_default_penalty(name):
    model = ml.model(name)
    grid = default_grid(model)
    penalty = "C" if "C" in grid else "c1"
    assert getattr(model, penalty) in grid[penalty]
    assert set(grid) <= set(model.get_params())
    assert "gamma" not in grid
    assert "gamma" in default_grid(ml.model(name, kernel="rbf"))


def test_parameters_that_were_set_are_not_tuned():
    assert set(default_grid(ml.model("pin-gtbsvm"))) == {"c1", "c3", "tau"}
    assert set(default_grid(ml.model("pin-gtbsvm", tau=(0.2, 0.3)), fixed=["c3"])) == {"c1"}


def test_scikit_learn_estimators_and_pipelines():
    pipeline = make_pipeline(StandardScaler(), SVC())
    assert set(default_grid(pipeline)) == {"svc__C", "svc__gamma"}
    assert set(default_grid(pipeline, fixed=["svc__C"])) == {"svc__gamma"}
    assert default_grid(GaussianNB()) == {}


def test_random_search_draws_distinct_seeded_points():
    grid = {"a": range(10), "b": range(10)}
    drawn = candidates(grid, 30, seed=1)
    assert len({tuple(point.values()) for point in drawn}) == 30
    assert drawn == candidates(grid, 30, seed=1) != candidates(grid, 30, seed=2)
    assert len(candidates(grid, 500, seed=1)) == 100
    assert len(candidates({"a": stats.uniform()}, 7, seed=1)) == 7


def test_a_vast_grid_is_refused_unless_it_is_sampled():
    grid = dict.fromkeys("abcdefghij", range(20))
    with pytest.raises(ValueError, match="random search"):
        candidates(grid, None, seed=0)
    assert len(candidates(grid, 5, seed=0)) == 5
