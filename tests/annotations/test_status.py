"""The status of a call, and its effect on training and evaluation."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

import vocalrs
from support.songs import write_songs
from vocalrs import Call, TableError, VocalrsWarning, compare, load_calls, save_calls, train
from vocalrs.ui.viewer.root_directory import RootDirectory
from vocalrs.ui.viewer.table import CallTable

TABLES_0_1 = Path(__file__).parents[1] / "fixtures" / "tables-0.1.0"
STATUS_TABLE = "file,start,end,Status\nbird.wav,0,0.1,{}\nbird.wav,0.1,0.2,{}"


def set_status(status, calls):
    return [replace(call, status=status) for call in calls]


@pytest.mark.parametrize("name", ["t.csv", "t.selections.txt"])
def test_save_calls_round_trips_status_and_scores(bird, tmp_path, name):
    calls = [
        Call(bird, 0.1, 0.2, "a", score=0.5),
        Call(bird, 0.2, 0.3, "b", status="predicted", score=31.5, label_score=0.25, peak_hz=4e3),
        Call(bird, 0.3, 0.35, "c", status="confirmed", label_score=0.0),
        Call(bird, 0.35, 0.4, status="rejected"),
    ]
    for subset in (calls, calls[:1]):
        save_calls(subset, tmp_path / name)
        assert load_calls(tmp_path / name) == subset


def test_load_calls_keeps_an_unrelated_status_column_as_an_extra(bird, tmp_path):
    table = tmp_path / "t.csv"
    table.write_text(STATUS_TABLE.format("confirmed", "juvenile"))
    assert [(x.status, x.extra["Status"]) for x in load_calls(table)][1] == ("marked", "juvenile")


def test_load_calls_reads_a_status_column_in_any_case(bird, tmp_path):
    table = tmp_path / "t.csv"
    table.write_text(STATUS_TABLE.format("Rejected", ""))
    assert [x.status for x in load_calls(table)] == ["rejected", "marked"]


def test_load_calls_reports_a_misspelt_status(bird, tmp_path):
    table = tmp_path / "t.csv"
    table.write_text(STATUS_TABLE.format("predicted", "confrimed"))
    with pytest.raises(TableError, match=r"row 3.*'confrimed'"):
        load_calls(table)


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("marked.csv", ("marked", None, None), "marked"),
        ("annotate.csv", ("predicted", 1, None), "predicted"),
        ("annotate.selections.txt", ("predicted", 1, None), "predicted"),
        ("classify.csv", ("predicted", 1, None), "predicted"),
        ("detect.csv", ("predicted", None, 3076.5), "predicted"),
        ("detect.selections.txt", ("predicted", None, 3076.5), "predicted"),
        ("detect-model.csv", ("predicted", 1, 3076.5), "predicted"),
        ("detect-model.selections.txt", ("predicted", 1, 3076.5), "predicted"),
        ("detect-classify.csv", ("predicted", 1, 3076.5), "predicted"),
        ("detect.edited.csv", ("marked", None, 3076.5), "predicted"),
        ("detect-model.edited.csv", ("marked", None, 3076.5), "predicted"),
        ("measure.csv", ("marked", None, 3077.39), "marked"),
        ("measure-found.csv", ("predicted", None, 3077.04), "predicted"),
    ],
)
def test_load_calls_migrates_version_0_1_tables(name, first, second):
    a, b, _ = load_calls(TABLES_0_1 / name)
    assert ((a.status, a.label_score, a.peak_hz), b.status) == (first, second)
    assert not a.extra.keys() & {"peak_hz", "label_score"}


@pytest.mark.slow
def test_detectors_and_classifiers_return_predicted_calls(songs, model, tmp_path):
    file = songs[0].file
    vocalrs.survey(file, model=model, output=tmp_path / "s.csv")
    labelled = model.classify(songs[:3]) + model.annotate(file) + load_calls(tmp_path / "s.csv")
    assert all(call.status == "predicted" and 0.5 < call.label_score <= 1 for call in labelled)
    assert {(x.status, x.label_score, type(x.peak_hz)) for x in vocalrs.detect(file)} == {
        ("predicted", None, float)
    }
    assert set(vocalrs.measure(file)["status"]) == {"predicted"}
    assert vocalrs.measure([songs[0], labelled[1]])["status"] == ["marked", "predicted"]
    assert model.classify(set_status("rejected", songs[:1]))[0].status == "rejected"


def test_evaluation_rejects_predictions_as_ground_truth(songs, tmp_path):
    predictions = set_status("predicted", songs)
    for job in (
        lambda: compare(predictions, songs),
        lambda: vocalrs.evaluate(predictions),
        lambda: vocalrs.tune(predictions),
        lambda: vocalrs.evaluate_detector(predictions),
        lambda: vocalrs.write_htk(tmp_path / "htk", predictions),
    ):
        with pytest.raises(TableError, match="all 60 calls are predicted"):
            job()


def test_compare_uses_only_reviewed_calls_as_ground_truth(songs):
    predictions = set_status("predicted", songs)
    reviewed = (
        set_status("confirmed", songs[:5]) + set_status("rejected", songs[5:7]) + predictions[7:8]
    )
    with pytest.warns(VocalrsWarning, match="left out 1 predicted call"):
        scores = compare(reviewed, predictions[:7])
    assert (len(scores.pairs), len(scores.extra), scores.missed) == (5, 2, ())
    assert compare(songs[:5], reviewed[:7]).f1 == 1
    assert vocalrs.recommend(reviewed[:7]).n_calls == 5


@pytest.mark.slow
def test_train_uses_predictions_only_from_explicit_inputs(tmp_path, cli):
    calls = write_songs(tmp_path, range(2))
    save_calls(calls[:12] + set_status("predicted", calls[12:]), tmp_path / "labels.csv")
    with pytest.warns(VocalrsWarning, match="skipped 12 predicted calls"):
        assert sum(train(tmp_path).n_calls) == 12
    assert sum(train(tmp_path / "labels.csv").n_calls) == 24
    save_calls(predictions := set_status("predicted", calls), tmp_path / "labels.csv")
    assert sum(train(predictions).n_calls) == 24
    for verb in ("train", "train-detector"):
        assert "name their table" in cli(verb, ".", "-o", "m.vocalrs", status=1).stderr


@pytest.mark.slow
def test_train_uses_rejected_calls_as_background(songs, model, tmp_path):
    rng, time = np.random.default_rng(0), np.arange(64_000) / 32_000
    beeps = 0.3 * np.sin(2 * np.pi * 3500 * time) * (time % 0.4 > 0.28)
    for name in ("cage.wav", "yard.wav", "later.wav"):
        soundfile.write(tmp_path / name, beeps + rng.normal(0, 0.004, len(time)), 32_000)
    false_positives = model.annotate(tmp_path / "cage.wav")
    assert false_positives
    retrained = train(songs[:24] + set_status("rejected", false_positives))
    assert (retrained.n_calls, retrained.annotate(tmp_path / "later.wav")) == (model.n_calls, [])
    assert vocalrs.train_detector(songs[:24]).detect(tmp_path / "later.wav")
    rejected = set_status(
        "rejected", [x for n in ("cage.wav", "yard.wav") for x in vocalrs.detect(tmp_path / n)]
    )
    assert vocalrs.train_detector(songs[:24] + rejected).detect(tmp_path / "later.wav") == []


@pytest.mark.slow
def test_call_table_changes_status_only_of_corrected_or_confirmed_calls(songs, model, tmp_path):
    save_calls(model.annotate(shutil.copy(songs[0].file, tmp_path)), tmp_path / "found.csv")
    table = CallTable(RootDirectory(tmp_path), "found.csv", {})
    table.relabel(0, "mine")
    table.relabel(1, table.calls[1].label)
    saved = load_calls(table.save(table.suggest_output_name()))
    assert [x.status for x in saved[:3]] == ["marked", "confirmed", "predicted"]
    assert (saved[0].score, saved[0].label_score) == (None, None)
    table.confirm(range(12))
    assert [x.status for x in table.calls] == ["marked"] + ["confirmed"] * 11
