"""The deployments table, in which the user states each recorder's site, clock and dates."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import Annotated, Any, TypedDict

from ..._base.files import PathLike
from ..._base.label_checksums import normalise_text
from ..._base.options.common import FilePath
from ..._base.options.declaring import Option
from ..._base.paths import resolve_relative_path
from ..._base.units import format_count, format_list
from ...annotations.columns import normalise_name
from ...annotations.numerals import parse_number
from ...annotations.plain_table import read_plain_table
from ...audio.timestamps import parse_time_zone, parse_timestamp
from ...errors import TableError, warn

MAX_DEPLOYMENT_COUNT = 100_000
_MAX_DEPLOYMENT_DAYS = 3660
_COLUMN_NAMES = {
    "path": "path directory folder file glob",
    "site": "site sitename siteid location locationname station",
    "latitude": "latitude lat",
    "longitude": "longitude lon long lng",
    "timezone": "timezone tz sitetimezone",
    "recorder_timezone": "recordertimezone recordertz recorderclock clock",
    "start": "start deploymentstart deployed startdate starttime",
    "end": "end deploymentend collected retrieved enddate endtime",
    "triggered": "triggered",
}
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1", "triggered"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "continuous"), False
)
_MISSING_CELLS = ("", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "NaT")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b(.*)")


class DeploymentsOption(TypedDict, total=False):
    deployments: Annotated[
        FilePath,
        Option(
            "A table of path and site, and optionally each recorder's time zones and dates",
            unset="from the recordings' metadata and directories",
        ),
    ]


@dataclass(frozen=True, eq=False, slots=True)
class Deployment:
    """One row of the table.

    Attributes:
        path: A directory, a recording or a glob pattern, as it was written.
        directory: The absolute directory that `path` starts from.
        timezone: The site's time zone.
        recorder_timezone: The time zone that the recorder's clock was set to.
        start, end: A `date` covers that whole day. A time with no zone is the site's.
    """

    path: str
    directory: str
    site: str
    latitude: float | None = None
    longitude: float | None = None
    timezone: tzinfo | None = None
    recorder_timezone: tzinfo | None = None
    start: date | None = None
    end: date | None = None
    triggered: bool | None = None

    @property
    def absolute_path(self) -> str:
        return resolve_relative_path(self.path, self.directory)

    def get_interval(self, zone: tzinfo | None) -> tuple[datetime | None, datetime | None]:
        """`start` and `end` as times on the clock of `zone`."""

        def convert_limit(limit: date | None, day_count: int) -> datetime | None:
            if limit is None:
                return None
            if not isinstance(limit, datetime):
                return datetime.combine(limit + timedelta(day_count), time(), zone)
            return limit.astimezone(zone) if limit.tzinfo and zone else limit.replace(tzinfo=zone)

        return convert_limit(self.start, 0), convert_limit(self.end, 1)

    def to_cells(self) -> dict[str, str]:
        """The text from which `parse_deployment` builds this row again."""
        values = {name: getattr(self, name) for name in _COLUMN_NAMES}
        return {name: str(value) for name, value in values.items() if value is not None}


def is_deployments_header(cells: Sequence[str]) -> bool:
    return _find_columns(cells).keys() >= {"path", "site"}


def _find_columns(header: Sequence[str]) -> dict[str, list[int]]:
    """Each column's indices: one, or a date's and a time's. Text in brackets is ignored."""
    indices = {normalise_name(re.sub(r"\(.*?\)", "", name)): i for i, name in enumerate(header)}
    columns = {
        column: [indices[name]]
        for column, names in _COLUMN_NAMES.items()
        for name in reversed(names.split())
        if name in indices
    }
    for column in ("start", "end"):
        if indices.keys() >= {f"{column}date", f"{column}time"}:
            columns[column] = [indices[f"{column}date"], indices[f"{column}time"]]
    return columns


