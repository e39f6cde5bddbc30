"""Zeros and NA come from what each survey searched, for each label."""

import shutil
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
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
    write_rows,
)
from vocalrs import Call, TableError, VocalrsWarning, activity
from vocalrs.annotations.saving import save_correction
from vocalrs.annotations.tables import compute_table_digest, compute_table_token

pytestmark = pytest.mark.filterwarnings("ignore::vocalrs.VocalrsWarning")

PITCHES_HZ = {"common": 45_000, "soprano": 55_000, "serotine": 27_000}
FIXTURES = Path(__file__).parents[1] / "fixtures"
BIRDNET_HEADER = "Start (s),End (s),Scientific name,Common name,Confidence,File"


@pytest.fixture(autouse=True)
def run_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def card():
    """The pond has a species on each of three nights, the lane a serotine, and the wood nothing."""
    for day, pitch_hz in enumerate(PITCHES_HZ.values(), 1):
        write_bat_pass(Path(f"card/pond/2024060{day}_220000.wav"), pitch_hz)
    write_bat_pass(Path("card/lane/20240601_220000.wav"), 27_000, seed=1)
    write_bat_pass(Path("card/wood/20240602_220000.wav"))
    return "card"


@pytest.mark.slow
def test_activity_has_silent_sites_without_a_summary(card, bats):
    vocalrs.survey("card/lane", model=bats, summary="files.csv")
    vocalrs.survey(card, model=bats, output="calls.csv")
    assert get_history(activity("calls.csv"))["common", "wood"] == [None, 0, None]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"output": "calls.csv"}, {"output": "out", "format": "raven"}])
def test_annotate_many_records_its_effort(card, bats, options):
    calls = vocalrs.annotate_many(bats, card, **options)
    for source in (calls, options["output"]):
        assert get_history(activity(source))["soprano", "wood"] == [None, 0, None]


@pytest.mark.slow
def test_activity_finds_the_effort_of_a_renamed_and_moved_table(card, bats):
    vocalrs.survey(card, model=bats, output="calls.csv")
    expected = list(activity("calls.csv"))
    Path("calls.csv").rename("final.csv")
    shutil.move("card", "disk")
    assert list(activity("final.csv", audio="disk")) == expected


@pytest.mark.slow
def test_activity_gives_na_only_for_species_over_a_sites_sample_rate(card, bats):
    for hour, pitch_hz in ((21, 27_000), (22, None), (23, None)):
        write_bat_pass(Path(f"card/slow/20240601_{hour}0000.wav"), pitch_hz, 96_000)
    vocalrs.survey(card, model=bats, output="calls.csv")
    result = activity("calls.csv")
    assert [get_history(result)[x, "slow"][0] for x in PITCHES_HZ] == [None, None, 1]
    rows = [row for row in result if row["site"] == "slow"]
    assert get_cells(rows, "label", "passes_per_h") == [("serotine", 1200)]


@pytest.mark.slow
def test_history_has_no_zero_for_species_outside_the_searched_band(card, bats):
    vocalrs.survey(card, model=bats, band=(15_000, 35_000), output="calls.csv")
    history = get_history(activity("calls.csv"))
    assert history["common", "pond"] == history["soprano", "pond"] == [None] * 3
    assert history["serotine", "wood"] == [None, 0, None]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["calls.csv", "serotines.csv"])
def test_history_has_no_row_for_species_filtered_out_of_the_table(card, bats, name):
    vocalrs.survey(card, model=bats, output="calls.csv")
    rows = [row for row in read_rows(Path("calls.csv")) if row["label"] == "serotine"]
    history = get_history(activity(write_rows(Path(name), rows)))
    assert history == {
        ("serotine", "lane"): [1, None, None],
        ("serotine", "pond"): [0, 0, 1],
        ("serotine", "wood"): [None, 0, None],
    }


