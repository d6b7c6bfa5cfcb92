"""The engine for kernel and wide problems with piecewise linear-quadratic losses.

It raises the dual by SMO on a working set: the free multipliers and those that most want to leave
their bound. Only the kernel columns of multipliers that moved are evaluated, so the Gram matrix of
a long problem is never stored. An exact solve on the free set finishes each late round.
"""

from dataclasses import replace

import numpy as np

from marginlab.formulations.arrays import Array
from marginlab.formulations.problem import Iterate, Problem, Solution
from marginlab.solvers.contract import Candidates, Settings
from marginlab.solvers.systems import RowSystem, cholesky, is_wide_and_dense
from marginlab.solvers.terms import Terms, block_multipliers, places, starting_multipliers

# Up to this many terms, the working set is all of them.
WHOLE = 700
MOST_FREE = 3000
# Up to this many rows, a twin's own class is eliminated by one factorisation.
MOST_FOLDED_ROWS = 12_000
# The least number of terms at a bound that join a working set.
NEWCOMERS = 384


class Dual:
    """The multipliers `a` and the dual's gradient r = f - target - soft a, with f at b = 0."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.system = system = RowSystem(problem, fold=problem.space.m <= MOST_FOLDED_ROWS)
        self.terms, self.place = Terms.of(system.blocks), places(system)
        self.stored = bool(system.squares) or len(self.place) <= WHOLE or is_wide_and_dense(problem)
        self.a = self.terms.resting()
        if settings.start is not None and settings.start.multipliers is not None:
            self.a = starting_multipliers(system, settings.start)
        if system.free_intercept:
            self._balance()
        self.linear = system.base[self.place] - self.terms.target
        self.r = self.linear.copy()
        self._follow(np.arange(len(self.a)), self.a)

    def _balance(self) -> None:
        """SMO keeps sum(a), which must be 0: shrink the heavier side, or grow the other."""
        if excess := self.a.sum():
            room = np.where(self.a * excess > 0, self.a - self.terms.resting(), 0)
            if abs(room.sum()) < abs(excess):
                far = -np.sign(excess) * np.abs(self.a).max()
                room = self.a - np.clip(far, self.terms.lo, self.terms.hi)
            self.a = self.a - room * min(excess / (room.sum() or excess), 1.0)

    def move(self, chosen: Array, values: Array) -> None:
        self._follow(chosen, values - self.a[chosen])
        self.a[chosen] = values

    def _follow(self, chosen: Array, change: Array) -> None:
        if not change.any():
            return
        system, problem = self.system, self.system.problem
        if self.stored:
            by_row = np.bincount(self.place[chosen], change, len(system.rows))
            self.r -= (system.Q @ by_row)[self.place]
        else:
            w = problem.space.combine(np.bincount(self.terms.row[chosen], change, problem.space.m))
            b = change.sum() / problem.ridge_b if problem.ridge_b else 0.0
            self.r -= problem.values(w / problem.ridge, b)[self.terms.row]
        self.r[chosen] -= self.terms.soft[chosen] * change

    def matrix(self, chosen: Array) -> Array:
        """-Hessian on the chosen terms, bordered by a zero row for a variable of no cost."""
        size, place = len(chosen), self.place[chosen]
        Q = np.zeros((size + 1, size + 1))
        if not self.stored:
            rows = self.terms.row[chosen]
            Q[:size, :size] = self.system.inner(rows, rows)
        elif size == len(self.place) == len(self.system.rows):
            Q[:size, :size] = self.system.Q
        else:
            Q[:size, :size] = self.system.Q[place].take(place, axis=1)
        Q.flat[: -1 : size + 2] += self.terms.soft[chosen]
        return Q

    def intercept(self) -> float:
        """The free intercept that the multipliers imply; the midpoint where they allow a range."""
        if not self.system.free_intercept:
            return 0.0
        rising, falling = self.a < self.terms.hi, self.a > self.terms.lo
        if (free := self.terms.free(self.a)).any():
            return -float(self.r[free].mean())
        upper = self.terms.hi - self.a <= self.a - self.terms.lo
        ends = [
            self.r[rising & ~upper].max(initial=-np.inf),
            self.r[falling & upper].min(initial=np.inf),
        ]
        finite = [end for end in ends if np.isfinite(end)]
        return -float(np.mean(finite)) if finite else 0.0

    def solution(self, b: float) -> Solution:
        x = np.append(-np.bincount(self.place, self.a, len(self.system.rows)), b)
        return self.system.solution(x, block_multipliers(self.system.blocks, self.a))


def smo(problem: Problem, settings: Settings) -> Candidates:
    """SMO alone, as the nonparallel paper suggests."""
    return decomposition(problem, settings, exact_solves=False)


def decomposition(problem: Problem, settings: Settings, exact_solves: bool = True) -> Candidates:
    """Rounds of SMO on working sets, until the gap closes or stops shrinking."""
    dual, trace = Dual(problem, settings), list[Iterate]()
    terms, count = dual.terms, len(dual.a)
    # At the start all wishes are equal, and a sorted file would fill the working set from one end.
    jitter = 1e-9 * np.random.default_rng(settings.seed).random(count)
    # On an ill-conditioned matrix SMO crawls: beyond these, factorising it is the quicker way.
    most_steps = 20_000 + count**2 // 8 if exact_solves else settings.max_iter or 2**62
    patience = 3 if exact_solves and count <= 4000 else 20
    least_gap, last_value, stale, steps = np.inf, -np.inf, 0, 0
    while True:
        b = dual.intercept()
        r = dual.r + b
        gap = terms.gap(r + terms.soft * dual.a, dual.a)
        value = float(dual.system.folded_minimum + dual.a @ (dual.linear + dual.r) / 2)
        relative, rounds = gap / problem.scale(value + gap), len(trace)
        trace.append(Iterate(value + gap, gap))
        progress = gap < 0.9 * least_gap or value - last_value > 1e-4 * abs(value)
        stale, least_gap, last_value = 0 if progress else stale + 1, min(gap, least_gap), value
        iterations = rounds if exact_solves else steps
        last = stale >= patience or steps >= most_steps or relative <= settings.tol * 1e-3
        last = last or iterations >= (settings.max_iter or np.inf)
        if last or (rounds and relative <= 0.9 * settings.tol):
            yield replace(dual.solution(b), iterations=iterations, trace=trace[:])
            if last:
                return
        rise, fall = (
            np.where(dual.a < terms.hi, r, -np.inf),
            np.where(dual.a > terms.lo, -r, -np.inf),
        )
        wish = np.maximum(rise, fall)
        chosen = _working_set(dual, wish + jitter * np.abs(wish).clip(max=1))
        # No use in solving far below the violations that wait outside the working set.
        outside = np.delete(wish, chosen).max(initial=0.0)
        needed = min(0.3 * settings.tol / relative, 0.1) * wish.max()
        threshold, limit = max(outside / 10, needed, 1e-15), most_steps - steps
        steps += _solve_working_set(dual, chosen, r[chosen], threshold, limit, exact_solves)


def _working_set(dual: Dual, wish: Array) -> Array:
    """The free terms, and those at each bound with the greatest wish to leave it."""
    if len(wish) <= WHOLE:
        return np.arange(len(wish))
    at_lo, at_hi = dual.a <= dual.terms.lo, dual.a >= dual.terms.hi
    free = np.flatnonzero(~(at_lo | at_hi))
    quota = max(NEWCOMERS, min(len(free), MOST_FREE) // 2) // 2
    parts = []
    for group, most in (
        (free, MOST_FREE),
        (np.flatnonzero(at_lo), quota),
        (np.flatnonzero(at_hi & ~at_lo), quota),
    ):
        parts.append(
            group if len(group) <= most else group[np.argpartition(-wish[group], most)[:most]]
        )
    return np.sort(np.concatenate(parts))


def _solve_working_set(
    dual: Dual, chosen: Array, r: Array, threshold: float, limit: int, exact_solves: bool
) -> int:
    """Improve the chosen multipliers; returns the number of SMO steps."""
    from marginlab.solvers.compiled.pairs import minimal_optimisation

    # Without the constraint sum(a) = 0, a last variable of no cost takes up the difference.
    reach = 0.0 if dual.system.free_intercept else np.inf
    lo, hi = np.append(dual.terms.lo[chosen], -reach), np.append(dual.terms.hi[chosen], reach)
    Q, a, r = dual.matrix(chosen), np.append(dual.a[chosen], 0.0), np.append(r, 0.0)
    steps, rough = 0, 1e-3 if exact_solves else 0.0
    for attempt in range(6 if exact_solves else 1):
        budget = min(
            4 * len(a) << attempt if exact_solves else 2**62, limit - steps, 10**9 // len(a)
        )
        taken = minimal_optimisation(Q, lo, hi, a, r, max(threshold, rough), budget)
        steps += taken
        if (taken < budget and threshold >= rough) or steps >= limit:
            break
        free = np.count_nonzero((lo < a) & (a < hi))
        # A factorisation must not cost more than the SMO steps that it is likely to save.
        if (
            exact_solves
            and free**3 < 100 * len(a) * max(steps, 4 * len(a))
            and _exact_solve(Q, lo, hi, a, r, threshold)
        ):
            break
        rough /= 100
    dual.move(chosen, a[:-1])
    return steps


def _exact_solve(Q: Array, lo: Array, hi: Array, a: Array, r: Array, threshold: float) -> bool:
    """Solve for the free multipliers, correcting the guess of which they are a few times.

    Updates a and r if that gains, and tells whether they are then optimal.
    """
    free, trial, gradient = (lo < a) & (a < hi), a.copy(), r.copy()
    balanced = lo[-1] == hi[-1]
    for _ in range(8):
        free[-1] = False
        F = np.flatnonzero(free)
        if not len(F):
            return False
        band = Q[F]
        matrix = band.take(F, axis=1)
        matrix.flat[:: len(F) + 1] *= 1 + 1e-14
        solve = cholesky(matrix)
        d, level = solve(gradient[F]), 0.0
        if balanced:
            lift = solve(np.ones(len(F)))
            level = (d.sum() + trial.sum() - a.sum()) / lift.sum()
            d -= level * lift
        wanted = trial[F] + d
        values = wanted.clip(lo[F], hi[F])
        gradient -= d @ band
        slope = gradient - level
        freed = ~free & (
            ((slope > threshold) & (trial < hi)) | ((slope < -threshold) & (trial > lo))
        )
        freed[-1] = False
        cut = np.flatnonzero(values != wanted)
        gradient -= (values - wanted)[cut] @ band[cut]
        trial[F] = values
        if not len(cut) and (trial - a) @ (r + gradient) >= -1e-15 * np.abs(a) @ np.abs(r):
            a[:], r[:] = trial, gradient
            if not freed.any():
                return True
        if len(cut) > 10 + len(F) // 4:
            return False
        free[F[cut]] = False
        free |= freed
    return False
