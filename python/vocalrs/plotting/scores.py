"""Heatmaps of confusion and transition matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from .._base.units import to_printable
from .figures import get_figure

_MAX_ANNOTATED_LABEL_COUNT = 60
_MAX_LABEL_LENGTH = 28


def truncate_label(label: str) -> str:
    label = " ".join(to_printable(label).split())
    return label if len(label) <= _MAX_LABEL_LENGTH else f"{label[: _MAX_LABEL_LENGTH - 1]}…"


def plot_confusion_matrix(ax: Axes, counts: NDArray[np.int64], labels: Sequence[str]) -> None:
    percentages = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    plot_matrix(ax, counts, percentages, labels, "Share of the true label (%)")
    ax.set(xlabel="Given label", ylabel="True label")


def plot_matrix(
    ax: Axes,
    counts: NDArray[Any],
    percentages: NDArray[np.float64],
    labels: Sequence[str],
    colour_bar_label: str,
) -> None:
    """Colour each cell by `percentages`, and print its non-zero count in it."""
    image = ax.imshow(percentages if percentages.size else [[0]], cmap="cividis", vmin=0, vmax=100)
    get_figure(ax).colorbar(image, ax=ax, shrink=0.7, label=colour_bar_label)
    tick_labels = list(map(truncate_label, labels))
    has_long_labels = max(map(len, tick_labels), default=0) > 3
    rotation_style: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if has_long_labels else {}
    )
    ax.set_xticks(range(len(labels)), tick_labels, parse_math=False, **rotation_style)
    ax.set_yticks(range(len(labels)), tick_labels, parse_math=False)
    if len(labels) <= _MAX_ANNOTATED_LABEL_COUNT:
        for row, column in np.argwhere(counts).tolist():
            colour = "black" if percentages[row, column] > 55 else "white"
            ax.text(
                column,
                row,
                str(counts[row, column]),
                color=colour,
                size=8,
                ha="center",
                va="center",
            )
