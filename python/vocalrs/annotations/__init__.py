"""Reading and writing tables of calls, in our format and other tools', and directories of them."""

from .call_columns import CallColumns
from .loading import (
    LoadOptions,
    find_tables,
    load_calls,
    read_call_columns,
    read_calls_and_tables,
    require_recordings,
)
from .saving import CallsOutput, check_output, format_calls_csv, save_calls, save_predictions
from .tables import is_table

__all__ = [
    "CallColumns",
    "CallsOutput",
    "LoadOptions",
    "check_output",
    "find_tables",
    "format_calls_csv",
    "is_table",
    "load_calls",
    "read_call_columns",
    "read_calls_and_tables",
    "require_recordings",
    "save_calls",
    "save_predictions",
]  # fmt: skip
