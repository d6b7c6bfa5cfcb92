"""Mehrotra's predictor-corrector method for piecewise linear-quadratic losses.

For each term, with the residual r = f - target - soft a, the optimality conditions are

    r = above - below,    (hi - a) above = 0,    (a - lo) below = 0,    all four factors >= 0.

The method follows the path on which the two products equal a shrinking mu. With the slacks
eliminated, a step is one linear solve of the size of the smaller space.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from marginlab.formulations.arrays import Array
from marginlab.formulations.problem import SCALE_FLOOR, Iterate, Problem
from marginlab.solvers.contract import Candidates, Settings, carefully
from marginlab.solvers.systems import System, system_for
from marginlab.solvers.terms import Terms, block_multipliers, places

# The share of the way to the boundary that a step may go.
STEP_BACK = 0.995


def interior_point(problem: Problem, settings: Settings) -> Candidates:
    """Follow the central path; where rounding stalls it, follow it again with QR factors."""
    yield from follow_path(system_for(problem), settings)
    if not settings.max_iter:
        yield from carefully(follow_path, problem, settings)


def follow_path(system: System, settings: Settings) -> Candidates:
    problem = system.problem
    trace: list[Iterate] = []
    floor = SCALE_FLOOR * abs(problem.objective_at_zero)
    proposed = 0
    for x, a, products, step in _iterates(system, settings.max_iter or 100):
        solution = system.solution(x, block_multipliers(system.blocks, a))
        objective = problem.objective(solution.w, solution.b)
        trace.append(Iterate(objective, products, step))
        solution = replace(solution, iterations=len(trace), trace=trace[:])
        scale = max(abs(objective), floor)
        if products <= settings.tol * scale / 100:
            yield solution
            proposed += 1
            if proposed == 6 or products < 1e-20 * scale:
                return
    yield solution


def _iterates(system: System, limit: int) -> Iterator[tuple[Array, Array, float, float]]:
    """The point, the terms' multipliers, the sum of the products and the step length."""
    terms, place = Terms.of(system.blocks), places(system)
    movable = terms.lo < terms.hi
    bounds = np.array([terms.hi, terms.lo])
    # Row 0 of these arrays belongs to the upper bounds, row 1 to the lower ones.
    bounded, side = np.isfinite(bounds) & movable, np.array([[-1.0], [1.0]])
    with np.errstate(divide="ignore", invalid="ignore"):
        inset = np.minimum((terms.hi - terms.lo) / 4, 1 / terms.soft)
    a = np.clip(0, terms.lo + inset, terms.hi - inset)
    room = np.where(bounded, side * (a - bounds), 1.0)
    slack = 1.0 * bounded
    x = np.zeros(system.size)

    def per_row(values: Array) -> Array:
        return np.bincount(place, values, len(system.rows)).astype(float, copy=False)

    for _ in range(limit):
        residual = system.values(x)[place] - terms.target - terms.soft * a
        stiffness = movable / (terms.soft + (slack / room).sum(axis=0) + ~movable)
        solve = system.factor(per_row(stiffness))

        def direction(products: Array | float) -> tuple[Array, Array, Array, Array]:
            """The Newton step towards room * slack = products."""
            aim = residual + (side * products / room).sum(axis=0)  # noqa: B023
            dx = -solve(system.gradient(x, per_row(a + stiffness * aim)))  # noqa: B023
            da = stiffness * (aim + system.change(dx)[place])  # noqa: B023
            d_room = side * da * bounded
            return dx, da, d_room, (products - slack * d_room) / room - slack  # noqa: B023

        dx, da, d_room, d_slack = direction(0.0)
        step = 1.0
        if bounded.any():
            step = min(_longest(room, d_room), _longest(slack, d_slack))
            now = np.vdot(room, slack)
            shrink = (np.vdot(room + step * d_room, slack + step * d_slack) / now) ** 3
            mu = shrink * now / bounded.sum()
            dx, da, d_room, d_slack = direction(mu * bounded - d_room * d_slack)
            step = STEP_BACK * min(_longest(room, d_room), _longest(slack, d_slack))
        x, a, room, slack = (
            x + step * dx,
            a + step * da,
            room + step * d_room,
            slack + step * d_slack,
        )
        yield x, a, float(np.vdot(room, slack)), step
        if not np.isfinite(x).all():
            return


def _longest(values: Array, change: Array) -> float:
    """The longest step, up to 1, that keeps the values non-negative."""
    return 1 / max(float((-change / np.maximum(values, 1e-300)).max()), 1.0)
