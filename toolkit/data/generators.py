"""Synthetic data. Each generator maps (n_samples, seed) to X (rows, features) and y (rows,).

Two classes are labelled +1 and -1. Rows come in random order, except on the complete grids of
MONK and balance. Default sizes are those of the papers or of the published sets.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from marginlab.formulations.arrays import Array

Sample = tuple[Array, Array]


def art1(n_samples: int = 400, seed: int = 0) -> Sample:
    """Two Gaussian clusters a class (smooth-pinball paper, section 5.3)."""
    means = [[5, 1], [0, 5], [1, 0], [4, 7]]
    return _mixture(n_samples, seed, means, variances=[[0.5, 4], [1, 1], [0.5, 4], [1, 1]])


def half_moons(n_samples: int = 500, seed: int = 0, noise: float = 0.1) -> Sample:
    """Two interleaved half circles of radius 1, with Gaussian noise of deviation `noise`."""
    from sklearn.datasets import make_moons

    X, y = make_moons(n_samples, noise=noise, random_state=seed)
    return X, 2 * y - 1


def cross_planes(n_samples: int = 200, seed: int = 0, noise: float = 0.05) -> Sample:
    """Points along x2 = x1 (class +1) and x2 = -x1 (class -1), with x1 uniform on [-1, 1]."""
    rng = np.random.default_rng(seed)
    y = _signs(_equal_groups(rng, n_samples, 2))
    along = rng.uniform(-1, 1, n_samples)
    return np.column_stack([along, y * along + rng.normal(0, noise, n_samples)]), y


def checkerboard(n_samples: int = 800, seed: int = 0) -> Sample:
    """Uniform points on a 4 x 4 board over [0, 4]^2, equally many a square."""
    rng = np.random.default_rng(seed)
    row, column = np.divmod(_equal_groups(rng, n_samples, 16), 4)
    return np.column_stack([row, column]) + rng.random((n_samples, 2)), _signs(row + column)


def gaussians(n_samples: int = 200, seed: int = 0, noise: float = 0.0) -> Sample:
    """N((0.5, +-3), diag(0.2, 3)), as the fuzzy-pinball paper prints them in section 5.1.

    A share `noise` of the rows is drawn about the origin instead, with a random label.
    """
    if not 0 <= noise <= 1:
        raise ValueError(f"noise is a share of the rows, between 0 and 1; got {noise}")
    rng = np.random.default_rng(seed)
    y = _signs(_equal_groups(rng, n_samples, 2))
    X = rng.normal(0, np.sqrt([0.2, 3]), (n_samples, 2))
    noisy = round(noise * n_samples)
    X[noisy:] += np.column_stack([np.full(n_samples, 0.5), 3 * y])[noisy:]
    y[:noisy] = rng.choice([-1, 1], noisy)
    order = rng.permutation(n_samples)
    return X[order], y[order]


def ripley(n_samples: int = 250, seed: int = 0) -> Sample:
    """Ripley's mixture: two Gaussians of variance 0.03 a class, with a Bayes error near 8%."""
    means = [[-0.3, 0.7], [-0.7, 0.3], [0.4, 0.7], [0.3, 0.3]]
    return _mixture(n_samples, seed, means, variances=0.03)


def ndc(n_samples: int = 10_000, seed: int = 0, n_features: int = 32) -> Sample:
    """Normally distributed clusters, in the style of Musicant's NDC.

    100 centres are uniform on [-50, 50]^n, and a random plane through their median gives each its
    class. Every cluster has its own deviations, uniform on [5, 25], so the classes overlap. The
    clusters depend on the seed alone: all sizes sample one distribution.
    """
    rng = np.random.default_rng(seed)
    centres = rng.uniform(-50, 50, (100, n_features))
    deviations = rng.uniform(5, 25, centres.shape)
    side = centres @ rng.normal(size=n_features)
    # Clusters of the two classes alternate, so that a small sample is balanced too.
    alternating = np.argsort(side).reshape(2, -1)[::-1].T.ravel()
    return _mixture(n_samples, seed + 1, centres[alternating], deviations**2)


def twonorm(n_samples: int = 7400, seed: int = 0) -> Sample:
    """Breiman's twonorm: N(+-a 1, I) in 20 dimensions, with a = 2 / sqrt(20)."""
    mean = np.full(20, 2 / np.sqrt(20))
    return _mixture(n_samples, seed, [mean, -mean], variances=1)


