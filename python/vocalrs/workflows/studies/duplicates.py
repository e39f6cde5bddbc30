"""Joining several tables so that no call is counted twice."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from ...annotations import CallColumns
from ...annotations.call_columns import ONSET
from ...annotations.decision_matching import TIME_TOLERANCE_S
from ...errors import TableError
from .detectability import Codes, Label


def drop_repeated_calls(tables: Mapping[Path, CallColumns]) -> list[CallColumns]:
    """Each table, without a recording's calls of a label that an earlier table has too.

    Raises:
        TableError: If two tables have different calls of one label, or of none, in the same part of
            a recording.
    """
    files = [{call.file for call in columns.patterns} for columns in tables.values()]
    if sum(map(len, files)) == len(set[Path]().union(*files)):
        return list(tables.values())
    groups = defaultdict[Path, list[tuple[Path, Label, Codes]]](list)
    for table, columns in tables.items():
        codes, keys = columns.encode_by(lambda call: (call.file, call.label))
        order = np.lexsort((columns.numbers[:, ONSET], codes))
        for rows in (
            np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(order) else ()
        ):
            file, label = keys[codes[rows[0]]]
            groups[file].append((table, label, rows))

    is_kept = {table: np.ones(len(columns), bool) for table, columns in tables.items()}
    for file, members in groups.items():
        labels = defaultdict[Path, set[Label]](set)
        for table, label, _ in members:
            labels[table].add(label)
        for (first, label, rows), (second, other_label, other_rows) in combinations(members, 2):
            has_unlabelled_table = {None} in (labels[first], labels[second])
            if first == second or not (label == other_label or has_unlabelled_table):
                continue
            onsets_s = tables[first].numbers[rows, ONSET]
            other_onsets_s = tables[second].numbers[other_rows, ONSET]
            is_repeat = label == other_label and len(rows) == len(other_rows)
            if is_repeat and np.abs(onsets_s - other_onsets_s).max() <= TIME_TOLERANCE_S:
                is_kept[second][other_rows] = False
            elif onsets_s[0] <= other_onsets_s[-1] and other_onsets_s[0] <= onsets_s[-1]:
                name = label or other_label or "no label"
                raise TableError(
                    f"{first} and {second} have different calls of {name} in {file}, which could"
                    " be counted twice; give only one of them"
                )
    return [_select_rows(columns, np.flatnonzero(is_kept[x])) for x, columns in tables.items()]


def _select_rows(columns: CallColumns, rows: Codes) -> CallColumns:
    extra = {name: (codes[rows], cells) for name, (codes, cells) in columns.extra.items()}
    return replace(
        columns,
        pattern_indices=columns.pattern_indices[rows],
        numbers=columns.numbers[rows],
        extra=extra,
    )
