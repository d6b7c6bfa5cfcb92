"""The engines that walk the rows of a linear problem with piecewise linear-quadratic losses."""

from typing import Any

import numpy as np
from scipy import sparse

from marginlab.formulations.arrays import Array, Matrix, row_norms_squared, take_rows
from marginlab.formulations.problem import SCALE_FLOOR, Problem, Solution
from marginlab.formulations.spaces import FeatureSpace
from marginlab.solvers.contract import Candidates, Settings
from marginlab.solvers.intercept import best_intercept
from marginlab.solvers.sampling import sample_sizes, thinned
from marginlab.solvers.systems import FeatureSystem, System
from marginlab.solvers.terms import Terms, block_multipliers, starting_multipliers


def multiplier_newton(problem: Problem, settings: Settings) -> Candidates:
    """For many rows. It starts from a similar problem, from coordinate descent or from samples."""
    from marginlab.solvers.compiled import rows

    system, start = FeatureSystem(problem), settings.start
    X, terms = _compiled_view(system.X), Terms.of(system.blocks)
    constant = sum(np.sum(b.weight * b.offset**2) / 2 for b in system.squares if b.is_shifted)
    scales = float(constant), SCALE_FLOOR * abs(problem.objective_at_zero)
    z, steps = np.zeros(system.size) if start is None else start.z, 0

    def run(part: Terms, a: Array | None, width: float, band: float, rough: float = 0.0) -> Array:
        """Move z to the optimum of these terms, or only until the width is below `rough`."""
        nonlocal steps
        guess, a, paused = a is None, np.empty(len(part.row)) if a is None else a, True
        while paused:
            goals = (
                rough / 10 or settings.tol / 2,
                rough,
                float((settings.max_iter or 5000) - steps),
            )
            paused, width, band, taken = rows.multiplier_newton(
                X, tuple(part), system.M, system.q, z, a, guess, width, band, goals, scales
            )
            guess, steps = False, steps + taken
        return a

    if start is not None:
        known = None if start.multipliers is None else starting_multipliers(system, start)
        a = run(terms, known, 0.1, np.inf)
    elif (
        not system.squares
        and max(40, len(terms.row) / 120) < system.size
        and _is_soft(system, terms)
    ):
        a = terms.resting()
        z[:] = _plane_of(problem, terms, a)
        _, miss = _sweep(problem, terms, z, a, 0.03, 10 * len(a))
        a = run(terms, a, min(2 * miss + 1e-7, 0.3), 4 * miss + 0.02)
    else:
        # At z = 0 every violation is 1, so a wider first stage is least squares. A twin's own
        # class already gives that step its curvature.
        width, band = 0.3 if system.squares else 1.2, np.inf
        length = sum(len(block.rows) for block in system.blocks)
        for size in sample_sizes(length, system.size):
            error = (system.size / size) ** 0.5
            part = Terms.of(thinned(system.blocks, size / length, settings.seed))
            run(part, None, width, band, rough=error)
            width, band = error / 2, 4 * error
        a = run(terms, None, width, band)
    solution = system.solution(z, block_multipliers(system.blocks, a))
    solution.iterations = steps
    if not problem.ridge_b and not terms.free(a).any():
        solution.b = best_intercept(problem, problem.space.values(solution.w))
    yield solution


def coordinate_descent(problem: Problem, settings: Settings, sweeps: int = 3000) -> Candidates:
    """For many features, above all sparse ones. It gives up after the work of `sweeps` sweeps."""
    space, terms, start = problem.space, Terms.of(problem.blocks), settings.start
    assert isinstance(space, FeatureSpace)
    a = terms.resting()
    if start is not None and start.multipliers is not None:
        a = starting_multipliers(System(problem, fold=False), start)
    z = _plane_of(problem, terms, a)
    count, tried, threshold = len(a), 0, 0.1
    per_call = max(int(2e8 * space.m / max(space.X.size, 1)), count)
    limit = min(settings.max_iter or sweeps, sweeps) * count
    while True:
        budget = min(per_call, limit - tried, max(tried, 30 * count))
        used, _ = _sweep(problem, terms, z, a, threshold, budget)
        tried, f = tried + used, problem.values(z[:-1], z[-1])
        gap = terms.gap(f[terms.row] - terms.target, a)
        gap /= problem.scale(problem.objective(z[:-1], z[-1], f))
        spent = tried >= limit or threshold < 1e-15
        if gap <= settings.tol / 2 or spent:
            multipliers = block_multipliers(problem.blocks, a)
            yield Solution(z[:-1].copy(), z[-1], multipliers, iterations=tried // count)
            if spent:
                return
        if used < budget:
            threshold *= min(max(settings.tol / 4 / max(gap, 1e-300), 0.01), 0.3)


def _plane_of(problem: Problem, terms: Terms, a: Array) -> Array:
    """The z at which the Lagrangian of these multipliers is stationary; a free b is 0."""
    space, z = problem.space, np.zeros(problem.space.size + 1)
    if a.any():
        z[:-1] = space.combine(np.bincount(terms.row, a, space.m)) / -problem.ridge
        z[-1] = -a.sum() / problem.ridge_b if problem.ridge_b else 0.0
    return z


def _sweep(
    problem: Problem, terms: Terms, z: Array, a: Array, threshold: float, budget: int
) -> tuple[int, float]:
    from marginlab.solvers.compiled import rows

    space, ridges = problem.space, (float(problem.ridge), float(problem.ridge_b))
    assert isinstance(space, FeatureSpace)
    X, order = _compiled_view(space.X), np.arange(len(a))
    return rows.coordinate_descent(
        X, tuple(terms), space.diagonal, *ridges, z, a, order, threshold, budget
    )


def _is_soft(system: FeatureSystem, terms: Terms) -> bool:
    """Whether a multiplier, over its whole range, moves its own row's f by only a few margins.

    Coordinate descent then needs few sweeps.
    """
    lo, hi, soft = terms.lo[:64], terms.hi[:64], terms.soft[:64]
    reach = np.minimum(hi - lo, 1 / (soft + 1e-300))
    lengths = row_norms_squared(take_rows(system.X, terms.row[:64]))
    return bool(reach @ lengths < 5 * system.problem.ridge * len(reach))


def _compiled_view(X: Matrix) -> Any:
    """X as the compiled loops take it. Always read-only, which spares a second compilation."""

    def frozen(array: Array) -> Array:
        view = np.ascontiguousarray(array).view()
        view.flags.writeable = False
        return view

    if sparse.issparse(X):
        return tuple(frozen(part) for part in (X.data, X.indices, X.indptr))
    return frozen(X)
