"""Printing a batch's rows."""

import sys
from collections.abc import Iterable
from pathlib import Path

import click

from ..._base.spreadsheet import format_csv_line
from ..._base.units import format_count
from ...batch import Row, format_csv_row
from .output import print_json, print_message


def print_rows(rows: Iterable[Row], as_json: bool, output: Path | None) -> None:
    """Print JSON Lines if `as_json`, or CSV if there is no `output`.

    Exit with 1 if a row failed.
    """
    columns: list[str] = []
    failure_count, last_error = 0, None
    for row in rows:
        if row["error"]:
            failure_count += 1
            if row["error"] != last_error:
                print_message(f"Error: {row['error']}")
            last_error = row["error"]
        if as_json:
            print_json(row)
        elif not output:
            if not columns:
                # The fields after "options" appear only in JSON.
                columns = list(row)[: list(row).index("options") + 1]
                click.echo(format_csv_line(columns), nl=False)
            click.echo(format_csv_row(row, columns), nl=False)
    if output:
        print_message(f"Wrote {output}")
    if failure_count:
        print_message(f"{format_count(failure_count, 'input')} failed")
        sys.exit(1)
