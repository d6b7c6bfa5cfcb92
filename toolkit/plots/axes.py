"""What all plots share."""

from matplotlib.axes import Axes

BOUND_STYLE = {"color": "0.25", "linestyle": "--", "linewidth": 1.2}


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    # Only a plot without axes needs pyplot and its global state.
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(5.6, 4), layout="constrained")[1]


def plain(text: object) -> str:
    """Text that Matplotlib shows as it is: not as mathematics, and not hidden from a legend."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def show_legend(ax: Axes) -> Axes:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", framealpha=0.85)
    return ax
