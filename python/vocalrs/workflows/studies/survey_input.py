"""The calls that `activity` and `write_report` count, with the reviews of their tables applied."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..._base.options.configs import SourceConfig
from ...annotations import CallColumns, is_table
from ...annotations.loading import EFFORT_SUFFIX, build_locator, read_tables
from ...annotations.merging import find_replaced_tables, has_manual_calls, merge_tables
from ...annotations.sources import (
    CountInputs,
    check_outputs_are_not_inputs,
    list_count_inputs,
    load_call_columns,
)
from ...annotations.summaries import is_summary
from ...calls import Call
from ...errors import OptionError
from ..effort import Effort, get_effort_path
from .config import ActivityConfig
from .duplicates import drop_repeated_calls
from .reviews import find_original_tables, read_reviewed_table


@dataclass
class SurveyInput:
    """The calls to count, and what their sources say about the effort.

    Attributes:
        tables: Each table or directory of tables, with the calls that it gave.
        effort: That of a survey's result in memory.
        stated_recordings: The `recordings` option, or else any summaries among the inputs.
        table_recordings: If there is a table of predictions for each recording, those recordings.
        has_deletions: Whether a person's corrected table may lack calls on purpose.
    """

    columns: CallColumns
    tables: dict[Path, CallColumns] = field(default_factory=dict)
    effort: Effort | None = None
    stated_recordings: list[Any] | None = None
    table_recordings: set[str] | None = None
    has_deletions: bool = False
    notes: list[str] = field(default_factory=list)


def load_survey_input(calls: CountInputs, items: list[Any], config: ActivityConfig) -> SurveyInput:
    """`items` is `listed(calls)`, which may have consumed an iterator."""
    result = SurveyInput(CallColumns.from_calls([]), effort=getattr(calls, "_effort", None))
    if config.recordings is not None:
        result.stated_recordings = list_count_inputs(config.recordings)
    if not items or isinstance(items[0], Mapping):
        result.columns = load_call_columns(items, config)
        return result
    paths = [item for item in items if isinstance(item, Path)]
    summaries = [x for x in paths if x.name.endswith(EFFORT_SUFFIX) or is_summary(x)]
    if len(summaries) == len(items):
        raise OptionError(f"{summaries[0]} is a survey's summary; give its table of calls too")
    result.stated_recordings = result.stated_recordings or summaries or None

    table_paths, calls_by_table = [], dict[Path, Sequence[Call]]()
    for path in (Path(os.path.abspath(x)) for x in paths if x not in summaries):  # noqa: PTH100
        if is_table(path):
            table_paths.append(path)
        elif path.is_dir():
            table_paths += _load_directory(path, config, result, calls_by_table)
    for path in find_original_tables(table_paths):
        columns, has_deletions = read_reviewed_table(path, config, result.notes)
        result.tables[path] = columns
        result.has_deletions |= has_deletions
        calls_by_table[path] = columns.patterns
    parts = drop_repeated_calls(result.tables)
    if others := [x for x in items if isinstance(x, Call) or not (is_table(x) or x.is_dir())]:
        parts.append(load_call_columns(others, config))
    else:
        result.table_recordings = _find_table_recordings(calls_by_table, config)
    result.columns = CallColumns.concatenate(parts)
    check_outputs_are_not_inputs(config, [*paths, *result.columns.patterns])
    return result


def _load_directory(
    directory: Path,
    config: ActivityConfig,
    result: SurveyInput,
    calls_by_table: dict[Path, Sequence[Call]],
) -> list[Path]:
    """Returns the surveys' own tables in it, or else adds its calls to `result`.

    A person's table of a recording is used in place of any predictions for that recording.
    """
    all_tables = read_tables(
        directory,
        build_locator(directory, config),
        config,
    )
    check_outputs_are_not_inputs(config, [table.path for table in all_tables])
    tables = [table for table in all_tables if not table.contents.is_list]
    survey_tables = [table for table in tables if get_effort_path(table.path).is_file()]
    other_tables = [x for x in tables if x not in survey_tables and not x.contents.corrected_tokens]
    if survey_tables and not any(map(has_manual_calls, other_tables)):
        return [table.path for table in survey_tables]

    outdated = find_replaced_tables(tables)
    tables = [x for x in tables if x not in outdated and not x.contents.is_result]
    if not tables:
        raise OptionError(
            f"{directory} holds no table of labelled calls; name the table of calls that detect or"
            " annotate writes with -o"
        )
    manual_tables = [table for table in tables if has_manual_calls(table)]
    calls = merge_tables(manual_tables, outdated, includes_predictions=True)
    manual_files = {call.file for call in calls}
    predictions = merge_tables(
        [x for x in tables if x not in manual_tables], outdated, includes_predictions=True
    )
    calls += [call for call in predictions if call.file not in manual_files]
    result.tables[directory] = CallColumns.from_calls(calls)
    result.has_deletions |= bool(outdated)
    calls_by_table |= {
        x.path: x.calls for x in tables + outdated if not x.contents.corrected_tokens
    }
    return []


def _find_table_recordings(
    calls_by_table: Mapping[Path, Sequence[Call]], config: SourceConfig
) -> set[str] | None:
    """The recordings, if each has its own table. BirdNET writes one even with no detection."""
    recordings = {table: calls[0].file for table, calls in calls_by_table.items() if calls}
    for table, file in recordings.items():
        calls = calls_by_table[table]
        is_single = table.name.startswith(f"{file.stem}.") and all(x.file == file for x in calls)
        if not is_single or all(call.status == "marked" for call in calls):
            return None
    files = set(recordings.values())
    if empty_tables := [table for table in calls_by_table if table not in recordings]:
        # An empty table names no recording, so it is located as the other tables' recordings were.
        root = Path(os.path.commonpath([table.parent for table in calls_by_table]))
        audio_root = root
        for table, file in list(recordings.items())[:1]:
            depth = len(table.parent.relative_to(root).parts)
            audio_root = file.parents[min(depth, len(file.parents) - 1)]
        if config.audio is None and audio_root != root and audio_root.is_dir():
            config = replace(config, audio=audio_root)
        (locator := build_locator(root, config)).is_shallow = True
        located = [
            locator.find_recording(table, None, locator.resolve_literal_paths(table, ()))
            for table in empty_tables
        ]
        files.update(file for file in located if files or file.is_file())
    return set(map(os.path.normpath, files)) or None
