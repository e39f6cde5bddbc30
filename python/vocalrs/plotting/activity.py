"""Plots of activity by hour of the day, and by date and hour."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from .figures import get_figure
from .scores import truncate_label

_UNRECORDED_COLOUR = "0.88"
_MAX_LINE_COUNT = 9
_MAX_DATE_TICK_COUNT = 14
_MAX_GAP_DAYS = 14


def _set_hour_axis(ax: Axes, first_hour: int) -> None:
    ax.set_xticks(range(0, 25, 2), [f"{(first_hour + hour) % 24:02}" for hour in range(0, 25, 2)])
    ax.set(xlim=(0, 24), xlabel="Hour (grey: little or nothing was recorded)")


def plot_hourly_profile(
    ax: Axes, values_by_label: Mapping[str | None, Sequence[float]], first_hour: int, y_label: str
) -> None:
    """Plot a line for each of the most active labels, and one for the sum of the others.

    Each label has 24 values that start at `first_hour`, with NaN where nothing was recorded.
    """
    ranked_labels = sorted(values_by_label, key=lambda label: -np.nansum(values_by_label[label]))
    line_count = _MAX_LINE_COUNT + (len(ranked_labels) == _MAX_LINE_COUNT + 1)
    series = [
        (truncate_label(label or "no label"), values_by_label[label])
        for label in ranked_labels[:line_count]
    ]
    if other_labels := ranked_labels[line_count:]:
        series.append(
            (
                f"{len(other_labels)} other labels",
                np.sum([values_by_label[label] for label in other_labels], axis=0).tolist(),
            )
        )
    line_handles = [
        ax.plot(np.arange(24) + 0.5, hourly_values, "o-", ms=4, clip_on=False)[0]
        for _, hourly_values in series
    ]
    for hour in np.flatnonzero(np.isnan(series[0][1])).tolist():
        ax.axvspan(hour, hour + 1, color=_UNRECORDED_COLOUR, linewidth=0)
    if ranked_labels != [None]:
        names = [label for label, _ in series]
        legend = ax.legend(
            line_handles, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
        for text in legend.get_texts():
            text.set(parse_math=False, size=9)
    ax.set_ylim(0, None if any(np.nansum(hourly_values) for _, hourly_values in series) else 1)
    ax.set_ylabel(y_label)
    _set_hour_axis(ax, first_hour)


def plot_date_hour_heatmap(
    ax: Axes, values_by_date: Mapping[str, Sequence[float]], first_hour: int, colour_bar_label: str
) -> None:
    """Plot a row for each ISO date, from its 24 values that start at `first_hour`."""
    days, row_labels = sorted(map(date.fromisoformat, values_by_date)), list[str]()
    for previous_day, day in zip([days[0], *days], days, strict=False):
        # A gap over _MAX_GAP_DAYS takes one row, because a clock reset can shift dates by decades.
        gap_labels = [
            str(previous_day + timedelta(i))
            for i in range(1, min((day - previous_day).days, _MAX_GAP_DAYS))
        ]
        row_labels += [
            *(gap_labels if (day - previous_day).days <= _MAX_GAP_DAYS else ["…"]),
            str(day),
        ]
    grid = np.array([values_by_date.get(day, [np.nan] * 24) for day in row_labels])
    colour_norm = PowerNorm(0.5, 0, np.nan_to_num(grid).max() or 1)
    extent = 0, 24, len(row_labels) - 0.5, -0.5
    image = ax.imshow(
        grid, "viridis", colour_norm, aspect="auto", extent=extent, interpolation="nearest"
    )
    get_figure(ax).colorbar(image, cax=ax.inset_axes((1.02, 0, 0.025, 1)), label=colour_bar_label)
    tick_step = -(-len(row_labels) // _MAX_DATE_TICK_COUNT)
    ax.set_yticks(range(0, len(row_labels), tick_step), row_labels[::tick_step])
    ax.set_ylabel("Night of" if first_hour else "Date")
    ax.set_facecolor(_UNRECORDED_COLOUR)
    _set_hour_axis(ax, first_hour)
