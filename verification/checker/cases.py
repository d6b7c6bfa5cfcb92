"""The seeded battery: small data sets that each stress one thing, with parameters to match."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from marginlab.formulations.arrays import Array
from marginlab.formulations.models import Model
from marginlab.formulations.ranges import number
from marginlab.verification.checker.task import Task, followers

Data = tuple[Array, Array]
KERNEL_NUMBERS = {"rbf": ("gamma",), "poly": ("gamma", "degree", "coef0")}
# These reach the objective only through the memberships s.
OF_MEMBERSHIPS = ("delta", "beta", "exponent")


@dataclass(frozen=True, eq=False)
class Case:
    """A model with all its parameters set, X of shape (rows, features), and y of +1 and -1."""

    name: str
    model: Model
    X: Array
    y: Array

    @cached_property
    def task(self) -> Task:
        return Task.of(self.model, self.X, self.y)

    @property
    def params(self) -> dict[str, Any]:
        return objective_numbers(self.model)

    @property
    def s(self) -> Array | None:
        """The memberships of a fuzzy model."""
        if not hasattr(self.model, "membership"):
            return None
        return self.model.row_weights(self.task.sample)  # type: ignore[attr-defined]


def parameter_names(model: Model) -> list[str]:
    """The model's own numeric parameters: not the kernel's, and not an estimator's settings."""
    declared = next(kind for kind in type(model).__mro__ if "name" in vars(kind))
    others = {field.name for field in fields(Model)} | {"loss", "membership"}
    return [field.name for field in fields(declared) if field.name not in others]


def objective_numbers(model: Model) -> dict[str, Any]:
    """Every number in the objective by name. One that differs between the planes is a pair."""
    values = {name: getattr(model, name) for name in parameter_names(model)}
    for follower, leader in followers(type(model)).items():
        values[follower] = values[leader] if values[follower] is None else values[follower]
    if hasattr(model, "loss"):
        first, last = (model.margin_loss(k).parameters for k in (0, model.planes - 1))
        values = {k: v if v == last.get(k, v) else (v, last[k]) for k, v in first.items()} | values
    plain = {name: float(x) if isinstance(x, Real) else x for name, x in values.items()}
    return plain | {name: getattr(model, name) for name in KERNEL_NUMBERS.get(model.kernel, ())}


class Range(NamedTuple):
    """A parameter's corners, and between them the interval of its ordinary values."""

    lowest: float
    low: float
    high: float
    highest: float


_RANGES = {
    "tau": Range(0, 0.1, 0.9, 1),
    "tau1": Range(0.25, 0.5, 1.5, 2),
    "tau2": Range(0.05, 0.1, 0.9, 2),
    "eps": Range(1e-6, 0.005, 0.3, 1),
    "eps1": Range(0, 0.02, 0.2, 0.24),
    "eps2": Range(0, 0.02, 0.5, 1),
    "mu": Range(1e-3, 0.03, 1, 2),
    "alpha": Range(0.5, 2, 20, 1000),
    "ridge": Range(0, 0.1, 1, 10),
    "delta": Range(1e-6, 1e-3, 0.5, 1),
    "beta": Range(0, 0.2, 0.8, 1),
    "exponent": Range(0.2, 0.4, 0.8, 1),
}


def _range(model: Model, name: str) -> Range | None:
    if name in ("C", "c1", "c2", "c3", "c4"):
        default = getattr(type(model), followers(type(model)).get(name, name))
        return Range(2.0**-10, default / 4, default * 8, 2.0**10)
    if name == "eps" and hasattr(model, "own_loss"):
        return Range(0, 0.05, 0.3, 0.5)  # The width of a band here, and not of a smoothing.
    if name == "ridge" and model.kernel != "linear":
        return _RANGES[name]._replace(lowest=1e-3)
    return _RANGES.get(name)