@pytest.mark.slow
def test_history_has_no_zero_for_a_site_filtered_out_of_the_table(card, bats):
    vocalrs.survey(card, model=bats, output="calls.csv")
    rows = read_rows(Path("calls.csv"))
    lowest_score = min(row["label_score"] for row in rows)
    rows = [row | {"label_score": lowest_score} for row in rows if "lane" not in row["file"]]
    history = get_history(activity(write_rows(Path("calls.csv"), rows)))
    assert (history["serotine", "lane"][0], history["common", "lane"][0]) == (None, 0)


@pytest.mark.slow
def test_history_keeps_the_zeros_of_a_label_renamed_in_every_row(card, bats):
    vocalrs.survey(card, model=bats, output="calls.csv")
    calls = vocalrs.load_calls("calls.csv")
    renamed = [replace(x, label="PIPPIP") if x.label == "common" else x for x in calls]
    vocalrs.save_calls(renamed, "calls.csv")
    history = get_history(activity("calls.csv"))
    assert history["PIPPIP", "pond"] == [1, 0, 0]
    assert ("common", "pond") not in history


def test_activity_counts_a_segments_effort_in_the_hour_of_its_calls():
    samples = np.random.default_rng(0).normal(0, 0.003, 180 * 8000)
    samples[150 * 8000 :][:1600] += np.hanning(1600) * np.sin(np.arange(1600) * 1.2)
    vocalrs.Audio(samples, 8000).save(path := Path("20240601_225900.wav"))
    vocalrs.survey([Call(path, 140, 170)], output="calls.csv")
    assert get_cells(activity("calls.csv", by="hour"), "hour", "calls_per_h") == [(23, 120)]


def test_activity_names_a_row_after_the_end_of_its_recording():
    write_recording(Path("20240601_230000.wav"), 2)
    rows = ["20240601_230000.wav,1,1.5,owl", "20240601_230000.wav,1500000,1500001,owl"]
    with pytest.raises(TableError, match="row 3"):
        activity(write_lines(Path("calls.csv"), "file,onset_s,offset_s,label", *rows))


def test_activity_writes_each_visits_effort_beside_the_history():
    names = [f"marsh/2024060{day}" for day in (1, 2, 3)] + ["ridge/20240601"]
    files = [write_recording(Path(f"sites/{name}_230000.wav")) for name in names]
    activity(make_calls(files[2:3]), recordings="sites", history="history.csv", visit_nights=3)
    assert Path("history.csv").read_text().split()[1:] == ["owl,marsh,1", "owl,ridge,0"]
    assert Path("history.effort.csv").read_text().split()[1:] == ["owl,marsh,3", "owl,ridge,1"]


@pytest.mark.parametrize("pattern", ["sites", "sites/*/*.csv"])
def test_activity_gives_zeros_for_a_site_with_an_empty_birdnet_table(pattern):
    for site, rows in {"marsh": ["0,3,Strix aluco,Tawny Owl,0.91,"], "ridge": []}.items():
        file = write_recording(Path(f"sites/{site}/20240501_050000.wav"), 36)
        write_recording(file.with_name("20240502_050000.wav"), 36)
        lines = [row + str(file) for row in rows]
        write_lines(file.with_suffix(".BirdNET.results.csv"), BIRDNET_HEADER, *lines)
    assert get_cells(activity(sorted(Path().glob(pattern))), "site", "calls", "recorded_h") == [
        ("marsh", 1, 0.01),
        ("ridge", 0, 0.01),
    ]


@pytest.fixture
def hits():
    """Two recordings with hits scored 0.05, 0.15 and so on up to 0.95."""
    files = [write_recording(Path(f"wood/20240601_{hour}0000.wav")) for hour in (22, 23)]
    calls = [
        Call(files[i % 2], i, i + 0.5, "owl", label_score=(i + 0.5) / 10, status="predicted")
        for i in range(10)
    ]
    vocalrs.save_calls(calls, "hits.csv")
    return calls


