"""A vectorised reader for large CSV files with our standard column names.

Rows are grouped by their text cells. One representative row of each group goes through the
row-by-row reader in `delimited`, and its result applies to the group, with each row's own numbers.
If that could change any result, the caller falls back to the row-by-row reader.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.options.configs import SourceConfig
from .._base.spreadsheet import unescape_formula
from ..audio import Recording
from ..calls import Call
from ..errors import TableError
from . import delimited, provenance, relabelling
from .call_columns import (
    LABEL_SCORE,
    NUMERIC_FIELDS,
    OFFSET,
    ONSET,
    SCORE,
    CallColumns,
    EncodedColumn,
    group_rows,
)
from .columns import Columns
from .header_names import FIRST_LABEL, FIRST_LABEL_SCORE
from .parsed_table import ParsedTable

# Maps each file name in a table to its resolved path, and its recording if that was opened.
RecordingsByName = dict[str | None, tuple[Path, Recording | None]]
CallBuilder = Callable[[ParsedTable, RecordingsByName], dict[int, Call]]

_NUMERIC_COLUMN_NAMES = ("onset_s", "offset_s", *NUMERIC_FIELDS[2:])
_MIN_CALL_SAMPLES = 3
_MAX_HEADER_LENGTH = 100_000


def read_large_csv(
    table: Path, config: SourceConfig, build_calls: CallBuilder
) -> tuple[CallColumns, ParsedTable] | None:
    """Return the table's calls and metadata, or `None` if it must be read row by row."""
    with suppress(TableError, OSError, UnicodeError):
        with table.open(encoding="utf-8-sig") as file:
            delimiter, _, header = delimited.find_header(file.readline(_MAX_HEADER_LENGTH))
        has_standard_names = {*_NUMERIC_COLUMN_NAMES[:2]} <= {*header} and (
            "status" in header or not {*_NUMERIC_COLUMN_NAMES[-2:]} & {*header}
        )
        if (
            delimiter == ","
            and has_standard_names
            and config.columns is None
            and not _has_call_statuses(header)
        ):
            return _parse_columns(table.read_bytes(), header, config, build_calls)
    return None


def _has_call_statuses(header: list[str]) -> bool:
    """Whether a provenance record in `header` lists statuses of individual calls."""
    return any(provenance.is_provenance_record(name) and "@" in name for name in header)


def _parse_columns(
    text: bytes, header: list[str], config: SourceConfig, build_calls: CallBuilder
) -> tuple[CallColumns, ParsedTable] | None:
    split = _core.parse_csv_columns(text, [name in _NUMERIC_COLUMN_NAMES for name in header])
    if not split or not (row_count := len(split[0][0])):
        return None
    # A numeric column has floats and no `cells`. A text column has codes that index its `cells`.
    values = [column_values for column_values, _ in split]
    cells = [[unescape_formula(cell.strip()) for cell in texts] for _, texts in split]

    def get_cells(column: int) -> list[str]:
        if cells[column]:
            return list(filter(None, cells[column]))
        numbers = values[column][~np.isnan(values[column])]
        return [repr(float(x)) for x in (numbers.min(), numbers.max())] if len(numbers) else []

    columns = Columns.from_header(header, get_cells, False, config)
    field_columns = {
        name: header.index(column_name)
        for name, column_name in zip(NUMERIC_FIELDS, _NUMERIC_COLUMN_NAMES, strict=True)
        if column_name in header
    }
    roles = {role: i for role, i in columns.index.items() if role not in field_columns}
    has_standard_roles = columns.index.items() >= field_columns.items() and not roles.keys() & {
        *delimited.NUMERIC_ROLES,
        "prediction",
    }
    if (
        columns.dialects
        or not has_standard_roles
        or not all(cells[i] for i in columns.extra.values())
    ):
        return None
    numbers = np.full((row_count, len(NUMERIC_FIELDS)), np.nan, order="F")
    for name, i in field_columns.items():
        numbers[:, NUMERIC_FIELDS.index(name)] = values[i]

    def format_rows(row_indices: NDArray[np.intp]) -> Iterator[list[str]]:
        texts = (
            [
                strings[x] if strings else repr(x).replace("nan", "")
                for x in column[row_indices].tolist()
            ]
            for column, strings in zip(values, cells, strict=True)
        )
        return map(list, zip(*texts, strict=True))

    group_keys = [values[i] for i in {0, *roles.values()} if cells[i]]
    if (score_column := columns.extra.get(FIRST_LABEL_SCORE)) is not None:
        group_keys.append(np.array(list(map(bool, cells[score_column])))[values[score_column]])
    group_keys += [*np.isnan(numbers).T, numbers[:, SCORE] == numbers[:, LABEL_SCORE]]
    group_keys = [key for key in group_keys if key.min() != key.max()]
    is_regular = _find_regular_rows(numbers)
    files, pass_column = RecordingsByName(), columns.extra.get("pass")
    # Each iteration gives a separate group to every row that the previous one found irregular.
    while True:
        first_rows, group_indices = group_rows(
            *group_keys, np.where(is_regular, 0, np.arange(1, row_count + 1))
        )
        rows = ((i, row) for i, row in enumerate(format_rows(first_rows)) if any(row))
        table = delimited.filter_data_rows(header, rows)
        row_counts = {f"row {i}": n for i, n in enumerate(np.bincount(group_indices).tolist())}
        contents = delimited.parse_rows(table, ",", columns, row_counts)
        parsed_groups = [int(entry.location.removeprefix("row ")) for entry in contents.entries]
        file_names = [entry.file for entry in contents.entries]
        calls = build_calls(contents, files)
        if contents.problems or +contents.skipped or not calls:
            return None
        patterns = CallColumns.from_calls(list(calls.values()))
        pattern_by_group = np.full(len(first_rows), -1)
        pattern_by_group[parsed_groups] = range(len(parsed_groups))
        pattern_indices = pattern_by_group[group_indices]
        limits = np.array(
            [_get_time_limits(x, files[file_names[i]][1]) for i, x in calls.items()]
        ).T
        is_unchanged = (patterns.numbers == numbers[first_rows[parsed_groups]]) | np.isnan(
            patterns.numbers
        )
        is_represented = (
            is_unchanged.all(axis=1)[pattern_indices]
            & _are_within_limits(numbers, *(x[pattern_indices] for x in limits))
            & (pattern_indices >= 0)
        )
        if contents.has_replaced_label and pass_column is not None:
            # Whether a label counts as renamed depends on whether it has more than one pass.
            group_keys.append(values[pass_column] != values[pass_column][first_rows[group_indices]])
            pass_column = None
        elif not (is_regular & ~is_represented).any():
            break
        is_regular &= is_represented

    extra: dict[str, EncodedColumn] = {
        name: (values[i], cells[i]) for name, i in columns.extra.items()
    }
    for name in extra.keys() & relabelling.LABEL_EXTRAS:
        codes, labels = extra[name]
        extra[name] = codes, [relabelling.normalise_label(x, contents.renames) for x in labels]
    if FIRST_LABEL_SCORE in patterns.extra:
        extra |= _encode_first_labels(extra, patterns, pattern_indices, numbers[:, LABEL_SCORE])
    numbers[~is_regular] = patterns.numbers[pattern_indices[~is_regular]]
    for column, is_absent in zip(numbers.T, np.isnan(patterns.numbers).T, strict=True):
        column[is_absent[pattern_indices]] = np.nan
    is_call = slice(None) if pattern_indices.min() >= 0 else pattern_indices >= 0
    extra = {name: (codes[is_call], texts) for name, (codes, texts) in extra.items()}
    call_columns = CallColumns(patterns.patterns, pattern_indices[is_call], numbers[is_call], extra)
    return call_columns, contents