def parameter_space(
    model: Model, params: Mapping[str, Any], taken: Collection[str] | None
) -> dict[str, Range | list[Any]]:
    """Each parameter's range or listed values. A second-plane constant of None follows the first.

    Fixed are the values set on the model, and the parameters that the solver has not `taken`.
    """
    names = [*parameter_names(model), *KERNEL_NUMBERS.get(model.kernel, ())]
    if unknown := [name for name in params if name not in names]:
        raise ValueError(
            f"{model.name} has no parameter {unknown[0]!r} to vary; it has {', '.join(names)}"
        )
    leaders = followers(type(model))
    space: dict[str, Range | list[Any]] = {}
    for name in names:
        value = getattr(model, name)
        if name in params:
            listed = list(params[name]) if np.ndim(params[name]) else [params[name]]
            if not listed:
                raise ValueError(f"{name} needs at least one value")
            space[name] = listed if listed == [None] else sorted(number(name, x) for x in listed)
        elif value is not getattr(type(model), name, None) or (
            taken is not None
            and name not in taken
            and not ("s" in taken and name in OF_MEMBERSHIPS)
        ):
            space[name] = [value]
        else:
            space[name] = (
                space[leaders[name]] if name in leaders else _range(model, name) or [value]
            )
    return space


def battery(model: Model, space: Mapping[str, Range | list[Any]], seed: int) -> list[Case]:
    """The cases of one seed."""
    if model.kernel == "precomputed" or getattr(model, "class_weight", None) is not None:
        raise ValueError(
            "the battery brings its own unweighted data: use check_solution for a precomputed "
            "kernel or for class weights"
        )
    rng = np.random.default_rng(seed)
    cases = [_case(name, model, space, {}, make(rng), rng) for name, make in _DATA.items()]
    plain = next(case for case in cases if case.name == "overlapping")
    order = rng.permutation(len(plain.y))
    cases.append(Case("rows-permuted", plain.model, plain.X[order], plain.y[order]))
    cases.append(Case("labels-swapped", plain.model, plain.X, -plain.y))
    for name, corner in _corners(model, space):
        cases.append(_case(name, model, space, corner, _blobs(rng, 19, 24, 3, 1.5), rng))
    # A heavy loss on separable data takes the most steps: it finds a budget that is too small.
    heavy = {name: space[name][-1] for name in ("C", "c1", "c2") if name in space}
    heavy |= {name: space[name][0] for name in ("tau", "tau2") if name in space}
    cases.append(_case("hard-margin", model, space, heavy, _blobs(rng, 40, 35, 6, 6.0), rng))
    # Only where features and penalty are both small does a hidden ridge of 1e-6 cost much.
    weights = ("c3", "c4") if "c2" in followers(type(model)) else ()
    weak = {name: space[name][0] for name in (*weights, "ridge") if name in space}
    X, y = _blobs(rng, 21, 17, 3, 2.0)
    cases.append(_case("tiny-features", model, space, weak, (X / 1000, y), rng))
    # Equal classes with a light loss put every multiplier on a bound, and none fixes b.
    light = {name: space[name][0] for name in ("C", "c1", "c2") if name in space}
    return [*cases, _case("all-in-margin", model, space, light, _blobs(rng, 8, 8, 3, 1.0), rng)]


