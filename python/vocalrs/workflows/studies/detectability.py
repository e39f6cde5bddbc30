"""Whether a search could have found a label, and whether the table still has its calls."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...annotations import CallColumns
from ...annotations.call_columns import HIGH, LABEL_SCORE, LOW, PEAK, group_rows
from ...annotations.header_names import FIRST_LABEL
from ...detection.coverage import PITCH_HEADROOM
from ...detection.passes import UNKNOWN
from ..effort import RecordingEffort, SearchRecord
from ..effort.records import NO_LABEL, Span

Label = str | None
Codes = NDArray[np.intp]

# A label is out of a band if this fraction of its calls at most lie inside it.
_EDGE_QUANTILE = 0.1


@dataclass(frozen=True)
class TableChanges:
    """How a table differs from what its survey found.

    Attributes:
        removed_labels: The survey found them, and the table has no row of them.
        source_labels: For a label that replaced others in every row, those others.
        filtered_calls: Each recording index and label whose calls are missing from the table.
    """

    removed_labels: frozenset[str]
    source_labels: dict[str, frozenset[str]]
    filtered_calls: list[tuple[int, str]]


def find_table_changes(
    columns: CallColumns,
    recording_indices: Codes,
    recordings: Sequence[RecordingEffort],
    min_score: float,
    has_deletions: bool,
) -> TableChanges:
    """A call under `min_score`, or under its label's lowest score, does not count as missing."""
    codes, labels = columns.encode_by(lambda call: call.label or NO_LABEL)
    survey_scores: dict[str, float] = {}
    for recording in recordings:
        for label, score in (recording.best_scores or {}).items():
            survey_scores[label] = max(score, survey_scores.get(label, 0))
    model_labels = {
        label
        for label_set in {x.model_labels for recording in recordings for x in recording.searches}
        for label in label_set
    }
    missing_labels = frozenset(survey_scores.keys() - set(labels))

    is_marked, source_labels = columns.compute_mask(lambda call: call.status == "marked"), {}
    first_codes, first_labels = columns.extra.get(FIRST_LABEL, (np.zeros_like(codes), [""]))
    for code, label in enumerate(labels):
        if label and model_labels and label not in model_labels:
            rows = codes == code
            stated = {first_labels[i] for i in np.unique(first_codes[rows]).tolist()} - {""}
            unstated = (
                (missing_labels & model_labels or model_labels) if (~is_marked[rows]).any() else ()
            )
            source_labels[label] = frozenset(stated & missing_labels or unstated)
    if has_deletions:
        return TableChanges(frozenset(), source_labels, [])

    lowest_scores = np.ones(len(labels))
    np.minimum.at(lowest_scores, codes, np.nan_to_num(columns.numbers[:, LABEL_SCORE]))
    thresholds = {x: max(min_score, y) for x, y in zip(labels, lowest_scores.tolist(), strict=True)}
    first_rows = group_rows(recording_indices + 1, codes)[0]
    pairs = zip(recording_indices[first_rows].tolist(), codes[first_rows].tolist(), strict=True)
    present = {(index, labels[code]) for index, code in pairs}
    edited = set(np.unique(recording_indices[is_marked]).tolist())
    filtered_calls = [
        (index, label)
        for index, recording in enumerate(recordings)
        for label, score in (recording.best_scores or {}).items()
        if label in thresholds and (index, label) not in present and index not in edited
        if label == NO_LABEL or score >= thresholds[label]
    ]
    removed = {label for label in missing_labels if survey_scores[label] >= min_score}
    return TableChanges(frozenset(removed), source_labels, filtered_calls)


class Detectability:
    """Decides which of `labels` a search could have found.

    `label_indices`, `recording_indices` and `numbers` describe the calls that are counted.
    """

    def __init__(
        self,
        labels: Sequence[Label],
        recordings: Sequence[RecordingEffort],
        changes: TableChanges,
        label_indices: Codes,
        recording_indices: Codes,
        numbers: NDArray[np.float64],
    ) -> None:
        self._labels, self._source_labels = labels, changes.source_labels
        self._masks: dict[tuple[object, ...], tuple[bool, ...]] = {}
        searches = {_get_key(x): x for recording in recordings for x in recording.searches}
        self._model_labels = {label for x in searches.values() for label in x.model_labels}
        self._max_band_hz = max((x.band_hz[1] for x in searches.values() if x.band_hz), default=0)
        first_rows = group_rows(recording_indices, label_indices)[0]
        self._detections = {
            (_get_key(search), labels[label_indices[row]])
            for row in first_rows.tolist()
            for search in recordings[recording_indices[row]].searches
        }
        peak_hz = numbers[:, PEAK]
        low_hz, high_hz = (np.where(np.isnan(peak_hz), numbers[:, i], peak_hz) for i in (LOW, HIGH))
        self._ranges_hz: dict[Label, Span] = {}
        known_rows = np.flatnonzero(~np.isnan(low_hz + high_hz))
        known_rows = known_rows[label_indices[known_rows].argsort(kind="stable")]
        boundaries = np.flatnonzero(np.diff(label_indices[known_rows])) + 1
        for rows in np.split(known_rows, boundaries) if len(known_rows) else ():
            self._ranges_hz[labels[label_indices[rows[0]]]] = (
                float(np.quantile(low_hz[rows], _EDGE_QUANTILE)),
                float(np.quantile(high_hz[rows], 1 - _EDGE_QUANTILE)),
            )

    def get_mask(self, search: SearchRecord) -> tuple[bool, ...]:
        """For each of `labels`, whether the search could have found it."""
        if (key := _get_key(search)) not in self._masks:
            self._masks[key] = tuple(self._is_detectable(label, search) for label in self._labels)
        return self._masks[key]

    def _is_detectable(self, label: Label, search: SearchRecord) -> bool:
        range_hz, band_hz = self._ranges_hz.get(label), search.band_hz
        is_in_band = True
        if range_hz and band_hz:
            # The calls were found in the widest band, however near its top they lie.
            headroom = 1 if band_hz[1] >= self._max_band_hz else PITCH_HEADROOM
            is_in_band = headroom * range_hz[0] <= band_hz[1] and band_hz[0] <= range_hz[1]
        if label is None or (label == UNKNOWN and label not in search.model_labels):
            return is_in_band or (_get_key(search), label) in self._detections
        if not search.model_labels:
            return is_in_band and label not in self._model_labels
        if not (source_labels := self._source_labels.get(label, {label})):
            return False
        if search.detectable_labels is not None:
            return source_labels <= set(search.detectable_labels)
        if not source_labels <= set(search.model_labels):
            return False
        return is_in_band if range_hz else (_get_key(search), label) in self._detections


def _get_key(search: SearchRecord) -> tuple[object, ...]:
    return search.band_hz, search.model_labels, search.detectable_labels
