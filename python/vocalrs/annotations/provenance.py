"""The provenance record: one line with a table's version, source and the tables that it corrects.

It is stored where editors preserve it: as the name of an empty column in CSV and Raven tables, and
as a point label in Audacity and Praat files. Those two have no status column, so the record also
lists each call whose status is not "marked", as `label_check@midpoint`.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

from .._base.files import read_first_bytes
from .._base.label_checksums import compute_label_checksums, format_label_check
from .._core import __version__
from ..calls import STATUSES
from .parsed_table import ParsedRow, ParsedTable

_RECORD = re.compile(r"vocalrs \d+\.\d+\.\d+\S*(?: |$)", re.IGNORECASE)
_STATUS_BY_INITIAL = {status[0]: status for status in STATUSES}
_CALL_TAG = re.compile(r"([pcr])([0-9a-f]{8})@(\d+\.\d+)")
_CORRECTION_TAG = re.compile(r"corrects:(\w+)")
_SOURCE_TAG = re.compile(r"vocalrs \S+ source:(\w+):([\w%/.~-]+)")
_MAX_RECORD_OFFSET_BYTES = 1 << 20


def is_provenance_record(text: str | None) -> bool:
    return bool(text and _RECORD.match(text))


def format_correction_tags(tokens: Collection[str]) -> list[str]:
    return [f"corrects:{token}" for token in sorted(tokens)]


def format_source_tag(checksum: str, relative_path: str) -> str:
    """Names the recording that a table was written for, even if the table has no call."""
    return f"source:{checksum}:{quote(relative_path, errors='surrogateescape')}"


def read_source_tag(table: Path) -> tuple[str, str] | None:
    """Return the checksum and the relative path that were passed to `format_source_tag`."""
    if match := _SOURCE_TAG.search(
        read_first_bytes(table, _MAX_RECORD_OFFSET_BYTES).decode("latin-1")
    ):
        return match[1], unquote(match[2], errors="surrogateescape")
    return None


def format_record(tags: Sequence[str], entries: Sequence[ParsedRow] = ()) -> str:
    calls = (
        f"{format_label_check(x.status, x.label)}@{((x.onset or 0) + (x.offset or 0)) / 2:.6f}"
        for x in entries
        if x.status != "marked"
    )
    return " ".join(["vocalrs", __version__, *tags, *calls])


def apply_record(record: str, contents: ParsedTable) -> None:
    """Apply `record` to `contents`.

    A call gets its recorded status if it has the same label and contains the recorded midpoint.
    """
    contents.corrected_tokens |= set(_CORRECTION_TAG.findall(record := record.lower()))
    calls_by_checksum = defaultdict(list)
    for initial, label_checksum, midpoint_s in sorted(
        _CALL_TAG.findall(record), key=lambda x: float(x[2])
    ):
        calls_by_checksum[label_checksum].append((float(midpoint_s), _STATUS_BY_INITIAL[initial]))
    for entry in contents.entries if calls_by_checksum else ():
        checksum = next(
            (x for x in compute_label_checksums(entry.label) if x in calls_by_checksum), ""
        )
        recorded_calls, onset, offset = (
            calls_by_checksum.get(checksum, []),
            entry.onset,
            entry.offset,
        )
        covered = recorded_calls[
            bisect_left(recorded_calls, (onset,)) : bisect_left(recorded_calls, (offset,))
        ]
        if covered:
            midpoint_s = ((onset or 0) + (offset or 0)) / 2
            entry.status = min(covered, key=lambda x: abs(x[0] - midpoint_s))[1]


def read_corrected_tokens(table: Path) -> set[str]:
    """The tokens of the tables that this one replaces, from a record in its header."""
    return set(
        _CORRECTION_TAG.findall(
            read_first_bytes(table, _MAX_RECORD_OFFSET_BYTES).decode("latin-1").lower()
        )
    )
