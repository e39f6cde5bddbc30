"""The batch runner, which applies a caller's task function to each item."""

from .job import Job, get_item_path, is_large_recording
from .progress import report_progress
from .runner import GroupedTask, map_parallel, run_batch
from .table import (
    Outcome,
    Row,
    Table,
    build_table_header,
    check_table_path,
    check_table_paths,
    format_csv_row,
    get_identity_cells,
    save_table,
    stream_rows,
)

__all__ = [
    "GroupedTask",
    "Job",
    "Outcome",
    "Row",
    "Table",
    "build_table_header",
    "check_table_path",
    "check_table_paths",
    "format_csv_row",
    "get_identity_cells",
    "get_item_path",
    "is_large_recording",
    "map_parallel",
    "report_progress",
    "run_batch",
    "save_table",
    "stream_rows",
]  # fmt: skip
