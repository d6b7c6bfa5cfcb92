"""The one shape that every plane of every model has, and what a solver returns for it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from marginlab.formulations.arrays import Array, dense, weighted_gram, with_ones
from marginlab.formulations.losses import Loss
from marginlab.formulations.losses.form import Form
from marginlab.formulations.spaces import FeatureSpace, Space

# The relative gap is measured against at least this share of the objective at z = 0.
SCALE_FLOOR = 1e-6


@lru_cache(maxsize=64)
def _value_at(form: Form, u: float) -> float:
    return float(form.value(np.asarray(u, dtype=float)))


@dataclass(frozen=True, eq=False)
class Block:
    """sum_i weight_i loss(u_i) over `rows`, with u_i = offset_i + sign_i f(x_i) and signs +-1.

    `rows` are distinct and rising, and the weights are positive.
    """

    rows: Array
    loss: Loss
    weight: Array
    sign: Array | float = 1.0
    offset: Array | float = 0.0

    def of(self, values: Array) -> Array:
        """This block's entries of an array with one entry a training row."""
        return values if len(values) == len(self.rows) else values.take(self.rows)

    def violations(self, f: Array) -> Array:
        """u, from f on all training rows."""
        u = (
            self.of(f)
            if isinstance(self.sign, float) and self.sign == 1
            else self.sign * self.of(f)
        )
        return u + self.offset if self.is_shifted else u

    def slopes(self, f: Array) -> Array:
        """The multipliers weight * loss'(u) that belong to f on all training rows."""
        return self.weight * self.loss.form.derivative(self.violations(f))

    def part(self, chosen: Array) -> Block:
        """The block on the chosen positions of its rows."""
        sign, offset = (x[chosen] if np.ndim(x) else x for x in (self.sign, self.offset))  # type: ignore[index]
        return Block(self.rows[chosen], self.loss, self.weight[chosen], sign, offset)

    @property
    def is_square(self) -> bool:
        """Whether the loss is u^2 / 2."""
        return self.loss.form.is_square

    @property
    def is_shifted(self) -> bool:
        """Whether u differs from +-f."""
        return isinstance(self.offset, np.ndarray) or self.offset != 0

    @cached_property
    def fingerprint(self) -> tuple[bytes, bytes]:
        """Equal for blocks with the same rows and weights."""
        return self.rows.tobytes(), self.weight.tobytes()


class Iterate(NamedTuple):
    """One line of a solver's trace.

    `error` is what the solver drives to zero: a gradient norm, a gap or a stationarity residual.
    `smoothing` is the eps, mu or alpha of a continuation stage, and `objective` that stage's.
    """

    objective: float
    error: float
    step: float = 1.0
    z: Array | None = None
    smoothing: float | None = None


