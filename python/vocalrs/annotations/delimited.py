"""The row-by-row parser for delimited tables with a header, from any tool."""

import io
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import cast

from .._base.options.configs import SourceConfig
from .._base.spreadsheet import PROVENANCE_COLUMNS
from ..audio import AUDIO_SUFFIXES
from ..calls import Status
from ..errors import TableError
from . import (
    class_columns,
    header_checks,
    migration_0_1,
    predictions,
    provenance,
    raven,
    relabelling,
)
from .columns import Columns, format_mapping_help, get_mapped_names, is_header
from .dialects import DIALECTS
from .header_names import SCORE_ROLES, is_standard_label_name, normalise_name
from .numerals import infer_decimal_separator, parse_number, parse_score
from .parsed_table import NotATableError, ParsedRow, ParsedTable
from .rows import HEADER_SEARCH_ROWS, Rows, split_rows

_DELIMITERS = "\t,;|"
_TOTAL_ROW_NAMES = ("total", "totals", "sum", "mean", "average")
# The cells of these roles repeat, so they are interned to save memory.
_INTERNED_ROLES = ("file", "label", "group", "status")
NUMERIC_ROLES = (
    "onset", "offset", "duration", "file_offset", "low_hz", "high_hz", "peak_hz", "score",
    "label_score", "detection_score",
)  # fmt: skip
# A longer cell is prose, and not a column's name.
_MAX_LISTED_NAME_LENGTH = 60


def parse_delimited(text: str, config: SourceConfig) -> ParsedTable:
    delimiter, header_line, header = find_header(text, get_mapped_names(config))
    rows = (row for row in split_rows(text, delimiter) if row[0] > header_line)
    table = filter_data_rows(header, rows)

    @cache
    def get_cells(column: int) -> list[str]:
        return list(dict.fromkeys(filter(None, (cells[column] for _, cells in table))))

    columns = Columns.from_header(header, get_cells, delimiter == "\t", config)
    return parse_rows(table, delimiter, columns)


def filter_data_rows(header: list[str], rows: Rows) -> list[tuple[int, list[str]]]:
    """Pad rows to the header's width, and drop comments, totals and repeated headers."""
    has_totals = not is_standard_label_name(header[0])
    return [
        (line, cells + [""] * (len(header) - len(cells)))
        for line, cells in rows
        if not (cells[0].startswith(("#", "```")) and not any(cells[1:]))
        and not (has_totals and cells[0].casefold() in _TOTAL_ROW_NAMES)
        and cells != header
    ]


def parse_rows(
    table: list[tuple[int, list[str]]],
    delimiter: str,
    columns: Columns,
    row_counts: Mapping[str, int] | None = None,
) -> ParsedTable:
    """Parse the rows of `table`, emptying it. See `apply_label_edits` for `row_counts`."""
    header, roles = columns.header, columns.index.keys()
    numeric_indices = [columns.index[role] for role in NUMERIC_ROLES if role in roles]
    decimal_separator = infer_decimal_separator(
        (cells[i] for _, cells in table for i in numeric_indices), delimiter
    )
    is_batch = tuple(map(normalise_name, header[-len(PROVENANCE_COLUMNS) :])) == PROVENANCE_COLUMNS
    is_batch = is_batch or (
        "label_check" in roles and {*PROVENANCE_COLUMNS} <= {*map(normalise_name, header)}
    )
    header_checks.check_not_deployments(columns)
    header_checks.check_times(columns, is_batch)
    for name in PROVENANCE_COLUMNS * is_batch:
        columns.extra.pop(name, None)
    is_list = not roles & {"onset", "file_offset", "label", "prediction"}
    contents = ParsedTable(is_result=is_batch, is_list=is_list)
    # This needs the cells, but applies only if the table has no column for each class.
    unread_columns = header_checks.find_unread_columns(columns)

    parse_row, rows = _make_row_parser(columns, decimal_separator, contents), []
    while table:
        line, cells = table.pop()
        try:
            if any(cells[len(header) :]):
                raise ValueError(f"it has more cells than the header; quote any with {delimiter!r}")
            if row := parse_row(f"row {line}", cells):
                rows.append(row)
        except ValueError as error:
            contents.problems.append(f"row {line}: {error}")
    rows.reverse()
    contents.problems.reverse()

    is_raven = DIALECTS["Raven"] in columns.dialects or "file_offset" in roles
    record = next(filter(provenance.is_provenance_record, header), None)
    is_version_0_1 = not record and migration_0_1.matches_columns(columns, is_raven)
    if is_scored := columns.is_scored and not is_version_0_1:
        predictions.apply_scores(rows, columns)
    if "prediction" in roles:
        rows = predictions.apply_predictions(rows, columns, contents)
    if "label_check" in roles:
        relabelling.apply_label_edits(rows, contents, row_counts)
    if is_raven:
        raven.collect_selections(rows, contents)
    else:
        contents.entries = [row.entry for row in rows]
    relabelling.update_label_extras(contents, columns.extra)
    # A plain table may happen to have the times that a table of classes has.
    if not (
        has_classes := class_columns.expand_class_columns(contents, columns, decimal_separator)
    ):
        header_checks.report_unread_columns(unread_columns, columns, contents)
    applied_dialects = [
        dialect for dialect in columns.dialects if has_classes or not dialect.class_markers
    ]
    contents.uses_file_time, contents.skips_gaps = (
        any(x.uses_file_time for x in applied_dialects),
        bool(applied_dialects),
    )
    contents.is_padded = any(x.is_padded for x in applied_dialects) or (is_scored and not is_raven)
    if record:
        provenance.apply_record(record, contents)
    elif is_version_0_1:
        migration_0_1.migrate_table(header, contents)
    return contents


