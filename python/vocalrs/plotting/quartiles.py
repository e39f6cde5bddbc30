"""The quartiles of one setting in each class."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from .._base.units import choose_time_unit
from .panels import ACCENT_COLOUR, LINE_COLOUR
from .scores import truncate_label


def plot_quartiles(
    ax: Axes,
    class_labels: Sequence[str],
    quartiles: ArrayLike,
    recommended_value: float,
    setting_name: str,
    is_time: bool,
) -> None:
    """Each class has a row of `quartiles`: the lower quartile, median and upper quartile."""
    unit_scale, unit = choose_time_unit(recommended_value) if is_time else (1.0, "")
    lower_quartiles, medians, upper_quartiles = unit_scale * np.transpose(quartiles)
    rows = np.arange(len(class_labels))
    ax.hlines(
        rows,
        lower_quartiles,
        upper_quartiles,
        color=LINE_COLOUR,
        linewidth=5,
        alpha=0.3,
        label="middle half",
    )
    ax.plot(medians, rows, "o", color=LINE_COLOUR, markersize=5, label="median")
    ax.axvline(
        unit_scale * recommended_value, color=ACCENT_COLOUR, linewidth=1.4, label="recommended"
    )
    if is_time and upper_quartiles.max() > 8 * lower_quartiles.min():
        ax.set_xscale("log")
        spans_two_decades = upper_quartiles.max() > 100 * lower_quartiles.min()
        ax.xaxis.set_major_locator(LogLocator(subs=(1,) if spans_two_decades else (1, 2, 5)))
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        ax.set_xlim(0, 1.1 * max(upper_quartiles.max(), unit_scale * recommended_value))
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=not is_time))
    ax.set_yticks(rows, list(map(truncate_label, class_labels)), parse_math=False)
    ax.set(
        ylim=(len(class_labels) - 0.4, -0.6),
        xlabel=f"{setting_name} ({unit})" if unit else setting_name,
    )
    ax.grid(axis="y", color="0.92")
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
