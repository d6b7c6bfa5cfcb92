"""How a solver converges, and how a smoothed solution approaches the exact one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from marginlab.formulations.problem import Iterate
from marginlab.formulations.ranges import one_of
from marginlab.plots.axes import BOUND_STYLE, axes_or_new, plain, show_legend

_QUANTITIES = {
    "error": "gradient norm, gap or residual",
    "objective": "objective",
    "step": "step length",
}


def plot_convergence(
    fit: Any,
    *,
    plane: int = 0,
    show: str = "error",
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A solver's trace, from a fitted classifier, a `Result` or a list of `Iterate`s.

    `show` is "error" (what the solver drives to zero), "objective" or "step". Open circles mark
    where a stage of the continuation begins.
    """
    one_of("show", show, _QUANTITIES)
    trace = _trace_of(fit, plane)
    if not trace:
        raise ValueError(
            "this fit recorded no trace: use a solver that does, such as 'newton', 'bfgs' or "
            "'interior-point'"
        )
    values, ax = np.array([getattr(iterate, show) for iterate in trace]), axes_or_new(ax)
    if show != "objective":
        values = np.where(values > 0, values, np.nan)
        ax.set_yscale("log")
    name = plain(label or getattr(fit, "solver", ""))
    # A stage's first line is its starting point, not a step.
    steps = np.cumsum([iterate.step > 0 for iterate in trace])
    (line,) = ax.plot(steps, values, marker="." if len(trace) <= 80 else "", label=name)
    starts = [k for k in range(1, len(trace)) if trace[k].smoothing != trace[k - 1].smoothing]
    if starts:
        ax.plot(steps[starts], values[starts], "o", color=line.get_color(), markerfacecolor="white")
    ax.set(xlabel="iteration", ylabel=_QUANTITIES[show])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.grid(True, alpha=0.3)
    return show_legend(ax)


def _trace_of(fit: Any, plane: int) -> Sequence[Iterate]:
    if isinstance(fit, Sequence):
        return fit
    if hasattr(fit, "solution"):
        return fit.solution.trace
    if not hasattr(fit, "trace_"):
        raise ValueError("a trace needs a classifier fitted on two classes, or a solver's result")
    return fit.trace_[plane]


def plot_smoothing_error(
    widths: ArrayLike,
    errors: ArrayLike,
    bounds: ArrayLike | None = None,
    *,
    parameter: str = "mu",
    quantity: str = "distance to the exact solution",
    label: str = "observed",
    ax: Axes | None = None,
) -> Axes:
    """Errors against the smoothing width on log axes, with the theorem's `bounds` as a line.

    The legend gives each line's least-squares slope, which is its order of convergence.
    """
    x, ax = np.asarray(widths, dtype=float), axes_or_new(ax)
    lines = [(errors, label, {"marker": "o"}), (bounds, "theorem's bound", BOUND_STYLE)]
    for values, name, style in lines:
        if values is None:
            continue
        y = np.asarray(values, dtype=float)
        shown = (x > 0) & (y > 0) & np.isfinite(y)
        if len(np.unique(x[shown])) > 1:
            name += f", slope {np.polyfit(np.log(x[shown]), np.log(y[shown]), 1)[0]:.2f}"
        ax.loglog(x[shown], y[shown], label=plain(name), **style)  # type: ignore[arg-type]
    ax.set(xlabel=plain(parameter), ylabel=plain(quantity))
    ax.grid(True, alpha=0.3)
    return show_legend(ax)
