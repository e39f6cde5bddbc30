"""The report sections for a labelled set: measures and syntax."""

from collections import defaultdict
from statistics import median

from ..._base import markup
from ..._base.units import choose_frequency_unit, format_count, format_time
from ...analysis.measurement.measuring import measure_rows
from ...annotations import CallColumns
from ...batch import Row
from ...batch.sampling import subsample_by_label
from ...errors import TableError
from ...workflows.studies.syntax import Syntax, compute_syntax
from . import figures
from .examples import group_by_label
from .report_data import ReportData

_MAX_MEASURED_CALL_COUNT = 1000
_MIN_MEASURED_CALLS_PER_CLASS = 10
_MIN_LABEL_CHANGE_COUNT = 10
_HEADINGS_BY_COLUMN = {
    "duration_s": "duration", "peak_hz": "peak", "start_hz": "start", "end_hz": "end",
    "min_hz": "lowest", "max_hz": "highest", "snr_db": "SNR",
}  # fmt: skip


def render_measures(report: ReportData) -> str:
    classes = group_by_label(report.calls)
    calls = subsample_by_label(
        report.calls, _MAX_MEASURED_CALL_COUNT, _MIN_MEASURED_CALLS_PER_CLASS
    )
    options = {name: report.settings.options.get(name) for name in ("band", "follow")}
    rows_by_label = defaultdict[str | None, list[Row]](list)
    for row in measure_rows(calls, split=False, progress=False, jobs=report.jobs, **options):
        rows_by_label[row["label"]] += [row] * (not row["error"])
    rows = []
    for label, class_calls in classes.items():
        values = (
            [row[name] for row in rows_by_label[label] if row[name] is not None]
            for name in _HEADINGS_BY_COLUMN
        )
        cells = map(_format_median, _HEADINGS_BY_COLUMN, values, strict=True)
        rows.append(
            (label or "no label", f"{len(rows_by_label[label]):,} of {len(class_calls):,}", *cells)
        )
    table = markup.render_table(rows, ("label", "calls measured", *_HEADINGS_BY_COLUMN.values()))
    return (
        "<p>The median of each label's calls. Frequencies are those of the contour."
        f" <code>vocalrs measure</code> gives every call, and more.</p>"
        f'<div class="scroll">{table}</div>'
    )


def _format_median(column: str, values: list[float]) -> str:
    if not values:
        return ""
    median_value = median(values)
    unit_scale, unit = choose_frequency_unit(median_value) if column.endswith("_hz") else (1, "dB")
    return (
        format_time(median_value)
        if column.endswith("_s")
        else f"{median_value * unit_scale:.3g} {unit}"
    )


def compute_report_syntax(report: ReportData) -> Syntax | None:
    """Return `None` if the label changes fewer than `_MIN_LABEL_CHANGE_COUNT` times."""
    try:
        syntax = compute_syntax(CallColumns.from_calls(report.calls), None)
    except TableError:
        return None
    label_change_count = syntax.counts.sum() - syntax.counts.trace()
    return syntax if label_change_count >= _MIN_LABEL_CHANGE_COUNT else None


def render_syntax(syntax: Syntax) -> str:
    image = figures.render_figure(syntax.plot(shown=False), "The transition matrix and its diagram")
    return (
        "<p>Which call follows which, in"
        f" {format_count(int(syntax.counts.sum()), 'transition')}.</p>"
        f'<figure>{image}</figure><div class="scroll">{syntax._repr_html_()}</div>'
    )
