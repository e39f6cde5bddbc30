"""The confusion matrix of true and predicted labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..._base import markup
from ..._base.files import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# More columns than this do not fit a terminal.
_MAX_COLUMN_COUNT = 24


@dataclass(frozen=True, eq=False, repr=False)
class Confusion(markup.TableReprMixin):
    """`counts` has a row for each true label and a column for each predicted one.

    If the last label is `None`, it stands for no label or no call.
    """

    labels: tuple[str | None, ...]
    counts: NDArray[np.int64]

    @classmethod
    def from_counts(cls, cells: Mapping[tuple[str | None, str | None], int]) -> Confusion:
        labels = sorted({x for pair in cells for x in pair}, key=lambda x: (x is None, x or ""))
        indices = {label: i for i, label in enumerate(labels)}
        counts = np.zeros((len(labels), len(labels)), np.int64)
        for (true, predicted), call_count in cells.items():
            counts[indices[true], indices[predicted]] = call_count
        return cls(tuple(labels), counts)

    @property
    def accuracy(self) -> float:
        return int(np.trace(self.counts)) / max(int(self.counts.sum()), 1)

    @property
    def balanced_accuracy(self) -> float:
        """The mean over the true labels of the fraction that was predicted correctly."""
        totals = self.counts.sum(axis=1)
        return float(np.mean(self.counts.diagonal()[totals > 0] / totals[totals > 0]))

    @property
    def precision(self) -> float:
        """The fraction of predicted labels that are correct."""
        return self._compute_correct_fraction(self.counts.sum(axis=0))

    @property
    def recall(self) -> float:
        """The fraction of true calls that were given their label."""
        return self._compute_correct_fraction(self.counts.sum(axis=1))

    def _compute_correct_fraction(self, totals: NDArray[np.int64]) -> float:
        is_label = [label is not None for label in self.labels]
        return float(self.counts.diagonal()[is_label].sum() / max(int(totals[is_label].sum()), 1))

    @property
    def names(self) -> list[str]:
        return ["(none)" if label is None else label for label in self.labels]

    def _tables(self) -> markup.ReprTables:
        return (), self.format_rows(), ()

    def format_rows(self) -> list[list[str]]:
        names = self.names
        rows = [(i, row) for i, row in enumerate(self.counts.tolist()) if any(row)]
        if len(names) <= _MAX_COLUMN_COUNT:
            body = [[names[i], *(str(n or ".") for n in row)] for i, row in rows]
            return [["true \\ given", *names], *body]

        def format_errors(i: int, row: list[int]) -> str:
            return ", ".join(f"{names[j]} ({n})" for j, n in enumerate(row) if n and j != i)

        body = [[names[i], f"{row[i]} of {sum(row)}", format_errors(i, row)] for i, row in rows]
        return [["true", "right", "taken for"], *body]

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {"labels": list(self.labels), "counts": self.counts.tolist()}

    def plot(self, path: PathLike | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw it, coloured by each row's fractions, and save it if there is a `path`."""
        from ... import plotting

        ax = ax or plotting.create_square_axes(len(self.labels), use_pyplot=path is None)
        plotting.plot_confusion_matrix(ax, self.counts, self.names)
        return plotting.finish_figure(ax, path)