def write_review(calls, statuses):
    calls = [replace(call, status=statuses.get(i, call.status)) for i, call in enumerate(calls)]
    table = Path("hits.csv").absolute()
    save_correction(
        calls,
        Path("hits.reviewed.csv"),
        [compute_table_token(table, compute_table_digest(table), table.parent)],
    )


def test_activity_leaves_out_doubtful_predictions_and_counts_them(hits):
    with pytest.warns(VocalrsWarning, match="left out 5 calls that nobody checked"):
        assert activity("hits.csv")["calls"] == [5]
    assert activity("hits.csv", min_score=0)["calls"] == [10]


@pytest.mark.parametrize("tables", [["hits.csv"], ["hits.csv", "hits.reviewed.csv"], ["."]])
def test_activity_uses_the_reviewed_table_in_place_of_its_original(hits, tables):
    write_review(hits, {0: "confirmed", 8: "rejected", 9: "rejected"})
    assert activity(tables)["calls"] == [4]


@pytest.mark.slow
def test_write_report_counts_as_activity_does(hits):
    write_review(hits, {9: "rejected"})
    vocalrs.write_report("report.html", "hits.csv")
    assert "of 4 calls" in Path("report.html").read_text()


@pytest.mark.parametrize(("label", "expected"), [("owl", 4), ("frog", 5)])
def test_activity_applies_an_older_review_only_to_its_own_label(hits, label, expected):
    write_review(hits, {9: "rejected"})
    vocalrs.save_calls([replace(call, label=label) for call in hits[::-1]], "hits.csv")
    assert get_cells(activity("hits.csv"), "label", "calls") == [(label, expected)]


def test_activity_refuses_an_oversized_summary_without_reading_it(hits):
    with write_lines(Path("files.csv"), "file,timestamp,duration_s,n_calls").open("a") as file:
        file.truncate(501_000_000)
    with pytest.raises(TableError, match="over the limit"):
        activity("hits.csv", recordings="files.csv")


@pytest.mark.parametrize("content", ["", "{]", '{"version": 2}', '{"version": 1}\n[]'])
def test_activity_refuses_a_damaged_or_newer_effort_file(hits, content):
    Path("hits.csv.effort.jsonl").write_text(content)
    with pytest.raises(TableError, match=r"run the survey again|upgrade vocalrs"):
        activity("hits.csv")


