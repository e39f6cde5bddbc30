"""Splitting delimited text into rows of cells."""

import csv
import re
from collections.abc import Iterator

from .._base.spreadsheet import unescape_formula
from ..errors import TableError

# The header is searched for in this many rows, since a title or comments may precede it.
HEADER_SEARCH_ROWS = 50
_LINE = re.compile(r"(?!\Z)([^\r\n]*)(?:\r\n?|\n|\Z)")
_QUOTED = re.compile(r'"(?:[^"]|"")*"')

Rows = Iterator[tuple[int, list[str]]]


def split_rows(text: str, delimiter: str) -> Rows:
    """The line number and stripped cells of each row that is not blank."""
    lines = (line[1] + "\n" for line in _LINE.finditer(text))
    if delimiter == "\t":
        # Raven does not quote cells, so an unmatched quotation mark must not span rows.
        for line, row in enumerate(lines, 1):
            cells = [cell.strip() for cell in row.split("\t")]
            if any(cells):
                yield (
                    line,
                    [c[1:-1].replace('""', '"') if _QUOTED.fullmatch(c) else c for c in cells],
                )
        return
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            if any(stripped := [unescape_formula(cell.strip()) for cell in cells]):
                yield start, stripped
            start = reader.line_num + 1
    except csv.Error as error:
        raise TableError(
            f"row {start}: a quotation mark is unmatched or never closed ({error})"
        ) from error


def format_tab_cell(value: object) -> str:
    """Format a cell of a tab-separated file so that `split_rows` reads it back unchanged."""
    cell = "" if value is None else str(value)
    if re.search(r"[\t\r\n]", cell):
        raise TableError(f"this format cannot hold the tab or line break in {cell!r}; save as CSV")
    return '"' + cell.replace('"', '""') + '"' if cell.startswith('"') else cell
