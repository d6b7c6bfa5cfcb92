"""What a solver is: it proposes candidates, and a certificate computed outside it judges them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

import numpy as np

from marginlab.formulations.arrays import Array
from marginlab.formulations.certificate import Certificate, certify
from marginlab.formulations.memory import fits_in_memory
from marginlab.formulations.problem import Problem, Solution
from marginlab.formulations.spaces import FeatureSpace
from marginlab.solvers.intercept import settle_plane
from marginlab.solvers.systems import FeatureSystem


@dataclass(frozen=True)
class Settings:
    """`tol` is the relative gap to reach, and `start` the solution of a similar problem."""

    tol: float = 1e-8
    max_iter: int | None = None
    start: Solution | None = None
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Result:
    """A solver's answer with its certificate, and `values`, f on the training rows.

    For a non-convex problem the certificate is that of the last convex step, and `stationarity`
    bounds the relative decrease that this step still promised; it is 0 at a stationary point.
    """

    problem: Problem
    solution: Solution
    certificate: Certificate
    values: Array
    objective: float
    stationarity: float | None = None


Candidates = Iterator[Solution]
Solver = Callable[..., Candidates]


def best_certified(problem: Problem, candidates: Iterable[Solution], settings: Settings) -> Result:
    """The first candidate whose relative gap is at most `tol`; failing that, the lowest one.

    A candidate that has used up `max_iter` is the last to be tried.
    """
    kept: list[Result] = []
    for candidate in candidates:
        result = judge(problem, candidate)
        if result.certificate.relative_gap <= settings.tol:
            return result
        kept = [
            min([*kept, result], key=lambda r: np.nan_to_num(r.objective, nan=np.inf)),
            min([*kept, result], key=lambda r: r.certificate.gap),
        ]
        if candidate.iterations >= (settings.max_iter or np.inf):
            break
    lowest, tightest = kept
    # Any multipliers bound any plane, so the best of each may come from different candidates.
    bound = tightest.solution
    mixed = replace(lowest.solution, multipliers=bound.multipliers, anchors=bound.anchors)
    return min(lowest, judge(problem, mixed), key=lambda r: r.certificate.gap)


def judge(problem: Problem, solution: Solution) -> Result:
    """Certify one candidate. Blocks that it gives no multipliers for take the loss's slopes."""
    solution, f = settle_plane(problem, solution, problem.values(solution.w, solution.b))
    given: list[Any] = solution.multipliers or [None] * len(problem.blocks)
    solution.multipliers = [
        block.slopes(f) if a is None else a for block, a in zip(problem.blocks, given, strict=True)
    ]
    certificate = certify(problem, solution, f)
    return Result(problem, solution, certificate, f, certificate.primal)


def on_features(solver: Solver) -> Solver:
    """Lets a solver of linear problems take kernel ones, through a factor of the Gram matrix."""

    @wraps(solver)
    def lifted(problem: Problem, settings: Settings, **options: Any) -> Candidates:
        if isinstance(problem.space, FeatureSpace):
            return solver(problem, settings, **options)
        return through_factor(solver, problem, settings, **options)

    return lifted


def through_factor(
    solver: Solver, problem: Problem, settings: Settings, **options: Any
) -> Candidates:
    """The solver's candidates for the problem on the factor of its Gram matrix, mapped back."""
    for candidate in solver(problem.on_features(), replace(settings, start=None), **options):
        yield replace(candidate, w=problem.space.from_factor(candidate.w))


def on_independent_columns(solver: Solver) -> Solver:
    """Without a ridge, hands a solver orthonormal features that reach the same f.

    Nothing resists a step along collinear columns, so rounding alone would send w to infinity.
    """

    @wraps(solver)
    def reduced(problem: Problem, settings: Settings) -> Candidates:
        space = problem.space
        if problem.ridge or not isinstance(space, FeatureSpace):
            yield from solver(problem, settings)
            return
        basis, mean, to_w = space.orthonormal
        inner = replace(problem, space=basis)
        for found in solver(inner, replace(settings, start=None)):
            w = to_w @ found.w
            yield replace(found, w=w, b=found.b - float(mean @ w))

    return reduced


def carefully(method: Solver, problem: Problem, settings: Settings) -> Candidates:
    """The candidates of `method(system, settings)` with QR factors, if they fit in memory."""

    def run(linear: Problem, settings: Settings) -> Candidates:
        return method(FeatureSystem(linear, careful=True), settings)

    space = problem.space
    # The Gram matrix squares the condition number, so features are kept while they are affordable.
    direct = isinstance(space, FeatureSpace) and (
        space.size <= max(space.m, 1000) or not problem.ridge
    )
    width = space.size if direct else space.m
    if fits_in_memory(6 * (space.m + width) * width):
        yield from run(problem, settings) if direct else through_factor(run, problem, settings)


def zero_solution(problem: Problem) -> Solution:
    return Solution(np.zeros(problem.space.size), 0.0)
