"""Which of a table's rows are counted, under which label, and in which pass and buzz."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.options.configs import SourceConfig
from ..._base.units import format_count
from ...annotations import CallColumns, read_calls_and_tables
from ...annotations.call_columns import LABEL_SCORE, ONSET
from ...audio import open_recording, read_recording_header
from ...detection.box_array import BoxArray
from ...detection.passes import NOISE, UNKNOWN, compute_pass_numbers
from ...errors import AudioError, TableError
from ..effort import RecordingEffort
from .detectability import Codes, Label
from .segments import END_TOLERANCE_S
from .stored_effort import get_files
from .survey_input import SurveyInput

DEFAULT_MIN_SCORE = 0.5


def encode_labels(columns: CallColumns) -> tuple[Codes, list[Label]]:
    """Each row's index into the labels. An unchecked call with no label takes its pass's."""
    codes, labels = columns.encode_by(lambda call: call.label)
    if "pass_label" in columns.extra:
        pass_codes, cells = columns.extra["pass_label"]
        is_unlabelled = columns.compute_mask(lambda call: call.label is None and not call.is_truth)
        codes = np.where(is_unlabelled, pass_codes + len(labels), codes)
        labels += [cell or None for cell in cells]
    used_codes, codes = np.unique(codes, return_inverse=True)
    return codes, [labels[code] for code in used_codes.tolist()]


def select_counted_rows(
    columns: CallColumns,
    label_codes: Codes,
    labels: Sequence[Label],
    min_score: float | None,
    notes: list[str],
) -> NDArray[np.bool_]:
    """The default `min_score` spares calls that were given no label, since they claim none."""

    def has_label(*names: Label) -> NDArray[np.bool_]:
        return np.isin(label_codes, [i for i, label in enumerate(labels) if label in names])

    threshold = DEFAULT_MIN_SCORE if min_score is None else min_score
    is_doubtful = columns.numbers[:, LABEL_SCORE] < threshold
    is_doubtful &= columns.compute_mask(lambda call: call.status == "predicted")
    if min_score is None:
        is_doubtful &= ~has_label(None, UNKNOWN)
    causes = {
        "that a person rejected": columns.compute_mask(lambda call: call.status == "rejected"),
        "of noise": has_label(NOISE),
        f"that nobody checked, with a label_score under min_score={threshold:g}": is_doubtful,
    }
    is_counted = np.ones(len(columns), bool)
    for cause, is_excluded in causes.items():
        if excluded_count := int((is_excluded & is_counted).sum()):
            notes.append(f"left out {format_count(excluded_count, 'call')} {cause}")
        is_counted &= ~is_excluded
    return is_counted


def check_call_times(
    survey: SurveyInput,
    recordings: list[RecordingEffort],
    recording_indices: Codes,
    config: SourceConfig,
) -> None:
    """Raises `TableError` for a call that starts after the end of its recording.

    A header leaves out a triggered file's gaps, and a summary gives only the length that was
    searched, so the recording itself decides. Its entry in `recordings` is then corrected.
    """
    columns = survey.columns
    durations_s = np.array([*(x.duration_s or np.inf for x in recordings), np.inf])
    onsets_s = columns.numbers[:, ONSET]
    late_rows = np.flatnonzero(onsets_s > durations_s[recording_indices] + END_TOLERANCE_S)
    late_rows = late_rows[onsets_s[late_rows].argsort()]
    last_rows = dict(zip(recording_indices[late_rows].tolist(), late_rows.tolist(), strict=True))
    for index, row in last_rows.items():
        recording, (call,) = recordings[index], columns.to_calls(np.array([row]))
        try:
            duration_s = open_recording(Path(recording.file)).get_duration(call.time_expansion)
        except AudioError:
            duration_s = durations_s[index]
        if call.onset <= duration_s:
            # Which part of the recording a summary's length refers to is not known.
            is_partial = recording.duration_s != read_recording_header(call.file).get_duration(
                call.time_expansion
            )
            recordings[index] = replace(recording, duration_s=None if is_partial else duration_s)
            continue
        source = ""
        for table, table_columns in survey.tables.items():
            if recording.file in get_files(table_columns):
                # With its recordings open, the reader names each such row by its line.
                read_calls_and_tables(table, config)
                source = f"{table}: "
        raise TableError(
            f"{source}the row at {call.onset:,g} s starts after the end of {recording.file}, which"
            f" lasts {duration_s:g} s; check that its times are seconds"
        )


def number_passes(
    columns: CallColumns, rows: Codes, recording_indices: Codes
) -> dict[str, NDArray[Any]]:
    """Each row's pass and buzz in its recording, from 1. They are found if the table has none."""
    numbers = np.zeros((len(rows), 2), np.intp)
    for column, name in enumerate(("pass", "buzz")):
        if name in columns.extra:
            codes, cells = columns.extra[name]
            numbers[:, column] = np.array([i * bool(x) for i, x in enumerate(cells, 1)])[
                codes[rows]
            ]
    missing = np.flatnonzero(np.isin(recording_indices, recording_indices[numbers[:, 0] == 0]))
    missing = missing[recording_indices[missing].argsort(kind="stable")]
    onset_s, offset_s, low_hz, high_hz, peak_hz, score, label_score, _ = columns.numbers[
        rows[missing]
    ].T
    boxes = BoxArray.from_columns(
        onset_s,
        # A call with no offset is a whole clip.
        offset_s=np.where(np.isnan(offset_s), onset_s + 1, offset_s),
        low_hz=low_hz,
        high_hz=high_hz,
        peak_hz=peak_hz,
        # A score that equals the label's score is a probability, not an SNR.
        snr_db=np.where(score == label_score, np.nan, score),
    )
    edges = [0, *(np.flatnonzero(np.diff(recording_indices[missing])) + 1).tolist(), len(missing)]
    for first, last in zip(edges, edges[1:] * bool(len(missing)), strict=False):
        numbers[missing[first:last]] = compute_pass_numbers(boxes[first:last])
    return {"passes": numbers[:, 0], "buzzes": numbers[:, 1]}
