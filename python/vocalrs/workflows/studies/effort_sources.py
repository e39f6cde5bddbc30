"""Which recordings were searched: from the survey's own record, or else from the user."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from ..._base.options.configs import SourceConfig
from ..._base.units import format_count
from ...annotations import is_table
from ...annotations.loading import EFFORT_SUFFIX
from ...audio import find_recordings, read_recording_header
from ...calls import Call
from ...errors import AudioError, OptionError
from ..effort import Effort, RecordingEffort, SearchRecord, describe_recording, infer_sites
from ..effort.records import format_file_list
from ..effort.storage import merge_efforts
from .stored_effort import (
    apply_corrections,
    find_stored_effort,
    find_summary_effort,
    get_files,
    load_effort,
    load_summary,
    parse_summary_row,
)
from .survey_input import SurveyInput

# A shorter file is one that the recorder failed to write.
_MIN_DURATION_S = 0.05
_ADVICE = "give recordings (--recordings) the directory that you searched, or the survey's summary"


class _HeaderReader:
    """`time_expansions` has the factor of each recording with calls."""

    def __init__(self, time_expansions: Mapping[str, float | None], config: SourceConfig) -> None:
        self._time_expansions = time_expansions
        # A survey slows all its recordings alike, those with no calls too.
        self._default = config.time_expansion or next(iter(time_expansions.values()), None)

    def read_effort(self, file: str, spans: Sequence[Call] = ()) -> RecordingEffort:
        path, fields, duration_s, band_hz = Path(file), {}, None, None
        with suppress(AudioError):
            recording, factor = (
                read_recording_header(path),
                self._time_expansions.get(file, self._default),
            )
            fields, duration_s = recording.fields, recording.get_duration(factor)
            band_hz = 0.0, recording.get_sample_rate(factor) / 2
        values = describe_recording(path, fields)
        searches = tuple(SearchRecord((span.onset, span.end), band_hz) for span in spans)
        return RecordingEffort(
            file,
            values["timestamp"] and datetime.fromisoformat(values["timestamp"]),
            duration_s,
            searches or (SearchRecord(None, band_hz),),
            values["site"],
            "metadata" if values["site"] else "directory",
            values["is_audiomoth"],
        )


def find_effort(
    survey: SurveyInput,
    time_expansions: Mapping[str, float | None],
    config: SourceConfig,
    notes: list[str],
) -> Effort:
    """Every recording, with its site. `time_expansions` has a key for each that has calls."""
    reader, files = _HeaderReader(time_expansions, config), time_expansions.keys()
    efforts, unrecorded_tables = [survey.effort] if survey.effort else [], {}
    for table, columns in survey.tables.items():
        if stored := find_stored_effort(table, columns, config):
            efforts.append(stored)
        else:
            unrecorded_tables[table] = columns
    directories = [table for table in survey.tables if table.is_dir()]
    if survey.stated_recordings is not None:
        recorded = merge_efforts(efforts) if efforts and not unrecorded_tables else None
        effort = _read_stated(survey.stated_recordings, recorded, files, reader, config, notes)
        directories = [x for x in survey.stated_recordings if isinstance(x, Path) and x.is_dir()]
        _check_stated(effort, files, notes)
    else:
        if unrecorded_tables or not efforts:
            table_files = {x for columns in unrecorded_tables.values() for x in get_files(columns)}
            other_files = table_files if efforts else set(files)
            efforts.append(
                find_summary_effort(list(unrecorded_tables), other_files, config, notes)
                or Effort(list(map(reader.read_effort, _list_searched(survey, other_files, notes))))
            )
        effort = merge_efforts(efforts)
        listed_files = {recording.file for recording in effort.recordings}
        others = [reader.read_effort(file) for file in files if file not in listed_files]
        effort = replace(effort, recordings=[*effort.recordings, *others])

    recordings = []
    for recording in effort.recordings:
        is_failed = recording.file in survey.columns.failed_files or not recording.searches
        if recording.file in files and not recording.searches:
            recording = replace(recording, searches=reader.read_effort(recording.file).searches)
        elif recording.file not in files and (
            is_failed or (recording.duration_s or 0) < _MIN_DURATION_S
        ):
            recording = replace(recording, searches=())
        recordings.append(recording)
    if failed_files := [recording.file for recording in recordings if not recording.searches]:
        notes.append(
            f"{format_count(len(failed_files), 'recording')} failed or held no audio, so the time"
            " there is"
            f" not counted:{format_file_list(failed_files)}"
        )
    if not all(recording.site for recording in recordings):
        # A directory of tables names sites only if the recordings are in it too.
        first_file = Path(recordings[0].file)
        if not survey.stated_recordings:
            directories = [x for x in directories if first_file.is_relative_to(x)]
        recordings = infer_sites(recordings, directories)
    return replace(effort, recordings=recordings)


def _read_stated(
    items: Sequence[Any],
    recorded: Effort | None,
    files: Collection[str],
    reader: _HeaderReader,
    config: SourceConfig,
    notes: list[str],
) -> Effort:
    """The `recordings` option. It selects from the effort that the survey `recorded`, if any."""
    spans, rows, efforts = defaultdict[str, list[Call]](list), dict[str, RecordingEffort](), []
    summary_rows: dict[str, Mapping[str, Any]] = {}
    for item in items:
        if isinstance(item, Mapping) and item.keys() >= {"file", "timestamp", "duration_s"}:
            row = parse_summary_row(item, "user")
            rows[row.file], summary_rows[row.file] = row, item
        elif isinstance(item, Call):
            spans[os.path.normpath(item.file)].append(item)
        elif not isinstance(item, Path) or not item.exists():
            raise OptionError(f"cannot find the recordings {item}; {_ADVICE}")
        elif item.name.endswith(EFFORT_SUFFIX):
            efforts.append(load_effort(item, files, config))
        elif is_table(item) or item.suffix.lower() == ".ndjson":
            summary_rows |= (new_rows := {x["file"]: x for x in load_summary(item, files, config)})
            rows |= {file: parse_summary_row(x, "metadata") for file, x in new_rows.items()}
        else:
            for path in find_recordings(item.absolute()) if item.is_dir() else [item.absolute()]:
                spans.setdefault(os.path.normpath(path), [])
    if recorded is None:
        headers = [reader.read_effort(file, x) for file, x in spans.items() if file not in rows]
        return merge_efforts([*efforts, Effort([*rows.values(), *headers])])
    stated_files = {*rows, *spans, *(x.file for effort in efforts for x in effort.recordings)}
    if unsearched := sorted(stated_files - {recording.file for recording in recorded.recordings}):
        notes.append(
            f"the survey did not search {format_count(len(unsearched), 'recording')} of those that"
            " you"
            f" gave, so the time there is not counted:{format_file_list(unsearched)}"
        )
    recordings = [
        apply_corrections(recording, summary_rows.get(recording.file))
        for recording in recorded.recordings
        if recording.file in stated_files
    ]
    return replace(recorded, recordings=recordings)


def _check_stated(effort: Effort, files: Collection[str], notes: list[str]) -> None:
    stated_files = {recording.file for recording in effort.recordings}
    if not (other_files := [file for file in files if file not in stated_files]):
        return
    if len(other_files) == len(files):
        raise OptionError(
            f"none of the calls is in those recordings; {_ADVICE}, and audio (--audio) if they"
            " have moved"
        )
    notes.append(
        f"left out the calls of {format_count(len(other_files), 'recording')} not among those that"
        " you"
        f" gave:{format_file_list(other_files)}"
    )


def _list_searched(survey: SurveyInput, files: Collection[str], notes: list[str]) -> list[str]:
    """The recordings that have a table each, or else those in the directories that have calls."""
    if survey.table_recordings:
        return sorted(survey.table_recordings)
    directories = {os.path.dirname(file) for file in files}  # noqa: PTH120 - there may be 100,000
    neighbours = {
        str(path)
        for directory in sorted(filter(os.path.isdir, directories))
        for path in find_recordings(Path(directory), False, files)
    }
    if neighbours:
        notes.append(
            f"the table does not say what was searched, so the time recorded is that of the"
            f" {format_count(len(neighbours), 'recording')} in the directories that have calls. If"
            " you"
            f" searched more or fewer, {_ADVICE}"
        )
    return sorted(neighbours)
