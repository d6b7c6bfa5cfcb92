"""The engines for linear problems with piecewise linear-quadratic losses: the compiled loops' drivers."""

from typing import Any

import numpy as np
from scipy import sparse

from marginlab.formulations.arrays import Array, Matrix
from marginlab.formulations.problem import SCALE_FLOOR, Problem, Solution
from marginlab.formulations.spaces import FeatureSpace
from marginlab.solvers.contract import Candidates, Settings
from marginlab.solvers.intercept import best_intercept
from marginlab.solvers.sampling import sample_sizes, thinned
from marginlab.solvers.systems import FeatureSystem
from marginlab.solvers.terms import Terms, block_multipliers, starting_multipliers

TUNE = np.array([0.1, 0.5, 5, 50, 1, 2, 0.3, 0.0, 0.3])
T = dict(w0=1.2, ws=1.0, bs=3.0, ratio=6, per=5, least=2000, lw=0.3, warm=0.1)


def _rows_of(X: Matrix) -> Any:
    """X as the compiled loops take it. Read-only views spare a second compilation."""

    def frozen(array: Array) -> Array:
        view = array.view()
        view.flags.writeable = False
        return view

    if sparse.issparse(X):
        return tuple(frozen(part) for part in (X.data, X.indices, X.indptr))
    return frozen(np.ascontiguousarray(X))


def multiplier_newton(problem: Problem, settings: Settings) -> Candidates:
    """For many rows. A long problem starts from the solution of a sample of its terms."""
    from marginlab.solvers.compiled import rows

    system = FeatureSystem(problem)
    X, terms = _rows_of(system.X), Terms.of(system.blocks)
    constant = sum(np.sum(b.weight * b.offset**2) / 2 for b in system.squares if np.any(b.offset))
    floor = SCALE_FLOOR * abs(problem.objective_at_zero)
    state = np.array([T["w0"], np.inf, 0, constant, floor, 0, 1.0, settings.max_iter or 2000])

    def run(part: Terms, a: Array, guess: bool, tol: float, least_width: float) -> int:
        status = rows.PAUSED
        while status == rows.PAUSED:
            status = rows.multiplier_newton(
                X, tuple(part), system.M, system.q, z, a, state, guess, tol, least_width, TUNE
            )
            guess = False
        return status

    start, count = settings.start, len(terms.row)
    z = np.zeros(system.size) if start is None else start.z
    warm = start is not None and start.multipliers is not None
    a = starting_multipliers(system, start) if warm else np.empty(count)
    if start is not None:
        state[0] = T["warm"]
    else:
        length = sum(len(block.rows) for block in system.blocks)
        for size in sample_sizes(length, system.size):
            part = Terms.of(thinned(system.blocks, size / length, settings.seed))
            error = np.sqrt(system.size / size)
            run(part, np.empty(len(part.row)), True, 0.1 * error, T["lw"] * error)
            state[:2] = T["ws"] * error, T["bs"] * error
    run(terms, a, not warm, settings.tol / 2, 0.0)
    solution = system.solution(z, block_multipliers(system.blocks, a))
    solution.iterations = int(state[2])
    if not problem.ridge_b and not _any_free(terms, a):
        solution.b = best_intercept(problem, problem.space.values(solution.w))
    yield solution


def _any_free(terms: Terms, a: Array) -> bool:
    """Whether a multiplier lies inside its bounds; if none does, b may not be unique."""
    return bool(
        np.minimum(a - terms.lo, terms.hi - a).max(initial=0) > 1e-9 * np.abs(a).max(initial=0)
    )


def coordinate_descent(problem: Problem, settings: Settings, sweeps: int = 3000) -> Candidates:
    """For many features, above all sparse ones. It gives up after the work of `sweeps` sweeps."""
    from marginlab.solvers.compiled import rows

    space = problem.space
    assert isinstance(space, FeatureSpace)
    X, terms = _rows_of(space.X), Terms.of(problem.blocks)
    a = np.clip(0.0, terms.lo, terms.hi)
    if settings.start is not None and settings.start.multipliers is not None:
        from marginlab.solvers.systems import System

        a = starting_multipliers(System(problem, fold=False), settings.start)
    z = np.zeros(space.size + 1)
    if a.any():
        z[:-1] = space.combine(np.bincount(terms.row, a, space.m)) / -problem.ridge
        z[-1] = -a.sum() / problem.ridge_b if problem.ridge_b else 0.0
    count, tried, threshold = len(a), 0, 0.1
    per_call = max(int(2e8 * space.m / max(space.X.size, 1)), count)
    limit = min(settings.max_iter or sweeps, sweeps) * count
    while True:
        budget = min(per_call, limit - tried, max(tried, 30 * count))
        used = rows.coordinate_descent(
            X,
            tuple(terms),
            space.diagonal,
            problem.ridge,
            problem.ridge_b,
            z,
            a,
            np.arange(count),
            threshold,
            budget,
        )
        tried += used
        f = problem.values(z[:-1], z[-1])
        gap = terms.gap(f[terms.row] - terms.target, a) / problem.scale(
            problem.objective(z[:-1], z[-1], f)
        )
        if gap <= settings.tol / 2 or tried >= limit or threshold < 1e-15:
            yield Solution(
                z[:-1].copy(),
                z[-1],
                block_multipliers(problem.blocks, a),
                iterations=tried // count + 1,
            )
            if tried >= limit or threshold < 1e-15:
                return
        if used < budget:
            threshold *= min(max(settings.tol / 4 / max(gap, 1e-300), 0.01), 0.3)
