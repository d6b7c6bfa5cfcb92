"""Reading a labelled data file."""

import os
from pathlib import Path
from typing import Any

from marginlab.data.dataset import Dataset, numbered_features


def read_dataset(path: str | os.PathLike[str], label: Any = None, **options: Any) -> Dataset:
    """A CSV file with a header and its label last, or a LIBSVM file."""
    import pandas as pd
    from sklearn.datasets import load_svmlight_file

    name = Path(path).name
    if ".csv" not in name:
        X, y = load_svmlight_file(path, n_features=options.get("n_features"))
        return Dataset(X=X, y=y.astype(int), name=name, feature_names=numbered_features(X.shape[1]))
    frame = pd.read_csv(path)
    return dataset_from_frame(name, frame, frame.pop(label or "label"))


def dataset_from_frame(name: str, features: Any, labels: Any) -> Dataset:
    """The data set in a DataFrame and a Series."""
    import numpy as np

    X, y = features.to_numpy(float), np.array(labels.tolist())
    return Dataset(X=X, y=y, name=name, feature_names=list(features))
