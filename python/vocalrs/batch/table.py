"""A batch's results as table rows, streamed to CSV or JSON Lines."""

import json
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, overload

from .._base.files import PathLike, check_output_is_not_input, replace_with_backup, write_text
from .._base.label_checksums import format_label_check
from .._base.paths import format_relative_path
from .._base.spreadsheet import PROVENANCE_COLUMNS, format_csv_line
from .._core import __version__
from ..calls import Call
from ..errors import FileError, OptionError, VocalrsError, warn
from .job import Job

Row = dict[str, Any]
# An item, with its rows or its error.
Outcome = tuple[Path | Call, Iterable[Row] | VocalrsError]

_IDENTITY_COLUMNS = ("file", "onset_s", "offset_s", "label", "group")


class Table(Sequence[Row]):
    """Rows as dictionaries. `table["peak_hz"]` is a column, and `pandas.DataFrame(table)` works."""

    def __init__(self, rows: Iterable[Row], columns: Sequence[str]) -> None:
        self._rows, self.columns = list(rows), tuple(columns)

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, key: int) -> Row: ...
    @overload
    def __getitem__(self, key: slice) -> Sequence[Row]: ...
    @overload
    def __getitem__(self, key: str) -> list[Any]: ...
    def __getitem__(self, key: int | slice | str) -> Any:
        return [row[key] for row in self._rows] if isinstance(key, str) else self._rows[key]

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows)

    def __repr__(self) -> str:
        return f"<Table of {len(self):,} rows: {', '.join(self.columns)}>"

    def save(self, path: PathLike, *, missing: str = "") -> None:
        """Write `.csv` or `.jsonl`. In a CSV file, `missing` stands for `None`.

        Each `file` is written relative to the table.
        """
        save_table(self, path, missing=missing)


def save_table(table: Table, path: PathLike, source_id: str = "", missing: str = "") -> None:
    """A table at `path` that was written with another `source_id` is kept as a backup."""
    check_output_is_not_input(path, set(table["file"]) if "file" in table.columns else ())
    header_line, encode = _build_encoder(Path(path), table.columns, missing)
    write_text(path, header_line + "".join(map(encode, table)), repr(table.columns) + source_id)


def check_table_path(path: PathLike) -> None:
    """Raise if `Table.save` would reject `path`. Called before the work starts."""
    _build_encoder(Path(path), ())
    if Path(path).is_dir():
        raise FileError(f"cannot write {path}: it is a directory")


def _build_encoder(
    path: Path, columns: Sequence[str], missing: str = ""
) -> tuple[str, Callable[[Row], str]]:
    """Return the header line for the format of `path`, and a function that encodes one row."""
    format_path = lru_cache(maxsize=1024)(lambda file: format_relative_path(file, path.parent))

    def make_relative(row: Row) -> Row:
        if not (file := row.get("file")) or not os.path.isabs(file):  # noqa: PTH117
            return row
        row = row | {"file": format_path(file)}
        if error := row.get("error"):
            row["error"] = error.replace(str(file), row["file"])
        return row

    if path.suffix.lower() in (".jsonl", ".json", ".ndjson"):
        return "", lambda row: json.dumps(make_relative(row)) + "\n"
    if path.suffix.lower() != ".csv":
        raise OptionError(f"cannot tell the format of {path}; end its name in .csv or .jsonl")
    return format_csv_line(columns), lambda row: format_csv_row(
        make_relative(row), columns, missing
    )


def format_csv_row(row: Row, columns: Sequence[str], missing: str = "") -> str:
    cells = map(row.get, columns)
    return (
        ",".join([repr(x) if type(x) is float else _format_cell(x) or missing for x in cells])
        + "\n"
    )


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, dict | list):
        return _quote_cell(json.dumps(value) if value else str(value))
    return _quote_cell(str(value))


@lru_cache(maxsize=1024)
def _quote_cell(text: str) -> str:
    """Quote a CSV cell. It is cached because rows repeat a few strings, and quoting is slow."""
    return text and format_csv_line([text]).removesuffix("\n")


def get_identity_cells(item: Path | Call) -> Row:
    """Return the cells that identify `item` in a row."""
    if not isinstance(item, Call):
        return dict.fromkeys(_IDENTITY_COLUMNS) | {"file": str(item), "status": "predicted"}
    values = (str(item.file), item.onset, item.offset, item.label, item.own_group)
    return dict(zip(_IDENTITY_COLUMNS, values, strict=True), status=item.status)


def build_table_header(columns: Sequence[str]) -> tuple[str, ...]:
    return (*_IDENTITY_COLUMNS, *columns, "status", "label_check", *PROVENANCE_COLUMNS)


def check_table_paths(output: PathLike | None, **paths: PathLike | None) -> None:
    """Raise if an option's output path is invalid, or equals another's. Called before the work."""
    option_by_path = {Path(output).resolve(): "calls"} if output else {}
    for name, path in paths.items():
        if not path:
            continue
        check_table_path(path)
        if (other := option_by_path.setdefault(Path(path).resolve(), name)) != name:
            raise OptionError(f"{path} cannot hold both the {other} and the {name}; name two files")


def stream_rows(
    job: Job,
    outcomes: Iterable[Outcome],
    columns: Sequence[str],
    recorded_options: Mapping[str, Any],
    source_id: str = "",
    on_written: Callable[[], None] | None = None,
) -> Generator[Row]:
    """Yield each item's rows in order. A failed item has one row, with the message in `error`.

    If the job has an `output`, the rows are appended to `NAME.partial`, which is renamed after the
    last row has been yielded.

    Args:
        outcomes: A lazy iterable over `job.map`.
        recorded_options: The options that the results depend on, which every row stores.
        source_id: See `save_table`.
        on_written: Called after the output is renamed.
    """
    blank, provenance = (
        dict.fromkeys(columns),
        {"version": __version__, "options": recorded_options},
    )

    def complete_rows() -> Generator[Row]:
        for item, result in outcomes:
            common_cells = blank | get_identity_cells(item) | provenance
            for row in [{"error": str(result)}] if isinstance(result, VocalrsError) else result:
                row = common_cells | row
                row["label_check"] = format_label_check(row["status"], row["label"])
                yield row

    def write_rows(output: Path) -> Generator[Row]:
        header_line, encode = _build_encoder(output.absolute(), columns)
        path = output.resolve()
        partial_path = path.with_name(f"{path.name}.partial")
        try:
            yield {}
        except GeneratorExit:
            warn(f"{path} was not written, since its rows were never read; loop over them")
            raise
        with job.resumable(columns, recorded_options):
            with partial_path.open("w", 1, "utf-8", "backslashreplace", "") as file:
                file.write(header_line)
                for row in complete_rows():
                    file.write(encode(row))
                    yield row
                os.fsync(file.fileno())
            replace_with_backup(partial_path, path, repr(tuple(columns)) + source_id)
            if on_written:
                on_written()

    if (output := job.config.output) is None:
        return complete_rows()
    check_table_path(output)
    # Start the generator, since only a started one receives GeneratorExit when it is discarded.
    next(started := write_rows(Path(output)))
    return started
