"""Sites that nobody stated, and the check that no site has two recordings at once."""

import calendar
import glob
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..._base.label_checksums import normalise_text
from ..._base.units import format_count
from ...audio.timestamps import parse_file_name
from ...errors import TableError
from .clocks import to_unix_time
from .records import RecordingEffort
from .templates import format_deployments_template

UNNAMED_SITE = "site"
_SEPARATORS = "-_. ,"
_NOT_A_SITE = re.compile(r"(data|(night|day|week|visit|card|sd)[-_ ]?\d*)[-_ ]?\d*|", re.IGNORECASE)
_MONTH_NAME = "|".join(f"{x[:3]}(?:{x[3:]})?" for x in (month.name for month in calendar.Month))
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"(?<!\d)(?:\d{{4}}[-_. ]?(?:\d\d?|{_MONTH_NAME})(?:[-_. ]?\d\d?(?:[-_T ]\d{{4,6}})?)?"
    rf"|(?:\d\d?[-_. ]?){{1,2}}\d\d(?:\d\d)?|\d{{4}})(?!\d)",
    re.IGNORECASE,
)
_NAMED_MONTH_DATE = re.compile(
    rf"(?<![a-z\d])(?:{_DAY}[-_. ]?(?:{_MONTH_NAME})|(?:{_MONTH_NAME})[-_. ]?(?:{_DAY}|\d{{4}}))"
    r"(?:[-_., ]{0,2}\d\d(?:\d\d)?)?(?![a-z\d])",
    re.IGNORECASE,
)
_MONTH_OR_DAY = re.compile(rf"[\d\W_]{{0,5}}(?:{_MONTH_NAME})?", re.IGNORECASE)
# Names give whole seconds, a triggered file starts before its trigger, and sample clocks drift.
_OVERLAP_TOLERANCE_S = 2.0
_OVERLAP_TOLERANCE_FRACTION = 0.02


def infer_sites(
    recordings: Sequence[RecordingEffort], named_directories: Collection[Path]
) -> list[RecordingEffort]:
    """Gives a site to each recording that has none.

    The site is the nearest directory whose name is more than a date, `Data`, or a numbered night or
    card. It is never above the directory that was named, or else the one that holds every file.
    """
    parents = [os.path.dirname(x.file) for x in recordings]  # noqa: PTH120 - there may be 100,000
    roots = {os.path.abspath(x) for x in named_directories}  # noqa: PTH100
    try:
        root = os.path.commonpath({*roots, *parents})
    except ValueError:  # No recordings, or two Windows drives.
        root = ""
    years = defaultdict[str, set[int]](set)
    for parent, recording in zip(parents, recordings, strict=True):
        years[parent].update([recording.timestamp.year] if recording.timestamp else ())
    root_name = os.path.basename(root) if root in roots or not roots else ""  # noqa: PTH119
    parts = {x: (root_name, *Path(x.removeprefix(root).lstrip("/\\")).parts) for x in years}
    numbered_levels = {
        parts[parent][:depth]
        for parent in parts
        for depth, name in enumerate(parts[parent])
        if re.fullmatch(r"\d{4}", name) and years[parent] and int(name) not in years[parent]
    }
    locations = {
        parent: tuple(_strip_dates(parts[parent], years[parent], numbered_levels))
        or (root_name or UNNAMED_SITE,)
        for parent in parts
    }
    names = _name_locations(set(locations.values()))
    return [
        recording if recording.site else replace(recording, site=names[locations[parent]])
        for parent, recording in zip(parents, recordings, strict=True)
    ]


def _strip_dates(
    parts: tuple[str, ...], years: Collection[int], numbered_levels: Collection[tuple[str, ...]]
) -> Iterator[str]:
    """What is left of each directory name. A number is a date only if it has a recording's year.

    `numbered_levels` are the directories in which a four-digit name is not a year, so none is.
    """

    def strip_date(match: re.Match[str]) -> str:
        digits = re.sub(r"\D", "", text := match[0])
        if len(digits) <= 4:
            return "" if text in map(str, years) else text
        # A deployment that began in December has recordings in the next year.
        candidates = [str(year - lag) for year in years for lag in (0, 1)]
        has_year = any(x in text or x[2:] in (digits[:2], digits[-2:]) for x in candidates)
        return "" if (has_year or not years) and (len(digits) > 5 or not text.isdigit()) else text

    is_under_date = False
    for depth, name in enumerate(parts):
        remainder = name
        if not (name.isdigit() and parts[:depth] in numbered_levels):
            remainder = _DATE.sub(strip_date, _NAMED_MONTH_DATE.sub("", name))
        if is_under_date and _MONTH_OR_DAY.fullmatch(name):
            continue
        remainder = remainder.strip(_SEPARATORS) if remainder != name else name
        is_under_date = bool(name) and not remainder
        if not _NOT_A_SITE.fullmatch(remainder):
            yield normalise_text(remainder)


