"""Sites, clocks and listening times: stated in a table, in metadata, or by directory."""

from datetime import datetime, timedelta
from pathlib import Path

import openpyxl
import pytest

import vocalrs
from support.survey_files import (
    get_cells,
    get_history,
    make_calls,
    read_rows,
    write_bat_pass,
    write_lines,
    write_recording,
)
from vocalrs import TableError, VocalrsWarning, activity
from vocalrs.workflows.effort.deployments import read_deployments

pytestmark = pytest.mark.filterwarnings("ignore::vocalrs.VocalrsWarning")

AUDIOMOTH_COMMENT = b"INFOICMT\x40\0\0\0Recorded at 10:00:00 01/06/2024 (UTC) by AudioMoth"
SPLIT_COMMENT = b"INFOICMT\x40\0\0\0Split from 20240601_110000.WAV as file 2 of 2."


@pytest.fixture(autouse=True)
def run_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_card(*names, duration_s=60):
    return make_calls(write_recording(Path("card", f"{name}.wav"), duration_s) for name in names)


def write_deployments(*lines):
    return write_lines(Path("deployments.csv"), *lines)


@pytest.mark.parametrize(
    ("directories", "expected"),
    [
        (["2001", "2002"], ["2001", "2002"]),
        (["2023", "2024"], ["2023", "2024"]),
        (["1", "2"], ["1", "2"]),
        (["pond/Data", "lane/Data"], ["lane", "pond"]),
        (["2024/pond", "2024/lane"], ["lane", "pond"]),
        (["north/pond", "south/pond"], ["north/pond", "south/pond"]),
        (["March", "Mayfield 2"], ["March", "Mayfield 2"]),
    ],
)
def test_activity_takes_sites_from_directories(directories, expected):
    calls = write_card(*(f"{directory}/20240601_230000" for directory in directories))
    assert activity(calls, recordings="card", by="site")["site"] == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "form",
    [
        "pond/%d%b%Y", "pond/%Y-%m-%d", "pond/%Y%m%d", "pond/%y%m%d", "pond/%d.%m.%Y", "pond/%B %d",
        "pond/%Y/%m/%d", "pond/%Y/%B/%d", "pond/Night %d", "%Y%m%d/pond", "pond_%Y-%m-%d",
    ],
)  # fmt: skip
def test_activity_never_takes_a_day_for_a_site(form):
    calls = write_card(*(f"{datetime(2024, 6, day, 23):{form}/%Y%m%d_%H%M%S}" for day in (1, 2)))
    result = activity(calls, recordings="card", by="site")
    assert get_cells(result, "site", "calls") == [("pond", 2)]


def test_activity_splits_simultaneous_recordings_by_name_prefix():
    calls = write_card("POND_20240601_230000", "LANE_20240601_230000", duration_s=0.5)
    assert get_cells(activity(calls, by="site"), "site", "calls") == [("LANE", 1), ("POND", 1)]


def test_activity_keeps_one_site_for_prefixes_that_never_overlap():
    calls = write_card("PIPPIP_20240601_230000", "NoID_20240601_231000")
    assert activity(calls, by="site")["site"] == ["card"]


@pytest.mark.parametrize("key", ["Site Name", "NABat|Site Name"])
def test_activity_prefers_the_site_in_guano_to_the_directory(key):
    files = [
        write_recording(
            Path(f"card/20240601_230000_{i}.wav"), guan=f"GUANO|Version: 1.0\n{key}: {x}".encode()
        )
        for i, x in enumerate(("Pond", "Lane"))
    ]
    assert activity(make_calls(files), by="site")["site"] == ["Lane", "Pond"]


@pytest.mark.slow
def test_write_report_takes_no_site_from_above_the_named_directory():
    directory = Path("home/alice.smith/Data/2024")
    for hour in (22, 23):
        write_bat_pass(directory / f"20240601_{hour}0000.wav", 45_000)
    assert set(vocalrs.survey(directory, output="calls.csv").recordings["site"]) == {"2024"}
    vocalrs.write_report("report.html", "calls.csv")
    assert "alice" not in Path("report.html").read_text()


@pytest.mark.parametrize(
    "names",
    [("20240601_230000_1", "20240601_230030_2"), ("sd1/20240601_230000", "sd2/20240601_230000")],
)
def test_activity_refuses_overlapping_recordings_and_shows_a_table_that_works(names):
    calls = write_card(*names)
    with pytest.raises(TableError, match="overlap in time") as error:
        activity(calls, recordings="card")
    deployments = write_deployments(str(error.value).partition("\n\n")[2])
    result = activity(calls, deployments=deployments, by="site")
    assert get_cells(result, "site", "calls") == [("card 1", 1), ("card 2", 1)]


