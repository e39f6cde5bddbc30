"""Activity, against examples worked by hand."""

import csv
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vocalrs
from vocalrs import Call, FileError, OptionError, TableError, VocalrsWarning, activity

pytestmark = pytest.mark.filterwarnings("ignore::vocalrs.VocalrsWarning")


def write_recording(path, seconds):
    vocalrs.Audio(np.full(100 * seconds, 0.1), 100).save(path)
    return path


def make_calls(file, onsets, label="owl", **more):
    return [Call(file, onset, onset + 0.05, label, **more) for onset in onsets]


def get_cells(table, *names):
    return [tuple(row[name] for name in names) for row in table]


def test_activity_counts_a_recording_across_midnight_in_one_night(tmp_path):
    file = write_recording(tmp_path / "wood" / "20240531_233000.wav", 3600)
    result = activity(
        make_calls(file, [10, 10.3, 10.6, 1799.9, 1800.2, 3000]), by="night, date, hour"
    )
    names = "night", "date", "hour", "recorded_h", "calls", "passes", "minutes", "calls_per_h"
    assert get_cells(result, *names) == [
        ("2024-05-31", "2024-05-31", 23, 0.5, 4, 2, 2, 8),
        ("2024-05-31", "2024-06-01", 0, 0.5, 2, 1, 2, 4),
    ]
    assert result.calls["clock_time"][-2:] == ["2024-06-01T00:00:00.200000", "2024-06-01T00:20:00"]
    assert get_cells(result.regrouped("night"), "calls", "passes", "recorded_h") == [(6, 3, 1)]
    assert set(get_cells(result.calls, "site", "night")) == {("wood", "2024-05-31")}


def test_activity_ends_a_night_at_noon(tmp_path):
    file = write_recording(tmp_path / "20240601_115900.wav", 180)
    result = activity(make_calls(file, [59.9, 60, 170]), by="night")
    assert get_cells(result, "night", "calls", "minutes_recorded") == [
        ("2024-05-31", 1, 1),
        ("2024-06-01", 2, 2),
    ]


def test_activity_counts_only_the_recorded_part_of_a_duty_cycle(tmp_path):
    """A minute in ten at 22:00, one minute at 23:00 with no call, and nothing at midnight."""
    files = [write_recording(tmp_path / f"20240531_22{i}000.wav", 60) for i in range(6)]
    write_recording(tmp_path / "20240531_230000.wav", 60)
    late = write_recording(tmp_path / "20240601_010000.wav", 30)
    calls = make_calls(files[0], [1, 30]) + make_calls(files[3], [5]) + make_calls(late, [2])
    result = activity(calls, by=["night", "hour"])
    assert get_cells(result, "hour", "calls", "minutes", "minutes_recorded", "calls_per_h") == [
        (22, 3, 2, 6, 30), (23, 0, 0, 1, 0), (1, 1, 1, 1, 120),
    ]  # fmt: skip


def test_activity_doubles_the_effort_of_a_repeated_hour(tmp_path):
    """British clocks went back from 02:00 to 01:00 at 01:00 UTC."""
    file = write_recording(tmp_path / "20241026_233000Z.wav", 3 * 3600)
    calls = make_calls(file, [60, 3600, 7200, 10_000])
    result = activity(calls, by="hour", timezone="Europe/London")
    assert get_cells(result, "hour", "recorded_h", "calls", "minutes") == [
        (0, 0.5, 1, 1),
        (1, 2, 2, 2),
        (2, 0.5, 1, 1),
    ]
    assert result.calls["clock_time"][1:3] == [
        "2024-10-27T01:30:00+01:00",
        "2024-10-27T01:30:00+00:00",
    ]
    with pytest.warns(VocalrsWarning, match=r"clocks \(UTC\).*--timezone"):
        assert activity(calls, by="hour")["hour"] == [0, 1, 2, 23]


def test_activity_converts_each_recorders_zone_to_timezone(tmp_path):
    names = "20240601_053000Z", "20240601_110000+0530", "20240601_003000-0500"
    calls = [make_calls(write_recording(tmp_path / x / f"{x}.wav", 60), [1])[0] for x in names]
    for zone in ("Asia/Kolkata", "+05:30", "UTC+5:30"):
        assert get_cells(activity(calls, by="hour", timezone=zone), "hour", "calls") == [(11, 3)]
    assert get_cells(activity(calls, by="hour"), "hour", "calls") == [(0, 1), (5, 1), (11, 1)]
    for zone in ("Londres", "+30", "../x", 3, ""):
        with pytest.raises(OptionError, match="Europe/London"):
            activity(calls, timezone=zone)