def _encode_first_labels(
    extra: dict[str, EncodedColumn],
    patterns: CallColumns,
    pattern_indices: NDArray[np.intp],
    label_scores: NDArray[np.float64],
) -> dict[str, EncodedColumn]:
    """Return the two first-label columns, filled in for the rows that a person relabelled."""
    is_corrected = patterns.compute_mask(
        lambda call: call.label_score is None and bool(call.extra[FIRST_LABEL_SCORE])
    )
    rows = np.flatnonzero(is_corrected[pattern_indices] & ~np.isnan(label_scores))
    label_codes, labels = patterns.extra[FIRST_LABEL]
    scores, score_codes = np.unique(label_scores[rows], return_inverse=True)
    additions = {
        FIRST_LABEL: (label_codes[pattern_indices[rows]], labels),
        FIRST_LABEL_SCORE: (score_codes, list(map(str, scores.tolist()))),
    }
    first_labels: dict[str, EncodedColumn] = {}
    for name, (added_codes, added_cells) in additions.items():
        codes, cells = extra.get(name, (np.zeros(len(pattern_indices)), [""]))
        codes = codes.astype(np.intp)
        codes[rows] = added_codes + len(cells)
        first_labels[name] = codes, [*cells, *added_cells]
    return first_labels


def _find_regular_rows(numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whether each row's numbers are valid for a Call, and need no normalisation."""
    onset, offset, low, high, peak, _, label_score, _ = numbers.T
    is_irregular = (
        (low <= 0)
        | (high <= 0)
        | (high <= low)
        | (peak < 0)
        | (label_score < 0)
        | (label_score > 1)
    )
    # An upper limit without a lower one may mean the full spectrum, which is dropped.
    is_irregular |= np.isnan(low) > np.isnan(high)
    is_regular: NDArray[np.bool_] = (onset >= 0) & (offset > onset) & ~is_irregular
    return is_regular


def _get_time_limits(call: Call, recording: Recording | None) -> tuple[float, float]:
    """Return the minimum call duration and the recording's duration, in seconds."""
    if recording is None:
        return 0, np.inf
    time_expansion = call.time_expansion
    return _MIN_CALL_SAMPLES / recording.get_sample_rate(time_expansion), recording.get_duration(
        time_expansion
    )


def _are_within_limits(
    numbers: NDArray[np.float64],
    min_duration_s: NDArray[np.float64],
    max_offset_s: NDArray[np.float64],
) -> NDArray[np.bool_]:
    return (numbers[:, OFFSET] <= max_offset_s) & (
        numbers[:, OFFSET] - numbers[:, ONSET] >= min_duration_s
    )
