"""The convex steps of the Welsch paper's robust models. They certify a step, not the model.

H = [A 1] holds a plane's own class and E = [B 1] the other, with the violations u = 1 + E z.
"""

from typing import Any

import cvxpy as cp
import numpy as np

from marginlab.formulations.arrays import Array
from marginlab.formulations.references.program import Program
from marginlab.formulations.references.smooth_pinball import (
    inverse_form,
    twin_answer,
    twin_matrices,
)
from marginlab.formulations.sample import Sample


def step_weights(
    sample: Sample,
    plane: int,
    f: Array,
    C1: float,
    one_sided: bool,
    p: float,
    cap: float,
    floor: float,
    sigma: float,
) -> tuple[Array, Array]:
    """F = p max(|r|, floor)^(p-2) [rho(r) < cap] and D = C1 / sigma^2 exp(-xi^2 / (2 sigma^2))."""
    own, other = sample.classes(plane)
    r, xi = np.abs(f[own]), 1 - (sample.y * f)[other]
    xi = np.maximum(xi, 0) if one_sided else xi
    rho = np.where(r >= floor, r**p, p / 2 * floor ** (p - 2) * r**2 + (1 - p / 2) * floor**p)
    F = p * np.maximum(r, floor) ** (p - 2) * (rho < cap)
    D = C1 / sigma**2 * np.exp(-(xi**2) / (2 * sigma**2))
    return sample.weights[own] * F, sample.weights[other] * D


def weighted_step_primal(
    sample: Sample, plane: int, F: Array, D: Array, C3: float, one_sided: bool
) -> Program:
    """(58), (73):  min (Hz)'F (Hz) / 2 + xi'D xi / 2 + C3 |z|^2 / 2,  xi >= u or xi = u."""
    H, E, _, _ = twin_matrices(sample, plane)
    w, b = cp.Variable(H.shape[1] - 1, name="w"), cp.Variable(name="b")
    z, xi = cp.hstack([w, b]), cp.Variable(len(E), name="xi")
    objective = cp.sum_squares((np.sqrt(F)[:, None] * H) @ z) + D @ cp.square(xi)
    objective += C3 * (cp.sum_squares(w) + cp.square(b))
    slack = xi >= 1 + E @ z if one_sided else xi == 1 + E @ z

    def recover(multiplier: Any) -> tuple[Array, float, Array]:
        return twin_answer(sample, plane, z.value, F * (H @ z.value), D * xi.value)

    return Program(cp.Minimize(objective / 2), [slack], sample, recover, w, b)


def weighted_step_dual(
    sample: Sample, plane: int, F: Array, D: Array, C3: float, one_sided: bool
) -> Program:
    """(65):  max e'a - a'(E (H'FH + C3 I)^-1 E' + D^-1) a / 2, with a >= 0 and no upper bound.

    The variable is g with a = sqrt(D) g, which survives weights that underflow to 0.
    """
    H, E, _, _ = twin_matrices(sample, plane)
    g = cp.Variable(len(E), name="g")
    a = cp.multiply(np.sqrt(D), g)
    quadratic, link, plane_of = inverse_form(np.sqrt(F)[:, None] * H, C3, E, a)
    objective = cp.sum(a) - quadratic - cp.sum_squares(g) / 2

    def recover(multiplier: Any) -> tuple[Array, float, Array]:
        z = plane_of(multiplier(link))
        return twin_answer(sample, plane, z, F * (H @ z), a.value)

    return Program(cp.Maximize(objective), [link, *([g >= 0] * one_sided)], sample, recover)


def uncapped_rows(
    sample: Sample, plane: int, f: Array, cap: float, cap_other: float
) -> tuple[Array, Array]:
    """The indicators I = [|r| < cap] and T = [xi < cap_other]."""
    own, other = sample.classes(plane)
    return np.abs(f[own]) < cap, 1 - (sample.y * f)[other] < cap_other


def capped_step_primal(
    sample: Sample, plane: int, near: Array, far: Array, C1: float, ridge: float
) -> Program:
    """(14) on the uncapped rows:  min sum_I |Hz| + C1 sum_T xi + ridge |z|^2 / 2."""
    H, E, s1, s2 = twin_matrices(sample, plane)
    w, b = cp.Variable(H.shape[1] - 1, name="w"), cp.Variable(name="b")
    z, r, u = cp.hstack([w, b]), cp.Variable(len(H), name="r"), cp.Variable(len(E), name="u")
    residuals, violations = r == H @ z, u == 1 + E @ z
    objective = (s1 * near) @ cp.abs(r) + C1 * (s2 * far) @ cp.pos(u)
    objective += ridge / 2 * (cp.sum_squares(w) + cp.square(b))

    def recover(multiplier: Any) -> tuple[Array, float, Array]:
        return twin_answer(sample, plane, z.value, -multiplier(residuals), -multiplier(violations))

    return Program(cp.Minimize(objective), [residuals, violations], sample, recover, w, b)


def capped_step_dual(
    sample: Sample, plane: int, near: Array, far: Array, C1: float, ridge: float
) -> Program:
    """max e'a - |H'm + E'a|^2 / (2 ridge),  |m| <= I, 0 <= a <= C1 T; z = -(H'm + E'a) / ridge."""
    H, E, s1, s2 = twin_matrices(sample, plane)
    m_share, a_share = cp.Variable(len(H)), cp.Variable(len(E))
    m, a = cp.multiply(s1 * near, m_share), cp.multiply(C1 * s2 * far, a_share)
    z = cp.Variable(H.shape[1], name="z")
    link = H.T @ m + E.T @ a + ridge * z == 0
    box = [m_share >= -1, m_share <= 1, a_share >= 0, a_share <= 1]

    def recover(multiplier: Any) -> tuple[Array, float, Array]:
        return twin_answer(sample, plane, -multiplier(link), m.value, a.value)

    objective = cp.sum(a) - ridge / 2 * cp.sum_squares(z)
    return Program(cp.Maximize(objective), [link, *box], sample, recover)
