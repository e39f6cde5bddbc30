"""Finding the effort that a survey stored beside its table of calls."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from ..._base.label_checksums import normalise_text
from ..._base.options.configs import SourceConfig
from ..._base.paths import format_relative_path, resolve_relative_path
from ...annotations import CallColumns
from ...annotations.loading import EFFORT_SUFFIX, build_locator
from ...annotations.sources import check_outputs_are_not_inputs
from ...annotations.summaries import find_summaries, is_summary, read_summary
from ...errors import TableError
from ..effort import Effort, RecordingEffort, SearchRecord, get_effort_path, read_effort
from ..effort.records import NO_LABEL, SiteSource, format_file_list

_CORRECTION_SUFFIX = re.compile(r"(\.reviewed|\.edited(-\d+)?)+(\.selections)?\.\w+$")


def get_files(columns: CallColumns) -> set[str]:
    return {os.path.normpath(file) for file in {call.file for call in columns.patterns}}


def find_stored_effort(table: Path, columns: CallColumns, config: SourceConfig) -> Effort | None:
    """From the effort file that is named for the table, or else one beside it that fits its calls.

    The second covers a table that was renamed, filtered or reviewed.
    """
    files = get_files(columns)
    named_path = get_effort_path(table)
    if named_path.is_file():
        effort = load_effort(named_path, files, config)
        if not files or files & {recording.file for recording in effort.recordings}:
            return effort
    if table.is_dir():
        return None
    stem = _CORRECTION_SUFFIX.sub(".", table.name)
    candidates = sorted(
        (x for x in _list_effort_files(table.parent) if x != named_path),
        key=lambda path: (not path.name.startswith(stem), -path.stat().st_mtime_ns),
    )
    predictions = {(x.file, x.label) for x in columns.patterns if x.status != "marked"}
    for path in candidates:
        is_original = path.name.startswith(stem) and stem != table.name
        if not (is_original or predictions):
            continue
        effort = load_effort(path, files, config)
        scores = {recording.file: recording.best_scores or {} for recording in effort.recordings}
        is_unlabelled = all(labels.keys() <= {NO_LABEL} for labels in scores.values())
        has_predictions = all(
            (NO_LABEL if is_unlabelled else label or NO_LABEL)
            in scores.get(os.path.normpath(x), ())
            for x, label in predictions
        )
        if files <= scores.keys() and (is_original or has_predictions):
            return effort
    return None


def _list_effort_files(directory: Path) -> Iterator[Path]:
    return directory.glob(f"*{EFFORT_SUFFIX}")


def load_effort(path: Path, files: Collection[str], config: SourceConfig) -> Effort:
    """With the sites and timestamps that the user corrected in the same survey's summary."""
    check_outputs_are_not_inputs(config, [path])
    effort, summary = read_effort(path := path.absolute())
    recordings = list(effort.recordings)
    if summary and is_summary(summary):
        rows = {row["file"]: row for row in load_summary(summary, (), config, relocate=False)}
        recordings = [apply_corrections(x, rows.get(x.file)) for x in recordings]
    if config.audio is not None or not {recording.file for recording in recordings} >= set(files):
        names = [format_relative_path(recording.file, path.parent) for recording in recordings]
        located = _locate_files(path, names, config)
        recordings = [replace(x, file=file) for x, file in zip(recordings, located, strict=True)]
    return replace(effort, recordings=recordings)


def apply_corrections(recording: RecordingEffort, row: Mapping[str, Any] | None) -> RecordingEffort:
    if row is None:
        return recording
    corrected = parse_summary_row(row, "user")
    if corrected.site not in ("", recording.summary_site or recording.site):
        recording = replace(recording, site=corrected.site, site_source="user")
    if corrected.timestamp and corrected.timestamp != recording.timestamp:
        recording = replace(recording, timestamp=corrected.timestamp, is_audiomoth=False)
    return recording


def load_summary(
    path: Path, files: Collection[str], config: SourceConfig, relocate: bool = True
) -> list[dict[str, Any]]:
    """With absolute paths. If it lacks any of `files`, they are located as a table's are."""
    check_outputs_are_not_inputs(config, [path])
    rows = read_summary(path := path.absolute())
    names = [row["file"] for row in rows]
    located = [resolve_relative_path(name, path.parent) for name in names]
    if relocate and (config.audio is not None or not set(located) >= set(files)):
        located = _locate_files(path, names, config)
    return [row | {"file": file} for row, file in zip(rows, located, strict=True)]


def _locate_files(table: Path, names: Sequence[str], config: SourceConfig) -> list[str]:
    (locator := build_locator(table.parent, config)).is_shallow = True
    try:
        claims = locator.resolve_literal_paths(table, names)
        return [os.path.normpath(locator.find_recording(table, name, claims)) for name in names]
    except ValueError as error:
        raise TableError(f"{table}: {error}") from None


def find_summary_effort(
    tables: Sequence[Path], files: Collection[str], config: SourceConfig, notes: list[str]
) -> Effort | None:
    """For tables with no effort file: summaries beside them in which just `files` have calls."""
    rows, names, remaining_files = dict[str, dict[str, Any]](), list[str](), set(files)
    for directory in dict.fromkeys(table.parent for table in tables):
        for summary in find_summaries(directory):
            summary_rows = load_summary(summary, files, config)
            active_files = {x["file"] for x in summary_rows if str(x.get("n_calls") or 0) != "0"}
            is_needed = active_files & remaining_files or not (files or rows)
            if is_needed and active_files <= set(files):
                rows = {row["file"]: row for row in summary_rows} | rows
                names.append(str(summary))
                remaining_files -= active_files
    if remaining_files or not rows:
        return None
    notes.append(f"the time recorded is from the survey's summary:{format_file_list(names)}")
    return Effort([parse_summary_row(row, "metadata") for row in rows.values()])


def parse_summary_row(row: Mapping[str, Any], site_source: SiteSource) -> RecordingEffort:
    """A summary does not list the labels that could be found, so any sign of a limit voids them."""
    labels = tuple(row.get("model_labels") or ())
    provenance = str(row.get("options"))
    is_limited = row.get("note") or re.search(r"""["'](band|detector)["']""", provenance)
    band_hz = row.get("band_low_hz") or 0.0, row.get("band_high_hz") or 0.0
    search = SearchRecord(
        None, band_hz if band_hz[1] else None, labels, None if is_limited else labels
    )
    site = normalise_text(str(row.get("site") or ""))
    return RecordingEffort(
        os.path.abspath(row["file"]),  # noqa: PTH100
        datetime.fromisoformat(row["timestamp"]) if row["timestamp"] else None,
        row["duration_s"],
        (search,) if row["duration_s"] else (),
        site,
        site_source if site else "directory",
    )