def read_deployments(path: PathLike) -> list[Deployment]:
    """Raises `TableError`, which lists every problem by row."""
    try:
        table = read_plain_table(Path(path), is_deployments_header)
    except TableError as error:
        raise TableError(f"{path}: {error}") from None
    if not table or not table.rows:
        raise TableError(
            f"{path}: a deployments table needs a header with path and site, and a row for each"
            f" recorder; it may also have {', '.join(list(_COLUMN_NAMES)[2:])}"
        )
    if len(table.rows) > MAX_DEPLOYMENT_COUNT:
        raise TableError(f"{path} is over the limit of {MAX_DEPLOYMENT_COUNT:,} rows; split it")
    columns = _find_columns(table.header)
    used_indices = {index for indices in columns.values() for index in indices}
    if unused := [repr(x) for i, x in enumerate(table.header) if x and i not in used_indices]:
        warn(
            f"{path}: ignored the columns {', '.join(unused)}; it reads {', '.join(_COLUMN_NAMES)}"
        )
    rows = {
        line: {
            name: " ".join(
                cells[i] for i in indices if cells[i] not in _MISSING_CELLS or name == "site"
            )
            for name, indices in columns.items()
        }
        for line, cells in table.rows
    }
    is_day_first = _infer_date_order(
        [x.get(y, "") for x in rows.values() for y in ("start", "end")]
    )
    deployments, problems = [], []
    for line, cells in table.rows:
        try:
            if any(cells[len(table.header) :]):
                raise ValueError(
                    f"it has more cells than the header; quote any with {table.delimiter!r}"
                )
            directory = str(Path(path).absolute().parent)
            deployments.append(parse_deployment(rows[line], directory, is_day_first))
        except ValueError as error:
            problems.append(f"{path}, row {line}: {error}")
    if len(problems) > 1:
        raise TableError(f"{format_count(len(problems), 'problem')}:{format_list(problems)}")
    if problems:
        raise TableError(problems[0])
    return deployments


def parse_deployment(
    cells: Mapping[str, str], directory: str, is_day_first: bool | None = None
) -> Deployment:
    """Raises `ValueError` with the column and the cause."""
    parsers: dict[str, Callable[[str], Any]] = {
        "latitude": lambda text: _parse_degrees(text, 90),
        "longitude": lambda text: _parse_degrees(text, 180),
        "timezone": _parse_zone,
        "recorder_timezone": _parse_zone,
        "start": lambda text: _parse_limit(text, is_day_first),
        "end": lambda text: _parse_limit(text, is_day_first),
        "triggered": _parse_boolean,
    }
    values = {}
    for name, parse in parsers.items():
        if (text := cells.get(name, "")) not in _MISSING_CELLS:
            try:
                values[name] = parse(text)
            except ValueError as error:
                raise ValueError(f"in column {name}, {error}") from None
    if not (cells["path"] and cells["site"]) or "\0" in cells["path"]:
        raise ValueError("it needs both a path and a site")
    site = normalise_text(cells["site"])
    deployment = Deployment(cells["path"].replace("\\", "/"), directory, site, **values)
    start, end = deployment.get_interval(None)
    if start and end and not timedelta() < end - start <= timedelta(_MAX_DEPLOYMENT_DAYS):
        raise ValueError(
            f"end={cells['end']} must be after start={cells['start']}, by at most"
            f" {_MAX_DEPLOYMENT_DAYS:,} days"
        )
    return deployment


def _parse_degrees(text: str, limit: float) -> float | None:
    degrees = parse_number(text.removesuffix("°").replace(",", "."))
    if degrees is not None and abs(degrees) > limit:
        raise ValueError(f"{text!r} must be decimal degrees from -{limit} to {limit}")
    return degrees


def _parse_zone(text: str) -> tzinfo:
    with suppress(ValueError):
        return parse_time_zone(text)
    raise ValueError(f"{text!r} must be a time zone such as Europe/London or UTC+2")


def _parse_boolean(text: str) -> bool:
    if (value := _BOOLEANS.get(text.casefold().removesuffix(".0"))) is None:
        raise ValueError(f"{text!r} must be yes or no")
    return value


def _infer_date_order(cells: Sequence[str]) -> bool | None:
    """Whether the dates that end in their year start with the day, or `None` if none shows it."""
    matches = list(filter(None, map(_YEAR_LAST.match, cells)))
    is_day_first, is_month_first = (any(int(x[i]) > 12 for x in matches) for i in (1, 2))
    return is_day_first if is_day_first != is_month_first else None


def _parse_limit(text: str, is_day_first: bool | None) -> date:
    advice = "write it year first, as 2024-05-31 or 2024-05-31T21:00"
    year_first = text
    if match := _YEAR_LAST.match(text):
        if is_day_first is None and int(match[1]) != int(match[2]):
            raise ValueError(f"{text!r} could start with the day or the month; {advice}")
        day, month = match.group(1, 2) if is_day_first else match.group(2, 1)
        year_first = (
            f"{match[3] if len(match[3]) == 4 else '20' + match[3]}-{month}-{day}{match[4]}"
        )
    with suppress(ValueError):
        limit = parse_timestamp(year_first)
        if 1900 <= limit.year < 3000:
            return limit if len(year_first) > len("2024-05-31") else limit.date()
    raise ValueError(f"{text!r} is not a date or time; {advice}")
