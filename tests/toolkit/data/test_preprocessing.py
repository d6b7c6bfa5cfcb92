import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from marginlab.data import Preprocessor, preprocessor


def test_it_is_a_scikit_learn_transformer():
    check_estimator(Preprocessor(), on_skip=None)


@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler()), ("minmax", MinMaxScaler()), (None, None)]
)
def test_numbers_as_scikit_learn_treats_them(scale, scaler):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((60, 5)) < 0.2, np.nan, rng.normal(3, 2, (60, 5)))
    X[:, 3], X[:40, 4] = 0.1, np.nan
    reference = make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), scaler)
    expected = reference.fit(X[:40]).transform(X[40:])
    assert_allclose(preprocessor(X, scale).fit(X[:40]).transform(X[40:]), expected, atol=1e-12)
    assert np.isnan(X).any()


@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler(with_mean=False)), ("minmax", MaxAbsScaler())]
)
def test_sparse_data_stays_sparse(scale, scaler):
    X = sparse.random(50, 30, density=0.1, format="csr", random_state=0)
    before = X.toarray()
    result = preprocessor(X, scale).fit_transform(X)
    assert result.nnz == X.nnz
    assert_allclose(result.toarray(), scaler.fit_transform(X).toarray())
    assert_allclose(X.toarray(), before)


@pytest.mark.parametrize("convert", [lambda frame: frame, lambda frame: frame.to_numpy()])
def test_categories_come_from_the_training_rows_alone(convert):
    X = convert(
        pd.DataFrame(
            {
                "city": ["a", "b", "c", "a", "new", None],
                "size": [1, 2, 3, 6, np.nan, 100],
                "sex": ["f", "m", "f", "f", "m", None],
            }
        )
    )
    result = preprocessor(X, None).fit(X[:4]).transform(X[3:])
    assert_allclose(
        result, [[6, 1, 0, 0, 0], [2.5, 0.5, 0.25, 0.25, 1], [100, 0.5, 0.25, 0.25, 0.25]]
    )


def test_a_number_among_words_is_a_category():
    X = np.array([[2], [4], ["more"]], dtype=object)
    assert_allclose(preprocessor(X).fit_transform(X), np.eye(3))


def test_a_column_of_ticks_keeps_its_meaning():
    X = np.array([["x"], [np.nan], ["x"]], dtype=object)
    assert_allclose(preprocessor(X).fit_transform(X), [[1], [0], [1]])


def test_only_the_commonest_categories_get_a_column():
    X = np.array([[f"word {i}"] for i in range(500)], dtype=object)
    assert preprocessor(X).fit_transform(X).shape == (500, 100)
