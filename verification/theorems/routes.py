"""Three independent routes to each model's optimum: CVXPY's primal, its dual, and an iteration.

Each is taken for both planes, linear and RBF. A non-convex model is checked on its first step.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from marginlab.formulations.certificate import certify
from marginlab.formulations.models import MODELS, Model
from marginlab.formulations.problem import Problem
from marginlab.solvers import Result, solve_problem
from marginlab.verification.bench import KERNELS, Bench, model
from marginlab.verification.checks import Check
from marginlab.verification.outcome import Outcome, at_most, worst

# Routes agree if their objectives differ by at most this, relative to the optimum.
AGREEMENT = 1e-7
# Solves one plane by the named solver.
Solve = Callable[..., Result]
Route = Callable[[Solve], Outcome]
# Beside "auto", each model is solved by the algorithms that belong to it.
ALGORITHMS = {
    "newton": "ssvm pin-sgtwsvm pin-sgtbsvm pin-psgtwsvm pin-psgtbsvm",
    "bfgs": "sgp-svm sp-tbsvm sgp-tbsvm",
    "interior-point": "twsvm tbsvm pin-gtwsvm pin-gtbsvm gp-svm gp-tbsvm svm pin-svm fsvm "
    "owawa-fsvm lstsvm npsvm pin-npsvm",
    "functional-iteration": "fpin-svm ls-fsvm",
    "generalized-newton": "fpin-svm l2-fsvm ls-fsvm",
    "smoothed-newton": "fpin-svm l2-fsvm ls-fsvm",
    "smo": "npsvm pin-npsvm",
}


def strong_duality(solve: Solve) -> Outcome:
    """The optimal values that CVXPY reports for the primal and for the dual are equal."""
    primal, dual = solve("cvxpy"), solve("cvxpy-dual")
    return _same_value(dual.solution.reported, primal, dual.certificate.gap)


def kkt(solve: Solve) -> Outcome:
    """The dual's multipliers are feasible, and optimal for its own plane and for the primal's.

    The gap of such a pair is the sum of the stationarity and complementarity residuals.
    """
    primal, dual = solve("cvxpy"), solve("cvxpy-dual")
    problem, multipliers = dual.problem, dual.solution.multipliers or []
    crossed = certify(problem, replace(primal.solution, multipliers=multipliers))
    shared = at_most(crossed.relative_gap, AGREEMENT, primal.certificate.relative_gap)
    residuals = {"plane recovered from the dual": dual.certificate.relative_gap}
    for block, a in zip(problem.blocks, multipliers, strict=True):
        inside = block.weight * np.clip(a / block.weight, *block.loss.form.slopes)
        residuals[f"range of {block.loss.name}"] = np.abs(a - inside).max() / block.weight.max()
    if not problem.ridge_b:
        total = sum(block.weight.sum() for block in problem.blocks)
        residuals["balance"] = abs(problem.forces(multipliers).sum()) / total
    return worst(
        [
            shared.noting("primal plane"),
            *(at_most(x, AGREEMENT).noting(name) for name, x in residuals.items()),
        ]
    )


def reaches_optimum(solver: str, solve: Solve) -> Outcome:
    """At its default settings, the solver's objective is the optimum of the paper's primal."""
    return _same_value(solve(solver).objective, solve("cvxpy"))


def second_opinion(solve: Solve) -> Outcome:
    """OSQP, a first-order method, finds the same optimum of the dual as Clarabel of the primal."""
    other = solve("cvxpy-dual", backend="OSQP")
    return _same_value(other.solution.reported, solve("cvxpy"), other.certificate.gap)


def same_optimum(bench: Bench, first: Model, second: Model) -> Outcome:
    """Two models that should be one: the first by iteration, and the second by its own primal."""
    problems = enumerate(second.problems_on(bench.sample(second)))
    primals = [reference(bench, second, plane, problem, "cvxpy") for plane, problem in problems]
    planes = zip(bench.solve(first), primals, strict=True)
    return worst(_same_value(a.objective, b, a.certificate.gap) for a, b in planes)


def _same_value(value: Any, primal: Result, error: float = 0.0) -> Outcome:
    optimum, scale = primal.solution.reported or 0.0, primal.problem.scale(primal.objective)
    error = (error + primal.certificate.gap) / scale
    outcome = at_most(abs(value - optimum) / scale, AGREEMENT, error)
    return outcome.noting(f"{value:.10g} against the primal's {optimum:.10g}")


def on_every_plane(route: Route, fits: list[Model], bench: Bench) -> Outcome:
    return worst(
        route(partial(_solve, bench, fit, plane)).noting(f"{fit.kernel}, plane {plane}")
        for fit in fits
        for plane in range(fit.planes)
    )


def _solve(bench: Bench, fit: Model, plane: int, solver: str, **options: Any) -> Result:
    def compute() -> Result:
        problem = _first_step(fit.problem(bench.sample(fit), plane))
        if solver.startswith("cvxpy"):
            return reference(bench, fit, plane, problem, solver, **options)
        return solve_problem(problem, solver)

    return bench.remember((repr(fit), plane, solver, repr(options)), compute)


def reference(
    bench: Bench, fit: Model, plane: int, problem: Problem, solver: str, **options: Any
) -> Result:
    """CVXPY's answer, sought until both its plane and the value that it reports are accurate."""
    origin = {"model": fit, "sample": bench.sample(fit), "plane": plane}
    return solve_problem(problem, solver, options, origin, tol=AGREEMENT / 100)


def _first_step(problem: Problem) -> Problem:
    start = problem.start
    return problem if start is None else problem.majorised(problem.values(start.w, start.b))


def _kernels(key: str) -> tuple[str, ...]:
    """OSQP and SMO are first-order methods, and can crawl on a linear model's singular dual."""
    return ("rbf",) if key in ("osqp", "solver/smo") else KERNELS


def checks() -> list[Check]:
    """One check for each route and each model that it applies to."""
    everyone = " ".join(MODELS)
    routes: list[tuple[str, str, Route, str]] = [
        ("duality", "strong duality: primal = dual", strong_duality, everyone),
        ("kkt", "KKT conditions", kkt, everyone),
        ("osqp", "OSQP = Clarabel", second_opinion, "tbsvm gp-tbsvm fpin-svm lstsvm pin-npsvm"),
    ]
    for solver, names in ({"auto": everyone} | ALGORITHMS).items():
        route = partial(reaches_optimum, solver)
        routes.append((f"solver/{solver}", f"solver {solver} = CVXPY", route, names))
    return [
        Check(
            f"{MODELS[name].paper}/{key}/{name}",
            MODELS[name].paper,
            "route",
            MODELS[name].equation,
            claim,
            (name,),
            partial(on_every_plane, route, [model(name, kernel=k) for k in _kernels(key)]),
        )
        for key, claim, route, names in routes
        for name in names.split()
    ]
