"""Which column of a table has which role, from the names, the cells and the user's mapping."""

import re
import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from .._base.options.configs import SourceConfig
from .._base.spreadsheet import PROVENANCE_COLUMNS
from ..audio import AUDIO_SUFFIXES
from ..calls import STATUSES
from ..errors import TableError
from .dialects import DIALECTS, UNITS, Dialect
from .header_names import (
    INFERRED_RANK,
    PARTIAL_RANK,
    RESERVED_EXTRAS,
    SCORE_ROLES,
    ColumnRole,
    find_label_tier,
    get_last_word,
    is_manual_label,
    is_standard_label_name,
    normalise_name,
    parse_name,
)
from .numerals import parse_score
from .provenance import is_provenance_record

__all__ = ["CellGetter", "Columns", "format_mapping_help", "is_header", "normalise_name"]

_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d{8}[T_ ]\d|\d\d?[- ]\w{3,9}[- ]\d\d"
)
# A column with one of these names that contains words is treated as an extra column.
_NUMERIC_ROLES = (*SCORE_ROLES, "peak_hz", "channel")
_TIME_ROLES = ("onset", "offset")
_BAND_ROLES = ("low_hz", "high_hz")
_TIME = re.compile(r"(?:time|timestamp|t|position|pos)(s|sec|secs|seconds|ms)?")
_SAMPLE_UNITS = ("sample", "samples", "frame", "frames")
# Scores that are all integers up to this are a person's ratings.
_MAX_RATING = 10
# Upper frequency limits that are all below this, with no unit, could be in Hz or in kHz.
_MAX_AMBIGUOUS_FREQUENCY = 250
# A column with only these cells is a presence indicator, not a column of labels.
_PRESENCE_VALUES = {"0", "1", "0.0", "1.0", "true", "false", "yes", "no", "pos", "neg", "unk"}
_CANONICAL_NAMES = {normalise_name(name): name for name in (*RESERVED_EXTRAS, *PROVENANCE_COLUMNS)}

# Returns the distinct non-empty cells of the column at an index.
CellGetter = Callable[[int], Sequence[str]]


def is_header(cells: Sequence[str], mapped_names: Collection[str] = ()) -> bool:
    """Whether the row names two roles, one of them a start or a file; or all `mapped_names`."""
    if mapped_names and {*map(normalise_name, mapped_names)} <= {*map(normalise_name, cells)}:
        return True
    roles = {meaning.role for meaning in map(parse_name, cells) if meaning}
    has_label = any(find_label_tier(cell) is not None for cell in cells)
    return len(roles) + has_label >= 2 and bool(roles & {"onset", "file_offset", "file"})


def get_mapped_names(config: SourceConfig) -> list[str]:
    """The column names in the option `columns`."""
    mapping = config.columns or {}
    return [name for key, name in mapping.items() if name and not _parse_constant(key, name)]


def format_mapping_help(header: Sequence[str], **example: str) -> str:
    """The end of an error message: the table's columns, and `example` as a flag and a keyword."""
    flags = " ".join(f"--columns {shlex.quote(f'{key}={name}')}" for key, name in example.items())
    return (
        f"The columns are {_format_names(header)}. Rename them, or map them with {flags}"
        f" (in Python, columns={example}). The roles include file, onset, offset, duration, label,"
        " score, low_hz and high_hz"
    )


