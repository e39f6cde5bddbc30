"""A row for each label, from the rows of `measure`."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from ... import batch

_STATISTICS = ("mean", "sd", "median")


class LabelSummary:
    """Accumulates each label's statistics. It skips rejected calls, failures and empty values."""

    def __init__(self, measures: Sequence[str]) -> None:
        self._measures = measures
        self._call_counts, self._flagged_counts = Counter[str | None](), Counter[str | None]()
        self._values: dict[tuple[str | None, str], array[float]] = defaultdict(lambda: array("d"))

    def add_row(self, row: batch.Row) -> None:
        if not row["error"] and row["status"] != "rejected":
            self._call_counts[label := row["label"]] += 1
            self._flagged_counts[label] += bool(row["doubt"])
            for name in (name for name in self._measures if row[name] is not None):
                self._values[label, name].append(row[name])

    def to_table(self) -> batch.Table:
        names = [f"{name}_{statistic}" for name in self._measures for statistic in _STATISTICS]
        columns = ["label", "n_calls", "n_doubted", *names]
        rows = []
        for label in sorted(self._call_counts, key=lambda label: label or ""):
            cells = [
                value
                for name in self._measures
                for value in _compute_statistics(self._values[label, name])
            ]
            row_values = label, self._call_counts[label], self._flagged_counts[label], *cells
            rows.append(dict(zip(columns, row_values, strict=True)))
        return batch.Table(rows, columns)


def _compute_statistics(values: Sequence[float]) -> list[float | None]:
    """The mean, sample standard deviation and median, to six significant digits."""
    if not values:
        return [None] * len(_STATISTICS)
    statistics = (
        np.mean(values),
        np.std(values, ddof=1) if len(values) > 1 else None,
        np.median(values),
    )
    return [None if value is None else float(f"{value:.6g}") for value in statistics]
