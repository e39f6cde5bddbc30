"""Loading calls from a table or a directory."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple, Unpack

from .._base.files import PathLike, find_files
from .._base.label_checksums import normalise_text
from .._base.options.common import TableOptions
from .._base.options.configs import SourceConfig
from .._base.options.declaring import Option, document_options, resolve_options
from .._base.units import format_count, format_list
from ..audio import AUDIO_SUFFIXES, find_recordings
from ..calls import Call
from ..errors import OptionError, TableError, warn
from .call_columns import CallColumns
from .dialects import UNSUPPORTED_TABLE_FORMATS
from .locating import Locator
from .merging import find_replaced_tables, format_paths, has_manual_calls, merge_tables
from .parsed_table import DeploymentsTableError, NotATableError
from .tables import TABLE_SUFFIXES, LabelTable, clip_to_recording, try_open_recording

# A survey writes this beside its table of calls.
EFFORT_SUFFIX = ".effort.jsonl"


class LoadedCalls(NamedTuple):
    """Calls, and the tables read for them. `calls` is `None` for unlabelled recordings."""

    calls: list[Call] | None
    tables: list[LabelTable]


class LoadOptions(TableOptions, total=False):
    within: Annotated[PathLike | None, Option("A directory outside which no recording is opened")]


@document_options
def load_calls(path: PathLike, **options: Unpack[LoadOptions]) -> list[Call]:
    """Read calls from a table of any tool in `docs/inputs.md`, a directory, or HVite's output.

    A missing recording is reported when it is first used.

    Args:
        path: A table or a directory. A directory gives the manual annotations in its tables; or
            else its clips, each labelled by its subdirectory; or else its tables' predictions.

    Raises:
        TableError: Lists every problem, by file and row.

    >>> import vocalrs
    >>> vocalrs.save_calls([vocalrs.Call("song.wav", 0.1, 0.2, "trill")], "example.csv")
    >>> [(call.onset, call.label) for call in vocalrs.load_calls("example.csv")]
    [(0.1, 'trill')]
    """
    config = SourceConfig.from_options(resolve_options(LoadOptions, options))
    calls = read_calls_and_tables(Path(path), config).calls
    return read_clips(Path(path), config) if calls is None else calls


def read_calls_and_tables(path: Path, config: SourceConfig) -> LoadedCalls:
    """Read the calls of a table, or of a directory by the precedence that `load_calls` states."""
    path = Path(os.path.abspath(path))  # noqa: PTH100
    if path.is_dir():
        return _select_directory_calls(
            path, read_tables(path, locator := build_locator(path, config), config), locator, config
        )
    tables = read_tables(path, build_locator(path.parent, config), config)
    return LoadedCalls(tables[0].calls, tables)


def read_call_columns(table: Path, config: SourceConfig) -> CallColumns:
    """Read a table as arrays, opening recordings only where its times depend on them."""
    table = Path(os.path.abspath(table))  # noqa: PTH100
    (locator := build_locator(table.parent, config)).is_shallow = True
    (label_table,) = read_tables(table, locator, config)
    columns = (
        label_table.call_data
        if isinstance(label_table.call_data, CallColumns)
        else CallColumns.from_calls(label_table.call_data)
    )
    return replace(columns, failed_files=frozenset(label_table.contents.failed_files))


def read_tables(path: Path, locator: Locator, config: SourceConfig) -> list[LabelTable]:
    """Read one table or a directory's tables, and raise one `TableError` for all their problems."""
    is_directory, tables, problems, skipped_by_cause = path.is_dir(), [], [], defaultdict(list)
    for file in find_tables(path) if is_directory else [path]:
        try:
            tables.append(table := LabelTable.read(file, locator, config))
            problems += [f"{file}, {problem}" for problem in table.contents.problems]
        except TableError as error:
            if is_directory and isinstance(error, DeploymentsTableError):
                continue
            if is_directory and isinstance(error, NotATableError):
                skipped_by_cause[str(error)].append(file)
            else:
                problems.append(f"{file}: {error}")
    for cause, files in skipped_by_cause.items():
        warn(f"skipped {format_paths(files)}: {cause}")
    if problems:
        summary = f"{format_count(len(problems), 'problem')}:{format_list(problems)}"
        advice = "\nTo leave a table out, pass the others instead of the directory." * is_directory
        raise TableError((problems[0] if len(problems) == 1 else summary) + advice)
    return tables