def ringnorm(n_samples: int = 7400, seed: int = 0) -> Sample:
    """Breiman's ringnorm: N(a 1, I) inside N(0, 4 I) in 20 dimensions, with a = 1 / sqrt(20)."""
    means = [np.full(20, 1 / np.sqrt(20)), np.zeros(20)]
    return _mixture(n_samples, seed, means, variances=[[1], [4]])


def waveform(n_samples: int = 5000, seed: int = 0, noise_features: int = 0) -> Sample:
    """Breiman's waveform: classes 0, 1 and 2 each mix two of three triangular waves on 21 points.

    Unit Gaussian noise is added throughout. UCI's second version has `noise_features=19`.
    """
    rng = np.random.default_rng(seed)
    waves = np.maximum(6 - np.abs(np.arange(1, 22) - np.array([[7], [15], [11]])), 0)
    y = _equal_groups(rng, n_samples, 3)
    first, second = np.array([[0, 1], [0, 2], [1, 2]])[y].T
    share = rng.random((n_samples, 1))
    X = rng.normal(size=(n_samples, 21 + noise_features))
    X[:, :21] += share * waves[first] + (1 - share) * waves[second]
    return X, y


def monk(problem: int, n_samples: int = 432, seed: int = 0) -> Sample:
    """The MONK's problem 1, 2 or 3 on its grid of six attributes, without label noise."""
    X = _grid([3, 3, 2, 3, 4, 2], n_samples, seed)
    a1, a2, _, a4, a5, _ = X.T
    rules = {
        1: (a1 == a2) | (a5 == 1),
        2: (X == 1).sum(axis=1) == 2,
        3: ((a5 == 3) & (a4 == 1)) | ((a5 != 4) & (a2 != 3)),
    }
    return X, np.where(rules[problem], 1, -1)


def balance(n_samples: int = 625, seed: int = 0) -> Sample:
    """Siegler's balance scale: weight times distance on each side tips it L, R or B (balanced)."""
    X = _grid([5, 5, 5, 5], n_samples, seed)
    torque = X[:, 0] * X[:, 1] - X[:, 2] * X[:, 3]
    return X, np.select([torque > 0, torque < 0], ["L", "R"], "B")


GENERATORS: dict[str, Callable[..., Sample]] = {
    "art1": art1,
    "half_moons": half_moons,
    "cross_planes": cross_planes,
    "checkerboard": checkerboard,
    "gaussians": gaussians,
    "ripley": ripley,
    "ndc": ndc,
    "twonorm": twonorm,
    "ringnorm": ringnorm,
    "waveform": waveform,
    "monk1": partial(monk, 1),
    "monk2": partial(monk, 2),
    "monk2_uci_rule": partial(monk, 2),
    "monk3": partial(monk, 3),
    "balance": balance,
}


def _equal_groups(rng: np.random.Generator, n_samples: int, groups: int) -> Array:
    return rng.permutation(n_samples) % groups


def _signs(groups: Array) -> Array:
    return 1 - 2 * (groups % 2)


def _mixture(n_samples: int, seed: int, means: object, variances: object) -> Sample:
    """Equally large Gaussian clusters with diagonal covariances; the even ones are class +1."""
    rng = np.random.default_rng(seed)
    centres = np.asarray(means, dtype=float)
    deviations = np.broadcast_to(np.sqrt(np.asarray(variances, dtype=float)), centres.shape)
    cluster = _equal_groups(rng, n_samples, len(centres))
    X = rng.standard_normal((n_samples, centres.shape[1]))
    X *= deviations[cluster]
    X += centres[cluster]
    return X, _signs(cluster)


def _grid(levels: list[int], n_samples: int, seed: int) -> Array:
    """All of {1..levels[0]} x {1..levels[1]} x ..., or as many distinct points as asked for."""
    points = np.array(list(product(*(range(1, count + 1) for count in levels))), dtype=float)
    if n_samples > len(points):
        raise ValueError(f"this grid has only {len(points)} points; {n_samples} were asked for")
    if n_samples == len(points):
        return points
    return np.random.default_rng(seed).permutation(points)[:n_samples]
