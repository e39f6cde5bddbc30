"""From each recorder's clock to the site's local time."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import Path

from ..._base.units import format_count
from ...audio.timestamps import parse_file_name
from ...errors import TableError
from .records import RecordingEffort, format_file_list
from .templates import format_deployments_template

_PLAUSIBLE_YEARS = range(1900, 2200)
# A clock that loses power restarts at the Unix epoch, in any time zone.
_UNIX_RESET = (datetime(1969, 12, 31), datetime(1971, 1, 1))
# Other clocks restart in these years, in which real recordings were made too.
_RESET_YEARS = (1980, 2000)
_MIN_RESET_GAP_YEARS = 5
# After a longer gap in a site's recordings, its clock is taken to have been set again.
_MAX_DEPLOYMENT_GAP = timedelta(days=30)


def get_plausible_timestamp(recording: RecordingEffort) -> datetime | None:
    time = recording.timestamp
    if not time or time.year not in _PLAUSIBLE_YEARS:
        return None
    return None if _UNIX_RESET[0] <= time.replace(tzinfo=None) < _UNIX_RESET[1] else time


def localize_timestamp(time: datetime, zone: tzinfo | None) -> datetime:
    """`time` on the clock of `zone`. A time with no zone is taken to be on that clock already."""
    if zone is None:
        return time
    return time.astimezone(zone) if time.tzinfo else time.replace(tzinfo=zone)


def add_seconds(time: datetime, seconds: float) -> datetime:
    """Elapsed time, which differs from `+` across a change to or from summer time."""
    if time.tzinfo is None:
        return time + timedelta(seconds=seconds)
    return (time.astimezone(UTC) + timedelta(seconds=seconds)).astimezone(time.tzinfo)


def to_unix_time(time: datetime) -> float:
    """A time with no zone counts as UTC."""
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


def assign_start_times(
    recordings: Sequence[RecordingEffort], default_zone: tzinfo | None, notes: list[str]
) -> list[RecordingEffort]:
    """Each recording with its `start_time`, in its deployment's time zone or `default_zone`.

    The zone of a recorder's clock is the deployment's `recorder_timezone`; or else the one in the
    file; or else the one that the recorder's other files state; or else the site's.
    """
    times = _drop_reset_times(recordings, notes)
    _apply_recorder_zones(recordings, times, notes)
    _inherit_zones(recordings, times, notes)
    site_zones = [(x.deployment and x.deployment.timezone) or default_zone for x in recordings]
    _check_unstated_zones(recordings, times, site_zones)
    _fix_local_clocks(recordings, times, site_zones, notes)
    offsets = {
        f"{time:%z}" for time, zone in zip(times, site_zones, strict=True) if time and not zone
    }
    if offsets == {"+0000"} or len(offsets) > 1:
        names = (f"UTC{x}".removesuffix("+0000") if x else "no zone" for x in sorted(offsets))
        notes.append(
            f"nights and hours are by the recorders' clocks ({', '.join(names)}); for local time,"
            " give a timezone (--timezone) such as Europe/London"
        )
    return [
        replace(recording, start_time=time and localize_timestamp(time, zone))
        for recording, time, zone in zip(recordings, times, site_zones, strict=True)
    ]


def _drop_reset_times(
    recordings: Sequence[RecordingEffort], notes: list[str]
) -> list[datetime | None]:
    times = list(map(get_plausible_timestamp, recordings))
    years = {time.year for time in times if time}
    reset_years = [
        year
        for year in _RESET_YEARS
        if 0 < min((x - year for x in years if x > year), default=0) >= _MIN_RESET_GAP_YEARS
    ]
    times = [None if time and time.year in reset_years else time for time in times]
    pairs = list(zip(recordings, times, strict=True))
    for cause, has_timestamp in (
        ("no clock time is in the metadata or name of", False),
        ("the recorder's clock was reset or never set in", True),
    ):
        if files := [
            x.file for x, time in pairs if not time and bool(x.timestamp) == has_timestamp
        ]:
            notes.append(
                f"{cause} {format_count(len(files), 'recording')}, whose calls are counted apart,"
                " with no"
                f" night, hour or visit:{format_file_list(files)}"
            )
    return times


def _apply_recorder_zones(
    recordings: Sequence[RecordingEffort], times: list[datetime | None], notes: list[str]
) -> None:
    overridden_files = []
    for index, (recording, time) in enumerate(zip(recordings, times, strict=True)):
        if time and recording.deployment and (zone := recording.deployment.recorder_timezone):
            times[index] = zoned = time.replace(tzinfo=zone)
            if add_seconds(zoned, 0).replace(tzinfo=None) != time.replace(tzinfo=None):
                raise TableError(
                    f"{recording.file} starts at {time:%Y-%m-%d %H:%M}, which the change to summer"
                    f" time skipped in recorder_timezone={zone}; for a clock that did not change,"
                    f" give its fixed offset, such as UTC{zoned:%:z}"
                )
            if time.tzinfo and time.utcoffset() != zoned.utcoffset():
                overridden_files.append(recording.file)
    if overridden_files:
        notes.append(
            "recorder_timezone replaced the zone that"
            f" {format_count(len(overridden_files), 'recording')}"
            f" stated:{format_file_list(overridden_files)}"
        )


def _inherit_zones(
    recordings: Sequence[RecordingEffort], times: list[datetime | None], notes: list[str]
) -> None:
    """Splitting or converting a file can drop its zone, which the recorder's other files keep."""
    if len({bool(time.tzinfo) for time in times if time}) < 2:
        return
    recorders = defaultdict[tuple[str, str, str], list[tuple[int, datetime]]](list)
    for index, (recording, time) in enumerate(zip(recordings, times, strict=True)):
        if time and (name := parse_file_name(Path(recording.file).stem)):
            directory = os.path.dirname(recording.file)  # noqa: PTH120
            recorders[recording.site, directory, name.prefix].append((index, time))
    files = []
    for members in recorders.values():
        zones = {timezone(time.utcoffset() or timedelta()) for _, time in members if time.tzinfo}
        for index, time in members if len(zones) == 1 else ():
            if not time.tzinfo:
                times[index] = time.replace(tzinfo=next(iter(zones)))
                files.append(recordings[index].file)
    if files:
        notes.append(
            f"took the time zone of {format_count(len(files), 'recording')} from the same"
            " recorder's other"
            f" files:{format_file_list(files)}"
        )


