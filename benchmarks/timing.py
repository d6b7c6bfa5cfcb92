"""Side-by-side timing, and the data that the speed benchmarks share."""

import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import StandardScaler


def race(*runs, budget=0.4):
    """Each function's least time and last result. The runs alternate, so that noise hits all."""
    least, results, spent = [np.inf] * len(runs), [None] * len(runs), [0.0] * len(runs)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for turn in range(30):
            for k, run in enumerate(runs):
                if turn == 0 or spent[k] < (12 if turn == 1 else budget):
                    start = time.perf_counter()
                    results[k] = run()
                    elapsed = time.perf_counter() - start
                    least[k], spent[k] = min(least[k], elapsed), elapsed + spent[k] * (turn > 1)
    return least, results


def synthetic(rows, features, density=1.0, seed=0):
    """Two overlapping classes. Dense features are Gaussian and mildly correlated."""
    rng = np.random.default_rng(seed)
    if density < 1:
        X = sparse.random_array((rows, features), density=density, rng=rng, format="csr")
        score = X @ rng.normal(size=features)
        noisy = score + 0.5 * score.std() * rng.normal(size=rows)
        return sparse.csr_matrix(X), np.where(noisy > np.median(noisy), 1.0, -1.0)
    y = rng.choice([-1.0, 1.0], rows)
    X = rng.normal(size=(rows, features))
    X += 0.3 * rng.normal(size=(rows, 1))
    X += y[:, None] * (1.2 * rng.choice([-1, 1], features) / features**0.5)
    return X, y


def load(name, folder):
    """X and labels of +-1: a real set, standardised if dense, or "ROWSxFEATURES[xDENSITY]"."""
    if name[0].isdigit():
        rows, features, *density = name.split("x")
        return synthetic(int(rows), int(features), *map(float, density))
    if name in ("a8a", "basehock.svm"):
        X, labels = load_svmlight_file(Path(folder) / name)
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    else:
        table = pd.read_csv(Path(folder) / f"{name}.csv").sample(frac=1, random_state=0)
        labels = table.pop("label").to_numpy()
        X = np.ascontiguousarray(StandardScaler().fit_transform(table.to_numpy(float)))
    classes = np.unique(labels)
    return X, np.where(np.isin(labels, classes[len(classes) // 2 :]), 1.0, -1.0)


def available(names, folder):
    """(name, X, y) for the synthetic sets, and for the real ones if a folder is given."""
    return ((name, *load(name, folder)) for name in names if folder or name[0].isdigit())


def excess(problems, planes, bounds):
    """The worst relative excess of the planes' objectives over certified lower bounds."""
    values = [p.objective(z[:-1], z[-1]) for p, z in zip(problems, planes, strict=True)]
    return max((v - b) / p.scale(v) for p, v, b in zip(problems, values, bounds, strict=True))