@dataclass
class Columns:
    """The roles of a table's columns.

    Attributes:
        is_native: vocalrs wrote the table, so only the standard names have roles.
        index: The column of each role.
        factor: What converts a role's numbers to seconds, Hz or probabilities.
        extra: The index of each column that has no role, by name.
        absent_roles: The roles that the user mapped to no column.
        duration_s: The duration that the user stated for every row.
        is_scored: The table is another program's, and has a model's scores.
        is_label_mapped: The user chose the column of labels.
    """

    header: Sequence[str]
    get_cells: CellGetter
    dialects: list[Dialect]
    is_native: bool
    index: dict[str, int] = field(default_factory=dict)
    factor: dict[str, float] = field(default_factory=dict)
    extra: dict[str, int] = field(default_factory=dict)
    absent_roles: set[str] = field(default_factory=set)
    duration_s: float | None = None
    is_scored: bool = False
    is_label_mapped: bool = False

    @classmethod
    def from_header(
        cls,
        header: Sequence[str],
        get_cells: CellGetter,
        is_tab_separated: bool,
        config: SourceConfig,
    ) -> Columns:
        names = [normalise_name(name) for name in header]
        # A table with tabs and Raven's times is Raven's, even with its first column cut off.
        present = {*names, *["selection"] * is_tab_separated}
        dialects = [dialect for dialect in DIALECTS.values() if dialect.matches(present)]
        columns = cls(header, get_cells, dialects, _is_native(header, present))
        for dialect in dialects:
            for role, choices in dialect.columns.items():
                if indices := [names.index(name) for name in choices.split() if name in names]:
                    columns.index[role] = indices[0]
        columns._apply_mapping(config)
        columns._find_roles()
        if columns._is_unassigned("label"):
            columns._find_label()
        columns._find_detection_score()
        columns._find_scores()
        columns._collect_extras()
        return columns

    def get_words(self, attribute: str) -> list[str]:
        """The words of one attribute of `Dialect`, from all the table's dialects."""
        return [word for dialect in self.dialects for word in getattr(dialect, attribute).split()]

    def parse_numbers(self, column: int) -> list[float]:
        """The column's distinct numbers, for judging what it holds. Other cells are left out."""
        numbers = []
        for cell in self.get_cells(column):
            try:
                numbers.append(parse_score(cell.replace(",", "."), "."))
            except ValueError:
                continue
        return [value for value in numbers if value is not None]

    def _is_unassigned(self, role: str) -> bool:
        return role not in self.index and role not in self.absent_roles

    @cached_property
    def _meanings(self) -> dict[int, ColumnRole | None]:
        """For each column that may have a role."""
        roleless_names = self.get_words("roleless")
        return {
            i: parse_name(name)
            for i, name in enumerate(self.header)
            if normalise_name(name) not in roleless_names and not is_provenance_record(name)
        }

    def _list_free_columns(self) -> list[int]:
        used = {*self.index.values()}
        return [i for i in self._meanings if i not in used]

    def _assign(self, role: str, column: int, unit: str = "") -> None:
        self.index[role], self.factor[role] = column, UNITS.get(role, {}).get(unit, 1)

    def _apply_mapping(self, config: SourceConfig) -> None:
        """The options `label_column`, `group_column` and `columns` override the dialects."""
        for role, name in (("label", config.label_column), ("group", config.group_column)):
            if name:
                self.index[role] = _find_column(self.header, name, f"{role}_column")
        for key, name in (config.columns or {}).items():
            role, _, unit = parse_name(key) or ColumnRole(key, 0, "")
            if role == "score" and "label_score" not in (config.columns or {}):
                self.index.pop("label_score", None)
                self.absent_roles.add("label_score")
            if not name:
                self.index.pop(role, None)
                self.absent_roles |= {role, *["offset", "duration"] * (role == "onset")}
            elif duration := _parse_constant(key, name):
                self.duration_s = duration * UNITS[role][unit]
            else:
                column = _find_column(self.header, name, f"columns[{key!r}]")
                last_word = get_last_word(self.header[column])
                if role in UNITS and last_word in _SAMPLE_UNITS:
                    raise TableError(f"column {name!r} is in {last_word}; convert it to seconds")
                # "min" is more often a minimum than minutes.
                is_unit = last_word in UNITS.get(role, ()) and last_word not in ("", "min")
                self._assign(role, column, last_word if is_unit else unit)
            if role == "duration" and name and "offset" not in (config.columns or {}):
                self.absent_roles.add("offset")
        self.is_label_mapped = "label" in self.index
        if self.is_label_mapped and self.index["label"] == self.index.get("prediction"):
            del self.index["label"]

    def _list_candidates(self, role: str) -> list[tuple[ColumnRole, int]]:
        """The free columns that are named for `role`, best first."""
        meanings = ((self._meanings[i], i) for i in self._list_free_columns())
        return sorted(
            (meaning, i)
            for meaning, i in meanings
            if meaning and meaning.role == role
            if meaning.rank < INFERRED_RANK or not self.is_native
        )

    def _choose_column(self, role: str) -> tuple[ColumnRole, int] | None:
        """The best column for `role`, if it has none. Raises `TableError` if several are equal."""
        named_columns = self._list_candidates(role) if self._is_unassigned(role) else []
        if not (
            candidates := [
                (meaning, i) for meaning, i in named_columns if self._has_valid_cells(meaning, i)
            ]
        ):
            return None
        best, column = candidates[0]
        if best.rank >= INFERRED_RANK:
            tied_columns = [i for meaning, i in candidates if meaning.rank == best.rank]
        elif role in _TIME_ROLES and self.header[column] != f"{role}_s":
            # Raven's name, which ranks first, is rivalled only by itself.
            tied_columns = [
                i for x, i in candidates if x.rank < (INFERRED_RANK if best.rank else 1)
            ]
        else:
            tied_columns = []
        if len(tied_columns) > 1 and role != "file":
            names = [self.header[i] for i in tied_columns]
            key = "score" if role in SCORE_ROLES else "label" if role == "prediction" else role
            raise TableError(
                f"{_format_names(names)} could each be the {key}."
                f" {format_mapping_help(self.header, **{key: names[0]})}"
            )
        return best, column

    def _has_valid_cells(self, meaning: ColumnRole, column: int) -> bool:
        """Whether the column's cells fit the role that its name states."""
        role, is_inferred = meaning.role, meaning.rank >= INFERRED_RANK
        if role == "status":
            words = {cell.casefold() for cell in self.get_cells(column)}
            return words <= {*STATUSES} or bool(words & {"marked", "predicted"})
        if role in _TIME_ROLES:
            return self.is_native or not any(map(_DATE.match, self.get_cells(column)[:1]))
        if not is_inferred:
            first_cells = self.get_cells(column)[:1] if role in _NUMERIC_ROLES else []
            return not any(cell.isalpha() and cell != "NA" for cell in first_cells)
        if role in SCORE_ROLES:
            numbers = self.parse_numbers(column)
            is_partial = meaning.rank >= PARTIAL_RANK and "logit" not in normalise_name(
                self.header[column]
            )
            return _are_scores(numbers) and (not is_partial or _are_probabilities(numbers))
        if role == "prediction":
            return self._has_label_cells(column)
        return role == "file" or bool(self.parse_numbers(column))

    def _has_label_cells(self, column: int) -> bool:
        cells = self.get_cells(column)
        if cells and all(cell.lower() in _PRESENCE_VALUES for cell in cells):
            return False
        return all(value.is_integer() for value in self.parse_numbers(column))

    def _find_roles(self) -> None:
        roles = ("onset", "offset", "file_offset", "group", "status", "label_check", "channel")
        for role in (*roles, "peak_hz", "time_expansion", "label_column"):
            if choice := self._choose_column(role):
                self._assign(role, choice[1], choice[0].unit)
        if "offset" in self.index:
            self.index.pop("duration", None)
        elif self.duration_s is None and (choice := self._choose_column("duration")):
            self._assign("duration", choice[1], choice[0].unit)
        self._find_file()
        self._find_band()
        if "duration" in self.index or self.duration_s:
            self._find_time_beside_duration()
        elif "onset" in self.index and "offset" not in self.index:
            # A start and an end as dates give the duration.
            starts, ends = (self._list_candidates(role) for role in _TIME_ROLES)
            if starts and ends and _DATE.match("".join(self.get_cells(starts[0][1])[:1])):
                self.index |= {"clock_onset": starts[0][1], "clock_offset": ends[0][1]}

    def _find_time_beside_duration(self) -> None:
        """Alone, a time could be a call's start, its middle or the hour of the day."""
        for i in self._list_free_columns():
            match = (
                _TIME.fullmatch(normalise_name(self.header[i]))
                if self._is_unassigned("onset")
                else None
            )
            if match and ":" not in "".join(self.get_cells(i)):
                self._assign("onset", i, match[1] or "")

    def _find_file(self) -> None:
        """By a standard name, or else by its cells' suffixes, or else by an inferred name."""
        choice = self._choose_column("file")
        if self._is_unassigned("file") and not (choice and choice[0].rank < INFERRED_RANK):
            for i in self._list_free_columns():
                first_cell = "".join(self.get_cells(i)[:1]).lower()
                if first_cell.endswith(tuple(AUDIO_SUFFIXES)) and not is_standard_label_name(
                    self.header[i]
                ):
                    self.index["file"] = i
                    return
        if choice:
            self.index["file"] = choice[1]

    def _find_band(self) -> None:
        choices = {role: choice for role in _BAND_ROLES if (choice := self._choose_column(role))}
        for role, (meaning, column) in choices.items():
            if meaning.rank >= INFERRED_RANK:
                # Alone, "Max Freq" is often the frequency of the maximum power.
                if not {*_BAND_ROLES} <= {*choices, *self.index}:
                    continue
                if role == "high_hz" and not meaning.unit:
                    self._check_frequency_unit(column, choices.get("low_hz"))
            self._assign(role, column, meaning.unit)

    def _check_frequency_unit(self, column: int, low_choice: tuple[ColumnRole, int] | None) -> None:
        if max(self.parse_numbers(column)) < _MAX_AMBIGUOUS_FREQUENCY:
            example = {"low_khz": self.header[low_choice[1]]} if low_choice else {}
            raise TableError(
                f"column {self.header[column]!r} states no unit, and could be in Hz or in kHz."
                f" {format_mapping_help(self.header, **example, high_khz=self.header[column])}"
            )

    def _find_label(self) -> None:
        if "label_column" in self.index and (stated := self.get_cells(self.index["label_column"])):
            self.index["label"] = _find_column(self.header, stated[0], "the label column")
            return
        if choice := self._choose_column("prediction"):
            self.index["prediction"] = choice[1]
        tiers: dict[int, list[int]] = {}
        for i in self._list_free_columns():
            tier = find_label_tier(self.header[i], not self.is_native)
            if tier is not None and self._is_label_candidate(i):
                tiers.setdefault(tier, []).append(i)
        for tier, indices in sorted(tiers.items()):
            filled = [i for i in indices if self.get_cells(i)]
            if len(filled) > 1 and not is_standard_label_name(self.header[filled[0]]):
                # Of a class's number and its name, the name is the label.
                filled = [i for i in filled if not self.parse_numbers(i)] or filled
            if len(filled) > 1:
                raise TableError(
                    f"{_format_names([self.header[i] for i in filled])} could each be the label;"
                    " pick one with label_column (--label-column)"
                )
            if filled or tier == 0:
                self.index["label"] = (filled or indices)[0]
                return
        if tiers:
            self.index["label"] = tiers[min(tiers)][0]

    def _is_label_candidate(self, column: int) -> bool:
        name = self.header[column]
        if is_standard_label_name(name) or is_manual_label(name):
            return True
        # Beside a model's label, only a standard or a manual name is a person's label.
        return "prediction" not in self.index and self._has_label_cells(column)

    def _find_scores(self) -> None:
        has_label = bool(self.index.keys() & {"label", "prediction"})
        for role in SCORE_ROLES:
            # A name with unknown words counts only if no other column is a score. In a table
            # that may have a column for each class, it is a class.
            is_partial = all(x.rank >= PARTIAL_RANK for x, _ in self._list_candidates(role))
            has_classes = not has_label and self.get_words("class_markers")
            if is_partial and (has_classes or self.index.keys() & {*SCORE_ROLES}):
                continue
            if choice := self._choose_column(role):
                self.index[role] = choice[1]
        if self.is_native:
            return
        for role in SCORE_ROLES:
            if role in self.index:
                self._scale_score(role)

    def _find_detection_score(self) -> None:
        """Only in our own tables. In another program's, a column of this name is the `score`."""
        for i in self._list_free_columns() if self.is_native else ():
            if normalise_name(self.header[i]) == "detectionscore":
                numbers = self.parse_numbers(i)
                if _are_probabilities(numbers) and (numbers or not self.get_cells(i)):
                    self.index.setdefault("detection_score", i)

    def _scale_score(self, role: str) -> None:
        """Finds whether the scores are a model's, and whether they are percentages."""
        column = self.index[role]
        name, numbers = self.header[column], self.parse_numbers(column)
        self.is_scored |= _are_scores(numbers)
        if not numbers or column == self.index.get("decision") or _are_probabilities(numbers):
            return
        is_probability = role == "label_score" or column == self.index.get("label_score")
        is_stated = "%" in name or get_last_word(name) in ("percent", "pct")
        is_in_range = min(numbers) >= 0 and max(numbers) <= 100
        if is_in_range and (is_stated or (is_probability and max(numbers) > _MAX_RATING)):
            self.factor[role] = 0.01
        elif role == "label_score" and normalise_name(name) != "labelscore":
            # The values are not probabilities, so they can only be a `score`.
            self.index.setdefault("score", self.index.pop(role))

    def _collect_extras(self) -> None:
        used, dropped = {*self.index.values()}, self.get_words("dropped")
        has_passes = "passlabel" in map(normalise_name, self.header)
        for i, name in enumerate(self.header):
            if (
                name
                and i not in used
                and normalise_name(name) not in dropped
                and not is_provenance_record(name)
            ):
                is_canonical = (
                    self.is_native or has_passes or normalise_name(name).startswith("firstlabel")
                )
                key = _CANONICAL_NAMES.get(normalise_name(name), name) if is_canonical else name
                self.extra[f"{key} ({i + 1})" if key in self.extra else key] = i


