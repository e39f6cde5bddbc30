"""ROC and precision-recall curves of a detector."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

Fractions = NDArray[np.float64]


def plot_detection_curves(
    ax: Axes,
    sensitivity: Fractions,
    specificity: Fractions,
    precision: Fractions,
    equal_error: float,
) -> None:
    """Plot specificity and precision against sensitivity (recall). All inputs are from 0 to 1."""
    (roc_line,) = ax.plot(100 * sensitivity, 100 * specificity, label="Specificity (ROC)")
    ax.plot(100 * sensitivity, 100 * precision, "--", label="Precision")
    equal_error_percent = 100 * (1 - equal_error)
    ax.plot(
        equal_error_percent,
        equal_error_percent,
        "o",
        color=roc_line.get_color(),
        label=f"Equal error, {equal_error:.1%}",
    )
    ax.set(
        xlim=(0, 101),
        ylim=(0, 101),
        xlabel="Sensitivity, or recall (% of call frames)",
        ylabel="Frames (%)",
    )
    ax.grid(alpha=0.3)
    ax.legend(loc="lower left")
