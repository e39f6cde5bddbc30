"""Writing calls as tables."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, Unpack

from .._base import checks
from .._base.checksum_cache import is_unchanged
from .._base.files import PathLike, check_output_is_not_input, write_text
from .._base.label_checksums import format_label_check
from .._base.options.common import FilePath
from .._base.options.declaring import Option, document_options, resolve_options
from .._base.paths import format_relative_path, resolve_relative_path
from .._base.spreadsheet import format_csv_line
from ..audio import (
    Recording,
    build_output_paths,
    find_strongest_channel,
    get_recording_duration,
    open_recording,
    resolve_offset,
)
from ..audio.checksum import compute_recording_checksum
from ..audio.naming import choose_output_subdirectory
from ..calls import Call, group_by_file
from ..errors import AudioError, OptionError, warn
from . import audacity, provenance, raven, textgrid
from .header_names import has_inferred_role
from .parsed_table import ParsedRow
from .tables import has_manual_labels

TableFormat = Literal["csv", "raven", "audacity", "textgrid"]

_ENDINGS = {"raven": ".selections.txt", "audacity": ".txt", "csv": ".csv", "textgrid": ".TextGrid"}
_MANUAL_WRITER_ID = "saved"
_PREDICTIONS_WRITER_ID = "found"


class FormatOption(TypedDict, total=False):
    format: Annotated[
        TableFormat | None,
        Option("The table format; a directory gets one for each recording", unset="by the name"),
    ]


class CallsOutput(FormatOption, total=False):
    output: Annotated[
        FilePath, Option("A table or directory to save the calls in, as save_calls does")
    ]


@document_options
def save_calls(calls: Iterable[Call], path: PathLike, **options: Unpack[FormatOption]) -> None:
    """Write calls as a table that `load_calls` reads back.

    Audacity and TextGrid files hold one recording's times and labels, and no other columns.

    Args:
        calls: The Calls.
        path: Its ending gives the format: `.csv`, `.selections.txt` (Raven), `.txt` (Audacity) or
            `.TextGrid`. With `format`, a path with no ending is a directory.

    >>> import vocalrs
    >>> vocalrs.save_calls([vocalrs.Call("song.wav", 0.1, 0.2, "trill")], "example.csv")
    >>> vocalrs.load_calls("example.csv")[0].label
    'trill'
    """
    format = resolve_options(FormatOption, options).get("format")
    call_list = list(calls)
    if not all(isinstance(call, Call) for call in call_list):
        raise OptionError("save_calls takes a sequence of Calls, then the path")
    table_format, is_directory = _resolve_format(path := Path(path), format)
    tables = {path: call_list}
    if is_directory:
        paths = build_output_paths(
            calls_by_file := group_by_file(call_list), path, _ENDINGS[table_format]
        )
        tables = {paths[file]: file_calls for file, file_calls in calls_by_file.items()}
    _write_tables(tables, table_format, _MANUAL_WRITER_ID)


def save_predictions(
    calls: Sequence[Call],
    path: PathLike,
    format: TableFormat | None,
    searched_files: Iterable[Path] = (),
    source_id: str = "",
) -> None:
    """Like `save_calls`, for a model's predictions.

    In a directory, each of `searched_files` gets a table, even an empty one, so that no stale table
    remains. A single table that was written with another `source_id` is kept as a backup.
    """
    table_format, is_directory = _resolve_format(path := Path(path), format)
    if not is_directory:
        _write_tables({path: calls}, table_format, _PREDICTIONS_WRITER_ID + source_id)
        return
    calls_by_file = {file: list[Call]() for file in searched_files} | group_by_file(calls)
    TableDirectory(path, calls_by_file, _ENDINGS[table_format]).write_tables(calls_by_file)


def save_correction(calls: Sequence[Call], path: Path, corrected_tokens: Collection[str]) -> None:
    """Save a correction. `corrected_tokens` identifies each table that it replaces."""
    table_format, _ = _resolve_format(path, None)
    _write_tables(
        {path: calls},
        table_format,
        _MANUAL_WRITER_ID,
        provenance.format_correction_tags(corrected_tokens),
    )


def _write_tables(
    tables: Mapping[Path, Sequence[Call]],
    table_format: str,
    writer_id: str,
    tags: Sequence[str] = (),
) -> None:
    # Format every table before writing any, so that an error leaves no partial output.
    texts = {
        table: _format_table(calls, table, table_format, tags) for table, calls in tables.items()
    }
    for table, text in texts.items():
        check_output_is_not_input(table, {call.file for call in tables[table]})
        write_text(table, text, writer_id)


class TableDirectory:
    """A table of predictions for each recording, which never replaces another recording's."""

    def __init__(self, directory: Path, recordings: Collection[Path], ending: str) -> None:
        self._table_format = _resolve_format(Path(f"_{ending}"), None)[0]
        self._checksums = {file: compute_recording_checksum(file) or "0" for file in recordings}
        paths = build_output_paths(recordings, Path(), ending)

        def compare_sources(subdirectory: Path) -> Iterator[bool]:
            for file, path in paths.items():
                if source := provenance.read_source_tag(table := directory / subdirectory / path):
                    # Identical audio that is still at another path is another recording.
                    other = Path(resolve_relative_path(source[1], table.parent))
                    is_other = other.is_file() and file.is_file() and not other.samefile(file)
                    # A table beside a recording describes whichever recording is there now.
                    is_beside = source[1] == file.name
                    yield (is_beside or source[0] == self._checksums[file]) and not is_other

        subdirectory = choose_output_subdirectory(directory, recordings, compare_sources)
        self._paths = {file: directory / subdirectory / path for file, path in paths.items()}

    def write_tables(self, calls_by_file: Mapping[Path, Sequence[Call]]) -> None:
        for file, calls in calls_by_file.items():
            writer_id = _PREDICTIONS_WRITER_ID + (checksum := self._checksums[file])
            table = self._avoid_manual_table(self._paths[file], writer_id)
            tag = provenance.format_source_tag(checksum, format_relative_path(file, table.parent))
            _write_tables({table: calls}, self._table_format, writer_id, [tag])

    def _avoid_manual_table(self, table: Path, writer_id: str) -> Path:
        """Return `table`, or another name if it has manual labels, which a backup would hide."""
        ending = _ENDINGS[self._table_format]
        stem, path, attempt = table.name.removesuffix(ending), table, 0
        while (
            path.exists()
            and not is_unchanged(path.resolve(), writer_id)
            and has_manual_labels(path)
        ):
            attempt += 1
            path = table.with_name(f"{stem}.vocalrs{f'-{attempt}' * (attempt > 1)}{ending}")
        if attempt:
            warn(f"{table} holds a person's labels, so the predictions are in {path.name}")
        return path


