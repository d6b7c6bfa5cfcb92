"""From solved planes to fitted attributes, and from plane values to decisions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from marginlab.formulations.arrays import Array
from marginlab.formulations.sample import Sample
from marginlab.solvers import Result

RULES = ("nearest", "sum", "raw")


def describe_planes(results: Sequence[Result], sample: Sample, rows: int) -> dict[str, Any]:
    """The fitted attributes. `rows` counts the rows as given, those of weight 0 included."""
    w = np.array([result.solution.w for result in results])
    norms = [sample.space.norm_squared(r.solution.w, r.values - r.solution.b) for r in results]
    state: dict[str, Any] = {
        "intercept_": np.array([result.solution.b for result in results]),
        "objective_": np.array([result.objective for result in results]),
        "gap_": np.array([result.certificate.relative_gap for result in results]),
        "n_iter_": np.array([max(result.solution.iterations, 1) for result in results]),
        "trace_": [result.solution.trace for result in results],
        "plane_norms_": np.sqrt(norms),
    }
    state["threshold_"] = _threshold(results, sample, state["plane_norms_"])
    if results[0].stationarity is None:
        state["dual_bound_"] = np.array([result.certificate.dual for result in results])
        state["distance_"] = np.array([result.certificate.distance for result in results])
    else:
        state["stationarity_"] = np.array([result.stationarity for result in results])
    if sample.kernel.kind == "linear":
        return state | {"coef_": w}
    state["dual_coef_"] = np.zeros((len(w), rows))
    state["dual_coef_"][:, sample.kept] = w
    support = np.flatnonzero(w.any(axis=0))
    state |= {"support_": sample.kept[support], "gamma_": sample.kernel.gamma}
    if sample.kernel.kind != "precomputed":
        state["support_vectors_"] = sample.X[support]
    return state


def _threshold(results: Sequence[Result], sample: Sample, norms: Array) -> float:
    """What a decision is measured from once a plane has collapsed.

    A lone twin plane is cut where it errs least on the training rows. With no plane left, or a
    single one of f = 0, the heavier class wins.
    """
    if norms.all():
        return 0.0
    signed = sample.weights * sample.y
    if not norms.any():
        undecided = len(results) == 2 or abs(results[0].solution.b) < 1e-9
        return (-1.0 if signed.sum() > 0 else 1.0) if undecided else 0.0
    f = results[int(norms.argmax())].values
    order = np.argsort(f)
    f, errors = f[order], np.concatenate([[0], np.cumsum(signed[order])])
    cuts = np.concatenate([[f[0] - 1], (f[1:] + f[:-1]) / 2, [f[-1] + 1]])
    errors[1:-1][np.diff(f) < 1e-7 * np.ptp(f)] = np.inf
    return float(cuts[np.argmax(errors <= errors.min() + 1e-12 * sample.weights.sum())])


def decision(values: Array, rule: str, norms: Array, threshold: float) -> Array:
    """Scores, positive for the positive class, from plane values of shape (rows, planes).

    With d = f / |w|: "nearest" is |d1| - |d0|, "sum" is d0 + d1 and "raw" is |f1| - |f0|.
    """
    if len(norms) == 1:
        return values[:, 0] - threshold
    if not norms.all():
        return values @ (norms > 0) - threshold
    first, second = (
        values.T if rule == "raw" else (values[:, 0] / norms[0], values[:, 1] / norms[1])
    )
    return first + second if rule == "sum" else np.abs(second) - np.abs(first)
