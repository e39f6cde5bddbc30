"""Tables with a column per class: DCASE annotations, and opensoundscape labels or scores."""

from collections.abc import Sequence
from dataclasses import replace

from .columns import Columns
from .header_checks import MEASUREMENT_WORD
from .header_names import normalise_name
from .numerals import parse_number
from .parsed_table import ParsedRow, ParsedTable
from .predictions import convert_logit

_BOOLEANS = {"true": "1", "false": "0", "1.0": "1", "0.0": "0", "1,0": "1", "0,0": "0"}
# Numbers of a greater magnitude are measurements, unless they have both signs.
_MAX_LOGIT = 30
_MIN_POSITIVE_PROBABILITY = 0.5


def expand_class_columns(
    contents: ParsedTable, columns: Columns, decimal_separator: str | None
) -> bool:
    """Replace each entry with one per positive class. Return False if no column is a class."""
    markers, entries = columns.get_words("class_markers"), contents.entries
    if not markers or columns.index.keys() & {"label", "prediction"}:
        return False
    cells = [
        {x: _BOOLEANS.get(y.lower(), y.lower()) for x, y in entry.extra.items()}
        for entry in entries
    ]
    distinct_cells = {name: {row[name] for row in cells} - {""} for name in columns.extra}
    class_names = [
        name for name, values in distinct_cells.items() if values and values <= {*markers}
    ]
    for name, values in distinct_cells.items():
        if markers[0] != "1" and values & {*markers} and (invalid_values := values - {*markers}):
            contents.problems.append(
                f"column {name!r}: {min(invalid_values)!r} is not POS, NEG or UNK"
            )
    # A table of clips has one clip length, and no extra column but its classes.
    if (are_clips := markers[0] == "1") and not (columns.extra and _have_clip_lengths(entries)):
        return False
    if is_scored := are_clips and len(class_names) < len(columns.extra):
        if not (scores := _parse_probabilities(cells, decimal_separator)):
            return False
    elif not class_names:
        return False

    contents.entries = []
    for i, entry in enumerate(entries):
        if is_scored:
            calls = [
                replace(
                    entry, label=name, score=score, label_score=score, status="predicted", extra={}
                )
                for name, score in scores[i].items()
                if score >= _MIN_POSITIVE_PROBABILITY
            ]
        else:
            extra = {name: value for name, value in entry.extra.items() if name not in class_names}
            calls = [
                replace(entry, label=x, extra=extra)
                for x in class_names
                if cells[i][x] == markers[0]
            ]
        contents.entries += calls
        contents.skipped["row with no positive class"] += not calls
    return True


def _have_clip_lengths(entries: Sequence[ParsedRow]) -> bool:
    """Whether all have one length, but for a shorter remainder after a recording's other clips."""
    lengths = [round((entry.offset or 0) - (entry.onset or 0), 3) for entry in entries]
    clip_length, ends = max(lengths, default=0), dict[str | None, float]()
    for entry, length in zip(entries, lengths, strict=True):
        if length == clip_length:
            ends[entry.file] = max(entry.offset or 0, ends.get(entry.file, 0))
    return all(
        length == clip_length or (entry.onset or 0) <= ends.get(entry.file, 0) < (entry.offset or 0)
        for entry, length in zip(entries, lengths, strict=True)
    )


def _parse_probabilities(
    cells: list[dict[str, str]], decimal_separator: str | None
) -> list[dict[str, float]]:
    """Each row's probability for each class, or no rows if the cells are not a model's scores.

    Scores that are not all from 0 to 1 are logits. A missing score is left out.
    """
    try:
        rows = [
            {
                name: x
                for name, cell in row.items()
                if (x := parse_number(cell, decimal_separator)) is not None
            }
            for row in cells
        ]
    except ValueError:
        return []
    values = [value for row in rows for value in row.values()]
    if not values or any(MEASUREMENT_WORD.search(normalise_name(name)) for name in cells[0]):
        return []
    if min(values) >= 0 and max(values) <= 1:
        return rows
    is_small = max(map(abs, values)) < _MAX_LOGIT and not all(x.is_integer() for x in values)
    if not (is_small or min(values) < 0 < max(values)):
        return []
    return [{name: convert_logit(logit) for name, logit in row.items()} for row in rows]
