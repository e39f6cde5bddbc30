"""Checks that no column that may contain times, labels or scores is silently ignored."""

import re

from ..errors import TableError
from .columns import Columns, format_mapping_help
from .header_names import SCORE_ROLES, normalise_name, parse_name
from .parsed_table import DeploymentsTableError, NotATableError, ParsedTable

_NUMERAL = re.compile(r"[\d.,:]+")
_TIME_WORD = re.compile(r"time|dur|start|begin|onset|offset|sec|sample|frame|^end|^stop|^t$|^pos")
_DESCRIPTIVE_WORD = re.compile(
    r"note|comment|remark|site|station|location|place|date|time|file|path|folder|dir|url|model"
    r"|detector|version|project|observer|annotator|status|quality|channel|sex|view|id$"
)
MEASUREMENT_WORD = re.compile(
    r"snr|db(?:fs)?$|hz$|freq|amplitude|power|energy|level|entropy|rms|duration|length|interval"
    r"|^lat(?:itude)?$|^lon(?:gitude)?$|overlap|sensitivity|thresh|cutoff"
)


def check_not_deployments(columns: Columns) -> None:
    """A deployments table has a path and a site, no label, and no times but dates."""
    has_call_roles = columns.index.keys() & {"label", "prediction", *SCORE_ROLES}
    has_times = any(
        columns.get_cells(columns.index[role]) for role in columns.index.keys() & {"onset"}
    )
    if {"path", "site"} <= {*map(normalise_name, columns.header)} and not (
        has_call_roles or has_times
    ):
        raise DeploymentsTableError(
            "it lists deployments, not calls; pass it as deployments (--deployments)"
        )


def check_times(columns: Columns, is_batch_result: bool) -> None:
    """Raise if a start or end time is missing, unless the table is evidently a list of clips."""
    roles = columns.index.keys()
    has_start = bool({"onset", "file_offset"} & roles)
    has_end = bool({"offset", "duration", "clock_offset"} & roles or columns.duration_s)
    is_per_recording = "onset" in columns.absent_roles or any(
        dialect.is_per_recording for dialect in columns.dialects
    )
    if (has_start and has_end) or (is_per_recording and not (has_start or has_end)):
        return
    possible_times = _list_possible_times(columns)
    if not (has_start or has_end or possible_times or is_batch_result) and "file" in roles:
        return
    if has_start:
        raise TableError(
            f"no end time was found. {format_mapping_help(columns.header, offset='NAME')}. If all"
            " rows have one duration, give it in seconds, as in --columns duration=3"
        )
    is_call_table = (
        bool(roles & {"label", "prediction"}) and "file" in roles and not is_batch_result
    )
    hint = f", and {possible_times[0]!r} may hold times" if possible_times else ""
    raise (TableError if is_call_table else NotATableError)(
        f"no start time was found{hint}."
        f" {format_mapping_help(columns.header, onset='NAME', offset='NAME')}. Times count from"
        " the start of the recording. If each row is a whole recording, give --columns onset="
    )


def _list_possible_times(columns: Columns) -> list[str]:
    """The extra columns that may hold times, the likeliest first."""
    cells = {name: columns.get_cells(i) for name, i in columns.extra.items()}
    numeric_names = [name for name in cells if any(map(_NUMERAL.fullmatch, cells[name]))]
    names = [
        name
        for name in numeric_names
        if len(numeric_names) > 1
        or _TIME_WORD.search(normalise_name(name))
        or not "".join(cells[name]).isdigit()
    ]
    names += [name for name in cells if (x := parse_name(name)) and x.role in ("onset", "offset")]
    return sorted(names, key=lambda name: not _TIME_WORD.search(normalise_name(name)))


def find_unread_columns(columns: Columns) -> dict[str, str]:
    """Map each unassigned role, `label` or `score`, to an unrecognised column that may hold it."""
    if columns.is_native:
        return {}
    stated_roles = {*columns.index, *columns.absent_roles}
    unknown_columns = {name: i for name, i in columns.extra.items() if not parse_name(name)}
    unread_columns: dict[str, str] = {}
    needs_label = not stated_roles & {"label", "prediction"}
    for name, column in unknown_columns.items() if needs_label else ():
        if "label" not in unread_columns and _may_hold_labels(columns, name, column):
            unread_columns["label"] = name
    # The other columns of a known format, or beside our own names, are measurements.
    is_known_format = "onset_s" in columns.header or any(
        not x.class_markers for x in columns.dialects
    )
    needs_score = not (stated_roles & {*SCORE_ROLES} or is_known_format)
    for name, column in unknown_columns.items() if needs_score else ():
        if "score" not in unread_columns and _may_hold_scores(columns, name, column):
            unread_columns["score"] = name
    return unread_columns


def report_unread_columns(
    unread_columns: dict[str, str], columns: Columns, contents: ParsedTable
) -> None:
    """`unread_columns` is from `find_unread_columns`. A model's unread labels raise `TableError`.

    Where only a label or only a score may be unread, it adds a note to `contents`.
    """
    if not unread_columns:
        return
    first_role = next(iter(unread_columns))
    message = (
        " and ".join(f"{name!r} may hold the {role}" for role, name in unread_columns.items())
        + f". {format_mapping_help(columns.header, **unread_columns)}."
        f" If the table has no {first_role}, give --columns {first_role}="
    )
    if "label" in unread_columns and (columns.is_scored or "score" in unread_columns):
        raise TableError(message)
    contents.notes.append(message)


def _may_hold_labels(columns: Columns, name: str, column: int) -> bool:
    if _DESCRIPTIVE_WORD.search(normalise_name(name)):
        return False
    cells = columns.get_cells(column)
    is_text = any(x != "NA" and x[0].isalpha() for x in cells)
    return is_text and not columns.parse_numbers(column)


def _may_hold_scores(columns: Columns, name: str, column: int) -> bool:
    numbers = [] if MEASUREMENT_WORD.search(normalise_name(name)) else columns.parse_numbers(column)
    return all(0 <= value <= 1 for value in numbers) and any(0 < value < 1 for value in numbers)
