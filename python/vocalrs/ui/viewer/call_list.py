"""The list of calls."""

from collections.abc import Callable, Sequence

import numpy as np
from bokeh import models

import vocalrs

from ..._base.units import to_printable
from .style import FONT, add_change_handler

_STYLESHEET = f"""
.slick-header-column, .slick-cell {{ font-family: {FONT}; font-size: 12px; }}
.slick-cell.selected {{ background: #cfe8f3 !important; }}
"""


class CallList:
    """A table widget that shows a window of the calls, in the order in which it receives them."""

    def __init__(self, on_select: Callable[[int], None]) -> None:
        self._call_indices: Sequence[int] = ()
        self._selected_rows: list[int] = []
        self._source = models.ColumnDataSource(name="calls")
        self._view = models.CDSView()
        self.set_calls([], [])
        number_formats = {
            "onset": "0.000",
            "length": "0.[0]",
            "score": "0.00",
            "label_score": "0.00",
        }
        titles = {
            "onset": "Start, s",
            "length": "ms",
            "label": "Label",
            "score": "Score",
            "label_score": "Label score",
        }
        widths = {"onset": 54, "length": 45, "label": 59, "score": 42, "label_score": 80}
        columns = [
            models.TableColumn(
                field=name,
                title=title,
                width=widths[name],
                formatter=models.NumberFormatter(format=number_formats[name], nan_format="")
                if name in number_formats
                else models.StringFormatter(),
            )
            for name, title in titles.items()
        ]
        self.widget = models.DataTable(
            source=self._source,
            view=self._view,
            columns=columns,
            index_position=None,
            reorderable=False,
            sortable=False,
            row_height=23,
            min_height=120,
            sizing_mode="stretch_both",
            stylesheets=[_STYLESHEET],
        )

        def handle_selection() -> None:
            rows = list(self._source.selected.indices)
            if rows and rows != self._selected_rows and rows[0] < len(self._call_indices):
                on_select(self._call_indices[rows[0]])

        add_change_handler(self._source.selected, "indices", handle_selection)

    def set_calls(self, calls: Sequence[vocalrs.Call], indices: Sequence[int]) -> None:
        """`indices` gives the index of each of `calls` in the full table."""
        self._call_indices = indices
        self.highlight_call(None)
        self._source.data = {
            "onset": np.array([call.onset for call in calls], float),
            "length": 1000 * np.array([call.duration for call in calls], float),
            "label": [to_printable(call.label or "") for call in calls],
            "score": np.array([call.score for call in calls], float),
            "label_score": np.array([call.label_score for call in calls], float),
        }
        # Bokeh redraws the table only when its view changes, and new data alone does not change it.
        self._view.filter = models.AllIndices()

    def contains_call(self, index: int | None) -> bool:
        """Whether the call at `index` is listed, or for `None`, whether any call is."""
        return bool(self._call_indices) if index is None else index in self._call_indices

    def highlight_call(self, index: int | None) -> None:
        self._selected_rows = (
            [self._call_indices.index(index)] if index in self._call_indices else []
        )
        self._source.selected.indices = self._selected_rows
