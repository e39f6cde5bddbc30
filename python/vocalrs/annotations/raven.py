"""Raven selection tables, which have a row per view, and times that accumulate across files."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from ..errors import TableError
from .header_names import is_standard_label_name
from .parsed_table import ParsedRow, ParsedTable
from .rows import format_tab_cell

CROSS_FILE_SELECTION = "selection that runs on into another recording"


@dataclass(slots=True)
class Row:
    """A parsed row of any delimited table, with its raw `cells` by role."""

    entry: ParsedRow
    cells: dict[str, str]
    file_offset: float | None


def collect_selections(rows: Sequence[Row], contents: ParsedTable) -> None:
    """Append one entry per selection to `contents`, with times relative to its recording."""
    selections: dict[object, Row] = {}
    for row in rows:
        entry, number = row.entry, row.cells.get("selection")
        key = (number, entry.file, entry.onset, entry.offset) if number else id(row)
        if (first := selections.setdefault(key, row)) is not row:
            _merge_views(
                first.entry, entry, is_spectrogram=row.cells.get("view", "").startswith("Spec")
            )
    rows_by_file = defaultdict(list)
    for row in selections.values():
        rows_by_file[row.entry.file].append(row)
    if any(row.file_offset is not None for row in rows):
        for file_rows in rows_by_file.values():
            _convert_to_file_times([row for row in file_rows if row.file_offset is not None])
    elif len(rows_by_file) > 1:
        _check_times_not_cumulative(list(rows_by_file.values()))
    contents.is_sequence = len(rows_by_file) > 1
    for row in selections.values():
        begin_file, end_file = (
            re.sub(r".*[/\\]", "", row.cells.get(x, "")) for x in ("file", "end_file")
        )
        if end_file and end_file != begin_file:
            contents.skipped[CROSS_FILE_SELECTION] += 1
        else:
            contents.entries.append(row.entry)


def _merge_views(entry: ParsedRow, other: ParsedRow, is_spectrogram: bool) -> None:
    # A person may have labelled only one of its views.
    if other.label and (not entry.label or (entry.status, other.status) == ("predicted", "marked")):
        entry.label, entry.status, entry.label_score = other.label, other.status, other.label_score
        entry.score = other.score
    entry.extra |= {name: cell for name, cell in other.extra.items() if not entry.extra.get(name)}
    if is_spectrogram:
        entry.low_hz, entry.high_hz = other.low_hz, other.high_hz
    if entry.channel != other.channel:
        entry.channel = None


def _convert_to_file_times(rows: Sequence[Row]) -> None:
    """Convert one file's times to start at that file.

    File Offset is often rounded to 1 ms, so the remaining digits come from Begin Time.
    """
    file_starts = [(row.entry.onset or 0) - (row.file_offset or 0) for row in rows]
    file_start_s = fmean(file_starts) if rows else 0.0
    for row in rows:
        entry, file_offset = row.entry, row.file_offset or 0.0
        if entry.onset is None or entry.offset is None:
            continue
        resolution_s = 10.0 ** -max(len(re.split("[.,]", row.cells["file_offset"] + ".")[1]), 3)
        onset = entry.onset - (file_start_s if abs(file_start_s) > resolution_s else 0)
        if resolution_s < 1e-6 or abs(onset - file_offset) > resolution_s:
            onset = file_offset
        entry.onset, entry.offset = (
            round(max(onset, 0), 9),
            round(onset + entry.offset - entry.onset, 9),
        )


def _check_times_not_cumulative(files: list[list[Row]]) -> None:
    """Raise if the files' time spans are disjoint, which suggests cumulative times."""
    spans = [
        (min(r.entry.onset or 0 for r in rows), max(r.entry.offset or 0 for r in rows))
        for rows in files
    ]
    if all(before[1] <= after[0] for before, after in pairwise(sorted(spans))):
        raise TableError(
            "its times seem to run on from one file to the next; in Raven, add the measurement"
            " File Offset and save the table again"
        )


def format_selection_table(
    entries: Sequence[ParsedRow],
    durations: dict[str | None, float],
    extra_columns: dict[str, list[object]],
) -> str:
    """Format a selection table.

    `durations` has each file's duration in order, and `extra_columns` follow the label.
    """
    starts, total_s = {}, 0.0
    for file, duration in durations.items():
        starts[file], total_s = total_s, total_s + duration
    if any(map(is_standard_label_name, extra_columns)):
        extra_columns = extra_columns | {"Label Column": ["Annotation"] * len(entries)}
    header = [
        "Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)",
        "High Freq (Hz)", "Begin File", "Begin Path", "File Offset (s)", "Annotation",
        *extra_columns,
    ]  # fmt: skip
    rows: list[Sequence[object]] = [header]
    for i, entry in enumerate(entries):
        times = (f"{starts[entry.file] + (time or 0):.9f}" for time in (entry.onset, entry.offset))
        rows.append([
            i + 1, "Spectrogram 1", (entry.channel or 0) + 1, *times, entry.low_hz, entry.high_hz,
            Path(entry.file or "").name, entry.file, f"{entry.onset:.9f}", entry.label,
            *(column[i] for column in extra_columns.values()),
        ])  # fmt: skip
    return "".join("\t".join(map(format_tab_cell, row)) + "\n" for row in rows)