def check_output(
    output: PathLike | None, format: TableFormat | None, recordings: Collection[Path]
) -> None:
    """Raise if saving to `output` would fail. Called before the work starts."""
    if output is not None:
        table_format, is_directory = _resolve_format(path := Path(output), format)
        _check_recording_count(path, table_format, 0 if is_directory else len(recordings))
    elif format is not None:
        raise OptionError("format is for the tables that output (-o) writes; name a directory")


def _resolve_format(path: Path, format: TableFormat | None) -> tuple[str, bool]:
    """Return the table format, and whether `path` is a directory of tables."""
    inferred_format = next(
        (
            table_format
            for table_format, ending in _ENDINGS.items()
            if path.name.lower().endswith(ending.lower())
        ),
        None,
    )
    if format is None and inferred_format is None:
        raise OptionError(
            f"cannot tell the format of {path}; end it in {', '.join(_ENDINGS.values())}"
        )
    table_format = checks.make_choice_check(*_ENDINGS)("format", format or inferred_format)
    return table_format, path.is_dir() or not (inferred_format or path.suffix[1:].isalpha())


def _check_recording_count(table: Path, table_format: str, recording_count: int) -> None:
    if recording_count > 1 and table_format not in ("csv", "raven"):
        raise OptionError(
            f"{table} can hold one recording, not {recording_count}; use a Raven table or CSV,"
            f" or give a directory and format={table_format!r}"
        )


def _format_table(
    calls: Sequence[Call], table: Path, table_format: str, tags: Sequence[str]
) -> str:
    if table_format == "csv":
        return format_calls_csv(calls, table.absolute().parent, tags)
    durations: dict[str | None, float] = {}
    entries, has_gaps = [], False
    paths = {
        file: format_relative_path(file, table.absolute().parent) for file in group_by_file(calls)
    }
    for call in calls:
        entry, recording = _convert_to_file_scale(call, table_format == "raven")
        entry.file = paths[call.file]
        duration = recording.stored_frame_count / recording.header_rate if recording else 0
        durations[entry.file] = max(duration, entry.offset or 0, durations.get(entry.file, 0))
        entries.append(entry)
        has_gaps |= bool(recording and recording.has_gaps)
    if table_format == "raven":
        columns = {"group": [call.own_group for call in calls]} | _build_optional_columns(calls)
        columns = {name.replace("_", " ").title(): values for name, values in columns.items()}
        return raven.format_selection_table(
            entries, durations, _append_extra_columns(columns, calls, tags, has_gaps)
        )
    _check_recording_count(table, table_format, len(durations))
    needs_no_record = not (tags or has_gaps) and all(call.status == "marked" for call in calls)
    record = None if needs_no_record else provenance.format_record(tags, entries)
    if table_format == "audacity":
        return audacity.format_label_track(entries, record)
    return textgrid.format_textgrid(entries, float(sum(durations.values()) or 1), record)


