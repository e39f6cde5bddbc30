"""Tables that 0.1.0 wrote. They have no status, and their times count a recording's gaps."""

import re
from collections.abc import Sequence

from .columns import Columns
from .parsed_table import ParsedTable

_CSV_COLUMNS = ("file", "onset_s", "offset_s", "label")
_RAVEN_COLUMNS = ("Begin File", "Begin Path", "File Offset (s)", "Annotation")
# No editor writes nine decimals, or names a TextGrid's first tier "calls" in the short format.
_HEADERLESS_SIGNATURE = re.compile(
    r'\A\d+\.\d{9}\t\d+\.\d{9}\t|\A[^=]*=[^=]*=[^=]*?\n"IntervalTier"\n"calls"\n'
)
# The 0.1.0 viewer named a correction NAME.edited[-N], where NAME is "calls" for a directory.
CORRECTION_NAME = re.compile(r"(.*)\.edited(?:-(\d+))?\.")
DIRECTORY_CORRECTION_STEM = "calls"


def matches_text(text: str) -> bool:
    """Whether 0.1.0 wrote this Audacity or TextGrid file, if it has no record."""
    return bool(_HEADERLESS_SIGNATURE.match(text[:500]))


def matches_columns(columns: Columns, is_raven: bool) -> bool:
    """Whether 0.1.0 could have written a table with these columns, if it has no record."""
    header, index = columns.header, columns.index
    has_names = (
        (tuple(header[7:11]) == _RAVEN_COLUMNS) if is_raven else (tuple(header[:4]) == _CSV_COLUMNS)
    )
    score_name = header[index["score"]].lower() if "score" in index else None
    has_other_scores = (columns.is_scored and score_name != "score") or "prediction" in index
    return has_names and "status" not in index and not has_other_scores


def migrate_table(header: Sequence[str], contents: ParsedTable) -> None:
    """Infer each entry's status and label score, which 0.1.0 did not store."""
    contents.skips_gaps, is_batch = False, contents.is_result
    for entry in contents.entries:
        if entry.score is None:
            # The viewer dropped the score of a label that a person changed.
            entry.label_score, is_predicted = None, is_batch and entry.label is None
        elif 0 <= entry.score <= 1:
            entry.label_score, is_predicted = entry.score, True
        else:
            # A detector's score is in dB. Its label is a model's only if there is a label score.
            is_predicted = entry.peak_hz is not None and (
                not entry.label or bool(entry.label_score)
            )
        entry.status = "predicted" if is_predicted else "marked"
        # Only `detect` has a score, and it never copied a person's label.
        contents.is_result &= is_predicted or "score" not in header
