"""A fitted classifier over data with two features: its planes, multipliers and decisions."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from marginlab.formulations.arrays import Array, dense
from marginlab.plots.axes import axes_or_new, plain
from marginlab.solvers import solve

_MARKERS = "o^sDvP*Xph"
_GRID = 250


def plot_data(X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The rows of X (rows, 2), with one colour and one marker a class."""
    points, labels, ax = _two_columns(X), np.asarray(y), axes_or_new(ax)
    for k, label in enumerate(np.unique(labels)):
        (x1, x2), marker = points[labels == label].T, _MARKERS[k % len(_MARKERS)]
        ax.scatter(x1, x2, 16, f"C{k}", marker=marker, lw=0, label=plain(f"class {label}"))
    names = getattr(X, "columns", ("x1", "x2"))
    ax.set(xlabel=plain(names[0]), ylabel=plain(names[1]))
    return _legend_below(ax)


def plot_planes(
    fit: Any,
    X: Any,
    y: Any,
    *,
    margins: bool = True,
    multipliers: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The data with each plane f = 0 and, dashed, its margins; with a kernel they are curves.

    A twin plane has its own class's colour, and one margin: where it wants the other class.
    `multipliers` adds `plot_multipliers`, for which X and y must be the training data.
    """
    _require_two_classes(fit)
    ax = plot_data(X, y, ax=ax)
    x1, x2, rows = _mesh(X, ax)
    values = fit.plane_values(rows).T.reshape(-1, *x1.shape)
    twin = [("plane 0", "C1", [-1]), ("plane 1", "C0", [1])]
    planes = twin if len(values) == 2 else [("plane", "0.15", [-1, 1])]
    for f, (name, colour, targets) in zip(values, planes, strict=True):
        if not np.ptp(f):
            ax.plot([], [], " ", label=f"{name}: w = 0")
            continue
        margin = ", ".join(f"{target:+d}" for target in targets)
        lines = [([0], "-", 2, f"{name}: f = 0"), (targets, "--", 1, f"its margin: f = {margin}")]
        for levels, style, width, label in lines[: 1 + margins]:
            ax.contour(x1, x2, f, levels, colors=colour, linestyles=style, linewidths=width)
            ax.plot([], [], style, color=colour, linewidth=width, label=label)
    return plot_multipliers(fit, X, y, ax=ax) if multipliers else _legend_below(ax)


def plot_multipliers(
    fit: Any, X: Any, y: Any, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """A ring around each training row, larger for a larger margin multiplier.

    Rows without a ring are no support vectors. A negative multiplier, by which a pinball loss pulls
    a far row in, has a red ring. The multipliers come from solving the model again on X and y.
    """
    _require_two_classes(fit)
    points, labels = _two_columns(X), np.asarray(y)
    weights = fit._with_class_weights(sample_weight, *np.unique(labels, return_inverse=True))
    kept = np.arange(len(points)) if weights is None else np.flatnonzero(weights)
    a = np.zeros(len(points))
    # Class weights must not change what gamma="scale" came to.
    same = replace(fit, gamma=getattr(fit, "gamma_", fit.gamma))
    for result in solve(same, points, labels, sample_weight=weights, tol=1e-10):
        assert result.solution.multipliers is not None
        a[kept[result.problem.blocks[-1].rows]] = result.solution.multipliers[-1]
    share, ax = a / (np.abs(a).max() or 1), axes_or_new(ax)
    for chosen, colour, sign in ((share > 1e-4, "0.1", ">"), (share < -1e-4, "tab:red", "<")):
        if chosen.any():
            (x1, x2), area = points[chosen].T, 20 + 110 * np.abs(share[chosen])
            ax.scatter(
                x1, x2, area, "none", edgecolors=colour, lw=0.8, label=f"multiplier {sign} 0"
            )
    return _legend_below(ax)


def plot_decision_regions(fit: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The data over the regions that any fitted classifier gives to each class."""
    ax = plot_data(X, y, ax=ax)
    x1, x2, rows = _mesh(X, ax)
    classes = np.unique(np.asarray(y))
    classes = np.concatenate([classes, np.setdiff1d(fit.classes_, classes)])
    regions = (fit.predict(rows)[:, None] == classes).argmax(axis=1).reshape(x1.shape)
    colours = ListedColormap([f"C{k}" for k in range(len(classes))])
    extent = (x1.min(), x1.max(), x2.min(), x2.max())
    scale = {"cmap": colours, "vmin": -0.5, "vmax": len(classes) - 0.5, "interpolation": "nearest"}
    ax.imshow(regions, extent=extent, origin="lower", aspect=ax.get_aspect(), alpha=0.18, **scale)  # type: ignore[arg-type]
    return ax


def _two_columns(X: Any) -> Array:
    points = np.asarray(dense(X), dtype=float)
    if points.ndim != 2 or points.shape[1] != 2:
        raise ValueError(f"this plot needs X with two features, and X has shape {points.shape}")
    return points


def _require_two_classes(fit: Any) -> None:
    if len(getattr(fit, "classes_", ())) != 2:
        raise ValueError("planes and multipliers need a classifier fitted on two classes")


def _mesh(X: Any, ax: Axes) -> tuple[Array, Array, Any]:
    """A grid that fills the axes, and its points as rows with the column names of X."""
    x1, x2 = np.meshgrid(np.linspace(*ax.get_xlim(), _GRID), np.linspace(*ax.get_ylim(), _GRID))
    rows = np.column_stack([x1.ravel(), x2.ravel()])
    return x1, x2, type(X)(rows, columns=X.columns) if hasattr(X, "columns") else rows


def _legend_below(ax: Axes) -> Axes:
    """Data fill the axes, so the legend stands outside."""
    place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4}
    ax.legend(fontsize="small", ncols=3, frameon=False, columnspacing=1, **place)
    return ax
