"""Times and time zones, as recorders write them in file names and as people type them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_UTC_OFFSET = re.compile(
    r"(?:UTC|GMT|Z)? ?(?:(?P<sign>[+-]?) ?(?P<hours>\d\d?)"
    r"(?::?(?P<minutes>[0-5]\d)(?::00)?|(?P<fraction>\.(?:0+|50?|75)))?)?",
    re.IGNORECASE,
)
_MAX_OFFSET_HOURS = 14
_FIRST_AUDIOMOTH_YEAR = 2016

_DATE = r"(?P<year>(?:19|20)\d\d)[-._]?(?P<month>\d\d)[-._]?(?P<day>[ \d]\d)"
_SHORT_DATE = r"(?P<year>\d\d)(?P<month>\d\d)(?P<day>\d\d)"
_TIME = r"(?P<hour>\d\d)[-_.:]?(?P<minute>[0-5]\d)[-_.:]?(?P<second>[0-5]\d)"
# A field recorder's date and take number, such as 180801_0007, is not a time.
_SHORT_TIME = r"(?!00)(?P<hour>\d\d)(?P<minute>[0-5]\d)"
# Frontier Labs once wrote milliseconds with no separator, and Wildlife Acoustics writes `_010`.
_FRACTION = r"(?P<fraction>\.\d{1,6}(?![A-Ya-z])|_\d{3}(?![A-Za-z])|\d{3}(?=[+-]\d{4}))?(?!\d)"
# After a bare hyphen, only a negative offset that is in use counts: `-0001` and `-01` are counters.
_ZONE = (
    r"(?:[_ -]?\(?(?P<named_zone>(?:UTC|GMT)(?:[+-]\d\d?(?::?\d\d)?)?|Z)(?![A-Za-z\d])"
    r"|[_ ]?\((?P<bracketed_zone>[+-]\d\d:?\d\d)\)"
    r"|(?P<bare_zone>\+\d\d(?::?\d\d)?|-(?:0[1-9]|1[0-2]):?[03]0|-(?:0[3-9]|1[01]))(?!\.?\d))?"
)
_NAME_PATTERNS = [
    re.compile(rf"(?<!\d){pattern}{_FRACTION}{_ZONE}")
    for pattern in (
        rf"{_DATE}[-_T $]{{0,2}}{_TIME}",
        rf"{_SHORT_DATE}[-_T]?{_TIME}",
        rf"{_SHORT_DATE}_{_SHORT_TIME}",
        r"(?P<hour>\d\d)(?P<minute>[0-5]\d)-(?P<day>\d\d)(?P<month>\d\d)(?P<year>(?:19|20)\d\d)",
    )
]
# Early AudioMoth firmware names a file by its Unix time. A name of digits alone may be a counter.
_HEXADECIMAL_NAME = re.compile(r"(?=.*[A-F])[0-9A-F]{8}")


class NameTimestamp(NamedTuple):
    """The time in a file name, with the text before and after it."""

    time: datetime
    prefix: str
    suffix: str


def parse_time_zone(text: str) -> tzinfo:
    """An IANA name, or an offset such as `+02:00`, `UTC-5` or `5.5`. Raises `ValueError`."""
    text = text.strip().replace("\u2212", "-")
    if not (text and (match := _UTC_OFFSET.fullmatch(text))):
        try:
            return ZoneInfo(text)
        except (ZoneInfoNotFoundError, OSError) as error:
            raise ValueError(f"{text!r} is not a time zone") from error
    hours = int(match["hours"] or 0) + float(match["fraction"] or 0)
    if hours > _MAX_OFFSET_HOURS:
        raise ValueError(f"{text!r} is over {_MAX_OFFSET_HOURS} hours from UTC")
    offset = timedelta(hours=hours, minutes=int(match["minutes"] or 0))
    return timezone(-offset if match["sign"] == "-" else offset)


def parse_timestamp(text: str) -> datetime:
    """ISO 8601, also with slashes, single digits or a zone as `UTC+1`. Raises `ValueError`."""
    match = re.fullmatch(
        r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ]+(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?)(.*))?",
        text := text.strip(),
    )
    if not match:
        return datetime.fromisoformat(text)
    year, month, day, hour, minutes, zone = match.groups("")
    time = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{minutes}")
    if zone and not re.match(r" *[-+A-Za-z]", zone):
        raise ValueError(f"{text!r} is not a time")
    return time.replace(tzinfo=parse_time_zone(zone)) if zone else time


def parse_file_name(stem: str) -> NameTimestamp | None:
    """The first time in a file name without its extension. Two-digit years come first."""
    for pattern in _NAME_PATTERNS:
        for match in pattern.finditer(stem):
            with suppress(ValueError):
                return NameTimestamp(_build_time(match), stem[: match.start()], stem[match.end() :])
    if _HEXADECIMAL_NAME.fullmatch(stem):
        time = datetime.fromtimestamp(int(stem, 16), UTC)
        if time.year >= _FIRST_AUDIOMOTH_YEAR and not _is_in_future(time):
            return NameTimestamp(time, "", "")
    return None


def _build_time(match: re.Match[str]) -> datetime:
    parts = match.groupdict("")
    has_century = len(parts["year"]) == 4
    digits = parts["fraction"].lstrip("._")
    time = datetime.fromisoformat(
        f"{'' if has_century else '20'}{parts['year']}-{parts['month']}-{int(parts['day']):02}"
        f"T{parts['hour']}:{parts['minute']}:{parts.get('second', '00')}.{digits or 0}"
    )
    if not has_century and _is_in_future(time):
        raise ValueError(f"{match[0]} would be in the future")
    zone = parts["named_zone"] or parts["bracketed_zone"] or parts["bare_zone"]
    with suppress(ValueError):
        return time.replace(tzinfo=parse_time_zone(zone))
    return time


def _is_in_future(time: datetime) -> bool:
    return time.replace(tzinfo=None) > datetime.now() + timedelta(days=2)


def get_start_time(fields: Mapping[str, Any], stem: str) -> datetime | None:
    """When a recording began, by its metadata `fields`, or else by its file name."""
    metadata_time, name = fields.get("Timestamp"), parse_file_name(stem)
    if not isinstance(metadata_time, datetime):
        return name and name.time
    if name and not metadata_time.tzinfo:
        is_same = abs(name.time.replace(tzinfo=None) - metadata_time) < timedelta(minutes=1)
        return metadata_time.replace(tzinfo=name.time.tzinfo) if is_same else metadata_time
    return metadata_time
