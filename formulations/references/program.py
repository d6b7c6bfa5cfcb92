"""A `cvxpy.Problem` that knows how to read a plane off its solution."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from marginlab.formulations.arrays import Array, Matrix
from marginlab.formulations.problem import Solution
from marginlab.formulations.sample import Sample
from marginlab.formulations.spaces import FeatureSpace

SETTINGS: dict[str, dict[str, Any]] = {
    "CLARABEL": {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11, "max_iter": 300},
    "OSQP": {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iter": 200_000, "polishing": True},
}
# Takes a function that gives a constraint's multiplier. Returns w, b and, for each training row,
# the derivative of its loss term in f.
Recovery = Callable[[Callable[[Any], Array]], tuple[Array, float, Array]]


class Program(cp.Problem):
    """One plane's primal or dual. A primal exposes its variables as `w` and `b`.

    Under a kernel's own norm, `w` weighs the columns of a factor P of K = P P'.
    """

    def __init__(
        self,
        objective: Any,
        constraints: list[Any],
        sample: Sample,
        recover: Recovery,
        w: Any = None,
        b: Any = None,
    ) -> None:
        super().__init__(objective, constraints)
        self.sample, self.recover, self.w, self.b = sample, recover, w, b
        self._solved_at_scale = 1.0

    def subject_to(self, *constraints: Any) -> Program:
        """The same program with more constraints."""
        joined = [*self.constraints, *constraints]
        return Program(self.objective, joined, self.sample, self.recover, self.w, self.b)

    def solve(self, *args: Any, **options: Any) -> Any:
        """As `cvxpy.Problem.solve`; the default is Clarabel at tight tolerances."""
        self._solved_at_scale = 1.0
        if not args and "solver" not in options:
            options = {"solver": "CLARABEL"} | SETTINGS["CLARABEL"] | options
        return _solve_quietly(super().solve, *args, **options)

    def run(self, backend: str = "CLARABEL", scale: float = 1.0, **options: Any) -> Solution:
        """Solve with the objective times `scale`: solvers' absolute tolerances fail small ones."""
        scaled = cp.Problem(scale * self.objective, self.constraints)
        _solve_quietly(scaled.solve, solver=backend, **SETTINGS.get(backend, {}) | options)
        if scaled.status not in cp.settings.SOLUTION_PRESENT:
            raise cp.SolverError(f"{backend} ended with the status {scaled.status}")
        self._solved_at_scale = scale
        # problem.value re-evaluates entropies at slightly negative arguments, and can be infinite.
        reported = float(scaled.solution.opt_val) / scale
        steps = scaled.solver_stats.num_iters or 0
        return Solution(*self.plane(), iterations=steps, reported=reported)

    def plane(self) -> tuple[Array, float]:
        """(w, b) of the solved program, as in `coef_` or `dual_coef_` and `intercept_`."""
        w, b, _ = self._recovered()
        space = self.sample.space
        return (w if isinstance(space, FeatureSpace) else space.from_factor(w)), float(b)

    def forces(self) -> Array:
        """The multipliers of the solved program, as derivatives of each row's loss term in f."""
        return self._recovered()[2]

    def _recovered(self) -> tuple[Array, float, Array]:
        if any(variable.value is None for variable in self.variables()):
            raise ValueError("the program has no solution yet: call solve() first")
        return self.recover(lambda constraint: constraint.dual_value / self._solved_at_scale)


def _solve_quietly(solve: Callable[..., Any], *args: Any, **options: Any) -> Any:
    # At these tolerances good answers are often flagged as inaccurate; the gap is the judge.
    with warnings.catch_warnings(), np.errstate(invalid="ignore", divide="ignore"):
        warnings.filterwarnings("ignore", message="Solution may be inaccurate")
        return solve(*args, **options)


def features(sample: Sample) -> Matrix:
    """X, or K for a kernel-generated surface, or P with K = P P' under a kernel's own norm."""
    space = sample.space
    return space.X if isinstance(space, FeatureSpace) else space.factor


def by_row(sample: Sample, plane: int, on_own: Array, on_other: Array) -> Array:
    """Values for a twin plane's own class and for the other, in the order of the training rows."""
    own, other = sample.classes(plane)
    values = np.empty(len(sample.y))
    values[own], values[other] = on_own, on_other
    return values
