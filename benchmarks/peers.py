"""Other libraries on marginlab's objectives, at their default tolerance. Each gives the planes."""

import time

import numpy as np
from scipy import linalg, optimize
from sklearn.svm import LinearSVC

from marginlab.formulations.arrays import dense, with_ones


def liblinear(X, y, C, loss="hinge", dual="auto"):
    fitted = LinearSVC(C=C, loss=loss, dual=dual, random_state=0).fit(X, y)
    return [np.append(fitted.coef_, fitted.intercept_)]


def _rehline(features, sign, C, tau):
    """min |z|^2 / 2 + C sum pinball(1 + sign * features z), as one ReLU term or two."""
    from rehline import ReHLine

    slopes = np.array([[1.0], [-tau]] if tau else [[1.0]])
    U, V = C * slopes * sign, C * slopes * np.ones(len(sign))
    return ReHLine(U=U, V=V).fit(features).coef_


def rehline(X, y, C, tau=0.0):
    return [_rehline(with_ones(X), -y, C, tau)]


def rehline_twin(X, y, c1, c3, tau):
    """Each plane in the coordinates where its quadratic part is |z|^2 / 2."""
    planes = []
    for side in (1, -1):
        H, G = with_ones(X[y == side]), with_ones(X[y != side])
        lower = linalg.cholesky(dense(H.T @ H) + c3 * np.eye(H.shape[1]), lower=True)
        whiten = linalg.lapack.dtrtri(lower, lower=True)[0].T
        planes.append(whiten @ _rehline(G @ whiten, np.full(G.shape[0], float(side)), c1, tau))
    return planes


def lbfgs(problem, bound, gap=1e-8, seconds=3.0):
    """SciPy's L-BFGS-B, told the optimum so that it stops at this relative excess, or on time."""
    deadline = time.perf_counter() + seconds

    def value_and_gradient(z):
        f = problem.values(z[:-1], z[-1])
        gradient = problem.gradient(z[:-1], z[-1], problem.slopes(f))
        return problem.objective(z[:-1], z[-1], f), gradient

    def stop(intermediate_result):
        if intermediate_result.fun * (1 - gap) <= bound or time.perf_counter() > deadline:
            raise StopIteration

    options = {"ftol": 0, "gtol": 0, "maxiter": 10**6, "maxfun": 10**6}
    start = np.zeros(problem.space.size + 1)
    return optimize.minimize(
        value_and_gradient, start, jac=True, method="L-BFGS-B", callback=stop, options=options
    ).x


def lbfgs_planes(model, X, y, bounds):
    return [lbfgs(*pair) for pair in zip(model.problems(X, y), bounds, strict=True)]