def _corners(
    model: Model, space: Mapping[str, Range | list[Any]]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each parameter at either end, then all at once. Both planes go to a corner together."""
    leaders = followers(type(model))
    groups: dict[str, list[str]] = {}
    for name in (name for name in space if len(space[name]) > 1):
        leader = leaders.get(name)
        groups.setdefault(leader if leader in groups else name, []).append(name)

    def at(ends: Mapping[str, int]) -> dict[str, Any]:
        return {name: space[name][end] for group, end in ends.items() for name in groups[group]}

    for group in groups:
        yield f"{group}-lowest", at({group: 0})
        yield f"{group}-highest", at({group: -1})
    if len(groups) > 1:
        first = next(iter(groups))
        yield "all-lowest", at(dict.fromkeys(groups, 0))
        yield "all-highest", at(dict.fromkeys(groups, -1))
        yield f"{first}-highest-rest-lowest", at(dict.fromkeys(groups, 0) | {first: -1})


def _case(
    name: str,
    model: Model,
    space: Mapping[str, Range | list[Any]],
    corner: dict[str, Any],
    data: Data,
    rng: np.random.Generator,
) -> Case:
    for attempt in range(200):
        drawn = {key: _draw(values, rng) for key, values in space.items()}
        # A fixed value can rule a corner out, as a small tau1 does a large eps1.
        chosen = replace(model, **drawn | (corner if attempt < 100 else {}))
        try:
            if chosen.kernel in KERNEL_NUMBERS:
                k = chosen.kernel_for(data[0], None)
                chosen = replace(chosen, gamma=k.gamma, degree=k.degree, coef0=k.coef0)
            case = Case(name, chosen, *data)
            _ = case.task.problems  # Parameters are checked when they are used.
            return case
        except ValueError as error:
            refusal = error
    raise refusal


def _draw(values: Range | list[Any], rng: np.random.Generator) -> Any:
    if isinstance(values, Range):
        return float(f"{values.low * (values.high / values.low) ** rng.random():.2g}")
    return values[rng.integers(len(values))]


def _blobs(
    rng: np.random.Generator, positives: int, negatives: int, features: int, apart: float
) -> Data:
    """Two Gaussian clouds `apart` deviations apart and off the origin, in random order."""
    y = rng.permutation(np.repeat([1.0, -1.0], [positives, negatives]))
    X = rng.normal(size=(len(y), features)) + rng.uniform(0.3, 1, features)
    return X + np.outer(y, rng.choice([-1, 1], features)) * apart / (2 * features**0.5), y


@cache
def _bundled(name: str) -> Data:
    """A data set that comes with scikit-learn, with its last two classes."""
    from sklearn import datasets

    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    kept = y >= y.max() - 1
    return X[kept], np.where(y[kept] == y.max(), 1.0, -1.0)


def _real(rng: np.random.Generator, name: str, rows: int, standardise: bool) -> Data:
    X, y = _bundled(name)
    X = (X - X.mean(axis=0)) / X.std(axis=0) if standardise else X
    chosen = rng.choice(len(y), rows, replace=False)
    return X[chosen], y[chosen]


def _overlapping(rng: np.random.Generator) -> Data:
    X, y = _blobs(rng, 25, 25, 3, 1.5)
    order = np.argsort(-y, kind="stable")
    return X[order], y[order]


def _repeated(rng: np.random.Generator, sign: float) -> Data:
    X, y = _blobs(rng, 12, 15, 3, 2.0)
    again = rng.integers(len(y), size=10)
    return np.vstack([X, X[again]]), np.append(y, sign * y[again])


def _changed(change: Callable[[Array], Array]) -> Callable[[np.random.Generator], Data]:
    def make(rng: np.random.Generator) -> Data:
        X, y = _blobs(rng, 23, 18, 4, 2.0)
        return change(X), y

    return make


_DATA: dict[str, Callable[[np.random.Generator], Data]] = {
    "overlapping": _overlapping,
    "separable": lambda rng: _blobs(rng, 14, 17, 3, 9.0),
    "breast-cancer": lambda rng: _real(rng, "breast_cancer", 150, standardise=True),
    "wine": lambda rng: _real(rng, "wine", 80, standardise=True),
    "iris-unscaled": lambda rng: _real(rng, "iris", 70, standardise=False),
    "few-positives": lambda rng: _blobs(rng, 3, 60, 3, 3.0),
    "one-negative": lambda rng: _blobs(rng, 20, 1, 3, 3.0),
    "duplicated-rows": lambda rng: _repeated(rng, 1.0),
    "contradictory-rows": lambda rng: _repeated(rng, -1.0),
    "rank-deficient": _changed(lambda X: np.column_stack([X, X[:, 0], X[:, 1] - X[:, 2]])),
    "constant-columns": _changed(lambda X: np.column_stack([X, 0 * X[:, 0], 0 * X[:, 0] + 2])),
    "zero-row": _changed(lambda X: X - X[0]),
    "whole-numbers": _changed(np.round),
    "badly-scaled": _changed(lambda X: X * [1e-3, 0.1, 10, 1e3]),
    "off-centre": _changed(lambda X: X + 30),
    "wide": lambda rng: _blobs(rng, 7, 9, 25, 2.0),
    "one-feature": lambda rng: _blobs(rng, 11, 8, 1, 2.0),
    "two-rows": lambda rng: _blobs(rng, 1, 1, 3, 1.0),
    "many-rows": lambda rng: _blobs(rng, 170, 130, 5, 2.0),
}
