"""Cross-validated grid search that shares work between the candidates of a fold."""

from __future__ import annotations

import copy
import warnings
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from marginlab.estimators import Classifier
from marginlab.estimators.workspace import DATA_PARAMETERS, Workspace
from marginlab.formulations.arrays import Array
from marginlab.formulations.kernels import Kernel
from marginlab.formulations.memory import fits_in_memory
from marginlab.formulations.sample import check_features

# Parameters of the quadratic part: candidates that agree in them share a matrix factor.
_FACTOR_PARAMETERS = ("c3", "c4", "ridge")


class GridSearch(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """`GridSearchCV` for one score, faster on marginlab's models and on pipelines that end in one.

    Within a fold the preprocessing, Gram matrices and factors are computed once, and each fit
    starts from the one before. Every fit is certified as usual. A candidate that fails scores NaN.
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        cv: Any = None,
        refit: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator, self.param_grid, self.scoring = estimator, param_grid, scoring
        self.cv, self.refit, self.n_jobs = cv, refit, n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Score every candidate on every fold, and refit the best on all rows."""
        X, y, groups = indexable(X, y, groups)
        candidates = list(ParameterGrid(self.param_grid))
        folds = check_cv(self.cv, y, classifier=True).split(X, y, groups)
        outcomes = Parallel(self.n_jobs)(
            delayed(_score_fold)(self.estimator, candidates, self.scoring, X, y, *fold)
            for fold in folds
        )
        scores = np.array([fold_scores for fold_scores, _ in outcomes])
        errors = [error for _, fold_errors in outcomes for error in fold_errors]
        means = scores.mean(axis=0)
        if np.isnan(means).all():
            raise ValueError(f"every candidate failed: {errors[0] if errors else 'NaN scores'}")
        if errors:
            message = f"{len(errors)} of {scores.size} fits failed and score NaN: {errors[0]}"
            warnings.warn(message, FitFailedWarning, stacklevel=2)
        self.cv_results_ = {
            "params": candidates,
            **{f"split{k}_test_score": row for k, row in enumerate(scores)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=0),
            "rank_test_score": rankdata(-np.nan_to_num(means, nan=-np.inf), method="min"),
        }
        self.n_splits_, self.best_index_ = len(scores), int(np.nanargmax(means))
        self.best_params_ = candidates[self.best_index_]
        self.best_score_ = float(means[self.best_index_])
        if self.refit:
            self.best_estimator_ = _configured(self.estimator, self.best_params_).fit(X, y)
            self.classes_ = self.best_estimator_.classes_
        return self

    def predict(self, X: Any) -> Array:
        return self._best().predict(X)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> Array:
        return self._best().decision_function(X)

    def score(self, X: Any, y: Any) -> float:
        return check_scoring(self.estimator, self.scoring)(self._best(), X, y)

    def _best(self) -> Any:
        check_is_fitted(self, "best_estimator_", msg="call fit, with refit=True, first")
        return self.best_estimator_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = copy.copy(get_tags(self.estimator).input_tags)
        return tags


def _configured(estimator: Any, params: dict[str, Any]) -> Any:
    return clone(estimator).set_params(**clone(params, safe=False))


def _score_fold(
    estimator: Any,
    candidates: list[dict[str, Any]],
    scoring: Any,
    X: Any,
    y: Any,
    train: Array,
    test: Array,
) -> tuple[Array, list[str]]:
    """Each candidate's score on one fold, and the messages of the fits that failed."""
    parts = [_safe_indexing(X, rows) for rows in (train, test)]
    if get_tags(estimator).input_tags.pairwise:
        parts = [_safe_indexing(part, train, axis=1) for part in parts]
    labels = [np.asarray(_safe_indexing(y, rows)) for rows in (train, test)]
    prefix = f"{estimator.steps[-1][0]}__" if isinstance(estimator, Pipeline) else ""
    groups: dict[str, list[tuple[int, dict[str, Any]]]] = {}
    for k, params in enumerate(candidates):
        shared = {name: value for name, value in params.items() if not name.startswith(prefix)}
        own = {name.removeprefix(prefix): params[name] for name in params if name not in shared}
        groups.setdefault(_identity(shared), []).append((k, own))
    scores, errors = np.full(len(candidates), np.nan), []
    for members in groups.values():
        configured = _configured(estimator, candidates[members[0][0]])
        final, (seen, unseen) = configured, parts
        if prefix:
            head, final = configured[:-1], configured[-1]
            if len(head):
                seen, unseen = head.fit_transform(seen, labels[0]), head.transform(unseen)
        # The first member's own parameters must not leak into the others.
        defaults = (estimator[-1] if prefix else estimator).get_params()
        final.set_params(**{name: defaults[name] for name in members[0][1] if name in defaults})
        fold = _Fold(final, scoring, seen, labels[0], unseen, labels[1])
        for k, own in sorted(members, key=lambda member: _sharing_order(member[1])):
            try:
                scores[k] = fold.score(own)
            except (ValueError, ArithmeticError) as error:
                errors.append(str(error))
    return scores, errors


def _identity(params: dict[str, Any]) -> str:
    simple = str | int | float | None
    return repr([(n, x if isinstance(x, simple) else id(x)) for n, x in sorted(params.items())])


def _sharing_order(params: dict[str, Any]) -> list[str]:
    return [repr(params.get(name)) for name in (*DATA_PARAMETERS, *_FACTOR_PARAMETERS)]


class _Fold:
    """Fits and scores the final estimator on one fold's preprocessed data."""

    def __init__(
        self, final: Any, scoring: Any, X: Any, y: Array, unseen: Any, truth: Array
    ) -> None:
        self.final, self.X, self.y, self.unseen, self.truth = final, X, y, unseen, truth
        self.scorer, self.accuracy = check_scoring(final, scoring), scoring in (None, "accuracy")
        self.workspace = Workspace(keep=True)
        self.kernel: Kernel | None = None
        if isinstance(final, Classifier):
            self.X, self.unseen = check_features(X), check_features(unseen)
            self.names = set(final.get_params(deep=False))

    def score(self, params: dict[str, Any]) -> float:
        if not isinstance(self.final, Classifier) or not self.names.issuperset(params):
            fitted = _configured(self.final, params).fit(self.X, self.y)
            return self.scorer(fitted, self.unseen, self.truth)
        fitted = object.__new__(type(self.final))  # A clone, without the cost of checking one.
        fitted.__dict__.update(vars(self.final) | params)
        fitted.fit_in(self.workspace, self.X, self.y)
        if not self.accuracy:
            return self.scorer(fitted, self.unseen, self.truth)
        return np.count_nonzero(
            fitted.labels(fitted.decide(self._values(fitted))) == self.truth
        ) / len(self.truth)

    def _values(self, fitted: Classifier) -> Array:
        """Plane values on the unseen rows, through a kernel matrix kept between candidates."""
        if fitted.kernel == "linear":
            return self.unseen @ fitted.coef_.T + fitted.intercept_
        if not fits_in_memory(4 * len(self.y) * len(self.truth)):
            return fitted.plane_values(self.unseen)
        kernel = self.workspace.kernel(fitted, self.X, None)
        if kernel is not self.kernel:
            self.kernel, self.matrix = kernel, kernel.between(self.unseen, self.X).block()
        return self.matrix @ fitted.dual_coef_.T + fitted.intercept_
