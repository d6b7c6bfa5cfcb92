"""Solving a model or a problem by a named solver."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any, NamedTuple

from marginlab.formulations import losses
from marginlab.formulations.arrays import Array
from marginlab.formulations.models import Model
from marginlab.formulations.problem import Problem, Solution
from marginlab.formulations.ranges import one_of, positive, whole
from marginlab.formulations.sample import Sample
from marginlab.solvers import papers
from marginlab.solvers.auto import auto
from marginlab.solvers.contract import (
    Result,
    Settings,
    Solver,
    best_certified,
    on_independent_columns,
)
from marginlab.solvers.dual import smo
from marginlab.solvers.interior_point import interior_point
from marginlab.solvers.majorise import majorise_minimise
from marginlab.solvers.reference import reference
from marginlab.solvers.threads import suited_threads

Options = Mapping[str, Any] | str | None


class Method(NamedTuple):
    """A solver, and what it needs of a convex problem, as a test and in words."""

    run: Solver
    accepts: Callable[[Problem], bool] = lambda problem: True
    needs: str = ""


_PIECEWISE = (lambda p: p.piecewise), "a piecewise linear-quadratic loss"
_SMOOTH = (lambda p: p.smoothness >= 1), "a differentiable loss"
_FPIN = (
    (lambda p: papers.squared_pinball_ratio(p) is not None),
    "the squared pinball loss and penalised intercept of fpin-svm, l2-fsvm or ls-fsvm",
)
SOLVERS = {
    "auto": Method(on_independent_columns(auto)),
    "interior-point": Method(on_independent_columns(interior_point), *_PIECEWISE),
    "newton": Method(
        papers.newton_armijo, lambda p: p.smoothness == 2, "a twice differentiable loss"
    ),
    "bfgs": Method(papers.bfgs, *_SMOOTH),
    "functional-iteration": Method(papers.functional_iteration, *_FPIN),
    "generalized-newton": Method(papers.newton_armijo, *_SMOOTH),
    "smoothed-newton": Method(papers.smoothed_newton, *_FPIN),
    "smo": Method(smo, lambda p: p.piecewise and p.ridge > 0, _PIECEWISE[1] + " and ridge > 0"),
    "cvxpy": Method(partial(reference, dual=False)),
    "cvxpy-dual": Method(partial(reference, dual=True)),
}
# The fuzzy-pinball paper's names for its three solvers.
ALIASES = {
    "ffpin": "functional-iteration",
    "nfpin1": "generalized-newton",
    "nfpin2": "smoothed-newton",
    "newton-armijo": "newton",
}


def solve(
    model: Model,
    X: Any,
    y: Any,
    solver: str = "auto",
    *,
    sample_weight: Any = None,
    **settings: Any,
) -> list[Result]:
    """One certified result a plane. `settings` are `tol`, `max_iter` and `options`.

    `options` go to the solver; "printed" asks for a paper's published settings.
    """
    return solve_sample(model, model.prepare(X, y, sample_weight), solver, **settings)


def solve_sample(
    model: Model,
    sample: Sample,
    solver: str = "auto",
    options: Options = None,
    starts: Sequence[Solution] = (),
    **settings: Any,
) -> list[Result]:
    """As `solve`, on prepared data. `starts` are the planes of a similar model on the same rows."""
    results = []
    for plane, problem in enumerate(model.problems_on(sample)):
        origin = {"model": model, "sample": sample, "plane": plane}
        start = starts[plane] if starts and problem.convex else None
        results.append(solve_problem(problem, solver, options, origin, start=start, **settings))
    return results


def solve_problem(
    problem: Problem,
    solver: str = "auto",
    options: Options = None,
    origin: Mapping[str, Any] | None = None,
    **given: Any,
) -> Result:
    """Solve and certify one problem. The CVXPY solvers need its `origin`: model, sample, plane.

    A non-convex problem is majorised, and the named solver takes its steps.
    """
    settings = Settings(**given)
    positive("tol", settings.tol)
    if settings.max_iter is not None:
        settings = replace(settings, max_iter=whole("max_iter", settings.max_iter))
    name = one_of("solver", ALIASES.get(str(solver), solver), SOLVERS)
    method, chosen = SOLVERS[name], _options(name, options)
    is_reference = name.startswith("cvxpy")
    if is_reference:
        if origin is None:
            raise ValueError(
                f"solver={name!r} solves a model's own programs: use solve(model, ...)"
            )
        chosen |= origin

    def run(convex: Problem, settings: Settings, **more: Any) -> Result:
        if not method.accepts(convex):
            able = ", ".join(other for other in SOLVERS if SOLVERS[other].accepts(convex))
            raise ValueError(
                f"solver={name!r} needs {method.needs}, and this model has "
                f"{convex.blocks[-1].loss}. Solvers that take it: {able}"
            )
        with suited_threads(convex):
            return best_certified(convex, method.run(convex, settings, **chosen, **more), settings)

    if problem.convex:
        return run(problem, settings)

    def solve_step(step: Problem, current: Solution, f: Array) -> Result:
        start = Solution(current.w, current.b, step.slopes(f) if step.smoothness else None)
        inner = Settings(settings.tol / 2, None, start, settings.seed)
        return run(step, inner, **({"visited": [f]} if is_reference else {}))

    start = problem.start or solve_problem(problem.with_loss(losses.hinge)).solution
    return majorise_minimise(problem, start, solve_step, settings)


def _options(name: str, options: Options) -> dict[str, Any]:
    if options is None:
        return {}
    if options == "printed":
        if name not in papers.PRINTED:
            raise ValueError(f"only {', '.join(papers.PRINTED)} have printed settings, not {name}")
        return dict(papers.PRINTED[name])
    if not isinstance(options, Mapping):
        raise ValueError(f"solver_options must be a dict or 'printed', got {options!r}")
    known = list(signature(SOLVERS[name].run).parameters)[2:]
    if not name.startswith("cvxpy") and (unknown := sorted(set(options) - set(known))):
        listed = ", ".join(known) or "none"
        raise ValueError(f"solver={name!r} has no option {unknown[0]!r}; its options: {listed}")
    return dict(options)
