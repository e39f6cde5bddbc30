"""Panels for figures of calls: spectrograms, contours, features and state boundaries."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from numpy.typing import ArrayLike, NDArray

from .._base.units import choose_frequency_unit, choose_time_unit

Vector = NDArray[np.float64]

LINE_COLOUR = "#0b6e99"
ACCENT_COLOUR = "#e8590c"
_POWER_RANGE_DB = 55
_TICK_COLOURS = ("white", "yellow", "lime")
_CONTOUR_COLOUR = "#3df2ff"
# A dark outline keeps a light dot visible on the brightest spectrogram cells.
_DOT_EDGE_COLOUR = "#06283d"
# The distance between dots along the contour, in typographic points.
_DOT_SPACING_PT = 5


@dataclass(frozen=True)
class Viewport:
    """The visible time span in seconds and band in Hz, with conversions to axis units.

    The time axis is measured from `origin`, in seconds from the start of the recording.
    """

    onset: float
    offset: float
    band: tuple[float, float]
    origin: float

    @classmethod
    def from_span(cls, onset: float, offset: float, band: tuple[float, float]) -> Viewport:
        # Far into a recording, absolute times of a short call would need too many digits.
        is_late = onset > 5 * (offset - onset)
        return cls(onset, offset, band, math.floor(onset * 1000) / 1000 if is_late else 0.0)

    def to_axis_time(self, time_s: ArrayLike) -> Vector:
        return (np.asarray(time_s, np.float64) - self.origin) * choose_time_unit(
            self.offset - self.origin
        )[0]

    def to_axis_frequency(self, frequency_hz: ArrayLike) -> Vector:
        return np.asarray(frequency_hz, np.float64) * choose_frequency_unit(self.band[1])[0]

    def set_time_axis(self, ax: Axes) -> None:
        origin_suffix = f" after {self.origin:.3f} s" if self.origin else ""
        ax.set_xlim(*self.to_axis_time([self.onset, self.offset]))
        ax.set_xlabel(f"Time ({choose_time_unit(self.offset - self.origin)[1]}{origin_suffix})")

    def set_axes(self, ax: Axes) -> None:
        ax.set_ylim(*self.to_axis_frequency(self.band))
        ax.set_ylabel(f"Frequency ({choose_frequency_unit(self.band[1])[1]})")
        self.set_time_axis(ax)


def plot_spectrogram(
    ax: Axes,
    view: Viewport,
    level_db: NDArray[np.floating],
    span: tuple[float, float],
    band: tuple[float, float],
    limits_db: tuple[float, float],
) -> None:
    """Draw `level_db` over `span` and `band`. `limits_db` is the range of the colour map."""
    (left, right), (bottom, top) = view.to_axis_time(span), view.to_axis_frequency(band)
    ax.imshow(
        level_db,
        origin="lower",
        aspect="auto",
        extent=(left, right, bottom, top),
        cmap="magma",
        interpolation="nearest",
        vmin=limits_db[0],
        vmax=limits_db[1],
    )
    ax.set_facecolor("black")
    view.set_axes(ax)


def plot_contour(ax: Axes, view: Viewport, time: Vector, frequency: Vector) -> None:
    """Draw evenly spaced dots along the contour, so that the spectrogram shows between them."""
    width_pt, height_pt = np.multiply(ax.get_window_extent().bounds[2:], 72 / ax.figure.dpi)
    x_pt = (time - view.onset) / (view.offset - view.onset) * width_pt
    y_pt = frequency / (view.band[1] - view.band[0]) * height_pt
    # Each vertical step is limited to 4 times its horizontal step, so that frequency jumps in noise
    # do not fill the panel with dots.
    step_lengths_pt = np.hypot(
        np.diff(x_pt), np.minimum(np.abs(np.nan_to_num(np.diff(y_pt))), 4 * np.diff(x_pt))
    )
    dot_indices = np.unique(
        np.r_[0, np.cumsum(step_lengths_pt)][: len(time)] // _DOT_SPACING_PT, return_index=True
    )[1]
    style: dict[str, Any] = {
        "markersize": 2.6,
        "markeredgewidth": 0.4,
        "markeredgecolor": _DOT_EDGE_COLOUR,
    }
    ax.plot(
        view.to_axis_time(time[dot_indices]),
        view.to_axis_frequency(frequency[dot_indices]),
        "o",
        color=_CONTOUR_COLOUR,
        **style,
    )
    view.set_axes(ax)


def plot_measurements(
    ax: Axes,
    view: Viewport,
    points_by_name: Mapping[str, Sequence[tuple[float | None, float | None]]],
    frequencies_by_name: Mapping[str, Sequence[float | None]],
) -> None:
    """Draw up to three named series of (seconds, Hz) markers, and three of frequency ticks.

    The ticks are at the right edge of the panel. Values of `None` are skipped.
    """
    for (name, points), marker in zip(points_by_name.items(), "osD", strict=False):
        if coordinates := [
            (view.to_axis_time(time), view.to_axis_frequency(hz))
            for time, hz in points
            if time is not None and hz
        ]:
            ax.plot(*zip(*coordinates, strict=True), marker, color="white", mec="black", label=name)
    for i, ((name, frequencies_hz), colour) in enumerate(
        zip(frequencies_by_name.items(), _TICK_COLOURS, strict=False)
    ):
        if y_values := [view.to_axis_frequency(hz) for hz in frequencies_hz if hz]:
            x_fractions = [0.96 - 0.07 * i] * len(y_values)
            style: dict[str, Any] = {
                "marker": "_",
                "markersize": 12,
                "mew": 2,
                "linestyle": "",
                "color": colour,
            }
            ax.plot(x_fractions, y_values, transform=ax.get_yaxis_transform(), label=name, **style)


def plot_feature(
    ax: Axes, view: Viewport, time: Vector, values: Vector, name: str, unit: str
) -> None:
    """Plot one feature of a contour against time."""
    unit_scale, unit = choose_frequency_unit(np.nanmax(values)) if unit == "Hz" else (1.0, unit)
    if unit == "dB":
        values = np.maximum(values, values.max() - _POWER_RANGE_DB)
    ax.plot(view.to_axis_time(time), values * unit_scale, color="0.15", linewidth=1)
    ax.set_ylabel(f"{name}\n({unit})")
    ax.ticklabel_format(axis="y", useOffset=False)
    view.set_time_axis(ax)


def plot_boundaries(
    ax: Axes, view: Viewport, times: Vector, numbered: bool = False, named: bool = True
) -> None:
    """Draw a dashed line at each of `times`.

    With `numbered`, the intervals are numbered along the top. `named` adds the title "HMM state".
    """
    x = view.to_axis_time(times)
    transform, colour = ax.get_xaxis_transform(), "white" if ax.images else LINE_COLOUR
    ax.vlines(x, 0, 1, transform=transform, color=colour, linewidth=0.8, linestyle="--", alpha=0.85)
    if numbered and len(x) <= 31:
        top_axis = ax.secondary_xaxis("top")
        # The numbers of short states would overlap.
        is_wide = np.diff(times) > (view.offset - view.onset) / 45
        top_axis.set_xticks(((x[:-1] + x[1:]) / 2)[is_wide], map(str, np.flatnonzero(is_wide) + 1))
        top_axis.tick_params(length=0, labelsize=8, colors=LINE_COLOUR)
        top_axis.set_xlabel("HMM state" if named else "", color=LINE_COLOUR, fontsize=9)


def plot_frames(
    ax: Axes, view: Viewport, start_s: float, frame_length_s: float, hop_s: float
) -> None:
    """Draw the first three analysis frames as bars, to scale."""
    starts_s = start_s + hop_s * np.arange(3)
    y_fractions = [0.965, 0.94, 0.915]
    transform = ax.get_xaxis_transform()
    colour = "white" if ax.images else LINE_COLOUR
    left, right = view.to_axis_time(starts_s), view.to_axis_time(starts_s + frame_length_s)
    ax.hlines(y_fractions, left, right, transform=transform, color=colour, linewidth=2.5)
    ax.text(left[0], 0.89, " frames", transform=transform, color=colour, va="top", size=9)


def plot_overview(
    ax: Axes,
    time: Vector,
    power_db: Vector,
    call_spans: Sequence[tuple[float, float]],
    example_span: tuple[float, float],
    label: str,
) -> None:
    """Plot the power of a whole recording, with its calls shaded and one example highlighted."""
    bin_starts = np.unique(np.linspace(0, len(time), 2000, endpoint=False).astype(int))
    peaks_db = np.maximum.reduceat(power_db, bin_starts)
    ax.plot(
        time[bin_starts],
        np.maximum(peaks_db, peaks_db.max() - _POWER_RANGE_DB),
        color="0.15",
        linewidth=0.6,
    )
    boxes = [[(onset, 0), (onset, 1), (offset, 1), (offset, 0)] for onset, offset in call_spans]
    shading = PolyCollection(
        boxes, color=LINE_COLOUR, alpha=0.25, lw=0.5, transform=ax.get_xaxis_transform()
    )
    ax.add_collection(shading, autolim=False)
    ax.axvspan(*example_span, color=ACCENT_COLOUR, alpha=0.8, linewidth=1.5)
    ax.set(xlim=(time[0], time[-1]), ylabel="Power\n(dB)")
    ax.set_xlabel(f"Time (s): {label}", fontsize=9)
