"""Audacity label tracks: start, end and label, each with an optional line of frequencies."""

import re
from collections.abc import Sequence
from itertools import dropwhile, islice, takewhile

from . import migration_0_1, provenance
from .numerals import parse_number
from .parsed_table import ParsedRow, ParsedTable
from .predictions import extract_common_name
from .rows import HEADER_SEARCH_ROWS, format_tab_cell, split_rows

_NUMERAL = re.compile(r"-?[\d.,]+(e[+-]?\d+)?", re.IGNORECASE)
_CONFIDENCE = re.compile(r"0[.,]\d+|1([.,]0+)?")
# HawkEars writes a label and its score in one cell.
_SCORED_LABEL = re.compile(r"(.+);\s*([01]\.\d+)")


def is_label_track(text: str) -> bool:
    """Whether headerless `text` is a label track. An empty file is a track with no labels."""
    first_rows = [
        cells for _, cells in islice(split_rows(text[:100_000], "\t"), HEADER_SEARCH_ROWS)
    ]
    # A numeric table under an unrecognised header is not a label track.
    has_only_titles = all(
        len(cells) < 3 or not any(cells[2:]) for cells in takewhile(_is_title, first_rows)
    )
    return not first_rows or (
        has_only_titles
        and any(
            len(x) > 1 and all(map(_NUMERAL.fullmatch, x[:2])) and not any(x[4:])
            for x in first_rows
        )
    )


def _is_title(cells: list[str]) -> bool:
    """Whether a row is a title. One that resembles two times is not, so that typos are reported."""
    words = [word for cell in cells[:2] for word in cell.split()[:2]]
    is_label = len(cells) > 2 and cells[2] and _NUMERAL.fullmatch(cells[1])
    return not (
        is_label
        or (words and _NUMERAL.fullmatch(words[0]) and _NUMERAL.fullmatch(words[1 % len(words)]))
    )


def parse_label_track(text: str) -> ParsedTable:
    """Parse a label track. A row that starts with a backslash has the previous label's band."""
    contents = ParsedTable(uses_file_time=True, skips_gaps=True)
    entry, provenance_records = None, []
    for line, cells in dropwhile(lambda row: _is_title(row[1]), split_rows(text, "\t")):
        first, second, *other_cells = *cells, ""
        third = " ".join(other_cells).strip()
        try:
            if first != "\\":
                entry = ParsedRow(
                    f"row {line}",
                    _parse_required_number(first),
                    _parse_required_number(second),
                    third or None,
                )
                if len(other_cells) > 2 and _CONFIDENCE.fullmatch(other_cells[1]):
                    # BirdNET writes its scientific and common name, and then its confidence.
                    name = (
                        other_cells[0]
                        if "_" in other_cells[0]
                        else other_cells[0].split(", ", 1)[-1]
                    )
                    entry.label, entry.status = extract_common_name(name), "predicted"
                    entry.score = entry.label_score = _parse_required_number(other_cells[1])
                if provenance.is_provenance_record(third):
                    provenance_records.append(third)
                elif entry.onset == entry.offset:
                    contents.skipped["point"] += 1
                else:
                    contents.entries.append(entry)
            elif entry:
                # Audacity writes -1 for an edge that was not set.
                low, high = _parse_required_number(second), _parse_required_number(third)
                entry.low_hz, entry.high_hz = (
                    (low if low >= 0 else None),
                    (high if high >= 0 else None),
                )
        except ValueError as error:
            contents.problems.append(f"row {line}: {error}")
    for entry in () if provenance_records else contents.entries:
        if (match := _SCORED_LABEL.fullmatch(entry.label or "")) and float(match[2]) <= 1:
            entry.label, entry.status = match[1], "predicted"
            entry.score = entry.label_score = float(match[2])
    provenance.apply_record(" ".join(provenance_records), contents)
    contents.skips_gaps = bool(provenance_records) or not migration_0_1.matches_text(text)
    contents.is_padded = any(entry.score is not None for entry in contents.entries)
    return contents


def _parse_required_number(cell: str) -> float:
    value = parse_number(cell.replace(",", "."))
    if value is None:
        raise ValueError("expected two numbers, with tabs between the cells")
    return value


def format_label_track(entries: Sequence[ParsedRow], provenance_record: str | None) -> str:
    """Format `entries` as a label track, with any `provenance_record` as a point label."""
    rows = []
    for entry in entries:
        rows.append(f"{entry.onset:.9f}\t{entry.offset:.9f}\t{format_tab_cell(entry.label)}\n")
        if (entry.low_hz, entry.high_hz) != (None, None):
            low, high = (-1 if edge is None else edge for edge in (entry.low_hz, entry.high_hz))
            rows.append(f"\\\t{low}\t{high}\n")
    return "".join(rows) + (
        f"0.000000000\t0.000000000\t{provenance_record}\n" if provenance_record else ""
    )
