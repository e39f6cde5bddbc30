"""The figure of an estimate."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ... import plotting
from ..._base.files import PathLike, check_output_is_not_input
from ..._base.units import format_count, to_printable
from ...settings import Settings
from ..contour.contour import Contour


def plot_estimate(
    contour: Contour,
    settings: Settings,
    boundaries: NDArray[np.float64],
    spans: Sequence[tuple[float, float]],
    band: tuple[float, float],
    path: PathLike | None,
    ax: Axes | None,
) -> Figure:
    """Plot the spectrogram, the three features and the states; with `ax`, only the spectrogram."""
    if path is not None and contour.file:
        check_output_is_not_input(path, [contour.file])
    margin_s = 0.08 * (boundaries[-1] - boundaries[0])
    points = contour.points(boundaries[0] - margin_s, boundaries[-1] + margin_s)
    time, frequency = contour.time[points], contour.frequency[points]
    view = plotting.Viewport.from_span(time[0], time[-1], band)

    if ax is None:
        heights = [0.6] * (len(spans) > 1) + [3.2, 1, 1, 1]
        figure, axes = plotting.create_stacked_axes(heights, use_pyplot=path is None)
        name = f"{to_printable(contour.file.name)}\n" if contour.file else ""
        figure.suptitle(f"{name}{settings}", parse_math=False, fontsize=11)
        *overview, ax, frequency_ax, bandwidth_ax, power_ax = axes
        if overview:
            label = f"{format_count(len(spans), 'call')} found; the most typical is drawn below"
            example_span = (boundaries[0], boundaries[-1])
            plotting.plot_overview(
                overview[0], contour.time, contour.power, spans, example_span, label
            )
        plotting.plot_feature(frequency_ax, view, time, frequency, "Frequency", "Hz")
        plotting.plot_feature(
            bandwidth_ax, view, time, contour.bandwidth[points], "Bandwidth", "Hz"
        )
        plotting.plot_feature(power_ax, view, time, contour.power[points], "Power", "dB")
        for panel in (frequency_ax, bandwidth_ax, power_ax):
            plotting.plot_boundaries(panel, view, boundaries)
        upper_axes = [ax, frequency_ax, bandwidth_ax]
    else:
        upper_axes = []

    contour.draw(ax, view, points)
    plotting.plot_boundaries(ax, view, boundaries, numbered=True)
    plotting.plot_frames(ax, view, boundaries[0], settings.frame_length, settings.hop)
    plotting.hide_time_labels(upper_axes)
    return plotting.finish_figure(ax, path)
