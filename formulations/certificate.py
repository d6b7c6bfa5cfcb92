"""The duality gap of any answer, computed from the problem alone.

With M the quadratic part, a the multipliers and g the Lagrangian's gradient,

    gap = g'M^-1 g / 2 + sum_i [c_i l(u_i) + c_i l*(a_i / c_i) - a_i u_i].

Every term is non-negative, so nothing cancels. Where M is singular, the multipliers are first moved
within their bounds until g has no part in its null space.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from marginlab.formulations.arrays import Array
from marginlab.formulations.problem import Block, Problem, Solution
from marginlab.formulations.spaces import FeatureSpace

# Up to this many features the square blocks count as part of M, which gives a tighter bound.
MOST_FOLDED_FEATURES = 4000
ROUNDING = 1e-15
# A sum of multipliers below this share of their total size is rounding, and counts as zero.
BALANCED = 1e-13


@dataclass(frozen=True)
class Certificate:
    """The optimum lies in [dual, primal], up to floating-point rounding.

    `distance` bounds |z - z*|, or |w - w*| when the intercept is free; it is infinite where the
    minimiser need not be unique.
    """

    primal: float
    gap: float
    relative_gap: float
    distance: float

    @property
    def dual(self) -> float:
        return self.primal - self.gap


def certify(problem: Problem, solution: Solution, f: Array | None = None) -> Certificate:
    """Bound how far `solution` is from optimal. Without multipliers, the loss's slopes serve.

    `f` saves work where `problem.values(w, b)` is at hand.
    """
    if not problem.convex:
        raise ValueError("a non-convex problem has no duality gap: certify one of its steps")
    w, b = solution.w, solution.b
    f = problem.values(w, b) if f is None else f
    primal = problem.objective(w, b, f)
    given = problem.slopes(f) if solution.multipliers is None else solution.multipliers
    if not math.isfinite(primal):
        return Certificate(primal, np.inf, np.inf, np.inf)
    multipliers = [_within_bounds(b, a) for b, a in zip(problem.blocks, given, strict=True)]
    if problem.ridge:
        gap, sigma = _gap_with_ridge(problem, solution, f, multipliers, primal), problem.ridge
        sigma = min(sigma, problem.ridge_b or sigma)
    else:
        gap, sigma = _gap_without_ridge(problem, solution, f, multipliers), modulus(problem)
    gap = gap if gap >= 0 else np.inf
    distance = math.sqrt(2 * gap / sigma) if sigma else np.inf
    return Certificate(primal, gap, gap / problem.scale(primal), distance)


def modulus(problem: Problem) -> float:
    """The strong-convexity constant lambda_min(M); for a free intercept, that in w alone."""
    if problem.ridge and not problem.ridge_b:
        return problem.ridge
    least = min(problem.ridge, problem.ridge_b)
    if not isinstance(problem.space, FeatureSpace) or problem.space.size > MOST_FOLDED_FEATURES:
        return least
    values = linalg.eigvalsh(problem.quadratic)
    return max(least, float(values[0] - ROUNDING * len(values) * values[-1]))


def _within_bounds(block: Block, a: Array) -> Array:
    least, most = block.loss.form.slopes
    if least > -np.inf:
        a = np.maximum(a, least * block.weight if least else 0.0)
    return np.minimum(a, most * block.weight) if most < np.inf else a


def _bounds(problem: Problem) -> list[tuple[Array, Array]]:
    """For each block, the range weight * slopes of its multipliers."""
    return [
        (block.loss.form.slopes[0] * block.weight, block.loss.form.slopes[1] * block.weight)
        for block in problem.blocks
    ]


def _loss_gaps(problem: Problem, solution: Solution, f: Array, multipliers: list[Array]) -> float:
    total = 0.0
    for k, (block, a) in enumerate(zip(problem.blocks, multipliers, strict=True)):
        near = None if solution.anchors is None else solution.anchors[k]
        gaps = block.loss.form.fenchel_gap(block.violations(f), a / block.weight, near)
        total += abs(float(block.weight @ gaps))
    return total


def _exact_squares(problem: Problem, f: Array, multipliers: list[Array]) -> list[Array]:
    """The multipliers, with those of square blocks at the values that make them part of M."""
    return [
        block.weight * block.violations(f) if block.is_square else a
        for block, a in zip(problem.blocks, multipliers, strict=True)
    ]


def _gap_with_ridge(
    problem: Problem, solution: Solution, f: Array, multipliers: list[Array], primal: float
) -> float:
    space = problem.space
    if not problem.ridge_b:
        balanced = _balance(problem, multipliers, None)
        if balanced is None:
            return np.inf
        multipliers = balanced
    g = problem.gradient(solution.w, solution.b, multipliers)
    stationarity = space.norm_squared(g[:-1]) / (2 * problem.ridge)
    if problem.ridge_b:
        stationarity += g[-1] ** 2 / (2 * problem.ridge_b)
    gap = float(stationarity) + _loss_gaps(problem, solution, f, multipliers)
    if (
        stationarity > max(gap / 100, 1e-11 * abs(primal))
        and problem.ridge_b
        and isinstance(space, FeatureSpace)
        and space.size <= MOST_FOLDED_FEATURES
        and any(block.is_square for block in problem.blocks)
    ):
        multipliers = _exact_squares(problem, f, multipliers)
        g = problem.gradient(solution.w, solution.b, multipliers)
        half = linalg.blas.dtrsv(problem.quadratic_root, g, trans=1)
        return min(gap, float(half @ half) / 2 + _loss_gaps(problem, solution, f, multipliers))
    return gap


def _gap_without_ridge(
    problem: Problem, solution: Solution, f: Array, multipliers: list[Array]
) -> float:
    assert isinstance(problem.space, FeatureSpace)
    # In an orthonormal basis of the reachable f, collinear and badly scaled columns vanish.
    varying = problem.space.orthonormal[0].X
    basis = np.column_stack([varying, np.full(len(varying), len(varying) ** -0.5)])
    roots = [b.weight[:, None] ** 0.5 * basis[b.rows] for b in problem.blocks if b.is_square]
    own = np.vstack([*roots, np.zeros((basis.shape[1], basis.shape[1]))])
    _, singular, directions = linalg.svd(own, full_matrices=False)
    curved = singular > 1e-11 * singular[0]
    multipliers = _exact_squares(problem, f, multipliers)
    if not curved.all():
        balanced = _balance(problem, multipliers, basis @ directions[~curved].T)
        if balanced is None:
            return np.inf
        multipliers = balanced
    half = directions[curved] @ (problem.forces(multipliers) @ basis) / singular[curved]
    return float(half @ half) / 2 + _loss_gaps(problem, solution, f, multipliers)


def _balance(problem: Problem, multipliers: list[Array], flat: Array | None) -> list[Array] | None:
    """Nearby multipliers, within their bounds, whose forces r satisfy flat' r = 0.

    The columns of `flat` are the changes of f that M does not resist; None is the constant one.
    Zero multipliers are the last resort, and the result is None if even they are out of bounds.
    """
    r = problem.forces(multipliers)
    if not (abs(r.sum()) if flat is None else np.abs(r @ flat).max()) > BALANCED * np.abs(r).sum():
        return multipliers
    flat = np.ones((len(r), 1)) if flat is None else flat
    B = np.vstack([np.reshape(block.sign, (-1, 1)) * flat[block.rows] for block in problem.blocks])
    low, high = (np.concatenate(side) for side in zip(*_bounds(problem), strict=True))
    a = np.concatenate(multipliers)
    reach = np.abs(a).max()
    for attempt in range(60):
        excess = a @ B
        if np.abs(excess).max() <= BALANCED * np.abs(a).sum():
            break
        # Multipliers strictly inside their bounds sit at a kink, where moving them costs nothing.
        room = np.minimum(a - low, high - a)
        if attempt % 3 == 2:
            room = np.where(B @ excess > 0, a - low, high - a)
        weighted = np.minimum(room, reach)[:, None] * B
        a = np.clip(a - weighted @ np.linalg.lstsq(B.T @ weighted, excess)[0], low, high)
    else:
        if (low > 0).any() or (high < 0).any():
            return None
        a = np.zeros_like(a)
    return np.split(a, np.cumsum([len(part) for part in multipliers])[:-1])