def test_activity_adds_up_two_recorders_that_the_deployments_table_puts_at_one_site():
    calls = write_card("a/20240601_230000", "b/20240601_230000", duration_s=36)
    deployments = write_deployments("path,site", "card/a,pond", "card/b,pond")
    result = activity(calls, deployments=deployments, by="site")
    assert get_cells(result, "site", "recorded_h", "minutes_recorded") == [("pond", 0.02, 1)]


def test_activity_prefers_the_deployments_table_to_metadata():
    guano = b"GUANO|Version: 1.0\nSite Name: Default"
    calls = make_calls([write_recording(Path("card/a/20240601_230000.wav"), guan=guano)])
    deployments = write_deployments("path,site", "card,anywhere", "card/a/*.wav,pond")
    assert activity(calls, deployments=deployments)["site"] == ["pond"]


@pytest.mark.parametrize(
    "lines",
    [
        ["path,site,start,end", "card,pond,2024-06-12,2024-06-13", "card,lane,2024-06-14,"],
        ["Title", "", "Folder;Site Name;Start;End", "card\\;pond;12/06/2024;13/06/2024",
         "card;lane;14/06/2024 09:00;NA"],
        ["\ufeffpath\tsite\tstart\tend", "./card/\tpond\t\t6/13/24", "**/*.wav\tlane\t6/14/24\t"],
    ],
)  # fmt: skip
def test_activity_follows_a_recorder_that_moved_between_sites(lines):
    calls = write_card("20240612_230000", "20240613_230000", "20240614_230000")
    result = activity(calls, deployments=write_deployments(*lines), by="site")
    assert get_cells(result, "site", "calls") == [("lane", 1), ("pond", 2)]


def test_activity_reads_deployments_from_a_workbook_and_leaves_out_other_dates():
    calls = write_card("20240601_230000", "20240602_230000")
    workbook = openpyxl.Workbook()
    workbook.active.append(["path", "site", "start", "latitude", "triggered"])
    workbook.active.append(["card", 7, datetime(2024, 6, 2, 18), 51.5, False])
    workbook.save("sites.xlsx")
    result = activity(calls, deployments="sites.xlsx")
    assert get_cells(result, "site", "night") == [("7", "2024-06-02")]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["path,place", "card,pond"], "needs a header with path and site"),
        (["path,site", "card,"], "row 2: it needs both"),
        (["path,site", "elsewhere,pond"], "no path in the deployments table"),
        (["path,site", "card,pond", "card,lane"], "both 'pond' and 'lane'"),
        (["path,site,timezone", "card,pond,Londres"], "row 2: in column timezone"),
        (["path,site,latitude", "card,pond,151"], "decimal degrees"),
        (["path,site,start", "card,pond,01/06/2024"], "day or the month"),
        (["path,site,start,end", "card,pond,2024-06-03,2024-06-01"], "must be after"),
        (["path,site,triggered", "card,pond,maybe"], "yes or no"),
    ],
)
def test_activity_names_the_problem_in_a_deployments_table(lines, message):
    with pytest.raises(TableError, match=message):
        activity(write_card("20240601_230000"), deployments=write_deployments(*lines))


def test_survey_stores_its_deployments_for_activity():
    write_bat_pass(Path("card/a/20240601_130000.wav"), 45_000)
    deployments = write_deployments(
        "path,site,timezone,recorder_timezone", "card/a,pond,Australia/Brisbane,UTC"
    )
    outputs = {"output": "calls.csv", "summary": "files.csv", "passes": "passes.csv"}
    vocalrs.survey("card", deployments=deployments, **outputs)
    deployments.unlink()
    assert get_cells(activity("calls.csv", by="site,hour"), "site", "hour") == [("pond", 23)]
    assert read_rows(Path("files.csv"))[0]["site"] == "pond"
    assert read_rows(Path("passes.csv"))[0]["clock_time"].startswith("2024-06-01T23:00:00")


def test_activity_gives_a_split_file_the_zone_of_its_recorders_other_files():
    files = [
        write_recording(Path("site/20240601_100000.WAV"), LIST=AUDIOMOTH_COMMENT),
        write_recording(Path("site/20240601_110100.WAV"), LIST=SPLIT_COMMENT),
    ]
    times = activity(make_calls(files), timezone="Australia/Brisbane").calls["clock_time"]
    assert times == ["2024-06-01T20:00:00.200000+10:00", "2024-06-01T21:01:00.200000+10:00"]


