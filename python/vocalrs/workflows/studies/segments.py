"""The time that was searched, on the clock, cut where each hour begins."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...annotations.call_columns import encode_values, group_rows
from ...errors import TableError
from ..effort import RecordingEffort
from ..effort.clocks import add_seconds, to_unix_time
from .detectability import Codes, Detectability
from .listening_time import ListeningTimes

HOUR_S = 3600
DAY_S = 86_400
# Tables round their times, and some programs pad a recording's last window.
END_TOLERANCE_S = 0.05
_MAX_RECORDING_S = 400 * DAY_S
# Every zone's offset from UTC is a multiple of this.
_ZONE_STEP_S = 900

Floats = NDArray[np.float64]
LabelMask = tuple[bool, ...]


def get_night_index(local_time_s: Any) -> Any:
    """The day, counted from 1970, at whose noon the night began."""
    return (local_time_s - DAY_S // 2) // DAY_S


@dataclass(frozen=True, eq=False)
class HourSegments:
    """Each lies in one hour, and in one recording or listening interval. They are in that order.

    Attributes:
        recording: An index, or -1 for a triggered recorder's listening interval.
        onset_s: From the start of the recording.
        length_s: Its extent in the recording, in which calls belong to it.
        effort_s: What it adds to the time recorded, or NaN if that is not known.
        local_time_s: What the site's clock shows, as seconds since 1970. NaN if it is undated.
        unix_time_s: Runs on evenly where the clock changes. It is `onset_s` if it is undated.
        has_rate: False where the listening time is not known.
        site: An index into `site_names`.
        label_mask: A row of `label_masks`, which says which labels could be found.
    """

    recording: Codes
    onset_s: Floats
    length_s: Floats
    effort_s: Floats
    local_time_s: Floats
    unix_time_s: Floats
    has_rate: NDArray[np.bool_]
    site: Codes
    label_mask: Codes
    site_names: list[str]
    label_masks: NDArray[np.bool_]

    def locate_calls(self, recording: Codes, onset_s: Floats) -> Codes:
        """The segment in which each call starts, or -1."""
        # Complex numbers sort by their real part first.
        positions = self.recording + 1j * self.onset_s
        indices = np.searchsorted(positions, recording + 1j * (onset_s + 1e-7), "right") - 1
        if not len(positions):
            return indices
        end_s = (self.onset_s + self.length_s)[indices] + END_TOLERANCE_S
        return np.where((self.recording[indices] == recording) & (onset_s <= end_s), indices, -1)


class _Segment(NamedTuple):
    recording: int
    onset_s: float
    length_s: float
    effort_s: float
    local_time_s: float
    unix_time_s: float
    has_rate: bool
    site: str
    label_mask: LabelMask


def build_segments(
    recordings: Sequence[RecordingEffort],
    listening: ListeningTimes,
    detectability: Detectability,
    call_recordings: Codes,
    call_onsets_s: Floats,
) -> HourSegments:
    segments = list(_split_intervals(listening, detectability))
    call_steps_s = _group_untimed_calls(recordings, call_recordings, call_onsets_s)
    for index, recording in enumerate(recordings):
        has_interval = listening.has_interval[index]
        has_rate = has_interval or not listening.is_triggered[index]
        for onset_s, offset_s, mask in _merge_searches(recording, detectability):
            hours = _split_recording(recording, onset_s, offset_s, call_steps_s.get(index, ()))
            for start_s, length_s, *clock in hours:
                effort_s = 0 if has_interval else length_s if recording.duration_s else math.nan
                values = index, start_s, length_s, effort_s, *clock, has_rate, recording.site, mask
                segments.append(_Segment._make(values))
    numbers = np.array([segment[:7] for segment in segments], float).reshape(-1, 7).T
    site_names = sorted({segment.site for segment in segments})
    site_indices = {name: index for index, name in enumerate(site_names)}
    mask_indices, label_masks = encode_values(segment.label_mask for segment in segments)
    return HourSegments(
        recording=numbers[0].astype(np.intp),
        onset_s=numbers[1],
        length_s=numbers[2],
        effort_s=numbers[3],
        local_time_s=numbers[4],
        unix_time_s=numbers[5],
        has_rate=numbers[6].astype(bool),
        site=np.array([site_indices[segment.site] for segment in segments], np.intp),
        label_mask=mask_indices,
        site_names=site_names,
        label_masks=np.array(label_masks, bool),
    )


def _split_intervals(listening: ListeningTimes, detectability: Detectability) -> Iterator[_Segment]:
    """An interval could show the labels that all of its deployment's recordings could."""
    masks: dict[int, LabelMask] = {}
    for interval in listening.intervals:
        if (key := id(interval.recordings)) not in masks:
            searches = (x for recording in interval.recordings for x in recording.searches)
            distinct_masks = set(map(detectability.get_mask, searches))
            masks[key] = tuple(map(all, zip(*distinct_masks, strict=True)))
        hours = _split_hours(interval.start, 0, interval.duration_s) if masks[key] else ()
        for _, length_s, local_s, unix_s in hours:
            effort_s = length_s if interval.is_exact else math.nan
            yield _Segment(-1, 0, 0, effort_s, local_s, unix_s, True, interval.site, masks[key])


