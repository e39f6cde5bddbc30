"""The deployments table that an error asks the user to write."""

from collections.abc import Mapping

from ..._base.paths import format_relative_path
from ..._base.spreadsheet import format_csv_line

_MAX_ROW_COUNT = 40


def format_deployments_template(sites_by_path: Mapping[str, str], **other_columns: str) -> str:
    """The end of an error message, with paths relative to the working directory."""
    rows = [
        (format_relative_path(path, "."), site, *other_columns.values())
        for path, site in list(sites_by_path.items())[:_MAX_ROW_COUNT]
    ]
    lines = "".join(map(format_csv_line, [("path", "site", *other_columns), *rows]))
    return (
        " Save a table like this as deployments.csv in the working directory, correct it, and pass"
        f" it as deployments (--deployments deployments.csv):\n\n{lines}"
    )
