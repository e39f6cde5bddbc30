"""The output of every table parser, before its rows are matched to recordings."""

from collections import Counter
from dataclasses import dataclass, field

from .._base.label_checksums import normalise_text
from ..calls import Status
from ..errors import TableError
from .header_names import FIRST_LABEL, FIRST_LABEL_SCORE


class NotATableError(TableError):
    """The file does not appear to be a table of calls."""


class DeploymentsTableError(NotATableError):
    """The file lists deployments, which users keep among their recordings."""


@dataclass(slots=True)
class ParsedRow:
    """One call with the table's own units. `location` names its row or interval in messages."""

    location: str
    onset: float | None
    offset: float | None
    label: str | None = None
    file: str | None = None
    group: str | None = None
    low_hz: float | None = None
    high_hz: float | None = None
    score: float | None = None
    label_score: float | None = None
    peak_hz: float | None = None
    status: Status = "marked"
    channel: int | None = None
    time_expansion: float | None = None
    detection_score: float | None = None
    extra: dict[str, str] = field(default_factory=dict)

    def mark_relabelled(self, first_label: str | None) -> None:
        """Mark the call as labelled by a person, and move the model's label and score to `extra`.

        If the model's `first_label` is unknown (`None`), its score is dropped.
        """
        if first_label and self.label_score is not None:
            first_label = normalise_text(first_label)
            self.extra |= {FIRST_LABEL: first_label, FIRST_LABEL_SCORE: str(self.label_score)}
        self.score = None if self.score == self.label_score else self.score
        self.status, self.label_score = "marked", None


@dataclass
class ParsedTable:
    """The rows of one table, and how to interpret them.

    Attributes:
        uses_file_time: Times and frequencies are those of the file, before any time expansion is
            undone.
        skips_gaps: Times omit the gaps of a triggered recording, as in an audio editor.
        is_padded: Calls may extend past the end of their recording, and are clipped.
        is_sequence: The table spans consecutive recordings, so a call may cross into the next.
        is_result: A batch wrote the table, and no label or status has been edited since.
        is_list: The table only lists recordings, with no times or labels.
        has_replaced_label: A label that vocalrs wrote was changed in every row that had it.
        corrected_tokens: Identifies the tables that this one replaces. See `compute_table_token`.
        failed_files: The recordings that a batch could not process.
        skipped: The count of rows that are not calls, by description.
        notes: Warnings about the table, which the caller emits once.
        renames: The new name of each renamed label, by the checksum of its original name.
    """

    uses_file_time: bool = False
    skips_gaps: bool = False
    is_padded: bool = False
    is_sequence: bool = False
    is_result: bool = False
    is_list: bool = False
    has_replaced_label: bool = False
    corrected_tokens: frozenset[str] = frozenset()
    entries: list[ParsedRow] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    failed_files: set[str] = field(default_factory=set)
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    renames: dict[str, str] = field(default_factory=dict)