@pytest.mark.parametrize("directory", ["summary-0.5.0", "effort-v1"])
def test_activity_reads_a_stored_survey_without_its_audio(directory):
    history = get_history(activity(FIXTURES / directory / "calls.csv"))
    assert history == {
        ("common", "pond"): [1, 0],
        ("common", "slow"): [None, None],
        ("serotine", "pond"): [0, 0],
        ("serotine", "slow"): [1, 0],
        ("soprano", "pond"): [0, 0],
        ("soprano", "slow"): [None, None],
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_history_agrees_with_a_recount_of_random_deployments(bats, seed):
    """Sites differ in sample rate, searched band, zone, clock and duty cycle."""
    rng, tables, lines = np.random.default_rng(seed), [], ["path,site,timezone,recorder_timezone"]
    detections, searched_s = Counter(), defaultdict(Counter)
    for site in "abc"[: rng.integers(2, 4)]:
        sample_rate = int(rng.choice([96_000, 192_000, 256_000, 384_000]))
        band = [None, (15_000, 35_000), (20_000, 110_000), (38_000, 120_000)][rng.integers(4)]
        low_hz, high_hz = band or (0, np.inf)
        high_hz = min(high_hz, 0.48 * sample_rate)
        detectable = [x for x, hz in PITCHES_HZ.items() if low_hz < hz < high_hz / 1.2]
        zone = str(rng.choice(["Europe/London", "Asia/Kolkata", "America/Denver", "Pacific/Fiji"]))
        clock_hours = int(rng.choice([0, 10, -5]))
        lines.append(f"card/{site},{site},{zone},UTC{clock_hours:+d}")
        start = datetime(2024, 3, 29, int(rng.integers(24)), tzinfo=UTC)
        interval = timedelta(minutes=int(rng.choice([190, 470, 900])))
        for index in range(rng.integers(3, 8)):
            time = start + index * interval
            label = rng.choice([None, *detectable]) if sample_rate > 200_000 and not band else None
            name = f"{time + timedelta(hours=clock_hours):%Y%m%d_%H%M%S}.wav"
            write_bat_pass(Path("card", site, name), PITCHES_HZ.get(label), sample_rate, index)
            night = str((time.astimezone(ZoneInfo(zone)) - timedelta(hours=12)).date())
            detections[label, site, night] += 1
            searched_s[site, night].update(detectable)
        tables.append(f"{site}.csv")
        vocalrs.survey(f"card/{site}", model=bats, band=band, output=tables[-1])
    result = activity(tables, deployments=write_lines(Path("deployments.csv"), *lines))
    nights = sorted({night for _, night in searched_s})
    assert get_history(result) == {
        (label, site): [
            min(detections[label, site, x], 1) if searched_s[site, x][label] else None
            for x in nights
        ]
        for label in PITCHES_HZ
        for site in "abc"[: len(tables)]
    }
    for row in result:
        expected_s = searched_s[row["site"], row["night"]][row["label"]]
        assert row["recorded_h"] == pytest.approx(expected_s / 3600)


@pytest.mark.slow
def test_activity_counts_calls_that_two_surveys_repeat_once(card, bats):
    vocalrs.survey("card/pond", model=bats, output="pond.csv")
    vocalrs.survey(card, model=bats, output="all.csv")
    assert list(activity(["pond.csv", "all.csv"])) == list(activity("all.csv"))


@pytest.mark.slow
def test_activity_refuses_different_surveys_of_the_same_calls(card, bats):
    vocalrs.survey(card, output="unlabelled.csv")
    vocalrs.survey(card, model=bats, output="labelled.csv")
    with pytest.raises(TableError, match="could be counted twice"):
        activity(["unlabelled.csv", "labelled.csv"])


@pytest.mark.slow
def test_activity_refuses_two_cards_that_were_surveyed_at_one_path(bats):
    for table, pitch_hz in (("pond.csv", 45_000), ("lane.csv", 27_000)):
        write_bat_pass(Path("SD/20240601_220000.wav"), pitch_hz, seed=pitch_hz)
        vocalrs.survey("SD", model=bats, output=table)
    with pytest.raises(TableError, match="different audio"):
        activity(["pond.csv", "lane.csv"])


def test_activity_locates_the_recording_of_an_empty_table_kept_apart_from_the_audio():
    for site, rows in {"fen": ["0,3,Strix aluco,Tawny Owl,0.91,"], "heath": []}.items():
        file = write_recording(Path(f"audio/{site}/20240501_050000.wav").absolute())
        write_recording(file.with_name("20240502_050000.wav"))
        table = Path(f"results/{site}/{file.stem}.BirdNET.results.csv")
        write_lines(table, BIRDNET_HEADER, *(row + str(file) for row in rows))
    assert get_history(activity("results")) == {
        ("Tawny Owl", "fen"): [1],
        ("Tawny Owl", "heath"): [0],
    }


@pytest.mark.slow
def test_activity_gives_a_triggered_night_with_no_file_its_own_recorders_labels(bats):
    write_bat_pass(Path("card/bridge/20240601_221307.wav"), 45_000)
    write_bat_pass(Path("card/barn/20240601_220000.wav"), 27_000, 96_000)
    rows = [f"card/bridge,bridge,2024-06-0{x},21:00,2024-06-0{x + 1},5:00,yes" for x in (1, 2)]
    header = "path,site,Start date,Start time,End date,End time,triggered"
    deployments = write_lines(Path("deployments.csv"), header, *rows)
    result = activity(vocalrs.survey("card", model=bats, deployments=deployments))
    assert get_history(result)["common", "bridge"] == [1, 0]