def _is_native(header: Sequence[str], names: set[str]) -> bool:
    return (
        any(map(is_provenance_record, header))
        or "labelcheck" in names
        or {*PROVENANCE_COLUMNS} <= names
        or ({"onsets", "status"} <= names and bool(names & {"score", "labelscore"}))
    )


def _are_scores(numbers: Sequence[float]) -> bool:
    return not all(value.is_integer() and 0 <= value <= _MAX_RATING for value in numbers)


def _are_probabilities(numbers: Sequence[float]) -> bool:
    return all(0 <= value <= 1 for value in numbers)


def _parse_constant(key: str, name: str) -> float | None:
    """The number that a mapping gives as the duration of every row, in place of a column name."""
    is_constant = key.startswith("duration") and re.fullmatch(r"\d*\.?\d+", name)
    return float(name) if is_constant else None


def _format_names(names: Sequence[str]) -> str:
    return ", ".join(repr(name) for name in names if name)


def _find_column(header: Sequence[str], name: str, option: str) -> int:
    if name in header:
        return header.index(name)
    matches = [i for i, other in enumerate(header) if normalise_name(other) == normalise_name(name)]
    if len(matches) != 1:
        raise TableError(f"{option} is {name!r}, but the columns are {_format_names(header)}")
    return matches[0]
