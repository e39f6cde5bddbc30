"""Tables that do not hold calls, read as text cells from a delimited file or a workbook."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from .._base.files import describe_os_error
from ..errors import TableError
from . import workbook
from .delimited import filter_data_rows
from .rows import HEADER_SEARCH_ROWS, split_rows
from .tables import MAX_TABLE_BYTES, read_table_text

_DELIMITERS = ",;\t|"


class PlainTable(NamedTuple):
    """Each of `rows` is a line number and the cells, with at least one for each of `header`."""

    header: list[str]
    rows: list[tuple[int, list[str]]]
    delimiter: str


def check_table_size(path: Path) -> None:
    try:
        byte_count = path.stat().st_size
    except OSError as error:
        raise TableError(describe_os_error(error)) from error
    if byte_count > MAX_TABLE_BYTES:
        raise TableError(f"it is over the limit of {MAX_TABLE_BYTES:,} bytes; split it")


def read_plain_table(path: Path, is_header: Callable[[Sequence[str]], bool]) -> PlainTable | None:
    """The rows under the first one that `is_header`, or `None` if there is no such row."""
    check_table_size(path)
    is_workbook = path.suffix.lower() in workbook.SUFFIXES
    for text in workbook.read_sheets_as_csv(path) if is_workbook else [read_table_text(path)]:
        for delimiter in _DELIMITERS:
            rows, header = split_rows(text, delimiter), None
            with suppress(TableError):
                header = next(
                    (x for _, x in islice(rows, HEADER_SEARCH_ROWS) if is_header(x)), None
                )
            if header:
                return PlainTable(header, filter_data_rows(header, rows), delimiter)
    return None