def find_header(text: str, mapped_names: Collection[str] = ()) -> tuple[str, int, list[str]]:
    """The delimiter, line number and cells of the header. `mapped_names` identify it too."""
    top_lines = list(islice(io.StringIO(text[:1_000_000], newline=None), HEADER_SEARCH_ROWS))
    split_line = cache(_split_line)
    for is_match in (partial(is_header, mapped_names=mapped_names), _has_file_column):
        for line, row in enumerate(top_lines, 1):
            if splits := [split for split in split_line(row) if is_match(split[1])]:
                delimiter, header = max(splits, key=lambda split: len(split[1]))
                return delimiter, line, header
    if not (header := _find_likely_header([x for row in top_lines for _, x in split_line(row)])):
        raise NotATableError(
            "no header was found; name the columns file, onset_s, offset_s and label"
        )
    example = dict.fromkeys(("file", "onset", "offset", "label"), "NAME")
    raise NotATableError(
        "no header names a recording, or a start time within one."
        f" {format_mapping_help(header, **example)}"
    )


def _find_likely_header(rows: Sequence[list[str]]) -> list[str]:
    """The first of the widest rows, for an error to list. It is empty for prose or for numbers."""
    header = max(rows, key=lambda cells: len([*filter(None, cells)]), default=[])
    is_table = len(header) > 1 and sum(len(cells) == len(header) for cells in rows) > 1
    name_count = sum(
        len(cell) <= _MAX_LISTED_NAME_LENGTH and any(map(str.isalpha, cell)) for cell in header
    )
    return header if is_table and name_count > len(header) / 2 else []


def _split_line(line: str) -> list[tuple[str, list[str]]]:
    """Each delimiter with which `line` can be split, and the cells that it gives."""
    splits = []
    for delimiter in _DELIMITERS:
        with suppress(TableError):
            splits += [(delimiter, cells) for _, cells in split_rows(line, delimiter)]
    return splits


def _has_file_column(cells: Sequence[str]) -> bool:
    return any(normalise_name(cell) in ("file", "filename", "filepath", "path") for cell in cells)