def _build_optional_columns(calls: Sequence[Call], *field_names: str) -> dict[str, list[Any]]:
    """Return the optional columns in file order. The first two `field_names` precede the score."""
    names = [
        *field_names[:2],
        "score",
        *field_names[2:],
        "time_expansion",
        "peak_hz",
        "label_score",
        "detection_score",
    ]
    columns = {name: list(map(attrgetter(name), calls)) for name in names}
    scores = (*columns["score"], *columns["label_score"], *columns["detection_score"])
    if any(x.status != "marked" for x in calls) or any(x is not None for x in scores):
        columns["status"] = [call.status for call in calls]
        columns["label_check"] = [format_label_check(call.status, call.label) for call in calls]
    return columns


def _append_extra_columns(
    columns: dict[str, Any],
    calls: Sequence[Call],
    tags: Sequence[str],
    has_gaps: bool = False,
) -> dict[str, list[object]]:
    """Return the non-empty `columns`, then the calls' extra columns, then any provenance record."""
    kept_columns = {
        name: values for name, values in columns.items() if any(x is not None for x in values)
    }
    has_record = bool(tags) or has_gaps or "status" in map(str.lower, kept_columns)
    standard_names = set(map(str.lower, kept_columns))
    for name in dict.fromkeys(name for call in calls for name in call.extra):
        key = f"{name} (extra)" if name.lower() in standard_names else name
        kept_columns[key] = [call.extra.get(name) for call in calls]
        # The record stops the reader from giving this column a role.
        has_record = has_record or has_inferred_role(name)
    return kept_columns | (
        {provenance.format_record(tags): [None] * len(calls)} if has_record else {}
    )


def format_calls_csv(calls: Sequence[Call], directory: Path, tags: Sequence[str] = ()) -> str:
    """Format `calls` as CSV, with paths relative to `directory`."""
    files = {file: format_relative_path(file, directory) for file in {call.file for call in calls}}
    columns: dict[str, list[object]] = {
        "file": [files[call.file] for call in calls],
        "onset_s": [call.onset if call.offset or call.onset else "" for call in calls],
        "offset_s": [
            call.offset or (get_recording_duration(call) if call.onset else "") for call in calls
        ],
        "label": [call.label or "" for call in calls],
        "group": [call.own_group or "" for call in calls],
    }
    all_columns = _append_extra_columns(
        columns | _build_optional_columns(calls, "low_hz", "high_hz", "channel"), calls, tags
    )
    return "".join(
        map(
            format_csv_line, [list(columns | all_columns), *zip(*all_columns.values(), strict=True)]
        )
    )


def _convert_to_file_scale(call: Call, needs_box: bool) -> tuple[ParsedRow, Recording | None]:
    """Convert the call to the file's own time and frequency scale, as an editor shows it.

    Also return its recording, if that can be opened. With `needs_box`, missing frequency limits and
    the channel are filled in.
    """
    time_expansion, nyquist_hz, channel, recording = (
        call.time_expansion or 1.0,
        0.0,
        call.channel,
        None,
    )
    times = [call.onset, resolve_offset(call)]
    with suppress(AudioError):
        recording = open_recording(call.file)
        time_expansion, nyquist_hz = (
            recording.get_time_expansion(call.time_expansion),
            recording.header_rate / 2,
        )
        times = [recording.to_stored_time(time, call.time_expansion) for time in times]
        channel = find_strongest_channel(call) if needs_box else channel
    low, high = (
        None if edge is None else edge / time_expansion for edge in (call.low_hz, call.high_hz)
    )
    if needs_box:
        low, high = low or 0.0, high or max(nyquist_hz, low or 0.0)
    onset, offset = (round(time * time_expansion, 12) for time in times)
    entry = ParsedRow("", onset, offset, call.label, None, None, low, high)
    entry.channel, entry.status = channel, call.status
    return entry, recording