def test_activity_asks_for_the_zone_of_an_audiomoth_that_states_none():
    calls = make_calls([write_recording(Path("site/20240601_110100.WAV"), LIST=SPLIT_COMMENT)])
    with pytest.raises(TableError, match="path,site,recorder_timezone\nsite,site,UTC"):
        activity(calls, timezone="Australia/Brisbane")


def test_activity_asks_for_an_unstated_zone_beside_recordings_on_utc():
    calls = write_card("a/20240601_100000Z", "b/20240601_100000")
    with pytest.raises(TableError, match="recorder_timezone"):
        activity(calls, timezone="+10")
    deployments = write_deployments("path,site,recorder_timezone", "card/b,b,UTC")
    assert activity(calls, timezone="+10", deployments=deployments, by="hour")["hour"] == [20]


def test_activity_keeps_a_fixed_clock_through_the_spring_change():
    calls = write_card("20240331_003000", "20240331_013000", "20240331_023000")
    times = activity(calls, timezone="Europe/London").calls["clock_time"]
    assert [x[11:16] + x[-6:] for x in times] == ["00:30+00:00", "02:30+01:00", "03:30+01:00"]


def test_activity_refuses_a_time_that_the_recorders_zone_skipped():
    deployments = write_deployments("path,site,recorder_timezone", "card,pond,Europe/London")
    with pytest.raises(TableError, match="summer time skipped"):
        activity(write_card("20240331_013000"), deployments=deployments)


@pytest.mark.parametrize("reset_name", ["19700101_000500", "20000101_000500"])
def test_activity_leaves_a_reset_clock_undated(reset_name):
    calls = write_card("20240601_230000", "20240602_230000", reset_name)
    with pytest.warns(VocalrsWarning, match=rf"(?s)clock was reset.*{reset_name}"):
        result = activity(calls)
    assert result.history().columns[2:] == ("2024-06-01", "2024-06-02")


@pytest.fixture
def triggered_calls():
    start, delays_s = datetime(2024, 6, 1, 22), [7, 95, 300, 341, 902, 1711, 2503]
    names = [f"pond/{start + timedelta(seconds=x):%Y%m%d_%H%M%S}" for x in delays_s]
    return write_card(*names, "lane/20240601_221300", "lane/20240601_234100", duration_s=1)


@pytest.mark.parametrize("triggered", [None, True])
def test_activity_gives_no_rate_without_a_listening_time(triggered_calls, triggered):
    result = activity(triggered_calls, by="site", triggered=triggered)
    assert get_cells(result, "passes", "passes_per_h") == [(2, None), (7, None)]


def test_activity_gives_rates_for_stored_audio_that_was_not_triggered(triggered_calls):
    assert activity(triggered_calls, by="site", triggered=False)["passes_per_h"] == [3600, 3600]


def test_activity_divides_by_a_triggered_recorders_stated_listening_time(triggered_calls):
    Path("card/wood").mkdir()
    rows = [
        f"card/{site},{site},2024-06-0{day}T21:00,2024-06-0{day + 1}T05:00,yes"
        for site in ("pond", "lane", "wood", "other survey")
        for day in (1, 2)
    ]
    deployments = write_deployments("path,site,start,end,triggered", *rows)
    result = activity(triggered_calls, deployments=deployments)
    assert result["recorded_h"] == [8] * 6
    assert result["passes_per_h"] == [0.25, 0, 0.875, 0, 0, 0]
    assert get_history(result)["owl", "wood"] == [0, 0]


def test_activity_gives_no_zero_for_a_triggered_night_that_was_not_searched():
    calls = write_card("pond/a/20240601_221307", "pond/b/20240602_221307", duration_s=1)
    deployments = write_deployments(
        "path,site,start,end,triggered", "card/pond,pond,2024-06-01,2024-06-04,yes"
    )
    result = activity(calls[:1], recordings="card/pond/a", deployments=deployments)
    assert get_cells(result, "night", "calls", "calls_per_h") == [
        ("2024-06-01", 1, None),
        ("2024-06-03", 0, None),
    ]


def test_read_deployments_normalises_the_spaces_and_accents_of_a_site():
    table = write_deployments("path,site", "a,\xc9tang\xa0Nord", "b,E\u0301tang Nord")
    assert [row.site for row in read_deployments(table)] == ["\xc9tang Nord"] * 2
