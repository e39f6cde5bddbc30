"""Reading back a survey's summary, which has a row for each recording that was searched."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._base.files import read_first_bytes
from ..audio.timestamps import parse_timestamp
from ..errors import TableError
from .columns import normalise_name
from .numerals import infer_decimal_separator, parse_number
from .plain_table import check_table_size, read_plain_table
from .tables import read_table_text

_REQUIRED_COLUMNS = ("file", "timestamp", "duration_s")
_NUMBER_COLUMNS = ("duration_s", "band_low_hz", "band_high_hz")
_JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")


def is_summary(path: Path) -> bool:
    if path.suffix.lower() not in (".csv", *_JSON_SUFFIXES) or path.name.startswith("."):
        return False
    header = normalise_name(read_first_bytes(path, 1000).partition(b"\n")[0].decode("latin-1"))
    return all(normalise_name(name) in header for name in (*_REQUIRED_COLUMNS, "n_calls"))


def find_summaries(directory: Path) -> list[Path]:
    """Return the summaries in `directory`, newest first."""
    return sorted(filter(is_summary, directory.iterdir()), key=lambda x: -x.stat().st_mtime_ns)


def read_summary(path: Path) -> list[dict[str, Any]]:
    """Return the rows as `survey` yields them, but with each `file` unresolved."""
    try:
        return list(_parse_rows(path))
    except (TableError, ValueError) as error:
        raise TableError(f"{path}: {error}") from None


def _is_summary_header(cells: Sequence[str]) -> bool:
    return {*map(normalise_name, cells)} >= {*_REQUIRED_COLUMNS[:2]}


def _parse_rows(path: Path) -> Iterator[dict[str, Any]]:
    check_table_size(path)
    rows: list[tuple[int, Any]] = [(1, None)]
    decimal_separator = None
    if path.suffix.lower() in _JSON_SUFFIXES:
        lines = enumerate(read_table_text(path).split("\n"), 1)
        rows = [(line, json.loads(text)) for line, text in lines if text.strip()]
    elif table := read_plain_table(path, _is_summary_header):
        names = [re.sub(r"\W+", "_", name.lower()).strip("_") for name in table.header]
        rows = [(line, dict(zip(names, cells, strict=False))) for line, cells in table.rows]
        decimal_separator = infer_decimal_separator(
            (row.get("duration_s", "") for _, row in rows), table.delimiter
        )
    for line, row in rows:
        if not (isinstance(row, dict) and row.keys() >= {*_REQUIRED_COLUMNS} and row["file"]):
            raise TableError(
                f"row {line} lacks a file, timestamp or duration_s; pass the summary that detect"
                " or annotate writes, or the recordings"
            )
        for name in _NUMBER_COLUMNS:
            try:
                row[name] = value = parse_number(str(row.get(name)), decimal_separator or ".")
                if value is not None and value < 0:
                    raise ValueError(f"{value:g} is below zero")
            except ValueError as error:
                raise TableError(f"row {line}: in {name}, {error}") from None
        timestamp = None if row["timestamp"] in (None, "", "NA") else str(row["timestamp"])
        try:
            timestamp = timestamp and parse_timestamp(timestamp).isoformat()
        except ValueError:
            raise TableError(
                f"row {line}: the timestamp {row['timestamp']!r} is not understood; write"
                " it year first, with a T that stops spreadsheets changing it: 2024-05-31T22:10:00"
            ) from None
        # R writes NA for an empty cell.
        row |= {name: None for name in ("note", "error", "model_labels") if row.get(name) == "NA"}
        labels = _parse_labels(row.get("model_labels") or [], line)
        yield row | {"file": str(row["file"]), "timestamp": timestamp, "model_labels": labels}


def _parse_labels(cell: Any, line: int) -> list[str]:
    with suppress(ValueError):
        labels = json.loads(cell) if isinstance(cell, str) else cell
        if isinstance(labels, list) and all(isinstance(label, str) for label in labels):
            return labels
    raise TableError(f'row {line}: model_labels must be empty, or a list such as ["owl", "frog"]')
