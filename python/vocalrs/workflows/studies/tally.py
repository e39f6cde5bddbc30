"""A survey's calls and effort on the clock, which can be counted by any keys."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import batch
from ..._base.units import format_count, format_list
from ...annotations import CallColumns
from ...annotations.call_columns import ONSET, group_rows
from ...detection.passes import NOISE, UNKNOWN
from ...errors import OptionError, TableError
from ..effort import RecordingEffort, assign_sites_and_times, read_deployments
from ..effort.records import NO_LABEL, format_file_list
from ..effort.sites import check_overlaps
from .config import ActivityConfig
from .counting import (
    DEFAULT_MIN_SCORE,
    check_call_times,
    encode_labels,
    number_passes,
    select_counted_rows,
)
from .detectability import Codes, Detectability, Label, TableChanges, find_table_changes
from .effort_sources import find_effort
from .listening_time import find_listening_times
from .segments import DAY_S, HOUR_S, HourSegments, build_segments, get_night_index
from .survey_input import SurveyInput

KEYS = ("site", "night", "date", "hour", "label")
COUNTS = ("calls", "passes", "buzzes", "minutes")
MEASURES = ("recorded_h", *COUNTS, "minutes_recorded", "calls_per_h", "passes_per_h")
MAX_ROW_COUNT = 5_000_000
_UNDATED_KEY = 10**7


@dataclass(frozen=True, eq=False)
class ActivityCounts:
    """The calls that count, each with its hour segment and label.

    Attributes:
        labels: All that the table has or that a model could give, in alphabetical order.
        rows: The rows of `columns` that count. `segment`, `label` and `pass_index` follow them.
        first_calls: For each of `COUNTS`, the calls that begin one: in all, and for each label.
        filtered_calls: Rows of a recording and a label, whose calls were removed from the table.
    """

    columns: CallColumns
    recordings: list[RecordingEffort]
    segments: HourSegments
    labels: list[Label]
    notes: list[str]
    rows: Codes
    segment: Codes
    label: Codes
    pass_index: Codes
    first_calls: dict[str, tuple[Codes, Codes]]
    filtered_calls: Codes

    @property
    def recording(self) -> Codes:
        """Each counted call's index into `recordings`."""
        return self.segments.recording[self.segment]

    @property
    def counted_labels(self) -> list[Label]:
        return [self.labels[index] for index in np.unique(self.label).tolist()]

    @property
    def is_dated(self) -> bool:
        return not np.isnan(self.segments.local_time_s).all()

    @property
    def is_diurnal(self) -> bool:
        """Whether most of the dated calls came from 06:00 to 18:00."""
        hours = self.segments.local_time_s[self.segment] // HOUR_S % 24
        return bool(2 * ((hours >= 6) & (hours < 18)).sum() > (hours >= 0).sum())

    def count_by(self, by: Sequence[str], labels: Sequence[Label] = ()) -> Iterator[batch.Row]:
        """A row wherever a label could have been found, or was. `labels` default to those found."""
        segments, keys, has_label = self.segments, self._compute_keys(by), "label" in by
        first_segments, cell = group_rows(np.zeros(len(segments.site)), *keys.values())
        labels = (labels or self.counted_labels or self.labels) if has_label else [None]
        shape = cell_count, label_count = len(first_segments), len(labels)
        if (size := cell_count * label_count) > MAX_ROW_COUNT:
            raise OptionError(f"that would be {size:,} rows; count by fewer keys")
        if not size:
            return
        # Each label's column. The extra one takes the labels that were not asked for.
        column = np.full(len(self.labels), label_count if has_label else 0)
        masks = np.ones((len(segments.label_masks), 1), bool)
        if has_label:
            indices = list(map(self.labels.index, labels))
            column[indices], masks = range(label_count), segments.label_masks[:, indices]

        def count_cells(segment: Codes, label: Codes) -> NDArray[np.intp]:
            slots = cell[segment] * (label_count + 1) + column[label]
            totals = np.bincount(slots, minlength=cell_count * (label_count + 1))
            return totals.reshape(cell_count, -1)[:, :-1]

        first_calls = (self.first_calls[name][has_label] for name in COUNTS)
        counts = np.stack([count_cells(self.segment[x], self.label[x]) for x in first_calls], -1)
        mask_sets, mask_index = np.unique(masks, axis=1, return_inverse=True)
        efforts = [self._sum_effort(cell, cell_count, x[segments.label_mask]) for x in mask_sets.T]
        is_searched, hours, minutes, has_rate = np.transpose(efforts, (1, 2, 0))[..., mask_index]
        if has_label:
            # A call of a label that the search could not find has no effort to be divided by.
            is_unsearched = ~segments.label_masks[segments.label_mask[self.segment], self.label]
            hours[count_cells(self.segment[is_unsearched], self.label[is_unsearched]) > 0] = np.nan
        is_filtered = np.zeros(shape, bool)
        for label in np.unique(self.filtered_calls[:, 1]).tolist() if by else ():
            recordings = self.filtered_calls[self.filtered_calls[:, 1] == label, 0]
            filtered_segments = np.flatnonzero(np.isin(segments.recording, recordings))
            is_filtered |= count_cells(filtered_segments, np.array(label)) > 0
        has_row = (counts[..., 0] > 0) | ((is_searched > 0) & ~is_filtered)

        columns = [x[has_row].tolist() for x in (hours, minutes, has_rate, counts)]
        key_values = [
            {name: self._decode_key(name, int(x[i]), by) for name, x in keys.items()}
            for i in first_segments.tolist()
        ]
        cells = np.argwhere(has_row).tolist()
        for (i, j), recorded_h, minute_count, is_rate, totals in zip(cells, *columns, strict=True):
            is_known, is_rate = recorded_h >= 0, is_rate and recorded_h > 0
            values = (
                _round_value(recorded_h) if is_known else None,
                *totals,
                int(minute_count) if is_known else None,
                *(_round_value(x / recorded_h) if is_rate else None for x in totals[:2]),
            )
            row = {name: key_values[i].get(name, labels[j]) for name in by}
            yield row | dict(zip(MEASURES, values, strict=True))

    def _compute_keys(self, by: Sequence[str]) -> dict[str, Codes]:
        """For each segment, integers from 0 that sort as its rows should."""
        local_time_s = self.segments.local_time_s
        times = {
            "night": get_night_index(local_time_s) + _UNDATED_KEY // 2,
            "date": local_time_s // DAY_S + _UNDATED_KEY // 2,
            "hour": (local_time_s // HOUR_S - 12 * ("night" in by)) % 24,
        }
        keys = {
            name: np.nan_to_num(x, nan=_UNDATED_KEY).astype(np.intp) for name, x in times.items()
        }
        keys["site"] = self.segments.site
        return {name: keys[name] for name in by if name != "label"}

    def _decode_key(self, name: str, key: int, by: Sequence[str]) -> Any:
        if name == "site":
            return self.segments.site_names[key]
        if key == _UNDATED_KEY:
            return None
        if name == "hour":
            return (key + 12 * ("night" in by)) % 24
        return (date(1970, 1, 1) + timedelta(key - _UNDATED_KEY // 2)).isoformat()

    def _sum_effort(
        self, cell: Codes, cell_count: int, is_included: NDArray[np.bool_]
    ) -> list[NDArray[Any]]:
        """For each cell: its segment count, hours, clock minutes, and whether it has a rate."""
        segments, cell = self.segments, cell[is_included]
        effort_s, unix_time_s = segments.effort_s[is_included], segments.unix_time_s[is_included]
        start = (unix_time_s + 1e-6) // 60
        end = np.where(effort_s > 0, np.ceil((unix_time_s + effort_s - 1e-6) / 60), start)
        # Each cell and clock is moved clear of the others, so that one sweep serves them all.
        lane = group_rows(cell, _get_clock_indices(segments)[is_included])[1]
        shift = lane * (end.max(initial=0) - start.min(initial=0) + 1) - start.min(initial=0)
        order = np.argsort(start + shift)
        start, end = (start + shift)[order], (end + shift)[order]
        covered_end = np.maximum.accumulate(np.r_[0, end[:-1]])[: len(end)]
        new_minutes = np.maximum(end - np.maximum(start, covered_end), 0)
        return [
            np.bincount(cell, minlength=cell_count),
            np.bincount(cell, effort_s, cell_count) / HOUR_S,
            np.bincount(cell[order], new_minutes, cell_count),
            np.bincount(cell, ~segments.has_rate[is_included], cell_count) == 0,
        ]


def _round_value(value: float) -> float:
    return float(f"{value:.9g}")


def _get_clock_indices(segments: HourSegments) -> Codes:
    """A site's dated segments share their minutes, and an undated recording has its own."""
    undated_index = len(segments.site_names) + segments.recording
    return np.where(np.isnan(segments.local_time_s), undated_index, segments.site)


def count_activity(survey: SurveyInput, config: ActivityConfig) -> ActivityCounts:
    columns, notes = survey.columns, list(survey.notes)
    if columns.extra.keys() >= {"pass", "n_calls"}:
        raise TableError("that table has a row for each pass; give the table of calls")
    file_codes, sources = columns.encode_by(lambda call: (str(call.file), call.time_expansion))
    files = [os.path.normpath(file) for file, _ in sources]
    time_expansions = {file: factor for file, (_, factor) in zip(files, sources, strict=True)}
    effort = find_effort(survey, time_expansions, config, notes)
    deployments = effort.deployments
    if config.deployments is not None:
        deployments = read_deployments(config.deployments)
    zone = config.timezone
    all_recordings = assign_sites_and_times(effort.recordings, deployments, zone, notes)
    recordings = [recording for recording in all_recordings if recording.searches]
    indices = {recording.file: index for index, recording in enumerate(recordings)}
    recording = np.array([indices.get(file, -1) for file in files], np.intp)[file_codes]
    check_overlaps(recordings)
    check_call_times(survey, recordings, recording, config)
    if untimed_files := [x.file for x in recordings if x.duration_s is None]:
        notes.append(
            f"the length of {format_count(len(untimed_files), 'recording')} is not known, so their"
            " rows"
            " have no rates; say where they are with audio (--audio):"
            + format_file_list(untimed_files)
        )

    min_score = config.min_score
    table_codes, table_labels = encode_labels(columns)
    is_counted = select_counted_rows(columns, table_codes, table_labels, min_score, notes)
    rows = np.flatnonzero(is_counted & (recording >= 0))
    rows = rows[columns.numbers[rows, ONSET].argsort(kind="stable")]
    threshold = DEFAULT_MIN_SCORE if min_score is None else min_score
    changes = find_table_changes(columns, recording, recordings, threshold, survey.has_deletions)
    labels = _list_labels(table_labels, recordings, changes)
    label_indices = {label: index for index, label in enumerate(labels)}
    label = np.array([label_indices.get(x, -1) for x in table_labels], np.intp)[table_codes[rows]]
    recording, numbers = recording[rows], columns.numbers[rows]
    detectability = Detectability(labels, recordings, changes, label, recording, numbers)
    listening = find_listening_times(
        recordings, all_recordings, deployments, config.triggered, zone, notes
    )
    onset_s = numbers[:, ONSET]
    segments = build_segments(recordings, listening, detectability, recording, onset_s)
    segment = segments.locate_calls(recording, onset_s)
    if outside_count := int((segment < 0).sum()):
        notes.append(
            f"left out {format_count(outside_count, 'call')} outside the time that was searched"
        )
        is_inside = segment >= 0
        rows, label, recording = rows[is_inside], label[is_inside], recording[is_inside]
        onset_s, segment = onset_s[is_inside], segment[is_inside]
    _add_label_notes(labels, segments, changes, notes)

    minute = (segments.unix_time_s[segment] + onset_s - segments.onset_s[segment] + 1e-6) // 60
    events = {name: (recording, x) for name, x in number_passes(columns, rows, recording).items()}
    events["minutes"] = _get_clock_indices(segments)[segment], minute - minute.min(initial=0) + 1
    first_calls = {"calls": (all_calls := np.arange(len(rows)), all_calls)}
    for name, (owner, number) in events.items():
        calls = np.flatnonzero(number)
        event = owner[calls], number[calls]
        first_calls[name] = calls[group_rows(*event)[0]], calls[group_rows(*event, label[calls])[0]]
    filtered_calls = [
        (index, label_indices[x])
        for index, name in changes.filtered_calls
        for x in ((None, UNKNOWN) if name == NO_LABEL else (name,))
        if x in label_indices
    ]
    pass_index = group_rows(*events["passes"])[1]
    return ActivityCounts(
        columns, recordings, segments, labels, notes, rows, segment, label, pass_index, first_calls,
        np.array(filtered_calls, np.intp).reshape(-1, 2),
    )  # fmt: skip


def _list_labels(
    table_labels: Sequence[Label], recordings: Sequence[RecordingEffort], changes: TableChanges
) -> list[Label]:
    label_sets = {search.model_labels for x in recordings for search in x.searches}
    model_labels = {label for labels in label_sets for label in labels} - changes.removed_labels
    renamed_labels = {label for labels in changes.source_labels.values() for label in labels}
    labels = {*table_labels, *(model_labels - renamed_labels)} - {NOISE}
    return sorted(labels, key=lambda label: (label is None, label)) or [None]


def _add_label_notes(
    labels: Sequence[Label], segments: HourSegments, changes: TableChanges, notes: list[str]
) -> None:
    is_always_detectable = segments.label_masks.reshape(-1, len(labels)).all(axis=0)
    if names := [
        x or "no label" for x, y in zip(labels, is_always_detectable, strict=True) if not y
    ]:
        notes.append(
            f"for {format_count(len(names), 'label')}, the effort leaves out recordings whose"
            " sample"
            f" rate, band or model could not show them:{format_list(names, 10)}"
        )
    renamed_labels = {label for labels in changes.source_labels.values() for label in labels}
    filtered = {label for _, label in changes.filtered_calls} | changes.removed_labels
    if names := sorted(label or "no label" for label in filtered - renamed_labels):
        notes.append(
            f"the table lacks calls of {format_count(len(names), 'label')} that the survey found,"
            " so"
            " no zero is given there. To exclude a wrong call, set its status to rejected and keep"
            f" its row:{format_list(names, 10)}"
        )
