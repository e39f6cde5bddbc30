"""Merging the tables of a directory: corrections, duplicates and conflicts. See docs/inputs.md."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

from .. import _core
from .._base.units import format_list
from ..calls import Call, group_by_file
from ..errors import TableError, warn
from .migration_0_1 import CORRECTION_NAME, DIRECTORY_CORRECTION_STEM
from .tables import LabelTable, compute_table_digest, compute_table_token

# Tools round times to the millisecond, and a duration adds its own rounding.
_TIME_TOLERANCE_S = 0.00101
# Two annotations with different labels are the same sound from this temporal IoU upward.
_MIN_SAME_SOUND_IOU = 0.5


def get_table_stem(table: Path) -> str:
    """Return the table's name without its suffix, `.selections` or `.edited-N`."""
    return re.sub(r"(?i)(\.edited(-\d+)?)?(\.selections)?\.\w+$", "", table.name)


def _is_correction(table: LabelTable) -> bool:
    return bool(table.contents.corrected_tokens or CORRECTION_NAME.match(table.path.name))


def has_manual_calls(table: LabelTable) -> bool:
    """Whether a person marked or reviewed any call. An empty correction counts."""
    if not table.calls:
        return _is_correction(table)
    return any(call.status != "predicted" for call in table.calls)


def find_replaced_tables(tables: Sequence[LabelTable]) -> list[LabelTable]:
    """Return the tables that a correction replaces, and warn about each replacement."""
    get_digest, replaced_tables = cache(compute_table_digest), list[LabelTable]()
    for correction in sorted(filter(_is_correction, tables), key=_get_edit_order, reverse=True):
        if tokens := correction.contents.corrected_tokens:
            targets = [
                x
                for x in tables
                if compute_table_token(x.path, get_digest(x.path), correction.path.parent) in tokens
            ]
        else:
            targets = _find_replaced_by_name(correction, tables)
        if targets := [table for table in targets if table not in replaced_tables]:
            replaced_tables += targets
            if correction not in replaced_tables:
                warn(
                    f"{correction.path} was read in place of"
                    f" {format_paths([x.path for x in targets])}"
                )
    return replaced_tables


def _get_edit_order(table: LabelTable) -> tuple[int, int]:
    """Return a sort key that puts the oldest correction first: (mtime, edit number)."""
    name = CORRECTION_NAME.match(table.path.name)
    return table.path.stat().st_mtime_ns, int(name[2] or 1) if name else 0


def _find_replaced_by_name(
    correction: LabelTable, tables: Sequence[LabelTable]
) -> list[LabelTable]:
    """Return the tables that a 0.1.0 correction replaces, which only its file name records."""
    directory, stem = correction.path.parent, get_table_stem(correction.path)
    older = [
        x
        for x in tables
        if not x.contents.corrected_tokens
        and (
            not CORRECTION_NAME.match(x.path.name)
            or _get_edit_order(x) < _get_edit_order(correction)
        )
    ]
    same_stem_tables = [
        x for x in older if x.path.parent == directory and get_table_stem(x.path) == stem
    ]
    if stem != DIRECTORY_CORRECTION_STEM or any(
        not CORRECTION_NAME.match(x.path.name) for x in same_stem_tables
    ):
        return same_stem_tables
    covered = {call.file for call in correction.calls}
    return [
        x
        for x in older
        if x in same_stem_tables
        or (x.path.is_relative_to(directory) and {*group_by_file(x.calls)} <= covered)
    ]


