"""CVXPY solvers written from the objectives alone: no line uses marginlab."""

import cvxpy as cp
import numpy as np


def minimise(objective):
    cp.Problem(cp.Minimize(objective)).solve(
        solver="CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-10, tol_feas=1e-10
    )


def pinball(u, tau):
    return cp.maximum(u, -tau * u)


def generalized(u, tau1, tau2, eps1, eps2):
    return cp.maximum(tau1 * u - eps1, 0, -tau2 * u - eps2)


def chks(u, tau, eps):
    floor = np.full(u.shape, 2 * eps)
    arms = [cp.norm(cp.vstack([v, floor]), axis=0) for v in (u, tau * u)]
    return ((1 - tau) * u + arms[0] + arms[1]) / 2


def memberships(X, y, delta):
    s = np.empty(len(y))
    for own in (y > 0, y < 0):
        d = np.linalg.norm(X[own] - X[own].mean(axis=0), axis=1)
        s[own] = 1 - d / (d.max() + delta)
    return s


def one_plane(X, y, loss, weights, penalise_b=False):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    penalty = cp.sum_squares(w) + (cp.square(b) if penalise_b else 0)
    minimise(penalty / 2 + cp.sum(cp.multiply(weights, loss(1 - cp.multiply(y, X @ w + b)))))
    return w.value, b.value


def two_planes(X, y, loss, constants, ridges, averaged=False):
    A, planes = np.c_[X, np.ones(len(y))], []
    for side, c, ridge in zip((1, -1), constants, ridges, strict=True):
        z, own, other = cp.Variable(A.shape[1]), A[y == side], A[y != side]
        losses = cp.sum(loss(1 + side * other @ z)) / (len(other) if averaged else 1)
        minimise(cp.sum_squares(own @ z) / 2 + ridge * cp.sum_squares(z) / 2 + c * losses)
        planes.append(z.value)
    return np.array(planes)[:, :-1], np.array(planes)[:, -1]


def nonparallel(X, y, c1, c2, c3, c4, eps=0.0, tau=0.0):
    coef, intercept = [], []
    for side, near, far in ((1, c1, c2), (-1, c3, c4)):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        own = cp.sum(cp.pos(cp.abs(X[y == side] @ w + b) - eps))
        other = cp.sum(pinball(1 + side * (X[y != side] @ w + b), tau))
        minimise(cp.sum_squares(w) / 2 + near * own + far * other)
        coef.append(w.value)
        intercept.append(b.value)
    return coef, intercept


def fpin(X, y, C, tau, s):
    def loss(u):
        return (cp.square(cp.pos(u)) + tau**2 * cp.square(cp.neg(u))) / 2

    return one_plane(X, y, loss, C * s, penalise_b=True)


CVXPY = {
    "svm": lambda X, y, C: one_plane(X, y, cp.pos, C),
    "pin-svm": lambda X, y, C, tau: one_plane(X, y, lambda u: pinball(u, tau), C),
    "fsvm": lambda X, y, C, delta: one_plane(X, y, cp.pos, C * memberships(X, y, delta)),
    "owawa-fsvm": lambda X, y, C, s: one_plane(X, y, cp.pos, C * s),
    "fpin-svm": lambda X, y, C, tau, delta: fpin(X, y, C, tau, memberships(X, y, delta)),
    "l2-fsvm": lambda X, y, C, s: fpin(X, y, C, 0, s),
    "ls-fsvm": lambda X, y, C, s: fpin(X, y, C, 1, s),
    "gp-svm": lambda X, y, C, **p: one_plane(X, y, lambda u: generalized(u, **p), C / len(y), True),
    "twsvm": lambda X, y, c1, c2, ridge: two_planes(X, y, cp.pos, (c1, c2), (ridge, ridge)),
    "lstsvm": lambda X, y, c1, c2, ridge: two_planes(
        X, y, cp.square, (c1 / 2, c2 / 2), (ridge, ridge)
    ),
    "tbsvm": lambda X, y, c1, c2, c3, c4: two_planes(X, y, cp.pos, (c1, c2), (c3, c4)),
    "pin-gtwsvm": lambda X, y, c1, c2, ridge, tau: two_planes(
        X, y, lambda u: pinball(u, tau), (c1, c2), (ridge, ridge)
    ),
    "pin-gtbsvm": lambda X, y, c1, c2, c3, c4, tau: two_planes(
        X, y, lambda u: pinball(u, tau), (c1, c2), (c3, c4)
    ),
    "pin-sgtbsvm": lambda X, y, c1, c2, c3, c4, **p: two_planes(
        X, y, lambda u: chks(u, **p), (c1, c2), (c3, c4)
    ),
    "gp-tbsvm": lambda X, y, c1, c2, c3, c4, **p: two_planes(
        X, y, lambda u: generalized(u, **p), (c1, c2), (2 * c3, 2 * c4), averaged=True
    ),
    "npsvm": nonparallel,
    "pin-npsvm": nonparallel,
}
