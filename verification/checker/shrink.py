"""Making a failure small, and writing the script that repeats it."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from marginlab.formulations.losses import Loss
from marginlab.formulations.models import MODELS
from marginlab.verification.checker.cases import Case, parameter_names
from marginlab.verification.checker.outcomes import Outcome


def shrink(failure: Outcome, run: Callable[[Case], Outcome], stop: Callable[[], bool]) -> Outcome:
    """A failure of the same kind on fewer rows, features and digits, sought until `stop()`."""
    # Stay clear of the tolerance, so that the script fails on other machines too.
    least = min(failure.solution.excess / 2, 100 * failure.solution.tol) if failure.solution else 0

    def is_alike(outcome: Outcome) -> bool:
        if outcome.status != failure.status:
            return False
        if outcome.status == "exception":
            return outcome.headline.split(":")[0] == failure.headline.split(":")[0]
        return outcome.solution is None or outcome.solution.excess >= least

    smallest = failure
    while True:
        for candidate in _simpler(smallest.case):
            if stop():
                return smallest
            if is_alike(outcome := run(candidate)):
                smallest = outcome
                break
        else:
            return smallest


def _simpler(case: Case) -> Iterator[Case]:
    """The case without one of its halves, quarters, ... of rows or features; then rounded."""
    X, y = case.X, case.y
    one_of_each = [np.argmax(y), np.argmin(y)]
    if len(y) > 2:
        yield replace(case, X=X[sorted(one_of_each)], y=y[sorted(one_of_each)])
    parts = 2
    while parts < 2 * max(X.shape):
        for gone in _pieces(len(y), parts):
            if len(set(np.delete(y, gone))) == 2:
                yield replace(case, X=np.delete(X, gone, axis=0), y=np.delete(y, gone))
        for gone in _pieces(X.shape[1], parts):
            yield replace(case, X=np.delete(X, gone, axis=1))
        parts *= 2
    for digits in (0, 1, 2, 4):
        if np.array_equal(rounded := X.round(digits) + 0.0, X):
            break
        yield replace(case, X=rounded)


def _pieces(count: int, parts: int) -> list[Any]:
    return np.array_split(np.arange(count), min(parts, count)) if parts < 2 * count else []


def script(failure: Outcome, fit: Callable[..., Any], params: dict[str, Any], tol: float) -> str:
    """Python source that calls `fit` with these `params` as the case did, and asserts success."""
    case, model = failure.case, failure.case.model
    settings = {name: getattr(model, name) for name in parameter_names(model)}
    if model.kernel != "linear":
        settings |= {k: getattr(model, k) for k in ("kernel", "gamma", "degree", "coef0")}
    for name in ("loss", "membership"):
        if getattr(model, name, None) != getattr(type(model), name, None):
            settings[name] = getattr(model, name)
    own = {"fit": fit} | {
        name: value
        for name, value in settings.items()
        if callable(value) and not isinstance(value, Loss)
    }
    arguments = [f"{k}={k if k in own else _source(v)}" for k, v in settings.items()]
    known = model.name in MODELS and type(model).__module__.startswith("marginlab.")
    opening = f"ml.model({model.name!r}, " if known else "Model("
    own |= {} if known else {"Model": type(model)}
    rows = "".join(f"    {row},\n" for row in case.X.tolist())
    lines = [
        "import numpy as np",
        "import marginlab as ml",
        *(_import(thing, name) for name, thing in own.items()),
        "",
        f"X = np.array([\n{rows}])",
        f"y = np.array({case.y.tolist()})",
        f"params = dict({', '.join(f'{k}={_source(v)}' for k, v in params.items())})",
    ]
    if failure.status == "changed input":
        lines += [
            "before = repr([X.tolist(), y.tolist(), params])",
            "fit(X, y, **params)",
            'assert repr([X.tolist(), y.tolist(), params]) == before, "the input was changed"',
        ]
    else:
        lines += [
            "coef, intercept = fit(X, y, **params)",
            f"model = {opening}{', '.join(arguments)})",
            f"report = ml.check_solution(model, X, y, coef, intercept, tol={tol!r})",
            "assert report.passed, report",
        ]
    return "\n".join(lines) + "\n"


def _import(thing: Any, alias: str) -> str:
    home, name = getattr(thing, "__module__", None), getattr(thing, "__name__", "")
    if getattr(sys.modules.get(home or ""), name, None) is not thing:
        return f"# Define {alias} here: it has no name that can be imported."
    if home == "__main__":
        line = "" if name == alias else f"\n{alias} = {name}"
        return f"# Run this where {name} is defined.{line}"
    return f"from {home} import {name}" + ("" if name == alias else f" as {alias}")


def _source(value: Any) -> str:
    if isinstance(value, Loss):
        if value.built_in:
            return f"ml.losses.{value.name}(**{value.parameters})"
        return f"ml.Loss({value.formula!r}, where={value.where!r})(**{value.parameters})"
    if isinstance(value, np.ndarray):
        return f"np.array({value.tolist()})"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_source, value))})"
    return repr(value.item() if isinstance(value, np.generic) else value)
