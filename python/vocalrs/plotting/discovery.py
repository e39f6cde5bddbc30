"""Plots of discovered call types, and of precision against score threshold."""

from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from .._base.files import PathLike
from .._base.units import format_band, format_time, to_printable
from ..audio.spectra import render_thumbnail
from ..calls import Call
from .figures import create_axes_row, finish_figure

_TILE_SHAPE_PX = (56, 72)
_COLOUR_MAP = "tab20"


def plot_call_types(
    coordinates: NDArray[np.floating],
    type_indices: Sequence[int],
    exemplars: Mapping[str, Sequence[Call]],
    tile_duration_s: float,
    band: tuple[float, float],
    path: PathLike | None,
) -> Figure:
    """Plot the calls' 2-D `coordinates` beside a row of spectrogram tiles for each type.

    `type_indices` gives each call's position in `exemplars`, or -1 if its type is not shown.
    """
    (height, width), column_count = _TILE_SHAPE_PX, max(map(len, exemplars.values()))
    size = 12.5, max(0.62 * len(exemplars) + 0.8, 5)
    scatter_ax, tiles_ax = create_axes_row(2, size, use_pyplot=path is None, sharey=False)
    pixels = np.full((len(exemplars) * (height + 3), column_count * (width + 2)), np.nan)
    for row, (label, calls) in enumerate(exemplars.items()):
        for column, call in enumerate(calls):
            top, left = row * (height + 3), column * (width + 2)
            pixels[top : top + height, left : left + width] = render_thumbnail(
                call, tile_duration_s, band, _TILE_SHAPE_PX
            )
        type_coordinates = coordinates[np.equal(type_indices, row)]
        colour = matplotlib.colormaps[_COLOUR_MAP](2 * row % 20 + row // 10 % 2)
        scatter_ax.scatter(
            type_coordinates[:, 0],
            type_coordinates[:, 1],
            s=7,
            color=colour,
            linewidths=0,
            rasterized=True,
        )
        name, text_box = label.removeprefix("type "), {"color": "white", "alpha": 0.7, "pad": 1}
        # The text goes on the call nearest the median, which may itself lie between two clusters.
        x, y = type_coordinates[
            np.linalg.norm(type_coordinates - np.median(type_coordinates, axis=0), axis=1).argmin()
        ]
        scatter_ax.text(x, y, name, ha="center", va="center", weight="bold", bbox=text_box)
    scatter_ax.set(xticks=[], yticks=[], title="Similar calls lie together")
    tiles_ax.imshow(pixels, "magma", vmin=0, vmax=255, aspect="auto")
    tiles_ax.set_yticks((np.arange(len(exemplars)) + 0.5) * (height + 3), list(exemplars))
    tiles_ax.set(
        xticks=[], title=f"Each tile is {format_time(tile_duration_s)} by {format_band(band)}"
    )
    tiles_ax.spines[:].set_visible(False)
    return finish_figure(tiles_ax, path)


def plot_precision_curve(
    ax: Axes, label: str, scores: NDArray[np.floating], curve: NDArray[np.floating]
) -> None:
    """Add one label's curve. The rows of `curve` are the estimate, lower bound and upper bound."""
    # Matplotlib parses text between dollar signs as maths, and omits a legend entry that starts
    # with an underscore.
    legend_label = " " + to_printable(label).replace("$", r"\$")
    # The colour cycle repeats after ten lines.
    line_style = ("-", "--", "-.")[len(ax.lines) // 10 % 3]
    (line,) = ax.plot(
        scores, 100 * curve[0], line_style, label=legend_label, marker=".", markersize=3
    )
    ax.fill_between(scores, *(100 * curve[1:]), color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set(ylim=(0, 101), xlabel="Threshold", ylabel="Hits from there up that are right (%)")
    ax.grid(alpha=0.3)
    ax.legend(loc="best", fontsize="small", ncols=1 + len(ax.lines) // 9)
