"""Fitting and predicting, for any model."""

from __future__ import annotations

import copy
import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import validate_data

from marginlab.estimators import multiclass
from marginlab.estimators.planes import RULES, decision, describe_planes
from marginlab.estimators.workspace import Workspace
from marginlab.formulations.arrays import Array, Matrix
from marginlab.formulations.kernels import Kernel
from marginlab.formulations.models.base import Model, parameters
from marginlab.formulations.problem import Solution
from marginlab.formulations.ranges import one_of
from marginlab.formulations.sample import Sample, check_features
from marginlab.solvers import solve_sample


class CollapsedPlaneWarning(UserWarning):
    """A plane's optimum has w = 0, so it tells no row from another."""


@parameters
class Classifier(ClassifierMixin, BaseEstimator, Model):
    """`solver` is "auto", a paper's algorithm, "cvxpy" or "cvxpy-dual". It stops at the certified
    relative gap `tol`. `multiclass` is "ovo", "ovr" or "tree", and a twin's `rule` is "nearest",
    "sum" or "raw". The other parameters mean what they do in scikit-learn.

    After `fit`, with one entry a plane: `objective_`, `dual_bound_`, `gap_` (relative),
    `distance_` (a bound on the distance to the minimiser), `intercept_`, and `coef_` or, with a
    kernel, `dual_coef_`. A non-convex model has `stationarity_`, and its `gap_` is its last step's.
    With more than two classes, `estimators_` holds the two-class fits.
    """

    solver: str = "auto"
    tol: float = 1e-8
    max_iter: int | None = None
    solver_options: Any = None
    class_weight: Any = None
    multiclass: str = "ovo"
    n_jobs: int | None = None
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the model's problems on X of shape (rows, features) and the labels y."""
        return self.fit_in(Workspace(), X, y, sample_weight)

    def fit_in(self, workspace: Workspace, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`fit`, reusing what earlier fits on the same data left in `workspace`."""
        one_of("multiclass", self.multiclass, multiclass.STRATEGIES)
        one_of("rule", getattr(self, "rule", "raw"), RULES)
        checked, classes, index, weights = workspace.checked(X, y, sample_weight)
        kernel = workspace.kernel(self, checked, weights)
        weights = self._with_class_weights(weights, classes, index)
        present = np.arange(len(classes))
        if weights is not None:
            present = np.flatnonzero(np.bincount(index, weights, len(classes)))
        if len(present) < 2:
            among = " among the rows of positive weight" if len(classes) > 1 else ""
            raise ValueError(
                f"y has only one class{among}; a classifier needs at least two classes"
            )
        if len(present) == 2:
            signs = 2.0 * (index if len(classes) == 2 else index == present[1]) - 1
            state = self._fit_planes(workspace, checked, signs, weights, kernel, None)
        else:
            state = self._fit_splits(workspace, checked, index, present, weights, kernel)
        self._warn_of_gaps(state)
        if not workspace.keep:  # In a search, a collapsed candidate simply scores badly.
            self._warn_of_collapse(state)
        # Only now is the earlier fit replaced, so a failed one leaves it whole.
        self._replace_state(state | {"classes_": classes[present]})
        if type(X) is not np.ndarray:
            validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = checked.shape[1]
        return self

    def plane_values(self, X: Any) -> Array:
        """f(x) of each plane; shape (rows, planes). With more classes, those of all splits."""
        return self._plane_values(self._check_rows(X))

    def decision_function(self, X: Any) -> Array:
        """Scores of shape (rows,), positive for `classes_[1]`; with more, (rows, classes)."""
        return self.decide(self.plane_values(X))

    def predict(self, X: Any) -> Array:
        """The class of each row."""
        return self.labels(self.decision_function(X))

    def decide(self, values: Array) -> Array:
        """The decision scores that belong to these plane values."""
        rule = one_of("rule", getattr(self, "rule", "raw"), RULES)
        if len(self.classes_) == 2:
            return decision(values, rule, self.plane_norms_, self.threshold_)
        parts = zip(self.estimators_, np.hsplit(values, len(self.estimators_)), strict=True)
        scores = [decision(part, rule, fit.plane_norms_, fit.threshold_) for fit, part in parts]
        return multiclass.class_scores(self.multiclass, self.splits_, np.column_stack(scores))

    def labels(self, scores: Array) -> Array:
        """The classes that belong to these decision scores."""
        chosen = (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_[chosen]

    def _with_class_weights(self, weights: Array | None, classes: Array, index: Array) -> Any:
        if self.class_weight is None:
            return weights
        index = index.astype(np.intp)
        if self.class_weight == "balanced":
            totals = np.bincount(index, weights, len(classes))
            factors = totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf)
        else:
            factors = compute_class_weight(self.class_weight, classes=classes, y=classes[index])
            if not (np.isfinite(factors) & (factors >= 0)).all():
                raise ValueError("class_weight must be finite and not negative")
        return factors[index] * (1.0 if weights is None else weights)

    def _fit_planes(
        self,
        workspace: Workspace,
        X: Matrix,
        signs: Array,
        weights: Array | None,
        kernel: Kernel,
        split: bytes | None,
    ) -> dict[str, Any]:
        kept = workspace.kept(self, split, lambda: self.sample(X, signs, weights, kernel))
        sample = self.with_pilot(kept.sample)
        results = solve_sample(
            self,
            sample,
            self.solver,
            self.solver_options,
            kept.planes if self.solver == "auto" else (),
            tol=self.tol,
            max_iter=self.max_iter,
            seed=self._seed(),
        )
        kept.planes = [result.solution for result in results]
        return describe_planes(results, sample, X.shape[0])

    def _fit_splits(
        self,
        workspace: Workspace,
        X: Matrix,
        index: Array,
        present: Array,
        weights: Array | None,
        kernel: Kernel,
    ) -> dict[str, Any]:
        weights = np.ones(len(index)) if weights is None else weights
        # Rows of a class without weight get some class's position; their weight stays 0.
        position = np.searchsorted(present, index).clip(max=len(present) - 1)
        splits = multiclass.splits(self.multiclass, X, position, weights, kernel)

        def fit_split(split: Array) -> Classifier:
            sides = split[position]
            signs, kept = np.where(sides > 0, 1.0, -1.0), weights * (sides != 0)
            state = self._fit_planes(workspace, X, signs, kept, kernel, split.tobytes())
            part = copy.copy(self)
            part._replace_state(
                state | {"classes_": np.array([-1, 1]), "n_features_in_": X.shape[1]}
            )
            return part

        if self.n_jobs in (None, 1):
            parts = [fit_split(split) for split in splits]
        else:
            parts = Parallel(self.n_jobs, require="sharedmem")(map(delayed(fit_split), splits))
        return multiclass.joined_state(parts, X, kernel) | {"splits_": splits}

    def _solve_pilot(self, pilot: Model, sample: Sample) -> list[Solution]:
        return [result.solution for result in solve_sample(pilot, sample, tol=1e-11)]

    def _seed(self) -> int:
        """The solvers' sampling is seeded even without `random_state`: fits repeat exactly."""
        if self.random_state is None:
            return 0
        from sklearn.utils import check_random_state

        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _replace_state(self, state: dict[str, Any]) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.update(state)

    def _warn_of_gaps(self, state: dict[str, Any]) -> None:
        for measure, name in (("relative gap", "gap_"), ("stationarity residual", "stationarity_")):
            if name in state and not (worst := state[name].max()) <= self.tol:
                warnings.warn(
                    f"{self.name} with solver={self.solver!r} stopped at a {measure} of "
                    f"{worst:.3g}, above tol={self.tol:g}. Scaling the features, less extreme "
                    "constants or a higher max_iter may help.",
                    ConvergenceWarning,
                    stacklevel=4,
                )
                break

    def _warn_of_collapse(self, state: dict[str, Any]) -> None:
        # A flat plane that missed the gap is the solver's failure, and has had its warning.
        collapsed = (state["plane_norms_"] == 0) & (state["gap_"] <= self.tol)
        if flat := np.flatnonzero(collapsed).tolist():
            left = "the other planes" if state["plane_norms_"].any() else "one class"
            warnings.warn(
                f"{self.name} collapsed to w = 0 in plane(s) {flat}: that is the solution for "
                f"these parameters, and predictions come from what is left ({left}). Try "
                'class_weight="balanced" or other constants.',
                CollapsedPlaneWarning,
                stacklevel=4,
            )

    def _check_rows(self, X: Any) -> Matrix:
        if not hasattr(self, "classes_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        if type(X) is not np.ndarray or hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        X = check_features(X)
        if X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return X

    def _plane_values(self, X: Matrix) -> Array:
        if hasattr(self, "coef_"):
            return X @ self.coef_.T + self.intercept_
        if self.kernel == "precomputed":
            return X @ self.dual_coef_.T + self.intercept_
        kernel = Kernel(self.kernel, self.gamma_, self.degree, self.coef0)
        coefficients = np.ascontiguousarray(self.dual_coef_[:, self.support_].T)
        matrix = kernel.between(X, self.support_vectors_)
        return matrix.times(slice(None), coefficients) + self.intercept_

    if TYPE_CHECKING:  # Fitted attributes are set by name, and differ by kernel and class count.

        def __getattr__(self, name: str) -> Any: ...

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags
