"""The labels, scores and statuses of other programs' predictions."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from .columns import Columns
from .header_names import SCORE_ROLES, is_manual_label, normalise_name
from .parsed_table import ParsedRow, ParsedTable
from .raven import Row

# R writes this for an empty cell.
R_MISSING = "NA"
_LABEL_SEPARATOR = re.compile(r"\s*[,;]\s*")
_PREDICTION_ROLES = ("prediction", "second_prediction", "third_prediction")
_BIRDNET_LABEL = re.compile(r"([^_]+ [^_]+)_(?P<common>.+)|([^_]+)_(?P<repeated>\3)")


def extract_common_name(label: str) -> str:
    """From BirdNET's "Strix aluco_Tawny Owl" or "Engine_Engine". Other labels are unchanged."""
    match = _BIRDNET_LABEL.fullmatch(label)
    return match["common"] or match["repeated"] if match else label


def convert_logit(logit: float) -> float:
    """The probability for these log odds."""
    return (1 + math.tanh(logit / 2)) / 2


def apply_scores(rows: Sequence[Row], columns: Columns) -> None:
    """Marks the rows of a model's table as predicted, and completes `score` and `label_score`.

    A row with a label and an empty score was added by a person. A stated status is kept.
    """
    header, index = columns.header, columns.index
    has_only_score = "label_score" not in index
    is_logit = has_only_score and "logit" in normalise_name(header[index["score"]])
    is_probability = has_only_score and all(0 <= (row.entry.score or 0) <= 1 for row in rows)
    has_predictions = "prediction" in index
    is_manual = "label" in index and is_manual_label(header[index["label"]])
    for row in rows:
        entry = row.entry
        if entry.score is None:
            entry.score = entry.label_score
        elif is_logit:
            entry.score = entry.label_score = convert_logit(entry.score)
        elif is_probability:
            entry.label_score = entry.score
        if has_predictions:
            continue
        if not entry.label or is_manual:
            entry.label_score = None
        is_manual_row = entry.label and (is_manual or not any(map(row.cells.get, SCORE_ROLES)))
        if not (is_manual_row or row.cells.get("status")):
            entry.status = "predicted"


def apply_predictions(rows: Sequence[Row], columns: Columns, contents: ParsedTable) -> list[Row]:
    """Return a row for each label. A person's label takes precedence over the prediction."""
    no_call, no_label = columns.get_words("no_call"), columns.get_words("no_label")
    has_lists = any(dialect.has_label_lists for dialect in columns.dialects)
    has_pairs = any(dialect.has_name_pairs for dialect in columns.dialects)
    if _has_synonym_column(rows, columns):
        _remove_synonyms(rows, columns)

    @cache
    def parse_predictions(*cells: str | None) -> list[str]:
        predictions = [cell for cell in cells if cell and cell != R_MISSING]
        return list(map(extract_common_name, predictions)) if has_pairs else predictions

    @cache
    def parse_manual_labels(cell: str | None) -> list[str]:
        if not cell or cell == R_MISSING:
            return []
        return list(filter(None, _LABEL_SEPARATOR.split(cell))) if has_lists else [cell]

    labelled_rows = []
    for row in rows:
        predictions = parse_predictions(*map(row.cells.get, _PREDICTION_ROLES))
        for entry in _label_entries(row.entry, predictions, parse_manual_labels(row.entry.label)):
            if (word := normalise_name(entry.label or "")) in no_call:
                contents.skipped[f"row of {entry.label!r}"] += 1
                continue
            if word in no_label:
                entry.label = entry.label_score = None
            labelled_rows.append(replace(row, entry=entry) if entry is not row.entry else row)
    return _remove_duplicates(labelled_rows) if has_lists else labelled_rows


def _has_synonym_column(rows: Sequence[Row], columns: Columns) -> bool:
    """Whether the label column is the model's synonym for each prediction, such as a code."""
    if "label" not in columns.index:
        return False
    name = columns.header[columns.index["label"]]
    pairs = {(row.cells["prediction"], row.cells["label"]) for row in rows}
    if is_manual_label(name) or not all(
        prediction and label not in ("", prediction) for prediction, label in pairs
    ):
        return False
    if normalise_name(name).startswith(("label", "annotation")):
        # People type into columns of these names, so the evidence must be stronger.
        return all(extract_common_name(label) == prediction for prediction, label in pairs)
    return len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})


def _remove_synonyms(rows: Sequence[Row], columns: Columns) -> None:
    """Move the synonyms to `extra`, or the predictions if the user chose the synonyms as labels."""
    extra_role = "prediction" if columns.is_label_mapped else "label"
    prediction_role = "label" if columns.is_label_mapped else "prediction"
    for row in rows:
        row.entry.extra[columns.header[columns.index[extra_role]]] = row.cells[extra_role]
        row.cells["prediction"], row.entry.label = row.cells[prediction_role], None


def _label_entries(
    entry: ParsedRow, predictions: list[str], manual_labels: list[str]
) -> Iterator[ParsedRow]:
    labels = manual_labels or predictions or [""]
    for label in labels:
        labelled = replace(entry, extra=entry.extra.copy()) if len(labels) > 1 else entry
        labelled.label = label or None
        if not manual_labels:
            labelled.status = "predicted" if entry.status == "marked" else entry.status
        elif label in predictions:
            labelled.status = "confirmed"
        else:
            # Only the first label records the wrong prediction, and only if no label equals it.
            is_correction = label == labels[0] and predictions and predictions[0] not in labels
            labelled.mark_relabelled(predictions[0] if is_correction else None)
        yield labelled


def _remove_duplicates(rows: Sequence[Row]) -> list[Row]:
    """Where a recording has a row for each species, a person may list them all in each row."""
    keys = [(x.file, x.onset, x.offset, x.channel, x.label) for x in (row.entry for row in rows)]
    manual_indices: dict[object, int] = {}
    for i, row in enumerate(rows):
        if row.entry.status != "predicted":
            manual_indices.setdefault(keys[i], i)
    return [row for i, row in enumerate(rows) if manual_indices.get(keys[i], i) == i]
