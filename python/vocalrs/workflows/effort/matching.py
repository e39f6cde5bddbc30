"""Which row of the deployments table each recording belongs to."""

import glob
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta, tzinfo
from pathlib import Path

from ..._base.units import format_count, format_list
from ...errors import TableError
from .clocks import get_plausible_timestamp, localize_timestamp
from .deployments import Deployment
from .records import RecordingEffort, format_file_list

_GLOB_CHARACTER = re.compile(r"[*?\[]")


def match_deployments(
    recordings: Sequence[RecordingEffort],
    deployments: Sequence[Deployment],
    timezone: tzinfo | None,
    notes: list[str],
) -> list[RecordingEffort]:
    """Each recording with its `deployment` and site, without those made outside their rows' dates.

    Of several rows that cover a recording, the one with the longest path applies.
    """
    candidates = match_paths([recording.file for recording in recordings], deployments)
    matched, unlisted_files, excluded_files = [], [], []
    for index, recording in enumerate(recordings):
        rows = candidates.get(index, [])
        overlaps_s = {row: _compute_overlap_s(recording, row, timezone) for row in rows}
        ranks = {row: (len(row.absolute_path), x) for row, x in overlaps_s.items() if x > 0}
        if not rows:
            unlisted_files.append(recording.file)
            matched.append(recording)
        elif not ranks:
            excluded_files.append(recording.file)
        else:
            best_rank = max(ranks.values())
            row, *tied_rows = (row for row, rank in ranks.items() if rank == best_rank)
            if rival := next((other for other in tied_rows if other.site != row.site), None):
                raise TableError(
                    f"the deployments table puts {recording.file} at both {row.site!r} and"
                    f" {rival.site!r}; give those rows different paths, or a start and an end"
                )
            matched.append(replace(recording, deployment=row, site=row.site, site_source="user"))
    if unlisted_files:
        notes.append(
            "the deployments table has no row for"
            f" {format_count(len(unlisted_files), 'recording')}, whose"
            f" sites are from metadata or directories:{format_file_list(unlisted_files)}"
        )
    if excluded_files:
        notes.append(
            f"left out {format_count(len(excluded_files), 'recording')} made outside the start and"
            " end in"
            f" the deployments table:{format_file_list(excluded_files)}"
        )
    used_rows = {row for rows in candidates.values() for row in rows}
    missing_paths = [
        row.path
        for row in deployments
        if row not in used_rows and not os.path.lexists(row.absolute_path)
    ]
    if missing_paths:
        notes.append(
            f"no recording matches {format_count(len(missing_paths), 'path')} in the deployments"
            f" table:{format_list(missing_paths)}"
        )
    return matched


def _normalize_path(path: str) -> str:
    return unicodedata.normalize("NFC", path).replace("\\", "/").casefold()


def match_paths(
    files: Sequence[str], deployments: Sequence[Deployment]
) -> dict[int, list[Deployment]]:
    """For the index of each file, the rows whose path names it or a directory above it.

    A path that names nothing from the table's directory is matched against the end of each path,
    since the table may be kept apart from the recordings. Raises `TableError` if none matches.
    """
    indices_by_path = defaultdict[str, list[int]](list)
    for index, file in enumerate(files):
        path = _normalize_path(file)
        while path:
            indices_by_path[path].append(index)
            path = path.rpartition("/")[0]

    def search_paths(prefix: str, pattern: str) -> Iterator[int]:
        expression = re.compile(prefix + glob.translate(pattern, recursive=True, seps="/"))
        return (i for x in filter(expression.match, indices_by_path) for i in indices_by_path[x])

    candidates = defaultdict[int, list[Deployment]](list)
    indices_by_row_path: dict[str, set[int]] = {}
    for row in deployments:
        if (absolute := _normalize_path(row.absolute_path)) not in indices_by_row_path:
            indices = set(indices_by_path.get(absolute, ()))
            if not indices and _GLOB_CHARACTER.search(row.path):
                directory = _normalize_path(row.directory) + "/"
                base = directory if absolute.startswith(directory) else ""
                indices = set(search_paths(re.escape(base), absolute.removeprefix(base)))
            if not indices and not os.path.lexists(row.absolute_path):
                indices = set(search_paths(".*/", _normalize_path(Path(row.path).as_posix())))
            indices_by_row_path[absolute] = indices
        for index in indices_by_row_path[absolute]:
            candidates[index].append(row)
    if files and not candidates:
        raise TableError(
            f"no path in the deployments table, such as {deployments[0].path!r}, matches a"
            f" recording, such as {files[0]}; write paths relative to the table"
        )
    return candidates


def _compute_overlap_s(
    recording: RecordingEffort, deployment: Deployment, timezone: tzinfo | None
) -> float:
    """How much of the recording lies within the row's dates. An undated one lies within any."""
    duration_s = recording.duration_s or 1.0
    if not (deployment.start or deployment.end) or not (time := get_plausible_timestamp(recording)):
        return duration_s
    if deployment.recorder_timezone:
        time = time.replace(tzinfo=deployment.recorder_timezone)
    time = localize_timestamp(time, deployment.timezone or timezone)
    start, end = deployment.get_interval(time.tzinfo)
    end_time = time + timedelta(seconds=duration_s)
    return (min(end or end_time, end_time) - max(start or time, time)).total_seconds()
