"""Plots of the transitions between call labels."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch
from numpy.typing import NDArray

from .panels import LINE_COLOUR
from .scores import plot_matrix, truncate_label

_MAX_LABEL_COUNT = 30
_MIN_ARROW_PROBABILITY = 0.05
_MIN_COLOURED_ARROW_COUNT = 3


def plot_transitions(
    matrix_ax: Axes, graph_ax: Axes, counts: NDArray[np.intp], labels: Sequence[str]
) -> None:
    """Plot the transition matrix and graph of the `_MAX_LABEL_COUNT` most frequent labels."""
    indices = np.sort(
        np.argsort(-(counts.sum(0) + counts.sum(1)), kind="stable")[:_MAX_LABEL_COUNT]
    )
    plotted_labels, row_totals = (
        [labels[i] for i in indices],
        np.maximum(counts.sum(1, keepdims=True), 1),
    )
    probabilities = (counts / row_totals)[np.ix_(indices, indices)]
    plot_matrix(
        matrix_ax,
        counts[np.ix_(indices, indices)],
        100 * probabilities,
        plotted_labels,
        "Share of the row (%)",
    )
    matrix_ax.set(xlabel="To", ylabel="From")
    if len(indices) < len(labels):
        matrix_ax.set_title(f"The {len(indices)} commonest of {len(labels)} labels", size=10)
    _plot_graph(
        graph_ax,
        probabilities,
        counts[np.ix_(indices, indices)] < _MIN_COLOURED_ARROW_COUNT,
        plotted_labels,
    )


def _order_nodes(probabilities: NDArray[np.float64]) -> list[int]:
    """Order the nodes greedily, so that each is followed by its most probable unused successor."""
    order, remaining = [0], list(range(1, len(probabilities)))
    while remaining:
        order.append(max(remaining, key=lambda i: probabilities[order[-1], i]))
        remaining.remove(order[-1])
    return order


def _plot_graph(
    ax: Axes, probabilities: NDArray[np.float64], is_rare: NDArray[np.bool_], names: Sequence[str]
) -> None:
    angles = np.pi / 2 - 2 * np.pi * np.argsort(_order_nodes(probabilities)) / len(names)
    centres = [(math.cos(angle), math.sin(angle)) for angle in angles]
    radius = min(0.13, 2 / len(names))
    nodes = [Circle(centre, radius, fc="#e3f1f7", ec="0.3", zorder=3) for centre in centres]
    for node, centre, name in zip(nodes, centres, map(truncate_label, names), strict=True):
        ax.add_patch(node)
        text_box = {"fc": "#e3f1f7", "ec": "none", "pad": 1.5} if len(name) > 3 else None
        ax.text(
            centre[0],
            centre[1],
            name,
            ha="center",
            va="center",
            size=9,
            parse_math=False,
            bbox=text_box,
            zorder=4,
        )
    for source, target in np.argwhere(probabilities >= _MIN_ARROW_PROBABILITY).tolist():
        width, colour = (
            0.4 + 3 * probabilities[source, target],
            "0.85" if is_rare[source, target] else LINE_COLOUR,
        )
        if source == target:
            loop_distance = 1 + 1.3 * radius
            loop_centre = loop_distance * centres[source][0], loop_distance * centres[source][1]
            ax.add_patch(
                Circle(loop_centre, 0.8 * radius, fill=False, color=colour, linewidth=width)
            )
            continue
        arrow = FancyArrowPatch(
            centres[source],
            centres[target],
            patchA=nodes[source],
            patchB=nodes[target],
            arrowstyle="-|>",
            connectionstyle="arc3,rad=0.15",
            mutation_scale=12,
            color=colour,
            linewidth=width,
        )
        ax.add_patch(arrow)
    ax.set(xlim=(-1.35, 1.35), ylim=(-1.35, 1.35), aspect="equal")
    ax.set_title("Thicker is likelier, from 5%. Grey was seen once or twice.", size=10)
    ax.set_axis_off()