def _check_unstated_zones(
    recordings: Sequence[RecordingEffort],
    times: Sequence[datetime | None],
    site_zones: Sequence[tzinfo | None],
) -> None:
    """A time with no zone is local, unless there is evidence of clocks that are not."""
    rows = [
        (x, t, zone) for x, t, zone in zip(recordings, times, site_zones, strict=True) if t and zone
    ]

    def is_nonlocal(time: datetime, zone: tzinfo) -> bool:
        return time.utcoffset() != time.astimezone(zone).utcoffset()

    has_nonlocal_clock = any(
        time.tzinfo and is_nonlocal(time, zone)
        for recording, time, zone in rows
        if not (recording.deployment and recording.deployment.recorder_timezone)
    )
    files = [
        recording.file
        for recording, time, zone in rows
        if not time.tzinfo
        if has_nonlocal_clock
        or (recording.is_audiomoth and is_nonlocal(time.replace(tzinfo=UTC), zone))
    ]
    if files:
        sites = {x.file: x.site for x in recordings}
        paths = {os.path.dirname(file): sites[file] for file in files}  # noqa: PTH120
        cause = (
            "other recordings are not on local time"
            if has_nonlocal_clock
            else ("an AudioMoth keeps UTC by default")
        )
        raise TableError(
            f"no time zone is stated in {format_count(len(files), 'recording')}, such as"
            f" {files[0]}, and"
            f" {cause}. State the zone that each recorder's clock was set to, such as UTC or UTC+1."
            + format_deployments_template(paths, recorder_timezone="UTC")
        )


def _fix_local_clocks(
    recordings: Sequence[RecordingEffort],
    times: list[datetime | None],
    site_zones: Sequence[tzinfo | None],
    notes: list[str],
) -> None:
    """A recorder set to local time keeps that offset from UTC when summer time starts or ends."""
    clocks = defaultdict[tuple[object, ...], list[tuple[datetime, int, tzinfo]]](list)
    for index, (recording, time, zone) in enumerate(
        zip(recordings, times, site_zones, strict=True)
    ):
        if time and zone and not time.tzinfo:
            clocks[recording.site, recording.deployment].append((time, index, zone))
    shifted_files = []
    for members in clocks.values():
        previous_time, offset = datetime.min, timedelta()
        for time, index, zone in sorted(members):
            local_offset = zone.utcoffset(time) or timedelta()
            if time - previous_time > _MAX_DEPLOYMENT_GAP:
                offset = local_offset
            previous_time, times[index] = time, time.replace(tzinfo=timezone(offset))
            if offset != local_offset:
                shifted_files.append(recordings[index].file)
    if shifted_files:
        notes.append(
            f"the clock of {format_count(len(shifted_files), 'recording')} is taken not to have"
            " changed"
            " for summer time; if it did, give the site's zone as recorder_timezone in a"
            f" deployments table:{format_file_list(shifted_files)}"
        )