def _split_recording(
    recording: RecordingEffort, onset_s: float, offset_s: float, call_steps_s: Sequence[float]
) -> Iterator[tuple[float, float, float, float]]:
    """As `_split_hours`. If its length is not known, only its start and its calls' times count."""
    start_time = recording.start_time
    if recording.duration_s is None:
        step_s = _ZONE_STEP_S if start_time else math.inf
        for start_s in sorted({onset_s, *(x for x in call_steps_s if onset_s < x < offset_s)}):
            yield start_s, min(offset_s - start_s, step_s), *_get_clock(start_time, start_s)
        return
    _check_duration(recording.file, offset_s)
    yield from _split_hours(start_time, onset_s, offset_s)


def _check_duration(file: str, duration_s: float) -> None:
    if duration_s > _MAX_RECORDING_S:
        raise TableError(f"{file} would be over 400 days long; check that times are seconds")


def _group_untimed_calls(
    recordings: Sequence[RecordingEffort], call_recordings: Codes, call_onsets_s: Floats
) -> dict[int, list[float]]:
    """For each dated recording of unknown length, the start of each quarter hour with a call."""
    starts_s = np.array([
        to_unix_time(x.start_time) if x.start_time and x.duration_s is None else np.nan
        for x in recordings
    ])  # fmt: skip
    rows = np.flatnonzero(~np.isnan(starts_s[call_recordings]))
    if len(rows):
        last_row = rows[call_onsets_s[rows].argmax()]
        _check_duration(recordings[call_recordings[last_row]].file, call_onsets_s[last_row])
    phases_s = starts_s[call_recordings[rows]] % _ZONE_STEP_S
    steps = (phases_s + call_onsets_s[rows]) // _ZONE_STEP_S
    onsets: dict[int, list[float]] = {}
    for i in group_rows(call_recordings[rows], steps)[0].tolist():
        onset_s = round(float(steps[i] * _ZONE_STEP_S - phases_s[i]), 6)
        onsets.setdefault(int(call_recordings[rows[i]]), []).append(onset_s)
    return onsets


def _merge_searches(
    recording: RecordingEffort, detectability: Detectability
) -> Iterator[tuple[float, float, LabelMask]]:
    """Disjoint spans within the deployment's dates, with the labels that any search could find."""
    first_s, last_s = 0.0, recording.duration_s or math.inf
    if recording.deployment and (start_time := recording.start_time):
        start, end = recording.deployment.get_interval(start_time.tzinfo)
        first_s = max(first_s, to_unix_time(start or start_time) - to_unix_time(start_time))
        last_s = min(last_s, to_unix_time(end) - to_unix_time(start_time)) if end else last_s
    spans = []
    for search in recording.searches:
        onset_s, offset_s = search.span_s or (0.0, math.inf)
        if (onset_s := max(onset_s, first_s)) < (offset_s := min(offset_s, last_s)):
            spans.append((onset_s, offset_s, detectability.get_mask(search)))
    spans.sort()
    if all(a[1] <= b[0] for a, b in pairwise(spans)):
        yield from spans
        return
    for onset_s, offset_s in pairwise(sorted({x for span in spans for x in span[:2]})):
        if masks := [mask for start_s, end_s, mask in spans if start_s <= onset_s < end_s]:
            yield onset_s, offset_s, tuple(map(any, zip(*masks, strict=True)))


def _get_clock(start_time: datetime | None, onset_s: float) -> tuple[float, float]:
    """The `local_time_s` and `unix_time_s` at `onset_s` after `start_time`."""
    if not start_time:
        return math.nan, onset_s
    time = add_seconds(start_time, onset_s) if onset_s else start_time
    return time.replace(tzinfo=UTC).timestamp(), to_unix_time(start_time) + onset_s


def _split_hours(
    start_time: datetime | None, onset_s: float, offset_s: float
) -> Iterator[tuple[float, float, float, float]]:
    """The `onset_s`, `length_s`, `local_time_s` and `unix_time_s` of each hour's part of a span."""
    while onset_s < offset_s:
        local_time_s, unix_time_s = _get_clock(start_time, onset_s)
        end_s = round(onset_s + HOUR_S - local_time_s % HOUR_S, 6) if start_time else offset_s
        yield onset_s, min(offset_s, end_s) - onset_s, local_time_s, unix_time_s
        onset_s = max(end_s, onset_s + 1e-6)
