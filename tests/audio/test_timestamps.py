"""Times in file names. The forms are those that QutEcoacoustics/emu documents."""

from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocalrs.audio.timestamps import parse_file_name, parse_time_zone, parse_timestamp

NAMES = {
    "POND_20230411_121029": "12:10:29",
    "SM4_0+1_20230411$121029": "12:10:29",
    "A7-004512_20230411-121029_dusk [51.5012 -0.1301]": "12:10:29",
    "20230411121029.wav.cut": "12:10:29",
    "20230411_121029.64354E35": "12:10:29",
    "20230411_121029_+51-001": "12:10:29",
    "2023-04-11_12-10-29 (1)": "12:10:29",
    "2023_04_11_12_10_29": "12:10:29",
    "POND_20230411_121029_250": "12:10:29.250000",
    "2023-04-11T12:10:29.123456": "12:10:29.123456",
    "2023-04-11T12:10:29.5Z": "12:10:29.500000+00:00",
    "2023-04-11T12:10:29+09:30_0600": "12:10:29+09:30",
    "20230411T121029.25-0330_dusk": "12:10:29.250000-03:30",
    "20230411-121029+10": "12:10:29+10:00",
    "7_20230411_121029-08_3": "12:10:29-08:00",
    "20230411_121029-0500": "12:10:29-05:00",
    "20230411_121029_UTC": "12:10:29+00:00",
    "20230411_121029_UTC+10": "12:10:29+10:00",
    "20230411_121029(UTC-5)": "12:10:29-05:00",
    "20230411_121029Z_+40.1-075.0": "12:10:29+00:00",
    "20230411_121029-0001": "12:10:29",
    "20230411_121029-01": "12:10:29",
    "20230411_121029_Zoo": "12:10:29",
    "S20230411T121029.000125+1000_E20230411T121129.000125+1000": "12:10:29.000125+10:00",
    "S20230411T121029125+1000_E20230411T121129125+1000_-08.0+000.0": "12:10:29.125000+10:00",
    "20230410_240000": "00:00:00",
    "short_230411_1210_take": "12:10:00",
    "5012.230411121029": "12:10:29",
    "a_1210-11042023_b": "12:10:00",
    "64354E35": "12:10:29+00:00",
}


@pytest.mark.parametrize(("stem", "expected"), NAMES.items())
def test_parse_file_name_reads_each_documented_form(stem, expected):
    assert parse_file_name(stem).time.isoformat() == f"2023-04-11T{expected}"


def test_parse_file_name_reads_a_space_for_the_days_leading_zero():
    assert parse_file_name("202304 3T121029").time == datetime(2023, 4, 3, 12, 10, 29)


@pytest.mark.parametrize(
    "stem",
    ["study_00m", "64354E3564354E35", "x64354E35", "60120034", "230411_0007", "20231341_121029"],
)
def test_parse_file_name_finds_no_time_in_counters_and_identifiers(stem):
    assert parse_file_name(stem) is None


@pytest.mark.slow
@given(
    st.datetimes(datetime(1990, 1, 1), datetime(2026, 1, 1)),
    st.sampled_from(["%Y%m%d_%H%M%S", "%Y%m%dT%H%M%S", "%Y-%m-%d_%H-%M-%S", "%Y%m%d$%H%M%S"]),
    st.sampled_from([None, 0, 330, 600, -300, -210]),
    st.sampled_from(["", "POND_", "S4A012345_", "0166_"]),
)
def test_parse_file_name_inverts_strftime(time, form, offset_minutes, prefix):
    zone = None if offset_minutes is None else timezone(timedelta(minutes=offset_minutes))
    time = time.replace(microsecond=0, tzinfo=zone)
    parsed = parse_file_name(prefix + time.strftime(f"{form}%z"))
    assert (parsed.time.isoformat(), parsed.prefix) == (time.isoformat(), prefix)


@pytest.mark.parametrize(
    ("text", "hours"),
    [("UTC", 0), ("z", 0), ("+02:00", 2), ("GMT-3:30", -3.5), ("5.5", 5.5), ("\u22125", -5)],
)
def test_parse_time_zone_reads_offsets_as_people_type_them(text, hours):
    assert parse_time_zone(text).utcoffset(None) == timedelta(hours=hours)


@pytest.mark.parametrize("text", ["2024-06-01T09:05+01:00", "2024/6/1 9:05:00 UTC+1"])
def test_parse_timestamp_keeps_the_zone(text):
    assert parse_timestamp(text).isoformat() == "2024-06-01T09:05:00+01:00"
