"""Updating a table's other species columns, such as BirdNET's, when a label changes."""

from collections import defaultdict
from collections.abc import Sequence

from ...calls import Call

_NAME_COLUMNS = frozenset({
    "scientificname", "sciname", "latinname", "binomial", "commonname", "comname", "englishname",
    "vernacularname", "speciesname", "speciescode", "speciesid", "ebirdcode", "alphacode",
    "taxon", "taxonid",
})  # fmt: skip


class SpeciesColumns:
    """The extra columns that name the species of a row's label, and their value for each label.

    A column whose value several labels share describes something else: the labels may be the call
    types of one species. Such a column is left unchanged.
    """

    def __init__(self, calls: Sequence[Call]) -> None:
        self._values_by_column: dict[str, dict[str | None, str]] = {}
        # A row that a person relabelled in another program may still hold the old species.
        reliable_calls = [call for call in calls if call.status != "marked"] or calls
        for column in {column for call in calls for column in call.extra}:
            if "".join(filter(str.isalpha, column.casefold())) in _NAME_COLUMNS:
                labels_by_value = defaultdict(set)
                for call in reliable_calls:
                    if value := call.extra.get(column):
                        labels_by_value[value].add(call.label)
                if all(len(labels) == 1 for labels in labels_by_value.values()):
                    self._values_by_column[column] = {
                        labels.pop(): value for value, labels in labels_by_value.items()
                    }

    def get_extra(self, call: Call, label: str | None) -> dict[str, str]:
        """`call.extra` for a new `label`: with that label's names if known, or else with none."""
        return dict(call.extra) | {
            column: values.get(label, "")
            for column, values in self._values_by_column.items()
            if column in call.extra
        }