def merge_tables(
    tables: Sequence[LabelTable], replaced_tables: Sequence[LabelTable], includes_predictions: bool
) -> list[Call]:
    """Return the calls of `tables` without duplicates.

    Two tables that annotate any of the same sounds must agree on that entire recording, or
    `TableError` is raised. A copy of one of `replaced_tables` is dropped.
    """
    sources_by_file, replaced_calls = defaultdict(list), defaultdict(list)
    for table in tables:
        for file, calls in group_by_file(table.calls).items():
            sources_by_file[file].append(
                (table, [x for x in calls if includes_predictions or x.status != "predicted"])
            )
    for table in replaced_tables:
        for file, calls in group_by_file(table.calls).items():
            replaced_calls[file].append(calls)

    kept: set[tuple[LabelTable, Path]] = set()
    duplicate_paths, conflicts = set(), defaultdict(list)
    for file, sources in sources_by_file.items():
        accepted: list[tuple[LabelTable, list[Call]]] = []
        for table, calls in sorted(sources, key=lambda source: not source[1]):
            if not _is_correction(table) and any(
                _are_lists_equal(calls, old) for old in replaced_calls[file]
            ):
                duplicate_paths.add(table.path)
            elif overlapping := [
                (x, other_calls)
                for x, other_calls in accepted
                if not calls or _have_common_sound(calls, other_calls)
            ]:
                duplicate_paths.add(table.path)
                for other_table, other_calls in overlapping:
                    if calls and not _are_lists_equal(calls, other_calls):
                        conflicts[f"{other_table.path} and {table.path}"].append(
                            f"{file.name} at {_find_first_difference(calls, other_calls):g} s"
                        )
            else:
                accepted.append((table, calls))
        kept |= {(table, file) for table, _ in accepted}
        # Predictions are kept only if one table remains, as they may duplicate another's calls.
        sources_by_file[file] = accepted
    if conflicts:
        pairs = [
            f"{pair}, about {locations[0]}"
            + f" and {len(locations) - 1:,} more" * (len(locations) > 1)
            for pair, locations in conflicts.items()
        ]
        raise TableError(
            "these tables disagree; make them agree, pass the tables to use instead of their"
            f" directory, or move the others out of it:{format_list(pairs, 20)}"
        )
    if duplicate_paths:
        warn(
            f"calls that {format_paths(duplicate_paths)} repeated from other tables were counted"
            " once"
        )
    return [
        call
        for table in tables
        for call in table.calls
        if (table, call.file) in kept
        and (
            includes_predictions
            or call.status != "predicted"
            or len(sources_by_file[call.file]) == 1
        )
    ]


def _match_calls(first_calls: list[Call], second_calls: list[Call]) -> list[tuple[Call, Call]]:
    """Match overlapping calls one to one, within each channel if every call has one."""
    has_channels = None not in (
        channels := {call.channel for call in (*first_calls, *second_calls)}
    )
    pairs = []
    for channel in channels if has_channels else [None]:
        a, b = (
            sorted(
                (x for x in calls if not has_channels or x.channel == channel), key=_get_sort_key
            )
            for calls in (first_calls, second_calls)
        )
        boxes = ([(x.onset, min(x.end, 1e18), *x.band) for x in calls] for calls in (a, b))
        pairs += [(a[i], b[j]) for i, j in _core.match_boxes(next(boxes), next(boxes), None)]
    return pairs


def _get_sort_key(call: Call) -> tuple[float, float, str]:
    return call.onset, call.end, call.label or ""


def _have_common_sound(first_calls: list[Call], second_calls: list[Call]) -> bool:
    """Whether any sound is in both lists. Calls with different labels need a high overlap."""
    return any(
        len({a.label, b.label} - {None}) < 2
        or min(a.end, b.end) - max(a.onset, b.onset)
        >= _MIN_SAME_SOUND_IOU * (max(a.end, b.end) - min(a.onset, b.onset))
        for a, b in _match_calls(first_calls, second_calls)
    )


def _are_calls_equal(a: Call, b: Call) -> bool:
    return (
        (a.label, a.is_truth) == (b.label, b.is_truth)
        and abs(a.onset - b.onset) < _TIME_TOLERANCE_S
        and (a.offset == b.offset or abs(a.end - b.end) < _TIME_TOLERANCE_S)
    )


def _are_lists_equal(first_calls: list[Call], second_calls: list[Call]) -> bool:
    """Whether the two lists have the same calls, apart from rounding."""
    return (
        len(first_calls)
        == len(second_calls)
        == sum(_are_calls_equal(*pair) for pair in _match_calls(first_calls, second_calls))
    )


def _find_first_difference(first_calls: list[Call], second_calls: list[Call]) -> float:
    same = {
        id(call)
        for pair in _match_calls(first_calls, second_calls)
        if _are_calls_equal(*pair)
        for call in pair
    }
    return min(
        (call.onset for call in (*first_calls, *second_calls) if id(call) not in same), default=0
    )


def format_paths(paths: Collection[Path]) -> str:
    """Format the first path in full, the names of up to five more, and a count of the rest."""
    first, *rest = sorted(paths)
    others = ", ".join(path.name for path in rest[:5]) + f" and {len(rest) - 5:,} more" * (
        len(rest) > 5
    )
    return f"{first}, {others}" if rest else str(first)
