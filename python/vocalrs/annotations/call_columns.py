"""Columnar storage for many calls."""

import gc
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import repeat
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..calls import Call

NUMERIC_FIELDS = (
    "onset", "offset", "low_hz", "high_hz", "peak_hz", "score", "label_score", "detection_score",
)  # fmt: skip
ONSET, OFFSET, LOW, HIGH, PEAK, SCORE, LABEL_SCORE, DETECTION_SCORE = range(len(NUMERIC_FIELDS))
# The extra columns in which a survey records each call's pass.
PASS_EXTRAS = ("pass", "pass_label", "buzz")
# A dictionary-encoded column: each row's code, and the cell for each code.
EncodedColumn = tuple[NDArray[Any], Sequence[str]]


@dataclass(frozen=True, eq=False)
class CallColumns:
    """Calls as arrays. Row `i` takes its non-numeric fields from `patterns[pattern_indices[i]]`.

    `numbers` has a column for each numeric field, with NaN for `None`.
    """

    patterns: Sequence[Call]
    pattern_indices: NDArray[np.intp]
    numbers: NDArray[np.float64]
    extra: Mapping[str, EncodedColumn]
    # The recordings that the table reports as failed.
    failed_files: frozenset[str] = frozenset()

    @classmethod
    def from_calls(cls, calls: Sequence[Call]) -> CallColumns:
        numbers = np.array(list(map(attrgetter(*NUMERIC_FIELDS), calls)), float).reshape(
            -1, len(NUMERIC_FIELDS)
        )
        names = dict.fromkeys(name for call in calls for name in call.extra)
        extra = {name: encode_values(call.extra.get(name, "") for call in calls) for name in names}
        return cls(calls, np.arange(len(calls)), numbers, extra)

    @classmethod
    def concatenate(cls, parts: Sequence[CallColumns]) -> CallColumns:
        if len(parts) == 1:
            return parts[0]
        extra = {}
        for name in dict.fromkeys(name for part in parts for name in part.extra):
            columns = [x.extra.get(name, (np.zeros(len(x), np.intp), [""])) for x in parts]
            extra[name] = _concatenate_encoded(columns)
        pattern_indices, patterns = _concatenate_encoded(
            [(part.pattern_indices, part.patterns) for part in parts]
        )
        numbers = np.concatenate([part.numbers for part in parts])
        return cls(
            patterns,
            pattern_indices,
            numbers,
            extra,
            frozenset().union(*(x.failed_files for x in parts)),
        )

    def __len__(self) -> int:
        return len(self.pattern_indices)

    def encode_by(self, get_value: Callable[[Call], Any]) -> tuple[NDArray[np.intp], list[Any]]:
        """Apply `get_value` to `patterns`. Return each row's code, and the distinct values."""
        codes, values = encode_values(map(get_value, self.patterns))
        return codes[self.pattern_indices], values

    def compute_mask(self, predicate: Callable[[Call], bool]) -> NDArray[np.bool_]:
        """Return `predicate` for each row. It sees only `patterns`, not the rows' numbers."""
        return np.fromiter(map(predicate, self.patterns), bool, len(self.patterns))[
            self.pattern_indices
        ]

    def to_calls(self, rows: NDArray[np.intp] | slice = slice(None)) -> list[Call]:
        """Build the Calls for `rows` one field at a time, without repeating their validation."""
        pattern_indices, was_gc_enabled = self.pattern_indices[rows], gc.isenabled()
        # Otherwise the allocations would trigger repeated collections over all earlier calls.
        gc.disable()
        try:
            calls: list[Call] = list(map(object.__new__, repeat(Call, len(pattern_indices))))
            for name in (call_field.name for call_field in fields(Call)):
                deque(
                    map(
                        getattr(Call, name).__set__,
                        calls,
                        self._get_field_values(name, pattern_indices, rows),
                        strict=False,
                    ),
                    0,
                )
        finally:
            if was_gc_enabled:
                gc.enable()
        return calls

    def _get_field_values(
        self, name: str, pattern_indices: NDArray[np.intp], rows: Any
    ) -> Iterable[Any]:
        if name in NUMERIC_FIELDS:
            column = self.numbers[rows, NUMERIC_FIELDS.index(name)]
            if (is_absent := np.isnan(column)).all():
                return repeat(None)
            column = np.where(is_absent, np.array(None), column) if is_absent.any() else column
            return column.tolist()  # type: ignore[no-any-return]
        if name != "extra":
            values = list(map(attrgetter(name), self.patterns))
            is_constant = values and values.count(values[0]) == len(values)
            return repeat(values[0]) if is_constant else _decode_values(values, pattern_indices)
        codes = [row_codes[rows] for row_codes, _ in self.extra.values()]
        first_rows, group_indices = group_rows(np.zeros(len(pattern_indices), bool), *codes)
        cells = [
            _decode_values(texts, x[first_rows])
            for x, (_, texts) in zip(codes, self.extra.values(), strict=True)
        ]
        extras = [dict(zip(self.extra, row, strict=True)) for row in zip(*cells, strict=True)]
        return map(dict.copy, _decode_values(extras or [{}], group_indices))


def encode_values(values: Iterable[Any]) -> tuple[NDArray[np.intp], list[Any]]:
    """Return each value's code, and the distinct values in order of first appearance."""
    code_by_value: dict[Any, int] = {}
    return np.array(
        [code_by_value.setdefault(x, len(code_by_value)) for x in values], np.intp
    ), list(code_by_value)


def group_rows(*codes: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Group rows by columns of non-negative integer `codes`.

    Return the first row of each group, and the group index of each row.
    """
    key, key_count = np.zeros(len(codes[0]), np.int64), 1
    for column in codes:
        if key_count * (value_count := int(column.max(initial=0)) + 1) >= 2**62:
            key, key_count = np.unique(key, return_inverse=True)[1], len(key)
        key, key_count = key * value_count + column.astype(np.int64), key_count * value_count
    if key_count > 4 * len(key):
        return np.unique(key, return_index=True, return_inverse=True)[1:]
    # With few possible keys, a lookup table is faster than a sort.
    np.minimum.at(first_rows := np.full(key_count, len(key)), key, np.arange(len(key)))
    is_seen = first_rows < len(key)
    return first_rows[is_seen], (np.cumsum(is_seen) - 1)[key]


def _concatenate_encoded(
    parts: Sequence[tuple[NDArray[Any], Sequence[Any]]],
) -> tuple[NDArray[Any], list[Any]]:
    """Concatenate dictionary-encoded columns, offsetting each part's codes."""
    starts = np.cumsum([0, *(len(values) for _, values in parts)])
    codes = np.concatenate([part_codes + starts[i] for i, (part_codes, _) in enumerate(parts)])
    return codes, [value for _, values in parts for value in values]


def _decode_values(values: Sequence[Any], codes: NDArray[Any]) -> list[Any]:
    decoded: list[Any] = np.fromiter(values, object, len(values))[codes].tolist()
    return decoded