def test_activity_counts_undated_recordings_separately(tmp_path):
    dated, undated = (
        write_recording(tmp_path / x, 36) for x in ("20240531_220000.wav", "tape.wav")
    )
    with pytest.warns(VocalrsWarning, match=r"(?s)no clock time.*tape\.wav"):
        result = activity(make_calls(dated, [1]) + make_calls(undated, [1, 9]), by="hour")
    assert get_cells(result, "hour", "calls", "recorded_h") == [(22, 1, 0.01), (None, 2, 0.01)]
    assert result.undated == [undated]


def test_history_distinguishes_absence_from_no_effort(tmp_path):
    names = "a/20240601_22", "a/20240602_22", "a/20240604_01", "b/20240601_22", "c/20240602_22"
    files = [write_recording(tmp_path / "card" / f"{name}0000.wav", 10) for name in names]
    calls = (
        make_calls(files[0], [1]) + make_calls(files[2], [1], "frog") + make_calls(files[3], [1])
    )
    calls += make_calls(files[1], [1], status="rejected")
    result = activity(calls, recordings=tmp_path / "card", history=tmp_path / "history.csv")
    assert (tmp_path / "history.csv").read_text().splitlines() == [
        "label,site,2024-06-01,2024-06-02,2024-06-03",
        "frog,a,0,0,1", "frog,b,0,NA,NA", "frog,c,NA,0,NA",
        "owl,a,1,0,0", "owl,b,1,NA,NA", "owl,c,NA,0,NA",
    ]  # fmt: skip
    pooled = result.history("owl", visit_nights=2)
    assert get_cells(pooled, "2024-06-01", "2024-06-03") == [(1, 0), (1, None), (0, None)]
    # Nothing says that the folder with no calls was searched.
    assert set(activity(calls)["site"]) == {"a", "b"}


@pytest.mark.slow
def test_activity_gives_no_rates_for_missing_audio(tmp_path):
    result = activity(make_calls(tmp_path / "20240531_225959.wav", [0, 2]), by="hour")
    assert get_cells(result, "hour", "calls", "recorded_h", "calls_per_h") == [
        (22, 1, None, None),
        (23, 1, None, None),
    ]
    assert result.plot(tmp_path / "counts.png").axes[0].get_ylabel() == "Calls"


@pytest.fixture
def card(tmp_path):
    for name in ("pond/20240531_220000", "pond/Data/20240601_020000"):
        vocalrs.examples.bat_pass().save(tmp_path / "card" / f"{name}.wav")
    noise = np.random.default_rng(0).normal(0, 0.003, 384_000)
    vocalrs.Audio(noise, 384_000).save(tmp_path / "card/lane/20240531_220000.wav")
    (tmp_path / "card/lane/20240601_220000.wav").write_bytes(b"")
    return tmp_path / "card"


@pytest.mark.slow
@pytest.mark.parametrize("summary", ["files.csv", "files.jsonl"])
def test_activity_gives_the_same_for_a_saved_and_a_moved_survey(card, tmp_path, summary):
    table = vocalrs.survey(card, output=card / "calls.csv", summary=card / summary)
    result = activity(table)
    assert get_cells(result, "site", "night", "calls", "passes") == [
        ("lane", "2024-05-31", 0, 0),
        ("pond", "2024-05-31", 20, 2),
    ]
    assert "1 recording failed" in result.notes[0]
    assert list(activity(card / "calls.csv")) == list(result)
    moved = card.rename(tmp_path / "moved")
    assert list(activity(moved / "calls.csv")) == list(result)
    for path in moved.rglob("*.wav"):
        path.unlink()
    assert list(activity(moved / "calls.csv")) == list(result)
    with pytest.raises(FileError, match="also an input"):
        activity(moved / "calls.csv", output=moved / summary)


def test_activity_counts_only_the_stated_recordings(card, tmp_path):
    vocalrs.Audio(np.zeros(10_000), 1000).save(slow := card / "lane/20240531_230000.wav")
    calls = tmp_path / "calls.csv"
    vocalrs.survey(card, band=(30_000, 100_000), output=calls, raven=tmp_path / "raven")
    result = activity(calls, recordings=card, by="site")
    assert get_cells(result, "site", "minutes_recorded") == [("lane", 1), ("pond", 2)]
    assert str(slow) in result.notes[0]
    assert activity(calls, recordings=card / "pond/Data")["calls"] == [10]
    assert activity(tmp_path / "raven", audio=card)["passes"] == [0, 2]
    with pytest.raises(OptionError, match="holds no table"):
        activity(card)


@pytest.mark.slow
def test_plot_elides_a_long_gap_between_dates(tmp_path):
    names = "20190102_220000", "20240601_220000", "20240603_220000"
    calls = [make_calls(write_recording(tmp_path / f"{name}.wav", 60), [1])[0] for name in names]
    ticks = activity(calls).plot(tmp_path / "a.png").axes[1].get_yticklabels()
    assert [x.get_text()[-5:] for x in ticks] == ["01-02", "…", "06-01", "06-02", "06-03"]


