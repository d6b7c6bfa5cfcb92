import os
from pathlib import Path

# Parallel test workers and BLAS threads would otherwise fight over the same cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which is not part of the repository."""
    beside = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("MARGINLAB_TEST_DATA", beside))
    if not folder.is_dir():
        pytest.skip("the real data sets are not here")
    return folder


@pytest.fixture(scope="session")
def real_set(real_data):
    """name -> standardised X and labels of +1 and -1."""

    def load(name):
        table = pd.read_csv(real_data / "sets" / f"{name}.csv")
        labels = table.pop("label")
        return scale(table.to_numpy(float)), 2.0 * (labels == labels.max()).to_numpy() - 1

    return load


@pytest.fixture(scope="session")
def cancer():
    """scikit-learn's breast cancer set, standardised, with labels of +1 and -1."""
    X, y = load_breast_cancer(return_X_y=True)
    return scale(X), 2.0 * y - 1