def _name_locations(locations: set[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """Each location's last part, with as many parts before it as tell it from the others."""
    namesakes = defaultdict[str, set[tuple[str, ...]]](set)
    for location in locations:
        namesakes[location[-1]].add(location)
    names = {}
    for location in locations:
        others, depth = namesakes[location[-1]] - {location}, 1
        while any(other[-depth:] == location[-depth:] for other in others):
            depth += 1
        names[location] = "/".join(location[-depth:])
    return names


def split_simultaneous_recorders(
    recordings: Sequence[RecordingEffort], notes: list[str]
) -> list[RecordingEffort]:
    """Where a directory's recordings overlap in time, each file-name prefix is a site."""
    result, indices_by_site = list(recordings), defaultdict[str, list[int]](list)
    for index, recording in enumerate(recordings):
        if recording.site_source == "directory" and recording.start_time:
            indices_by_site[recording.site].append(index)
    for site, indices in indices_by_site.items():
        prefixes = {index: _get_name_prefix(recordings[index].file) for index in indices}
        if (prefix_count := len(set(prefixes.values()))) == 1:
            continue
        overlap = _find_overlap([recordings[index] for index in indices])
        if overlap and all(prefixes.values()):
            parent = f"{site}/" * (len(indices_by_site) > 1)
            for index, prefix in prefixes.items():
                result[index] = replace(recordings[index], site=parent + prefix)
        elif not overlap and len(indices_by_site) == 1 and 2 * prefix_count <= len(indices):
            notes.append(
                f"the file names at {site} have {prefix_count} prefixes, and were counted as one"
                " site; if they are several, give a deployments table (--deployments)"
            )
    return result


def _get_name_prefix(file: str) -> str:
    name = parse_file_name(Path(file).stem)
    return normalise_text(name.prefix.strip(_SEPARATORS)) if name else ""


def _find_overlap(
    recordings: Sequence[RecordingEffort],
) -> tuple[RecordingEffort, RecordingEffort] | None:
    """Two of the recordings that one recorder cannot both have made."""
    starts = [(to_unix_time(x.start_time), i) for i, x in enumerate(recordings) if x.start_time]
    latest, latest_start, latest_end = None, 0.0, 0.0
    for start, index in sorted(starts):
        recording = recordings[index]
        end = start + (recording.duration_s or 0)
        tolerance_s = _OVERLAP_TOLERANCE_S + _OVERLAP_TOLERANCE_FRACTION * (end - start)
        if latest and (start == latest_start or min(end, latest_end) - start > tolerance_s):
            return latest, recording
        if not latest or end > latest_end:
            latest, latest_start, latest_end = recording, start, end
    return None


def check_overlaps(recordings: Sequence[RecordingEffort]) -> None:
    """Raises `TableError` for simultaneous recordings at one site, unless the user put them there.

    Two rows of the deployments table with one site state that it had two recorders.
    """
    groups = defaultdict[tuple[object, ...], list[RecordingEffort]](list)
    for recording in recordings:
        if recording.deployment or recording.site_source != "user":
            groups[recording.site, recording.deployment].append(recording)
    conflicts = [(members, pair) for members in groups.values() if (pair := _find_overlap(members))]
    if not conflicts:
        return
    sites_by_path: dict[str, str] = {}
    for members, pair in conflicts:
        is_one_directory = len({Path(recording.file).parent for recording in pair}) == 1
        paths = dict.fromkeys(
            _format_name_glob(x.file) if is_one_directory else str(Path(x.file).parent)
            for x in members
        )
        sites_by_path |= {path: f"{pair[0].site} {i}" for i, path in enumerate(paths, 1)}
    first, second = conflicts[0][1]
    raise TableError(
        f"recordings overlap in time at {format_count(len(conflicts), 'site')}, such as"
        f" {first.file} and"
        f" {second.file} at {first.site!r}. If one is a copy, remove it; if they are slowed, give"
        " time_expansion. Otherwise they are from different recorders, and each needs a row with"
        " its site." + format_deployments_template(sites_by_path)
    )


def _format_name_glob(file: str) -> str:
    """A pattern for the files in the same directory whose names differ only in their time."""
    path = Path(file)
    if not (name := parse_file_name(path.stem)):
        return file
    # The time starts with a digit, which keeps `A_` from matching `A_B_`.
    pattern = f"{glob.escape(name.prefix)}[0-9]*{glob.escape(name.suffix + path.suffix)}"
    return str(path.with_name(pattern))
