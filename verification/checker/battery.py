"""Running a solver on the battery: all at once, or as one pytest case each."""

import inspect
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from marginlab.formulations.ranges import positive
from marginlab.verification.checker.cases import Case, battery, parameter_space
from marginlab.verification.checker.outcomes import Outcome, SolverReport
from marginlab.verification.checker.shrink import script, shrink
from marginlab.verification.checker.task import convex_model
from marginlab.verification.checker.worker import Worker

Fit = Callable[..., Any]
# Shrinking ends after this much of the checker's own time, or of the solver's.
SHRINK_SECONDS, SHRINK_SOLVER_SECONDS = 3.0, 20.0


def check_solver(
    fit: Fit,
    model: Any,
    tol: float = 1e-6,
    *,
    params: Mapping[str, Any] | None = None,
    seed: int = 0,
    timeout: float = 60.0,
    shrink: bool = True,
) -> SolverReport:
    """Run `fit(X, y, **params) -> (coef, intercept)` on a seeded battery, in a worker process.

    y is +1 and -1, and every parameter of the objective comes as a plain number. A solver of a
    fuzzy model that has an argument `s` gets the memberships too. `model` is a name, a model or
    an estimator. `params` fixes a parameter to one value or narrows it to a list; values set on
    the model, and parameters that `fit` does not take, stay fixed. A call that takes longer than
    `timeout` seconds is a hang.
    """
    trial = _Trial(fit, model, tol, params, seed, timeout)
    try:
        return trial.report([trial.run(case) for case in trial.cases], shrink)
    finally:
        trial.worker.close()


def parametrize_with_cases(
    fit: Fit,
    model: Any,
    tol: float = 1e-6,
    *,
    params: Mapping[str, Any] | None = None,
    seed: int = 0,
    timeout: float = 60.0,
) -> Any:
    """A pytest decorator that makes one test of each case of `check_solver`.

    @parametrize_with_cases(fit, "tbsvm")
    def test_solver(check):
        check()
    """
    import pytest

    trial = _Trial(fit, model, tol, params, seed, timeout)
    failed: list[Case] = []

    def check(case: Case) -> None:
        try:
            outcome = trial.run(case)
            if outcome.status != "passed":
                failed.append(case)
                # One small example is enough, and each costs seconds.
                pytest.fail(str(trial.report([outcome], len(failed) == 1)), pytrace=False)
        finally:
            if case is trial.cases[-1]:
                trial.worker.close()

    checks = [pytest.param(partial(check, c), id=f"{c.model.name}-{c.name}") for c in trial.cases]
    return pytest.mark.parametrize("check", checks)


class _Trial:
    """One solver, its cases and its worker."""

    def __init__(
        self,
        fit: Fit,
        model: Any,
        tol: float,
        params: Mapping[str, Any] | None,
        seed: int,
        timeout: float,
    ) -> None:
        if not callable(fit):
            raise ValueError(f"the solver must be a function fit(X, y, **params), got {fit!r:.80}")
        self.tol, self.timeout = positive("tol", tol), min(positive("timeout", timeout), 1e6)
        self.worker, model = Worker(fit), convex_model(model)
        self.named, self.takes_all, signature = _keywords(fit)
        space = parameter_space(model, params or {}, None if self.takes_all else self.named)
        self.cases = battery(model, space, seed)
        if callable(getattr(model, "membership", None)) and "s" not in self.named:
            raise ValueError("with a membership function, the solver needs an argument s")
        first = self.cases[0]
        given = self.arguments(first)
        try:
            signature.bind(first.X, first.y, **given)
        except TypeError as error:
            offered = ", ".join([*first.params, *([] if first.s is None else ["s"])])
            raise ValueError(
                f"the solver cannot be called as fit(X, y, **params): {error}. "
                f"The parameters of {model.name}: {offered}"
            ) from None
        held = [
            f"{name} follows the first plane's" if values[0] is None else f"{name}={values[0]}"
            for name, values in space.items()
            if len(values) == 1 and not isinstance(values[0], str)
        ]
        self.notes = (f"Not varied: {', '.join(held)}.",) if held else ()

    def arguments(self, case: Case) -> dict[str, Any]:
        given = {k: v for k, v in case.params.items() if self.takes_all or k in self.named}
        return given | ({"s": case.s} if "s" in self.named and case.s is not None else {})

    def run(self, case: Case) -> Outcome:
        status, value = self.worker.call(case.X, case.y, self.arguments(case), self.timeout)
        if status == "answer":
            return Outcome.of_answer(case, value[0], value[1], self.tol)
        if status == "hang":
            # The solver has failed by now, so its other hangs need not be waited out in full.
            self.timeout = min(self.timeout, max(1.0, 10 * self.worker.slowest))
        return Outcome(case, status, value)

    def report(self, outcomes: list[Outcome], small: bool) -> SolverReport:
        report = SolverReport(outcomes, self.tol, notes=self.notes)
        if report.failures:
            # A failure on ordinary data says more than one on an odd case that happens to be small.
            first = smallest = report.failures[0]
            notes: tuple[str, ...] = self.notes
            if small:
                smallest = shrink(first, self.run, self._budget())
                self.worker.close()
                if self.run(smallest.case).verdict != "failed":
                    notes += (
                        "The smallest failure did not recur in a fresh process: the solver is "
                        "random, or keeps state between calls.",
                    )
            source = script(smallest, self.worker.fit, self.arguments(smallest.case), self.tol)
            report = replace(report, smallest=smallest, script=source, notes=notes)
        return replace(report, solver_seconds=self.worker.seconds)

    def _budget(self) -> Callable[[], bool]:
        start, spent = time.monotonic(), self.worker.seconds

        def is_spent() -> bool:
            solving = self.worker.seconds - spent
            own = time.monotonic() - start - solving
            return own > SHRINK_SECONDS or solving > SHRINK_SOLVER_SECONDS

        return is_spent


def _keywords(fit: Fit) -> tuple[list[str], bool, inspect.Signature]:
    """The names that `fit` takes after X and y, whether it takes any other, and its signature."""
    try:
        signature = inspect.signature(fit)
    except ValueError:  # Compiled functions may have none.
        signature = inspect.signature(lambda X, y, **params: None)
    listed = list(signature.parameters.values())
    named = [p.name for p in listed[2:] if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    return named, any(p.kind is p.VAR_KEYWORD for p in listed), signature
