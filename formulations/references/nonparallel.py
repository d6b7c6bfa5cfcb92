"""NPSVM (tau = 0) and Pin-NPSVM (eps = 0) as one pair of programs.

O is a plane's own class and R the rest; t = -1 for the positive class's plane and +1 for the other.
"""

from typing import Any

import cvxpy as cp

from marginlab.formulations.arrays import Array
from marginlab.formulations.references.program import Program, by_row, features
from marginlab.formulations.sample import Sample


def primal(sample: Sample, plane: int, c1: float, c2: float, eps: float, tau: float) -> Program:
    """(3), (12):  min |w|^2 / 2 + c1 sum_O (eta + eta*) + c2 sum_R xi."""
    X, (own, rest), t = features(sample), sample.classes(plane), 1 if plane else -1
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    f, u = cp.Variable(len(own), name="f"), cp.Variable(len(rest), name="u")
    eta = cp.Variable(len(own), name="eta", nonneg=True)
    eta_star = cp.Variable(len(own), name="eta*", nonneg=True)
    xi = cp.Variable(len(rest), name="xi")
    values, violations = f == X[own] @ w + b, u == 1 - t * (X[rest] @ w + b)
    slacks = [f <= eps + eta, -f <= eps + eta_star, xi >= u, xi >= -tau * u]
    s = sample.weights
    objective = cp.sum_squares(w) / 2 + c1 * s[own] @ (eta + eta_star) + c2 * s[rest] @ xi

    def recover(multiplier: Any) -> tuple[Array, float, Array]:
        forces = by_row(sample, plane, -multiplier(values), t * multiplier(violations))
        return w.value, b.value, forces

    return Program(cp.Minimize(objective), [values, violations, *slacks], sample, recover, w, b)


def dual(sample: Sample, plane: int, c1: float, c2: float, eps: float, tau: float) -> Program:
    """(22):  max e'v - eps |mu|_1 - |X_R'v - X_O'mu|^2 / 2  with e'mu = e'v and box constraints.

    w = t (X_R'v - X_O'mu), and t b is the multiplier of the equality.
    """
    X, (own, rest), t = features(sample), sample.classes(plane), 1 if plane else -1
    mu, v = cp.Variable(len(own), name="mu"), cp.Variable(len(rest), name="v")
    w = cp.Variable(X.shape[1], name="w")
    link, balance = t * (X[rest].T @ v - X[own].T @ mu) == w, cp.sum(v) == cp.sum(mu)
    c1s, c2s = c1 * sample.weights[own], c2 * sample.weights[rest]
    box = [mu >= -c1s, mu <= c1s, v >= -tau * c2s, v <= c2s]
    objective = cp.sum(v) - (eps * cp.norm1(mu) if eps else 0) - cp.sum_squares(w) / 2

    def recover(multiplier: Any) -> tuple[Array, float, Array]:
        forces = by_row(sample, plane, t * mu.value, -t * v.value)
        return multiplier(link), t * multiplier(balance), forces

    return Program(cp.Maximize(objective), [link, balance, *box], sample, recover)
