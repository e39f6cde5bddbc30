import csv
import json

import numpy as np
import pytest
from sklearn import metrics

import vocalrs
from support.stored_models import SWEEP_RATE as RATE
from support.stored_models import synthesise_sweeps
from vocalrs import AudioError, Call, OptionError, compare, evaluate_detector, train_detector
from vocalrs.annotations.sources import Examples
from vocalrs.models.detector.training_set import DetectorConfig, DetectorTrainingSet


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    directory, detections = tmp_path_factory.mktemp("flights"), []
    for seed in range(5):
        audio, onsets = synthesise_sweeps(seed)
        audio.save(path := directory / f"{seed}.wav")
        detections += [Call(path, onset, onset + 0.005, "sweep") for onset in onsets]
    vocalrs.save_calls(detections, directory / "calls.csv")
    return detections


@pytest.fixture(scope="module")
def detector(calls):
    return train_detector(calls[:-8])


@pytest.mark.slow
def test_train_detector_rejects_sounds_that_detect_keeps(calls, detector, tmp_path):
    assert compare(calls[-8:], vocalrs.detect(calls[-1].file)).precision == 0.5
    detections = detector.detect(calls[-1].file)
    assert compare(calls[-8:], detections, tolerance=0.002).f1 == 1
    assert all(40e3 < call.peak_hz < 65e3 for call in detections)
    assert detector.detect(calls[-1].file, threshold=200) == []
    assert detector.detect(np.zeros(RATE), RATE) == detector.detect(np.ones(9), RATE) == []

    detector.save(tmp_path / "a.vocalrs")
    train_detector(calls[:-8], jobs=1).save(tmp_path / "b.vocalrs")
    assert (tmp_path / "a.vocalrs").read_bytes() == (tmp_path / "b.vocalrs").read_bytes()
    assert vocalrs.load_model(tmp_path / "a.vocalrs").detect(calls[-1].file, jobs=1) == detections
    with pytest.raises(AudioError, match="cannot hold"):
        detector.detect(np.zeros(48_000), 48_000)


@pytest.mark.slow
def test_train_detector_takes_background_only_from_annotated_spans(calls):
    early = [call for call in calls[:-8] if call.offset < 0.48]
    spans = [Call(file, 0, 0.48) for file in {call.file for call in early}]
    assert (
        compare(calls[-8:], train_detector(early, annotated=spans).detect(calls[-1].file)).f1 == 1
    )
    parts = DetectorTrainingSet.from_examples(
        Examples(early, [], []), DetectorConfig(annotated=spans)
    ).chunks
    assert not any(x.is_background[round(0.49 / x.hop_s) :].any() for x in parts)


@pytest.mark.slow
def test_train_detector_learns_bird_syllables(songs):
    trills = [call for call in songs if call.label == "trill"]
    assert compare(trills[-3:], train_detector(trills[:-3]).detect(trills[-1].file)).f1 == 1


@pytest.mark.slow
def test_evaluate_detector_scores_mixtures_above_energy(calls, tmp_path):
    ours, energy = (evaluate_detector(calls, kind=kind) for kind in ("gmm", "energy"))
    assert ours.f1 == 1 > 0.8 > energy.f1 > 0.5
    assert ours.equal_error < energy.equal_error < 0.5
    assert ours.roc_area == pytest.approx(metrics.auc(1 - ours.specificity, ours.sensitivity))
    assert (ours.sensitivity[0], ours.sensitivity[-1], ours.specificity[-1]) == (1, 0, 1)
    assert len(ours.plot(tmp_path / "roc.png").axes[0].lines) == 3
    with pytest.raises(OptionError, match="two or more recordings"):
        evaluate_detector(calls[:8])


@pytest.mark.slow
def test_detect_command_applies_a_detector_and_a_model(calls, cli, tmp_path):
    directory = calls[0].file.parent
    printed = cli(
        "train-detector", directory / "calls.csv", "-o", "d.vocalrs", "--evaluate", "--json"
    )
    assert json.loads(printed.stdout)["evaluation"]["f1"] == 1
    cli("train", directory / "calls.csv", "-o", "m.vocalrs")
    cli(
        "detect",
        directory,
        "--detector",
        "d.vocalrs",
        "--model",
        "m.vocalrs",
        "-o",
        "out.csv",
        "--summary",
        "files.csv",
    )
    scores = compare(calls, "out.csv")
    assert (scores.f1, scores.accuracy) == (1, 1)
    rows = list(csv.DictReader((tmp_path / "files.csv").read_text().splitlines()))
    assert [(row["n_calls"], row["label"]) for row in rows] == [("8", "sweep")] * 5
    assert "must be a Model" in cli("detect", directory, "--model", "d.vocalrs", status=2).stderr
    assert "is a detector" in cli("annotate", "d.vocalrs", directory, status=2).stderr


@pytest.mark.slow
def test_train_detector_ignores_the_pitch_of_a_call_with_no_contour(calls, detector):
    faint = Call(calls[0].file, calls[0].offset + 0.01, calls[0].offset + 0.015)
    pitch = train_detector([faint, *calls[:-8]]).search.pitch
    assert pitch == pytest.approx(detector.search.pitch, rel=0.05)
