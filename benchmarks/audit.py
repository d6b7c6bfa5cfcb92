"""How far SVC, LinearSVC and ReHLine stop above the optimum of their own objectives.

    python benchmarks/audit.py

prints the table of docs/checking-a-solver.md. A star marks a fit that warned.
"""

import warnings
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale
from sklearn.svm import SVC, LinearSVC

import marginlab as ml
from marginlab.extras import require

TIGHT = {"tol": 1e-10, "max_iter": 1_000_000}


def data_sets() -> Iterator[tuple[str, Any, Any]]:
    for name, load, classes in (
        ("cancer", datasets.load_breast_cancer, (0, 1)),
        ("wine", datasets.load_wine, (1, 2)),
        ("digits", datasets.load_digits, (3, 8)),
    ):
        X, y = load(return_X_y=True)
        kept = (y == classes[0]) | (y == classes[1])
        X, y = X[kept], 2.0 * (y[kept] == classes[1]) - 1
        yield name, scale(X), y
        yield f"{name}, raw", X, y


def solvers() -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Each at C = 1 with its defaults, and the settings that make it tight."""
    # SVC has no limit on its iterations by default, so none is added.
    yield "SVC, linear", SVC(kernel="linear"), {"tol": TIGHT["tol"]}
    yield "SVC, RBF", SVC(), {"tol": TIGHT["tol"]}
    yield "LinearSVC", LinearSVC(random_state=0), TIGHT
    yield "LinearSVC, hinge", LinearSVC(loss="hinge", random_state=0), TIGHT
    rehline = require("rehline", "benchmarks")
    yield "ReHLine, hinge", rehline.plq_Ridge_Classifier(loss={"name": "svm"}), TIGHT


def audit(estimator: Any, X: Any, y: Any) -> str:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        estimator.fit(X, y)
    warned = any(issubclass(warning.category, ConvergenceWarning) for warning in caught)
    if isinstance(estimator, SVC | LinearSVC):
        report = ml.check_solution(estimator, X, y)
    else:
        # ReHLine sums the hinge and penalises its intercept, as LinearSVC does.
        objective = LinearSVC(loss="hinge", C=estimator.C)
        report = ml.check_solution(objective, X, y, estimator.coef_, estimator.intercept_)
    if report.verdict == "unknown":
        return "unknown"
    figure = f"{report.excess:.1e}" if report.excess >= 1e-10 else "< 1e-10"
    return figure + (r" \*" if warned else "")


def main() -> None:
    sets = list(data_sets())
    print(f"scikit-learn {version('scikit-learn')}, ReHLine {version('rehline')}\n")
    print("| solver | settings |", " | ".join(name for name, _, _ in sets), "|")
    print("|---" * (len(sets) + 2) + "|")
    for name, estimator, tight in solvers():
        for label, settings in (("default", {}), ("tight", tight)):
            cells = [audit(estimator.set_params(**settings), X, y) for _, X, y in sets]
            print(f"| {name} | {label} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
