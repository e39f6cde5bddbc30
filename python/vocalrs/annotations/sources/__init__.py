"""Resolution of user inputs (paths, tables, directories and Calls) to recordings and calls."""

from .columnar import CountInputs, list_count_inputs, load_call_columns
from .examples import Examples, list_read_errors, load_spans
from .resolving import (
    Sources,
    check_outputs_are_not_inputs,
    find_sources,
    resolve_calls,
    resolve_recordings,
    resolve_sources,
)

__all__ = [
    "CountInputs",
    "Examples",
    "Sources",
    "check_outputs_are_not_inputs",
    "find_sources",
    "list_count_inputs",
    "list_read_errors",
    "load_call_columns",
    "load_spans",
    "resolve_calls",
    "resolve_recordings",
    "resolve_sources",
]  # fmt: skip
