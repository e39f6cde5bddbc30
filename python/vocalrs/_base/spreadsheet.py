"""CSV formatting that prevents a spreadsheet from evaluating text cells as formulas."""

import csv
import io
import re
from collections.abc import Iterable

# The last columns of every table that a batch writes.
PROVENANCE_COLUMNS = ("error", "version", "options")

_FORMULA = re.compile(r"'*[=+\-@\t\r].", re.DOTALL)
_NUMBER = re.compile(r"[+-][\d.,]+(e[+-]?\d+)?", re.IGNORECASE)


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to `text` if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and escape_formula(text[1:]) == text else text


def format_csv_line(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(
        [escape_formula(cell) if isinstance(cell, str) else cell for cell in cells]
    )
    return line.getvalue().removesuffix("\r\n") + "\n"