def test_activity_reads_a_summary_that_a_spreadsheet_saved(card, tmp_path):
    vocalrs.survey(card, output=(calls := tmp_path / "calls.csv"), summary=tmp_path / "files.csv")
    rows = list(csv.reader((tmp_path / "files.csv").read_text().splitlines()))
    for row in rows[1:]:
        row[2], row[rows[0].index("site")] = row[2].replace(".", ","), "Étang"
    rows[0][2] = "Duration S"
    with (tmp_path / "files.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    assert get_cells(activity(calls), "site", "calls_per_h") == [("Étang", 24_000)]
    text = (tmp_path / "files.csv").read_text().replace("2024-05-31T22:00:00", "31/05/24 22:00")
    (tmp_path / "files.csv").write_text(text)
    with pytest.raises(TableError, match=r"row 2: .* year first"):
        activity(calls)


@pytest.mark.slow
def test_load_calls_ignores_the_outputs_of_activity_and_syntax(card, cli):
    calls = make_calls(card / "pond/20240531_220000.wav", [0.1, 0.3])
    vocalrs.save_calls(calls, card / "labels.csv")
    outputs = [f"--{x}={card / x}.csv" for x in ("output", "history", "clock-times")]
    assert "owl" in cli("activity", card / "labels.csv", *outputs, "--plot", "a.png").stdout
    cli("syntax", card / "labels.csv", "-o", card / "bouts.csv", "--transitions", card / "next.csv")
    assert vocalrs.load_calls(card) == calls
    assert (
        "also an input"
        in cli("activity", card / "labels.csv", "-o", card / "labels.csv", status=1).stderr
    )
    assert (
        "did you mean 'hour'"
        in cli("activity", card / "labels.csv", "--by", "hours", status=2).stderr
    )
    assert "detect" in cli("activity", card / "pond/20240531_220000.wav", status=2).stderr


@given(
    st.lists(
        st.tuples(st.integers(0, 200_000), st.integers(1, 9000), st.sampled_from("ab")),
        min_size=1,
        max_size=6,
    ),
    st.data(),
)
def test_activity_agrees_with_a_count_by_seconds(spans, data):
    lines, calls, seconds, call_counts, minutes = [], [], Counter(), Counter(), set()
    for i, (start, length, site) in enumerate(spans):
        began = datetime(2024, 5, 31) + timedelta(seconds=start)
        file = str(Path(f"{i}.wav").absolute())
        lines.append(
            {"file": file, "site": site, "timestamp": began.isoformat(), "duration_s": length}
        )
        seconds.update((site, x // 3600 % 24) for x in range(start, start + length))
        minutes |= {(site, x // 60) for x in range(start, start + length)}
        onsets = data.draw(st.lists(st.integers(0, length - 1), max_size=5))
        call_counts.update((site, (start + x) // 3600 % 24) for x in onsets)
        calls += make_calls(file, onsets)
    result = activity(calls, by=["site", "hour"], recordings=lines)
    assert get_cells(result, "site", "hour") == sorted(seconds)
    recorded = Counter((site, x // 60 % 24) for site, x in minutes)
    for row in result:
        key = row["site"], row["hour"]
        assert (row["calls"], row["minutes_recorded"]) == (call_counts[key], recorded[key])
        assert row["recorded_h"] == pytest.approx(seconds[key] / 3600)


@pytest.mark.slow
def test_write_report_needs_no_audio_and_shows_no_path(card, tmp_path):
    vocalrs.examples.bat_pass().save(card / "pond" / "undated.wav")
    vocalrs.survey(card, output=(calls := tmp_path / "calls.csv"), summary=tmp_path / "files.csv")
    for source in (calls, sorted(card.rglob("*.wav"))):
        assert vocalrs.write_report(page := tmp_path / "r.html", source).n_calls == 30
        assert all(
            f"<h2>{x}</h2>" in page.read_text() for x in ("Effort", "Calls to check", "Examples")
        )
        assert "undated.wav" in page.read_text()
        assert str(tmp_path) not in page.read_text()
    for path in card.rglob("*.wav"):
        path.unlink()
    assert vocalrs.write_report(page, calls) is None
    assert "<h2>Species</h2>" in page.read_text()


@pytest.mark.slow
def test_activity_gives_zeros_for_a_survey_with_no_calls(card, tmp_path):
    table = vocalrs.survey(card / "lane/20240531_220000.wav")
    assert get_cells(activity(table), "site", "calls", "calls_per_h") == [("lane", 0, 0)]
    assert vocalrs.write_report(tmp_path / "r.html", table) is None
    assert "No call is waiting" in (tmp_path / "r.html").read_text()
    vocalrs.survey(table.recordings["file"], output=tmp_path / "c.csv", summary=tmp_path / "f.csv")
    assert activity(tmp_path / "c.csv")["calls"] == [0]
    assert vocalrs.write_report(tmp_path / "r.html", tmp_path / "c.csv") is None
