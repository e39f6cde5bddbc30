"""Reads a table's reviewed or edited version instead of the original."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..._base.options.configs import SourceConfig
from ..._base.units import format_count
from ...annotations import CallColumns, read_call_columns
from ...annotations.decision_matching import BoxIndex, match_reviewed_calls
from ...annotations.merging import get_table_stem
from ...annotations.provenance import read_corrected_tokens
from ...annotations.sources import check_outputs_are_not_inputs
from ...annotations.tables import compute_table_digest, compute_table_token
from ...calls import Call


def _find_corrections(table: Path) -> list[Path]:
    """The reviewed and edited tables with the same stem as `table`, newest first."""
    paths = _index_corrections(table.parent, table.parent.stat().st_mtime_ns).get(
        get_table_stem(table), []
    )
    return sorted((x for x in paths if x != table), key=lambda x: -x.stat().st_mtime_ns)


@lru_cache(maxsize=16)
def _index_corrections(directory: Path, modification_time: int) -> dict[str, list[Path]]:
    """`modification_time` only invalidates the cache."""
    paths = defaultdict(list)
    for name in os.listdir(directory):  # noqa: PTH208 - there may be 100,000
        if name.endswith(".reviewed.csv"):
            paths[name.removesuffix(".reviewed.csv")].append(directory / name)
        elif ".edited" in name and not name.endswith((".bak", ".jsonl")):
            paths[get_table_stem(Path(name))].append(directory / name)
    return paths


def find_original_tables(tables: Sequence[Path]) -> list[Path]:
    """`tables` without the corrections of other entries, which `read_reviewed_table` finds."""
    corrections = {x for table in tables if table.is_file() for x in _find_corrections(table)}
    return [table for table in dict.fromkeys(tables) if table not in corrections] or list(
        tables[:1]
    )


def read_reviewed_table(
    table: Path, config: SourceConfig, notes: list[str]
) -> tuple[CallColumns, bool]:
    """The calls of `table` with the latest corrections applied. Appends to `notes`.

    The flag is true for a corrected table, from which a user may have deleted rows.
    """
    corrections = _find_corrections(table) if table.is_file() else []
    check_outputs_are_not_inputs(config, corrections)
    table_token = (
        compute_table_token(table, compute_table_digest(table), table.parent) if corrections else ""
    )
    if current := next((x for x in corrections if table_token in read_corrected_tokens(x)), None):
        notes.append(f"{current.name} was read in place of {table.name}")
        return read_reviewed_table(current, config, notes)
    columns = read_call_columns(table, config)
    for review in (x for x in corrections if x.name.endswith(".reviewed.csv")):
        reviewed = read_call_columns(review, config.drop_table_layout())
        decisions = reviewed.to_calls(
            np.flatnonzero(reviewed.compute_mask(lambda x: x.status != "predicted"))
        )
        columns, applied_count = _apply_decisions(columns, decisions)
        notes.append(
            f"{table.name} has changed since its review; {applied_count:,} of"
            f" {format_count(len(decisions), 'decision')} in {review.name} apply to its calls"
        )
    return columns, bool(read_corrected_tokens(table))


def _apply_decisions(columns: CallColumns, decisions: Sequence[Call]) -> tuple[CallColumns, int]:
    """A decision applies to an unchecked call with its recording, box and original label."""
    files = {decision.file for decision in decisions}
    rows = np.flatnonzero(
        columns.compute_mask(lambda x: x.status == "predicted" and x.file in files)
    )
    index = BoxIndex(calls := columns.to_calls(rows))
    matches = match_reviewed_calls(decisions, calls, lambda x: index.find_rows(x.file, x), False)
    patterns, pattern_indices = list(columns.patterns), columns.pattern_indices.copy()
    for decision, match in zip(decisions, matches, strict=True):
        if match is not None:
            pattern_indices[rows[match]] = len(patterns)
            patterns.append(replace(calls[match], label=decision.label, status=decision.status))
    return replace(columns, patterns=patterns, pattern_indices=pattern_indices), len(
        patterns
    ) - len(columns.patterns)
