"""When a triggered recorder listened, which its files do not show."""

import glob
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, time, timedelta, tzinfo
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

from ..._base.files import find_files
from ..._base.units import format_count, format_list
from ...audio import AUDIO_SUFFIXES, get_start_time
from ..effort import Deployment, RecordingEffort
from ..effort.clocks import add_seconds, localize_timestamp, to_unix_time

# A recorder that waits for a sound writes files this short, at no fixed interval.
_MAX_TRIGGERED_DURATION_S = 30
_INTERVAL_RESOLUTION_S = 2
_NOON = time(12)


class ListeningInterval(NamedTuple):
    """One night of a triggered deployment. `is_exact` is false if only its dates are known."""

    site: str
    start: datetime
    duration_s: float
    is_exact: bool
    recordings: Sequence[RecordingEffort]


class ListeningTimes(NamedTuple):
    """`is_triggered` and `has_interval` have a value for each recording."""

    is_triggered: list[bool]
    has_interval: list[bool]
    intervals: list[ListeningInterval]


def find_listening_times(
    recordings: Sequence[RecordingEffort],
    all_recordings: Sequence[RecordingEffort],
    deployments: Sequence[Deployment],
    triggered: bool | None,
    default_zone: tzinfo | None,
    notes: list[str],
) -> ListeningTimes:
    """A deployment's `triggered` overrides the option, which overrides the files' own pattern.

    `all_recordings` also has those whose search failed.
    """

    def get_stated(deployment: Deployment | None) -> bool | None:
        return triggered if not deployment or deployment.triggered is None else deployment.triggered

    groups = defaultdict[tuple[str, Deployment | None], list[RecordingEffort]](list)
    for recording in all_recordings:
        groups[recording.site, recording.deployment].append(recording)
    patterns = {
        key: _classify_pattern(x) for key, x in groups.items() if get_stated(key[1]) is None
    }
    has_irregular = "irregular" in patterns.values()
    triggered_groups = {
        key
        for key in groups
        if get_stated(key[1])
        or patterns.get(key) in ("irregular", "undated")
        or (has_irregular and patterns.get(key) == "sparse")
    }
    timed_rows = {x for x in deployments if get_stated(x) and x.start and x.end}
    intervals = [
        interval
        for row in deployments
        if row in timed_rows
        for interval in _split_nights(
            row, groups.get((row.site, row), []), all_recordings, default_zone
        )
    ]
    untimed_sites = {site for site, row in triggered_groups if row not in timed_rows}
    untimed_sites |= {interval.site for interval in intervals if not interval.is_exact}
    if untimed_sites:
        notes.append(
            f"gave no rates for {format_count(len(untimed_sites), 'site')} that may be triggered,"
            " since"
            " the listening time is not known. In a deployments table (--deployments), give"
            " triggered, and a start and end that have a time of day; or give triggered=False"
            " (--no-triggered) if the files are all that was recorded:"
            + format_list(sorted(untimed_sites), 10)
        )
    return ListeningTimes(
        [(x.site, x.deployment) in triggered_groups for x in recordings],
        [bool(x.start_time) and x.deployment in timed_rows for x in recordings],
        intervals,
    )


def _classify_pattern(recordings: Sequence[RecordingEffort]) -> str:
    """Returns "scheduled", "irregular", "undated", or "sparse" if there are too few to tell."""
    durations_s = [x.duration_s for x in recordings if x.duration_s and x.searches]
    if not durations_s or median(durations_s) > _MAX_TRIGGERED_DURATION_S:
        return "scheduled"
    starts = sorted(
        (to_unix_time(x.start_time), x.duration_s or 0) for x in recordings if x.start_time
    )
    if not starts:
        return "undated"
    steps = [(b - a, duration_s) for (a, duration_s), (b, _) in pairwise(starts)]
    if 2 * sum(abs(step - x) < _INTERVAL_RESOLUTION_S for step, x in steps) > len(steps):
        return "scheduled"
    step_counts = Counter(round(step / _INTERVAL_RESOLUTION_S) for step, _ in steps)
    if 2 * max(step_counts.values(), default=0) >= max(len(steps), 3):
        return "scheduled"
    # A schedule that changes, or loses files, still keeps to round times.
    if len(steps) > 2 and all(round(start) % 600 == 0 for start, _ in starts):
        return "scheduled"
    is_on_minutes = all(round(start) % 60 == 0 for start, _ in starts)
    return "sparse" if is_on_minutes and len(steps) <= 3 else "irregular"


def _split_nights(
    deployment: Deployment,
    members: Sequence[RecordingEffort],
    all_recordings: Sequence[RecordingEffort],
    default_zone: tzinfo | None,
) -> Iterator[ListeningInterval]:
    """The deployment's nights, without those in which a recording failed or was not searched."""
    zone = deployment.timezone or default_zone
    zone = zone or next((x.start_time.tzinfo for x in members if x.start_time), None)
    start, end = deployment.get_interval(zone)
    assert start
    assert end
    is_exact = isinstance(deployment.start, datetime) and isinstance(deployment.end, datetime)
    # With dates alone, the recorder is known to have run only through the nights between them.
    start += timedelta(hours=0 if isinstance(deployment.start, datetime) else 12)
    end -= timedelta(hours=0 if isinstance(deployment.end, datetime) else 12)

    searched_files = {recording.file for recording in all_recordings}
    path = deployment.absolute_path
    same_path = [x for x in all_recordings if x.deployment and x.deployment.absolute_path == path]
    # An empty directory is a recorder that nothing triggered. A missing one is another survey's.
    if not (same_path or Path(path).is_dir()):
        return
    unsearched_times = [x.start_time for x in members if not x.searches]
    for file in _list_recordings(path):
        if str(file) not in searched_files and (timestamp := get_start_time({}, file.stem)):
            timestamp = timestamp.replace(tzinfo=deployment.recorder_timezone or timestamp.tzinfo)
            unsearched_times.append(localize_timestamp(timestamp, zone))
    if unsearched_times and not same_path:
        return
    unsearched_nights = {(x - timedelta(hours=12)).date() for x in unsearched_times if x}
    searched = [x for x in members or same_path or all_recordings if x.searches]
    while (remaining_s := to_unix_time(end) - to_unix_time(start)) > 0:
        night = (start - timedelta(hours=12)).date()
        next_noon = datetime.combine(night + timedelta(1), _NOON, zone)
        duration_s = min(remaining_s, to_unix_time(next_noon) - to_unix_time(start))
        if night not in unsearched_nights:
            yield ListeningInterval(deployment.site, start, duration_s, is_exact, searched)
        start = add_seconds(start, duration_s)


def _list_recordings(path: str) -> Iterator[Path]:
    for match in [path] if os.path.lexists(path) else glob.glob(path, recursive=True):  # noqa: PTH207
        yield from (
            find_files(Path(match), AUDIO_SUFFIXES) if os.path.isdir(match) else [Path(match)]  # noqa: PTH112
        )
