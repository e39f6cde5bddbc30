import csv
import json
import threading
from dataclasses import dataclass
from pathlib import Path

import crowsetta
import numpy as np
import pytest

import vocalrs
from vocalrs import OptionError, batch, examples
from vocalrs.detection import detector
from vocalrs.workflows.surveys import detecting


@dataclass
class StubModel:
    early: str = "=early"
    settings = vocalrs.Settings(0.001, 0.0005, 3)

    @property
    def labels(self):
        return self.early, "late"

    def check_recording(self, stream):
        return None

    def _find_detectable_labels(self, stream, band):
        return self.labels

    def labelled(self, stream, calls, threads):
        return [
            c._replace(label=self.early if c.onset < 0.7 else "late", label_score=0.5)
            for c in calls
        ]


@pytest.fixture(autouse=True)
def patch_model_class(monkeypatch):
    monkeypatch.setattr(detecting, "Model", StubModel)
    monkeypatch.setattr(detecting.store, "compute_fingerprint", repr)


@pytest.fixture
def night(tmp_path):
    for name in ("a/20240531_223911.WAV", "b/20240531_223911.WAV"):
        examples.bat_pass().save(tmp_path / "night" / name)
    hiss = np.random.default_rng(0).normal(0, 0.01, 100_000)
    vocalrs.Audio(hiss, 384_000).save(tmp_path / "night" / "quiet.wav")
    return tmp_path / "night"


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_detect_command_writes_calls_raven_tables_and_a_summary(cli, night):
    (night / "broken.wav").write_bytes(b"")
    result = cli(
        "detect", night, "-o", "calls.csv", "--raven", "raven", "--summary", "s.csv", status=1
    )
    assert "Found 20 calls" in result.stderr
    assert "broken.wav is empty" in result.stderr

    first = night / "a" / "20240531_223911.WAV"
    expected = [(c.file, c.onset, c.offset, c.low_hz, c.score) for c in vocalrs.detect(first)]
    for table in ("calls.csv", "raven"):
        calls = vocalrs.load_calls(table)
        assert len(calls) == 20
        assert [(c.file, c.onset, c.offset, c.low_hz, c.score) for c in calls[:10]] == expected
    assert len(Path("raven/quiet.vocalrs.selections.txt").read_text().splitlines()) == 1

    lines = [(row["timestamp"], row["n_calls"], bool(row["error"])) for row in read_rows("s.csv")]
    assert lines == [("", "", True), ("", "0", False), *[("2024-05-31T22:39:11", "10", False)] * 2]


def test_detect_command_prints_rows_without_an_output(cli, night):
    rows = [json.loads(line) for line in cli("detect", night / "a", "--json").stdout.splitlines()]
    assert [row["onset_s"] for row in rows] == pytest.approx(np.arange(10) / 10 + 0.05, abs=0.001)
    assert len(cli("detect", night, "--threshold", 80).stdout.splitlines()) <= 1
    cli("detect", night, "--threshold", 0.5, status=2)


@pytest.mark.slow
def test_survey_labels_calls_and_recordings_with_a_model(night, tmp_path):
    table = vocalrs.survey(
        night / "a", model=StubModel(), summary=tmp_path / "s.csv", raven=tmp_path / "r"
    )
    assert table["label"] == ["=early"] * 7 + ["late"] * 3
    assert set(table["label_score"]) == {0.5}
    (line,) = read_rows(tmp_path / "s.csv")
    assert (line["label"], line["label_share"]) == ("'=early", "0.7")
    assert json.loads(line["counts"]) == {"=early": 7, "late": 3}
    (path,) = (tmp_path / "r").iterdir()
    boxes = crowsetta.formats.bbox.Raven.from_file(path).to_bbox()
    assert [box.onset for box in boxes] == pytest.approx(table["onset_s"])
    assert boxes[-1].label == "late"


@pytest.mark.slow
@pytest.mark.parametrize(("early", "redone"), [("=early", 1), ("other", 3)])
def test_survey_rows_resumes_unless_the_model_changed(night, tmp_path, monkeypatch, early, redone):
    options = {"output": tmp_path / "calls.csv", "summary": tmp_path / "s.csv", "jobs": 1}
    rows = vocalrs.survey_rows(night, model=StubModel(), **options)
    next(rows)
    rows.close()
    assert not options["output"].exists()

    searched, choose = [], detector.find_boxes
    monkeypatch.setattr(detector, "find_boxes", lambda *a: searched.append(a) or choose(*a))
    resumed = list(vocalrs.survey_rows(night, model=StubModel(early), **options))
    assert len(searched) == redone
    assert resumed == list(vocalrs.survey(night, model=StubModel(early)))
    assert [row["n_calls"] for row in read_rows(options["summary"])] == ["0", "10", "10"]


def test_run_gives_a_large_item_all_threads():
    def task(item, threads):
        return item, threads, threading.current_thread() is threading.main_thread()

    results = batch.run_batch(task, [1, 2, 30, 40, 3, 4], 3, is_large=lambda item: item > 9)
    assert list(results) == [(n, 3, True) if n > 9 else (n, 1, False) for n in (1, 2, 30, 40, 3, 4)]


def test_survey_rows_rejects_invalid_options_before_searching(night, tmp_path):
    for options in (
        {"model": object()},
        {"summary": tmp_path / "s.xls"},
        {"summary": tmp_path / "s.csv", "output": tmp_path / "s.csv"},
        {"treshold": 20},
    ):
        with pytest.raises(OptionError):
            vocalrs.survey_rows(night, **options)
    with pytest.raises(OptionError, match="survey"):
        vocalrs.detect(night)


@pytest.mark.filterwarnings("ignore::vocalrs.VocalrsWarning")
def test_survey_reads_real_recorders_timestamps(data, tmp_path):
    table = vocalrs.survey(data / "bat-recorders", summary=tmp_path / "s.csv")
    assert not any(table["error"])
    lines = {Path(row["file"]).name: row for row in read_rows(tmp_path / "s.csv")}
    assert lines["0166_20240531_223911.wav"]["timestamp"].startswith("2024-05-31T22:39:11")
    assert lines["Echometer.wav"]["timestamp"].endswith("+01:00")
    assert lines["AudiomothNoBatCalls.WAV"]["n_calls"] == "0"


def test_detect_ignores_time_expansion_at_a_real_rate(tmp_path):
    vocalrs.examples.bat_pass().save(tmp_path / "pass.wav")
    with pytest.warns(vocalrs.VocalrsWarning, match="already a real rate"):
        assert vocalrs.detect(tmp_path / "pass.wav", time_expansion=10)[-1].onset > 0.9
    with pytest.warns(vocalrs.VocalrsWarning, match="for 80 kHz, give 80000"):
        vocalrs.detect(tmp_path / "pass.wav", band=(20, 80))
