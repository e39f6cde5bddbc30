"""Matching a stored review decision to its row in a table."""

import os
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import isclose
from operator import attrgetter
from pathlib import Path

from .._base.options.configs import SourceConfig
from ..calls import Call
from .header_names import FIRST_LABEL, FIRST_LABEL_SCORE
from .loading import build_locator

# One millisecond, and the rounding error of a subtraction.
TIME_TOLERANCE_S = 0.00101
_FREQUENCY_TOLERANCE_HZ = 1.0
_FREQUENCY_RELATIVE_TOLERANCE = 0.01
# A spreadsheet may have rounded a score.
_SCORE_TOLERANCE = 1e-4
_get_box = attrgetter("onset", "offset", "low_hz", "high_hz", "channel")


def are_labels_equal(first: str | None, second: str | None) -> bool:
    return unicodedata.normalize("NFC", first or "") == unicodedata.normalize("NFC", second or "")


def are_scores_compatible(first: float | None, second: float | None) -> bool:
    return first is None or second is None or isclose(first, second, abs_tol=_SCORE_TOLERANCE)


def _compute_box_distance(first: Call, second: Call) -> tuple[float, float] | None:
    """The differences in seconds and Hz, or `None` for different boxes.

    A channel or limit that either call lacks is not compared, since formats differ in those.
    """
    if _get_box(first) == _get_box(second):
        return 0, 0
    if len({first.channel, second.channel} - {None}) > 1:
        return None
    offset_difference_s = abs(first.offset - second.offset) if first.offset and second.offset else 0
    limits = [
        (a, b)
        for a, b in ((first.low_hz, second.low_hz), (first.high_hz, second.high_hz))
        if a and b
    ]
    if offset_difference_s > TIME_TOLERANCE_S or not all(
        isclose(a, b, rel_tol=_FREQUENCY_RELATIVE_TOLERANCE, abs_tol=_FREQUENCY_TOLERANCE_HZ)
        for a, b in limits
    ):
        return None
    return abs(first.onset - second.onset) + offset_difference_s, sum(abs(a - b) for a, b in limits)


class BoxIndex:
    """Looks calls up by recording and box."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self._calls = calls
        self._get_onset = [call.onset for call in calls].__getitem__
        self._rows_by_file = defaultdict[Path, list[int]](list)
        for row in sorted(range(len(calls)), key=self._get_onset):
            self._rows_by_file[calls[row].file].append(row)

    def find_rows(self, file: Path, box: Call) -> list[int]:
        """The rows of `file` whose box matches, the closest first and then in table order."""
        rows = self._rows_by_file.get(file, [])
        start = bisect_left(rows, box.onset - TIME_TOLERANCE_S, key=self._get_onset)
        end = bisect_right(rows, box.onset + TIME_TOLERANCE_S, key=self._get_onset)
        distances = ((_compute_box_distance(box, self._calls[row]), row) for row in rows[start:end])
        return [row for _, row in sorted(pair for pair in distances if pair[0] is not None)]

    def find_labelled_rows(self, file: Path, box: Call) -> list[int]:
        """As `find_rows`, for the rows that also have `box.label`."""
        rows = self.find_rows(file, box)
        return [row for row in rows if are_labels_equal(self._calls[row].label, box.label)]


class RecordingLocator:
    """Finds a recording that has moved since its path was stored, as a table's reader does."""

    def __init__(self, table: Path, recordings: Sequence[Path], config: SourceConfig) -> None:
        self._table, self._paths = table, {path: path for path in recordings}
        root = Path(os.path.commonpath([table.parent, *(path.parent for path in recordings)]))
        self._locator = build_locator(root, config)

    def locate(self, path: Path) -> Path:
        """Its present path, or `path` if it is missing or several recordings fit."""
        if path not in self._paths:
            name, self._paths[path] = os.path.relpath(path, self._table.parent), path
            with suppress(ValueError):
                claims = self._locator.resolve_literal_paths(self._table, [name])
                self._paths[path] = self._locator.find_recording(self._table, name, claims)
        return self._paths[path]


def get_first_label(call: Call) -> str | None:
    """The label before any review. An empty `FIRST_LABEL` beside a first score is no label."""
    first_label = call.extra.get(FIRST_LABEL)
    return (first_label or None) if first_label or call.extra.get(FIRST_LABEL_SCORE) else call.label


def match_reviewed_calls(
    reviewed_calls: Sequence[Call],
    table_calls: Sequence[Call],
    find_rows: Callable[[Call], list[int]],
    is_current: bool,
) -> list[int | None]:
    """Each reviewed call's row in `table_calls`, one to one, by box and first label.

    If the reviewed table `is_current`, the box alone then matches the calls that remain.
    """
    candidates = list(map(find_rows, reviewed_calls))
    matches: list[int | None] = [None] * len(reviewed_calls)
    used_rows = set[int]()
    # A call that a person relabelled may have the label of another row with the same box.
    indices = sorted(range(len(matches)), key=lambda i: reviewed_calls[i].status == "marked")
    for is_label_ignored in sorted({False, is_current}):
        for index in indices:
            first_label = get_first_label(reviewed_calls[index])
            for row in candidates[index] if matches[index] is None else ():
                if row not in used_rows and (
                    is_label_ignored
                    or are_labels_equal(first_label, get_first_label(table_calls[row]))
                ):
                    matches[index] = row
                    used_rows.add(row)
                    break
    return matches
