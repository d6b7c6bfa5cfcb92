"""Demšar's critical-difference diagram."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from marginlab.data.dataset import printable
from marginlab.verification import statistics


def critical_difference_diagram(
    scores: ArrayLike, names: Sequence[str], alpha: float = 0.05, ax: Any = None
) -> Any:
    """Draw the mean ranks of scores (data sets, classifiers) on `ax`, and return the axes.

    A bar joins classifiers that Nemenyi's test cannot tell apart at level `alpha`.
    """
    import pandas as pd
    import scikit_posthocs
    from matplotlib import pyplot

    ranks = statistics.ranks(scores)
    n, k = ranks.shape
    if len(set(names)) != k or len(names) != k:
        raise ValueError(f"{k} classifiers need {k} different names, got {list(names)}")
    names = [printable(str(name)) for name in names]
    if ax is None:
        _, ax = pyplot.subplots(figsize=diagram_size(k), layout="constrained")
    scikit_posthocs.critical_difference_diagram(
        pd.Series(ranks.mean(axis=0), names),
        pd.DataFrame(statistics.nemenyi(scores), names, names),
        alpha=alpha,
        ax=ax,
        label_fmt_left="{label} ({rank:.2f}) ",
        label_fmt_right=" ({rank:.2f}) {label}",
        label_props={"parse_math": False},
        text_h_margin=0.04 * k,
    )
    difference = statistics.critical_difference(k, n, alpha)
    ax.set_title(f"Mean rank over {n} data sets; CD = {difference:.2f} at level {alpha:g}")
    ax.set_xticks(range(1, k + 1))
    return ax


def diagram_size(classifiers: int) -> tuple[float, float]:
    """A figure size, in inches, at which the labels do not overlap."""
    return 8, 1.2 + 0.3 * classifiers
