"""Each model's accuracy at its default parameters, beside LinearSVC's and SVC's.

    python benchmarks/default_accuracy.py --data-dir FOLDER

Five-fold cross-validation, standardised inside the folds, averaged over the folder's CSV files of
up to 1,100 rows.
"""

import argparse
import warnings

import numpy as np
from dependability import real_sets
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import marginlab as ml


def standardised_folds(sets):
    for X, y in sets.values():
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
            scaler = StandardScaler().fit(X[train])
            yield scaler.transform(X[train]), y[train], scaler.transform(X[test]), y[test]


def accuracy(model, folds):
    return 100 * np.mean([model.fit(X, y).score(unseen, truth) for X, y, unseen, truth in folds])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-dir", required=True)
    sets = real_sets(parser.parse_args().data_dir)
    folds = list(standardised_folds(sets))
    warnings.simplefilter("ignore", ml.CollapsedPlaneWarning)
    linear, rbf = accuracy(LinearSVC(), folds), accuracy(SVC(), folds)
    print(f"{len(sets)} sets. LinearSVC {linear:.1f}%, SVC {rbf:.1f}%. Points above those:")
    for name in ml.model_names():
        ours = [accuracy(ml.model(name, kernel=kernel), folds) for kernel in ("linear", "rbf")]
        print(f"{name:14} linear {ours[0] - linear:+.1f}   rbf {ours[1] - rbf:+.1f}", flush=True)


if __name__ == "__main__":
    main()
