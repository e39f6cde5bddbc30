"""Labels that were changed after vocalrs wrote the table. docs/inputs.md states the rule.

A row's `label_check` holds a checksum of the label that was written. A changed label is either a
person's decision about that call, or a new name for the model's label, which decides nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from .._base.label_checksums import compute_label_checksums, normalise_text
from .header_names import FIRST_LABEL, FIRST_LABEL_SCORE, PASS_LABEL
from .parsed_table import ParsedTable
from .raven import Row

# The extra columns that hold labels, and so follow a label that is renamed.
LABEL_EXTRAS = (PASS_LABEL, FIRST_LABEL)
# These name no class, so a label that replaces one is a person's.
_PLACEHOLDERS = ("", "unknown", "noise")
# A label is renamed if more than this fraction of its rows share one new name.
_RENAME_FRACTION = 0.9
_REVIEWED_RENAME_FRACTION = 0.5
_DECISIONS = ("confirmed", "rejected")


def apply_label_edits(
    rows: Sequence[Row], contents: ParsedTable, row_counts: Mapping[str, int] | None
) -> None:
    """Updates the entries whose label differs from their `label_check`.

    `row_counts` gives, by `ParsedRow.location`, how many table rows each of `rows` represents.
    """
    edited_rows = defaultdict(list)
    for row in rows:
        entry, check = row.entry, row.cells["label_check"].lower()
        if check[1:] not in compute_label_checksums(entry.label):
            edited_rows[check[1:]].append(row)
        elif check[0] != entry.status[0]:
            contents.is_result = False
    if not edited_rows:
        return
    contents.is_result = False
    labels = {row.entry.label for row in rows} - {None}
    first_labels = {x: label for label in labels for x in compute_label_checksums(label)}
    vanished_rows = {x: group for x, group in edited_rows.items() if x not in first_labels}
    contents.has_replaced_label = bool(vanished_rows)
    contents.renames = _find_renames(vanished_rows, rows, row_counts or {})
    for checksum, group in edited_rows.items():
        new_name = contents.renames.get(checksum)
        for entry in (row.entry for row in group):
            if entry.label and normalise_text(entry.label) != new_name:
                status = entry.status
                entry.mark_relabelled(new_name or first_labels.get(checksum))
                entry.status = "rejected" if status == "rejected" else "marked"
    contents.notes += [
        f"a model's label was renamed to {name!r}, so its calls keep their status and score; to"
        " accept those that are predicted, set their status to confirmed"
        for name in dict.fromkeys(contents.renames.values())
    ]


def normalise_label(label: str, renames: Mapping[str, str]) -> str:
    """As `normalise_text`, or its new name if `renames` has one for its checksum."""
    checksums = compute_label_checksums(label) if renames else ()
    return next((renames[x] for x in checksums if x in renames), normalise_text(label))


def update_label_extras(contents: ParsedTable, extra_names: Collection[str]) -> None:
    """Normalises the extra columns that hold labels, and gives all entries the same columns."""
    for name in filter(extra_names.__contains__, LABEL_EXTRAS):
        for entry in contents.entries:
            entry.extra[name] = normalise_label(entry.extra[name], contents.renames)
    if any(FIRST_LABEL_SCORE in entry.extra for entry in contents.entries):
        for entry in contents.entries:
            entry.extra.setdefault(FIRST_LABEL, "")
            entry.extra.setdefault(FIRST_LABEL_SCORE, "")


def _find_renames(
    vanished_rows: Mapping[str, list[Row]], rows: Sequence[Row], row_counts: Mapping[str, int]
) -> dict[str, str]:
    """The new name for each checksum in `vanished_rows`, whose label no row has any more."""
    placeholders = {x for label in _PLACEHOLDERS for x in compute_label_checksums(label)}
    written_checksums = {row.cells["label_check"][1:].lower() for row in rows}
    renames, single_renames, has_repeats = dict[str, str](), dict[str, str](), False
    for checksum, group in vanished_rows.items():
        # Raven may list a selection once for each view.
        predictions = {
            row.cells.get("selection") or row.entry.location: row
            for row in group
            if row.entry.label_score is not None
        }.values()
        if not checksum or checksum in placeholders or not predictions:
            continue
        counts = Counter[str]()
        for row in predictions:
            counts[normalise_text(row.entry.label or "")] += row_counts.get(row.entry.location, 1)
        name, count = counts.most_common(1)[0]
        is_reviewed = any(row.entry.status in _DECISIONS for row in predictions)
        fraction = _REVIEWED_RENAME_FRACTION if is_reviewed else _RENAME_FRACTION
        # A change to another of the table's labels is a correction, unless the calls had been
        # confirmed under their first label.
        is_correction = written_checksums & {*compute_label_checksums(name)} and not any(
            row.cells["label_check"].lower().startswith("c") for row in predictions
        )
        if name and count > fraction * counts.total() and not is_correction:
            passes = {(row.entry.file, row.entry.extra.get("pass")) for row in predictions}
            is_one_pass = len(passes) == 1 and all(number for _, number in passes)
            (single_renames if count == 1 or is_one_pass else renames)[checksum] = name
            has_repeats |= count > 1
    # A label with one call or one pass is renamed only if all the model's other labels are.
    scored_checksums = {
        row.cells["label_check"][1:].lower() for row in rows if row.entry.label_score is not None
    }
    is_translated = has_repeats and scored_checksums - placeholders <= {*renames, *single_renames}
    return renames | single_renames if is_translated else renames
