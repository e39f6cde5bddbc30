"""Praat TextGrids, long or short. Each labelled interval of one tier is a call."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import TableError, warn
from . import migration_0_1, provenance
from .parsed_table import ParsedRow, ParsedTable

# An interval with no text is a gap, so an unlabelled call needs a placeholder.
UNLABELLED = "(unlabelled)"
# Intervals of one tier cannot overlap, so overlapping calls go into overflow tiers.
_OVERFLOW_SUFFIX = re.compile(r" \(overlapping \d+\)$")
# Praat reads only quoted strings and free-standing numbers, and treats the rest as comments.
_VALUE = re.compile(
    r'"((?:[^"]|"")*+)"|![^\n]*|(?<![^\s=])([-+]?[\d.]+(?:e[-+]?\d+)?)(?!\S)', re.IGNORECASE
)


class _Tier(NamedTuple):
    """Each of `items` is (start, end, text)."""

    name: str
    has_intervals: bool
    items: list[tuple[float, float, str]]


def is_textgrid(text: str) -> bool:
    return "ooTextFile" in text[:100]


def _parse_tiers(text: str) -> Iterator[_Tier]:
    values = (match for match in _VALUE.finditer(text) if match.lastindex)

    def read_values(type_codes: str) -> list[str]:
        """Return the next values, one for each type code: "t" for text or "n" for a number."""
        matches = [next(values, None) for _ in type_codes]
        if None in matches:
            raise TableError("it is a TextGrid that was cut short; save it again from Praat")
        return [
            match[1 if code == "t" else 2].strip()
            for match, code in zip(matches, type_codes, strict=True)
            if match
        ]

    for _ in range(int(read_values("ttnnn")[-1])):
        tier_class, name, _, _, item_count = read_values("ttnnn")
        has_intervals = {"IntervalTier": True, "TextTier": False}[tier_class]
        rows = (read_values("nnt" if has_intervals else "nt") for _ in range(int(item_count)))
        items = [(float(row[0]), float(row[-2]), row[-1].replace('""', '"')) for row in rows]
        yield _Tier(name, has_intervals, [item for item in items if item[2]])


def parse_textgrid(text: str, tier: str | int | None, path: Path) -> ParsedTable:
    """Parse the interval tier that `tier` names or numbers, by default the first with labels."""
    try:
        tiers = dict(enumerate(_parse_tiers(text), 1))
    except (ValueError, LookupError, AttributeError) as error:
        raise TableError(
            "it is a damaged TextGrid; save it again from Praat as a text file"
        ) from error
    primary_names = {
        n: x.name
        for n, x in tiers.items()
        if x.has_intervals and not _OVERFLOW_SUFFIX.search(x.name)
    }
    tier_list = ", ".join(f"{number} {name!r}" for number, name in primary_names.items()) or "none"
    if tier is None:
        chosen = [number for number in primary_names if tiers[number].items]
        if len(chosen) > 1:
            note = f"{path}: read tier {chosen[0]} ({tier_list}); tier= (--tier) picks another"
            warn(note)
    else:
        chosen = [n for n, name in primary_names.items() if name == tier] or [
            n for n in primary_names if str(n) == str(tier)
        ]
        if len(chosen) != 1:
            raise TableError(
                f"tier must be the name or number of one interval tier; they are {tier_list}"
            )
    contents = ParsedTable(uses_file_time=True)
    for number, parsed_tier in tiers.items():
        is_overflow = number not in primary_names and [
            _OVERFLOW_SUFFIX.sub("", parsed_tier.name)
        ] == [primary_names[x] for x in chosen[:1]]
        for start, end, label in parsed_tier.items if is_overflow or [number] == chosen[:1] else ():
            if start < 0:
                warn(f"{path}: an interval starts before the recording, so that part was left out")
            if end > 0:
                name = None if label == UNLABELLED else label
                contents.entries.append(
                    ParsedRow(f"tier {number}, at {start:g} s", max(start, 0), end, name)
                )
    contents.entries.sort(key=lambda entry: entry.onset or 0)
    points = [
        item[2]
        for parsed_tier in tiers.values()
        if not parsed_tier.has_intervals
        for item in parsed_tier.items
    ]
    provenance.apply_record(
        provenance_record := " ".join(filter(provenance.is_provenance_record, points)), contents
    )
    contents.skipped["point"] += (
        0 if chosen else sum(not provenance.is_provenance_record(x) for x in points)
    )
    contents.skips_gaps = bool(provenance_record) or not migration_0_1.matches_text(text)
    return contents


def format_textgrid(
    entries: Sequence[ParsedRow], duration: float, provenance_record: str | None
) -> str:
    """Format `entries` as a short TextGrid, with any `provenance_record` in a point tier."""
    tiers: list[list[tuple[float, float, str]]] = [[]]
    for start, end, label in sorted(
        (e.onset or 0, e.offset or 0, e.label or UNLABELLED) for e in entries
    ):
        if all(tier and tier[-1][1] > start for tier in tiers):
            tiers.append([])
        next(tier for tier in tiers if not tier or tier[-1][1] <= start).append((start, end, label))
    values: list[object] = [0.0, duration, "<exists>", len(tiers) + bool(provenance_record)]
    for i, tier in enumerate(tiers):
        intervals, previous_end = [], 0.0
        for start, end, label in [*tier, (duration, duration, "")]:
            intervals += [
                x for x in ((previous_end, start, ""), (start, end, label)) if x[0] < x[1]
            ]
            previous_end = end
        name = f"calls (overlapping {i})" if i else "calls"
        values += ['"IntervalTier"', f'"{name}"', 0.0, duration, len(intervals)]
        for start, end, label in intervals:
            values += [float(start), float(end), '"' + label.replace('"', '""') + '"']
    if provenance_record:
        values += ['"TextTier"', '"vocalrs"', 0.0, duration, 1, 0.0, f'"{provenance_record}"']
    # Avoid exponents, since some readers parse 5e-05 as 5.
    lines = (f"{x:.12f}".rstrip("0").rstrip(".") if isinstance(x, float) else x for x in values)
    return 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n' + "".join(
        f"{x}\n" for x in lines
    )
