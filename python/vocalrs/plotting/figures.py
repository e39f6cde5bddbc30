"""Creating and saving figures.

A figure that is created with `use_pyplot` is registered with pyplot, so a notebook displays it.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._base.files import PathLike, atomic_write
from ..errors import OptionError

FORMATS = ("png", "pdf", "svg", "jpg", "jpeg", "tif", "tiff", "eps", "webp")


def _create_figure(size_inches: tuple[float, float], use_pyplot: bool) -> Figure:
    """pyplot keeps its figures alive, so it is used only for a figure that will be displayed."""
    if not use_pyplot:
        return Figure(size_inches, layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(figsize=size_inches, layout="constrained")


def create_square_axes(row_count: int, use_pyplot: bool) -> Axes:
    """Create axes that are large enough for `row_count` tick labels."""
    side_inches = min(max(2.5 + 0.3 * row_count, 4.5), 30)
    return _create_figure((side_inches + 1, side_inches), use_pyplot).subplots()


def create_stacked_axes(
    heights_inches: Sequence[float], use_pyplot: bool
) -> tuple[Figure, list[Axes]]:
    """Create a figure with one panel for each height, from top to bottom."""
    figure = _create_figure((9, 0.9 + sum(heights_inches)), use_pyplot)
    axes = figure.subplots(len(heights_inches), squeeze=False, height_ratios=heights_inches)[:, 0]
    figure.align_ylabels()
    return figure, list(axes)


def create_axes_row(
    column_count: int, size_inches: tuple[float, float], use_pyplot: bool, sharey: bool = True
) -> list[Axes]:
    """Create axes side by side, which have a common y axis if `sharey`."""
    return list(
        _create_figure(size_inches, use_pyplot).subplots(
            1, column_count, sharey=sharey, squeeze=False
        )[0]
    )


def create_axes_grid(axes_count: int) -> list[Axes]:
    column_count = min(axes_count, 4)
    row_count = -(-axes_count // column_count)
    figure = _create_figure((max(3.6 * column_count, 9), 0.6 + 2.7 * row_count), use_pyplot=False)
    return [figure.add_subplot(row_count, column_count, i + 1) for i in range(axes_count)]


def get_figure(ax: Axes) -> Figure:
    return ax.figure.figure


def hide_time_labels(axes: Iterable[Axes]) -> None:
    for ax in axes:
        ax.set_xlabel("")
        ax.tick_params(labelbottom=False)


def finish_figure(ax: Axes, path: PathLike | None) -> Figure:
    """Return the figure that contains `ax`, after saving it to `path` unless that is `None`."""
    figure = get_figure(ax)
    if path is None:
        return figure
    image_format = Path(path).suffix.lower().removeprefix(".")
    if image_format not in FORMATS:
        raise OptionError(f"cannot save a plot as {path}; end its name in .png, .pdf or .svg")
    with atomic_write(path) as file:
        figure.savefig(file, format=image_format, dpi=120)
    return figure