def _select_directory_calls(
    directory: Path, tables: list[LabelTable], locator: Locator, config: SourceConfig
) -> LoadedCalls:
    """Choose among a directory's manual annotations, labelled clips and predictions."""
    if unsupported := [
        x
        for x in find_files(directory, UNSUPPORTED_TABLE_FORMATS)
        if not x.name.endswith(EFFORT_SUFFIX)
    ]:
        warn(
            f"skipped {format_paths(unsupported)}, whose format is not read; pass one to see how to"
            " convert it"
        )
    replaced_tables = find_replaced_tables(tables)
    tables = [table for table in tables if table not in replaced_tables]
    _warn_skipped([x for x in tables if x.contents.is_result], "a result that nobody has labelled")
    _warn_skipped([x for x in tables if x.contents.is_list], "a list with no times and no labels")
    tables = [x for x in tables if not (x.contents.is_result or x.contents.is_list)]
    manual_tables = [table for table in tables if has_manual_calls(table)]
    if config.prefers_predictions and manual_tables:
        prediction_tables = [
            x for x in tables if any(call.status == "predicted" for call in x.calls)
        ]
        if prediction_tables:
            _warn_skipped(
                [x for x in manual_tables if x not in prediction_tables], "a person's calls"
            )
            return LoadedCalls(
                merge_tables(prediction_tables, replaced_tables, includes_predictions=True),
                tables + replaced_tables,
            )

    files = list(find_files(directory, AUDIO_SUFFIXES))
    class_names = {_get_subdirectory_label(file, directory) for file in files} - {None}
    if manual_tables or len(class_names) > 1:
        _warn_skipped([x for x in tables if x not in manual_tables], "a model's predictions")
    elif tables:
        return LoadedCalls(
            merge_tables(tables, replaced_tables, includes_predictions=True),
            tables + replaced_tables,
        )
    if not manual_tables:
        return LoadedCalls(read_clips(directory, config) if len(class_names) > 1 else None, [])
    calls = merge_tables(manual_tables, replaced_tables, includes_predictions=False)
    annotated_files = {call.file for call in calls}
    if len(class_names) > 1 and (
        omitted_classes := class_names
        - {_get_subdirectory_label(x, directory) for x in files if x in annotated_files}
    ):
        warn(
            f"{directory} is read by its tables, and they omit its subdirectory"
            f" {min(map(str, omitted_classes))}"
        )
    return LoadedCalls(calls, manual_tables + replaced_tables)


def _warn_skipped(tables: list[LabelTable], description: str) -> None:
    if paths := [table.path for table in tables if table.calls]:
        warn(f"skipped {format_paths(paths)}, as {description}; name a table to use it")


def build_locator(root: Path, config: SourceConfig) -> Locator:
    if (audio := config.audio) is not None and not Path(audio).exists():
        raise OptionError(
            f"audio is {audio}, which does not exist; give a directory or a recording"
        )
    return Locator(root, None if audio is None else Path(audio).resolve(), config.within)


def _get_subdirectory_label(file: Path, directory: Path) -> str | None:
    """Return the name of the child of `directory` that contains `file`, if it is in one."""
    *parents, _ = file.relative_to(directory).parts
    return normalise_text(parents[0]) if parents else None


def read_clips(directory: Path, config: SourceConfig) -> list[Call]:
    """Each recording under `directory` as one call, labelled by its subdirectory if it has one."""
    directory = Path(os.path.abspath(directory))  # noqa: PTH100
    locator, expansion = build_locator(directory, config), config.time_expansion
    calls = (
        Call(file, label=_get_subdirectory_label(file, directory), time_expansion=expansion)
        for file in require_recordings(directory)
    )
    return [clip_to_recording(call, try_open_recording(call.file, locator)) for call in calls]


def has_subdirectory_clips(directory: Path) -> bool:
    return any(
        _get_subdirectory_label(file, directory) for file in find_files(directory, AUDIO_SUFFIXES)
    )


def find_tables(directory: Path) -> list[Path]:
    """Return the tables under `directory`, except deployments and Excel's `~$` lock files."""
    return [
        table
        for table in find_files(directory, TABLE_SUFFIXES)
        if not table.name.startswith("~$") and table.stem.casefold() != "deployments"
    ]


def require_recordings(directory: Path) -> list[Path]:
    """Return the recordings under `directory`, or raise `TableError` if there are none."""
    if recordings := find_recordings(directory):
        return recordings
    raise TableError(f"{directory} holds no recordings that can be read; check the path")
