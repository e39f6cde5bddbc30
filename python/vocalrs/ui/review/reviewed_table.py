"""The file NAME.reviewed.csv, which a person or another review may also have written."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from ..._base import units
from ..._base.files import describe_os_error
from ..._base.options.configs import SourceConfig
from ...annotations import read_calls_and_tables
from ...annotations.merging import get_table_stem
from ...annotations.saving import save_correction
from ...calls import Call
from ...errors import FileError, TableError, warn
from ..viewer.table import CallTable


class ReviewedTable:
    """The reviewed table of one table or directory.

    Attributes:
        tokens: Identify the content of the tables that it corrects.
        is_current: Whether the file, when last read, had been written for that content.
    """

    def __init__(self, table: CallTable) -> None:
        self._table = table
        self.stem = "calls" if table.path.is_dir() else get_table_stem(table.path)
        self.path = table.root_directory.resolve_path(
            table.get_output_path(f"{self.stem}.reviewed.csv")
        )
        self.tokens, self.is_current = table.get_superseded_tokens(self.path), False
        self._last_stat: tuple[int, int] | None = None

    def has_changed(self) -> bool:
        """Whether the file has changed since this object last read or wrote it."""
        return _get_stat(self.path) != self._last_stat

    def read(self) -> list[Call]:
        calls, stat = None, _get_stat(self.path)
        if self.path.is_file():
            options = {
                name: self._table.load_options.get(name) for name in ("audio", "time_expansion")
            }
            options["within"] = self._table.root_directory.root
            try:
                calls, (table,) = read_calls_and_tables(
                    self.path, SourceConfig.from_options(options)
                )
            except TableError as error:
                raise TableError(f"{error}\nCorrect {self.path.name}, or move it away") from error
            self.is_current = bool(self.tokens) and self.tokens <= table.contents.corrected_tokens
        self._last_stat = stat
        return calls or []

    def write(self, calls: Sequence[Call]) -> None:
        save_correction(calls, self.path, self.tokens)
        self._last_stat = _get_stat(self.path)

    def move_to_backup(self, decision_count: int) -> None:
        """For a file with `decision_count` decisions that the next `write` would leave out."""
        paths = (self.path.with_name(f"{self.path.name}.{number}.bak") for number in count(1))
        try:
            backup = self.path.rename(next(path for path in paths if not os.path.lexists(path)))
        except OSError as error:
            raise FileError(f"cannot write {self.path}: {describe_os_error(error)}") from error
        warn(
            f"{self.path.name} had {units.format_count(decision_count, 'decision')} about calls"
            " that are"
            f" not in {self._table.path.name}, so it was renamed to {backup.name}"
        )


def _get_stat(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_size, status.st_mtime_ns
    return None
