"""Plots of arrays. This package imports matplotlib, which is slow, so import it on first use."""

from .curves import plot_detection_curves
from .figures import (
    create_axes_grid,
    create_axes_row,
    create_square_axes,
    create_stacked_axes,
    finish_figure,
    get_figure,
    hide_time_labels,
)
from .panels import (
    Viewport,
    plot_boundaries,
    plot_contour,
    plot_feature,
    plot_frames,
    plot_measurements,
    plot_overview,
    plot_spectrogram,
)
from .quartiles import plot_quartiles
from .scores import plot_confusion_matrix

__all__ = [
    "Viewport",
    "create_axes_grid",
    "create_axes_row",
    "create_square_axes",
    "create_stacked_axes",
    "finish_figure",
    "get_figure",
    "hide_time_labels",
    "plot_boundaries",
    "plot_confusion_matrix",
    "plot_contour",
    "plot_detection_curves",
    "plot_feature",
    "plot_frames",
    "plot_measurements",
    "plot_overview",
    "plot_quartiles",
    "plot_spectrogram",
]  # fmt: skip
