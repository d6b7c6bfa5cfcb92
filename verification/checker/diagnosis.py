"""Naming the neighbouring convention under which a wrong answer is right."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.optimize import brentq

from marginlab.formulations import losses
from marginlab.formulations.arrays import Array
from marginlab.formulations.losses import Loss
from marginlab.formulations.problem import Problem, Solution
from marginlab.solvers.intercept import best_intercept
from marginlab.verification.checker.fitted import NO_INTERCEPT
from marginlab.verification.checker.task import Task, followers, reference_result

Change = Callable[[Problem], Problem]
HIDDEN_RIDGE = "a hidden ridge is added"


def diagnose(
    task: Task, answer: list[Solution], best: list[Solution], excess: dict[int, float], tol: float
) -> list[str]:
    """The simplest conventions that explain all failed planes; `excess` holds those by number.

    To be explained, a plane must be a hundred times nearer the optimum than it was, and within
    `tol` or, failing that, 1e-4: a solver of the wrong problem may well be a loose one too.
    """
    for limit in dict.fromkeys((tol, max(tol, 1e-4))):
        allowed = {k: min(value / 100, limit) for k, value in excess.items()}
        if found := _explanations(task, answer, best, allowed):
            return found
    return []


def _explanations(
    task: Task, answer: list[Solution], best: list[Solution], allowed: dict[int, float]
) -> list[str]:
    def explains(change: Change) -> bool:
        return all(
            _is_optimal(change(task.problems[k]), answer[k], best[k], allowed[k]) for k in allowed
        )

    def is_right(planes: list[Solution]) -> bool:
        return all(_is_optimal(task.problems[k], planes[k], best[k], allowed[k]) for k in allowed)

    if found := [name for name, planes in _rewritten(answer) if is_right(planes)]:
        return found
    intercept, flip = _other_intercept(task.problems[0])
    others = dict(_neighbours(task))
    singles = {intercept: flip} | others
    if not any(plane.b for plane in answer):
        singles["there is no intercept"] = partial(replace, ridge_b=NO_INTERCEPT)
    if found := [name for name, change in singles.items() if explains(change)]:
        return found
    if is_right([_with_best_intercept(*pair) for pair in zip(task.problems, answer, strict=True)]):
        return ["its intercept is corrected: w is right and b is not"]
    for name, change in others.items():
        if explains(lambda problem: flip(change(problem))):  # noqa: B023
            return [f"{intercept} and {name}"]
    ridges = [_hidden_ridge(task.problems[k], answer[k], best[k], allowed[k]) for k in allowed]
    if all(ridges):
        sizes = " and ".join(dict.fromkeys(f"{ridge:.2g}" for ridge in ridges))
        also = ", which is the same as a smaller C" if len(answer) == 1 else ""
        return [f"{HIDDEN_RIDGE}, of about {sizes}{also}"]
    return []


def _is_optimal(problem: Problem, plane: Solution, rival: Solution, tol: float) -> bool:
    # Most neighbours are ruled out by the true optimum, at the cost of no solve.
    own, rivals = (problem.objective(point.w, point.b) for point in (plane, rival))
    if not own - rivals <= tol * problem.scale(rivals):
        return False
    certificate = reference_result(problem).certificate
    return own - certificate.dual <= tol * problem.scale(certificate.primal)


def _rewritten(answer: list[Solution]) -> Iterator[tuple[str, list[Solution]]]:
    negated = [Solution(-plane.w, -plane.b) for plane in answer]
    yield "the signs of w and b are flipped", negated
    yield "the sign of b is flipped, as in f = w.x - b", [Solution(p.w, -p.b) for p in answer]
    yield "the sign of w is flipped", [Solution(-plane.w, plane.b) for plane in answer]
    if len(answer) == 2:
        yield "the planes are swapped", answer[::-1]
        yield (
            "the planes are swapped and their signs flipped, as with swapped labels",
            negated[::-1],
        )


def _with_best_intercept(problem: Problem, plane: Solution) -> Solution:
    return Solution(plane.w, best_intercept(problem, problem.space.values(plane.w)))


def _other_intercept(problem: Problem) -> tuple[str, Change]:
    if problem.ridge_b:
        return "the intercept is free, not penalised", partial(replace, ridge_b=0.0)
    return "the intercept is penalised, not free", lambda p: replace(p, ridge_b=p.ridge)


def _weighted(
    problem: Problem, factor: Array | float = 1.0, per_row: int = 0, at: int = -1
) -> Problem:
    """The problem with the weights of one block times factor * (its row count) ** per_row."""
    blocks = list(problem.blocks)
    weight = blocks[at].weight * factor * float(len(blocks[at].rows)) ** per_row
    blocks[at] = replace(blocks[at], weight=weight)
    return replace(problem, blocks=tuple(blocks))


def _with_ridge(problem: Problem, ridge: float) -> Problem:
    penalised = problem.ridge_b or not problem.ridge
    return replace(problem, ridge=ridge, ridge_b=ridge if penalised else 0.0)


def _with_loss(problem: Problem, loss: Loss, factor: float = 1.0) -> Problem:
    return _weighted(problem.with_loss(loss), factor)


def _tied(problem: Problem, task: Task, names: tuple[str, ...]) -> Problem:
    unset: dict[str, Any] = dict.fromkeys(names)
    return replace(task.model, **unset).problem(task.sample, task.problems.index(problem))


def _neighbours(task: Task) -> Iterator[tuple[str, Change]]:
    first, twin = task.problems[0], len(task.problems) == 2
    c = "c" if twin else "C"
    yield f"the loss is weighted by {c}/2, not {c}", partial(_weighted, factor=0.5)
    yield f"the loss is weighted by 2{c}, not {c}", partial(_weighted, factor=2.0)
    yield f"the loss is averaged ({c}/m), not summed ({c})", partial(_weighted, per_row=-1)
    yield f"the loss is summed ({c}), not averaged ({c}/m)", partial(_weighted, per_row=1)
    if twin:
        yield "the own-class term is doubled", partial(_weighted, factor=2.0, at=0)
        yield "the own-class term is averaged, not summed", partial(_weighted, per_row=-1, at=0)
        yield "the penalty on the plane is halved", lambda p: _with_ridge(p, p.ridge / 2)
        yield "the penalty on the plane is doubled", lambda p: _with_ridge(p, p.ridge * 2)
        leaders = followers(type(task.model))
        for names in dict.fromkeys([*zip(leaders), tuple(leaders)]):
            wrong, right = " and ".join(leaders[name] for name in names), " and ".join(names)
            yield f"plane 1 takes {wrong} for {right}", partial(_tied, task=task, names=names)
    loss = first.blocks[-1].loss
    for name, other, factor in (
        ("the hinge", losses.hinge, 1.0),
        ("the squared hinge max(u, 0)^2", losses.squared_hinge, 2.0),
        ("the squared hinge max(u, 0)^2/2", losses.squared_hinge, 1.0),
    ):
        if other != loss:
            yield f"the loss is {name}", partial(_with_loss, loss=other, factor=factor)
    if 0 < (tau := loss.parameters.get("tau", 0)) < 1 and loss.built_in:
        yield "tau^2 stands for tau", partial(_with_loss, loss=loss(tau=tau**2))
        yield "tau stands for tau^2", partial(_with_loss, loss=loss(tau=tau**0.5))
    if hasattr(task.model, "membership"):
        s = task.model.row_weights(task.sample) / task.sample.weights  # type: ignore[attr-defined]
        yield "the memberships are ignored", partial(_weighted, factor=1 / s)
        yield "the memberships are squared", partial(_weighted, factor=s)


def _hidden_ridge(problem: Problem, plane: Solution, best: Solution, tol: float) -> float:
    """The added ridge whose optimum has the plane's norm, if the plane is that optimum; else 0."""
    unit = _with_ridge(problem, 1.0)

    def norm(point: Solution) -> float:
        return unit.penalty(point.w, point.b, unit.values(point.w, point.b))

    def ridged(exponent: float) -> Problem:
        return _with_ridge(problem, problem.ridge + 10**exponent)

    @cache
    def surplus(exponent: float) -> float:
        return norm(reference_result(ridged(exponent)).solution) - norm(plane)

    # With a single coefficient, every shorter plane would be explained.
    if np.count_nonzero(plane.w) < 2 or not norm(plane) < norm(best):
        return 0.0
    if not surplus(-10.0) > 0 > surplus(4.0):
        return 0.0
    exponent = brentq(surplus, -10.0, 4.0, xtol=1e-6, maxiter=40, disp=False)
    return 10**exponent if _is_optimal(ridged(exponent), plane, best, tol) else 0.0