@dataclass(eq=False)
class Solution:
    """A plane (w, b) and, for each block, multipliers a_i in weight_i * dloss(u_i).

    `anchors` may give, for each block, points where the loss has the slopes a / weight.
    `reported` is the optimal value that a CVXPY program claims, which no certificate uses.
    """

    w: Array
    b: float
    multipliers: list[Array] | None = None
    anchors: list[Array] | None = None
    iterations: int = 0
    trace: list[Iterate] = field(default_factory=list)
    reported: float | None = None

    @property
    def z(self) -> Array:
        return np.append(self.w, self.b)


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise (ridge |w|^2 + ridge_b b^2) / 2 + sum of the blocks over z = (w, b).

    ridge_b = 0 is a free intercept. A non-convex problem carries the point to `start` from.
    """

    space: Space
    blocks: tuple[Block, ...]
    ridge: float
    ridge_b: float
    start: Solution | None = None

    @property
    def convex(self) -> bool:
        return all(block.loss.form.convex for block in self.blocks)

    @property
    def piecewise(self) -> bool:
        """Whether every loss is convex and piecewise linear-quadratic."""
        return all(block.loss.form.pieces is not None for block in self.blocks)

    @property
    def smoothness(self) -> int:
        return min((block.loss.form.smoothness for block in self.blocks), default=2)

    def values(self, w: Array, b: float) -> Array:
        """f on all training rows."""
        return self.space.values(w) + b

    def objective(self, w: Array, b: float, f: Array | None = None) -> float:
        """The objective at (w, b); `f` saves work where `values(w, b)` is at hand."""
        f = self.values(w, b) if f is None else f
        return self.penalty(w, b, f) + sum(
            float(block.weight @ block.loss.form.value(block.violations(f)))
            for block in self.blocks
        )

    def penalty(self, w: Array, b: float, f: Array) -> float:
        values = None if isinstance(self.space, FeatureSpace) else f - b
        return (self.ridge * self.space.norm_squared(w, values) + self.ridge_b * b * b) / 2

    @cached_property
    def objective_at_zero(self) -> float:
        total = 0.0
        for block in self.blocks:
            if isinstance(block.offset, np.ndarray):
                total += block.weight @ block.loss.form.value(block.offset)
            else:
                total += _value_at(block.loss.form, block.offset) * block.weight.sum()
        return float(total)

    def scale(self, primal: float) -> float:
        """What a relative gap divides by: max(|primal|, 1e-6 * |objective at z = 0|)."""
        return max(abs(primal), SCALE_FLOOR * abs(self.objective_at_zero), 1e-300)

    def slopes(self, f: Array) -> list[Array]:
        return [block.slopes(f) for block in self.blocks]

    def forces(self, multipliers: list[Array]) -> Array:
        """r with r_i = sum over blocks of sign_i a_i: the loss terms' derivative in f(x_i)."""
        r = np.zeros(self.space.m)
        for block, a in zip(self.blocks, multipliers, strict=True):
            if len(self.blocks) == 1 and len(a) == len(r):
                r = block.sign * a
            else:
                np.add.at(r, block.rows, block.sign * a)
        return r

    def multipliers(self, forces: Array) -> list[Array]:
        """The inverse of `forces`, for blocks that share no row."""
        return [block.sign * block.of(forces) for block in self.blocks]

    def gradient(self, w: Array, b: float, multipliers: list[Array] | None = None) -> Array:
        """The Lagrangian's gradient in z; without multipliers, the objective's."""
        r = self.forces(self.slopes(self.values(w, b)) if multipliers is None else multipliers)
        g = np.empty(len(w) + 1)
        g[:-1], g[-1] = self.ridge * w + self.space.combine(r), self.ridge_b * b + r.sum()
        return g

    @cached_property
    def quadratic(self) -> Array:
        """M: the Hessian of the penalty and the square blocks, for a `FeatureSpace`."""
        space = self.space
        assert isinstance(space, FeatureSpace)
        M = np.zeros((space.size + 1, space.size + 1))
        M.flat[:: space.size + 2] = self.ridge
        M[-1, -1] = self.ridge_b
        for block in self.blocks:
            if block.is_square:
                M += space.remember(
                    "scatter",
                    block.fingerprint if space.capacity > 1 else block,
                    lambda b=block: weighted_gram(space.X, b.rows, b.weight),  # type: ignore[misc]
                )
        return M

    @cached_property
    def quadratic_root(self) -> Array:
        """The upper triangular R with R'R = M; from the rows, where forming M loses its digits."""
        upper, failed = lapack.dpotrf(self.quadratic)
        if not failed and lapack.dtrcon(upper / self.quadratic.diagonal() ** 0.5)[0] > 1e-5:
            return upper
        assert isinstance(self.space, FeatureSpace)
        root = np.diag(np.append(np.full(self.space.size, self.ridge), self.ridge_b) ** 0.5)
        for block in (block for block in self.blocks if block.is_square):
            for part in np.array_split(np.arange(len(block.rows)), len(block.rows) // 8192 + 1):
                rows = with_ones(dense(self.space.X[block.rows[part]]))
                stacked = np.vstack([block.weight[part, None] ** 0.5 * rows, root])
                root = np.asarray(np.linalg.qr(stacked, mode="r"))
        return root

    def on_features(self) -> Problem:
        """The same problem on the factor of the Gram matrix; `space.from_factor` maps w back."""
        space = self.space.remember("factor", None, lambda: FeatureSpace(self.space.factor))
        return replace(self, space=space, start=None)

    def with_loss(self, loss: Loss) -> Problem:
        """The problem with another loss on its last block: the margin violations."""
        return replace(self, blocks=(*self.blocks[:-1], replace(self.blocks[-1], loss=loss)))

    def majorised(self, f: Array) -> Problem:
        """The convex problem that, up to a constant, lies above this one and touches it at f."""
        blocks = []
        for block in self.blocks:
            if block.loss.form.convex:
                blocks.append(block)
                continue
            for loss, weight, sign, shift in block.loss.form.majorise(block.violations(f)):
                term = Block(
                    block.rows,
                    loss,
                    block.weight * weight,
                    sign * block.sign,
                    sign * block.offset + shift,
                )
                # Weights this small change no digit of the objective, and their inverses overflow.
                kept = np.flatnonzero(term.weight > 1e-30 * block.weight)
                if len(kept):
                    blocks.append(term if len(kept) == len(term.rows) else term.part(kept))
        return Problem(self.space, tuple(blocks), self.ridge, self.ridge_b)
