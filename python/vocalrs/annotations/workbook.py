"""Spreadsheet workbooks. Each sheet is converted to CSV text, and parsed as a delimited table."""

import csv
import io
from datetime import timedelta
from pathlib import Path

from .._base.options.configs import SourceConfig
from ..errors import TableError, warn
from . import delimited
from .columns import get_mapped_names, is_header
from .parsed_table import NotATableError, ParsedTable
from .rows import HEADER_SEARCH_ROWS

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def _read_sheets(path: Path) -> dict[str, list[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {}
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                sheets[name] = [list(map(_format_cell, row)) for row in sheet.to_python(False)]
    except CalamineError as error:
        raise TableError(
            f"it is not a workbook that can be read ({error}); save it as CSV"
        ) from None
    return sheets


def _format_csv(rows: list[list[str]]) -> str:
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()


def read_sheets_as_csv(path: Path) -> list[str]:
    return list(map(_format_csv, _read_sheets(path).values()))


def read_workbook(path: Path, config: SourceConfig) -> ParsedTable:
    sheets = _read_sheets(path)
    sheet_list = ", ".join(map(repr, sheets))
    if (sheet_name := config.sheet) is None:
        mapped_names = get_mapped_names(config)
        tables = [
            name
            for name, rows in sheets.items()
            if any(is_header(row, mapped_names) for row in rows[:HEADER_SEARCH_ROWS])
        ]
        if not (sheet_name := next(iter(tables or sheets), None)):
            raise NotATableError("it has no sheet")
        if len(tables) > 1:
            warn(
                f"{path}: read the sheet {sheet_name!r} of {sheet_list}; sheet= (--sheet) picks"
                " another"
            )
    elif sheet_name not in sheets:
        raise TableError(f"sheet is {sheet_name!r}, but its sheets are {sheet_list}")
    return delimited.parse_delimited(_format_csv(sheets[sheet_name]), config)


def _format_cell(cell: object) -> str:
    value = cell.total_seconds() if isinstance(cell, timedelta) else cell
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