def _make_row_parser(
    columns: Columns, decimal_separator: str | None, contents: ParsedTable
) -> Callable[[str, list[str]], raven.Row | None]:
    """Return a row parser. It returns `None` for a non-call, and may raise `ValueError`."""
    header, index, is_batch = columns.header, columns.index, contents.is_result
    defaults: dict[str, float | None] = dict.fromkeys((*NUMERIC_ROLES, "time_expansion", "channel"))
    defaults["duration"] = columns.duration_s
    numeric_columns = [
        (role, index[role], columns.factor.get(role, 1), parse_score if is_score else parse_number)
        for role in defaults
        if role in index
        for is_score in [role in SCORE_ROLES and not columns.is_native]
    ]
    has_events = any(dialect.has_events for dialect in columns.dialects)
    needs_onset = "prediction" in index and "onset" in index
    first_channel = max((dialect.first_channel for dialect in columns.dialects), default=0)
    statuses = {cell: x for dialect in columns.dialects for cell, x in dialect.statuses.items()}
    error_column = [*map(normalise_name, header)].index("error") if is_batch else 0

    def parse_row(location: str, cells: list[str]) -> raven.Row | None:
        values = {
            x: sys.intern(cells[i]) if x in _INTERNED_ROLES else cells[i] for x, i in index.items()
        }
        is_blank = is_batch and not (values["onset"] or values["offset"] or values.get("label"))
        if is_blank and ("label_check" not in values or cells[error_column]):
            contents.failed_files.add(values.get("file", ""))
            return None
        if (
            not (has_events or any(cells[1:]))
            and Path(cells[0]).suffix.lower() not in AUDIO_SUFFIXES
        ):
            raise ValueError(f"{cells[0]!r} is not a call; delete the row, or start it with #")
        if statuses and (status := statuses.get(values["decision"].casefold())):
            # The decision column may also be the score column, so clear the cell.
            values["status"], cells[index["decision"]] = status, ""
        numbers = defaults.copy()
        for role, i, factor, parse in numeric_columns:
            try:
                value = parse(cells[i], decimal_separator)
            except ValueError as error:
                raise ValueError(f"in column {header[i]!r}, {error}") from None
            numbers[role] = value if value is None or factor == 1 else round(value * factor, 12)
        if "clock_offset" in values:
            numbers["duration"] = _compute_duration(values["clock_onset"], values["clock_offset"])
        onset, offset = _compute_times(values, numbers)
        if has_events and (onset is None or onset == offset):
            contents.skipped["row with no time" if onset is None else "point"] += 1
            return None
        if onset is None and (needs_onset or numbers["duration"] is not None):
            raise ValueError("it has no start time")
        if (onset is None) != (offset is None):
            raise ValueError(
                "it has only one of its two times; give both, or neither for the whole file"
            )
        entry = _build_entry(location, onset, offset, values, numbers, first_channel)
        entry.extra = {name: cells[i] for name, i in columns.extra.items()}
        return raven.Row(entry, values, numbers["file_offset"])

    return parse_row


def _compute_duration(start: str, end: str) -> float:
    """The seconds between two dates with times."""
    try:
        start_time, end_time = (datetime.fromisoformat(x.replace("/", "-")) for x in (start, end))
        return (end_time - start_time).total_seconds()
    except ValueError, TypeError:
        raise ValueError(
            f"{start!r} and {end!r} must both be written as 2024-05-31 22:10:00; or give every"
            " row's duration in seconds, as in --columns duration=3"
        ) from None


def _compute_times(
    values: dict[str, str], numbers: dict[str, float | None]
) -> tuple[float | None, float | None]:
    onset = numbers["onset" if "onset" in values else "file_offset"]
    if onset is not None and numbers["duration"] is not None:
        return onset, round(onset + numbers["duration"], 12)
    return onset, numbers["offset"]


def _build_entry(
    location: str,
    onset: float | None,
    offset: float | None,
    values: dict[str, str],
    numbers: dict[str, float | None],
    first_channel: int,
) -> ParsedRow:
    channel, file = numbers["channel"], values.get("file")
    if channel is not None and not channel.is_integer():
        raise ValueError(f"its channel is {channel}")
    if file == "":
        raise ValueError("it names no recording")
    if file and ("directory" in values or "root_directory" in values):
        parts = (values.get("root_directory", ""), values.get("directory", ""), file)
        file = "/".join(part for part in parts if part not in ("", predictions.R_MISSING))
    return ParsedRow(
        location,
        onset,
        offset,
        values.get("label") or None,
        file,
        values.get("group") or None,
        numbers["low_hz"],
        numbers["high_hz"],
        numbers["score"],
        numbers["label_score"],
        numbers["peak_hz"],
        cast(Status, values.get("status", "").casefold() or "marked"),
        # DAS writes -1 for every channel.
        None if channel is None or channel == -1 else int(channel) - first_channel,
        numbers["time_expansion"],
        numbers["detection_score"],
    )
