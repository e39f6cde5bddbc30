"""Functions that take the same input agree about it."""

import csv
import pickle
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile

import vocalrs
from support.wav_files import build_guano_chunk, build_wav
from vocalrs import Call, Settings, compare, examples, load_calls, save_calls


def make_beeps(frequency_hz, onsets, rate=48_000, duration_s=3):
    time = np.arange(duration_s * rate) / rate
    envelope = sum(np.sin(np.pi * np.clip((time - onset) / 0.1, 0, 1)) for onset in onsets)
    noise = np.random.default_rng(frequency_hz).normal(0, 0.002, len(time))
    return 0.3 * envelope * np.sin(2 * np.pi * frequency_hz * time) + noise


@pytest.mark.slow
@pytest.mark.parametrize("is_named", [True, False])
def test_evaluate_detector_reads_each_call_from_its_channel(tmp_path, is_named):
    onsets = [0.2, 0.8, 1.4, 2.0], [0.5, 1.1, 1.7, 2.3]
    calls = []
    for file in (tmp_path / "a.wav", tmp_path / "b.wav"):
        soundfile.write(
            file, np.c_[make_beeps(3000, onsets[0]), make_beeps(3001, onsets[1])], 48_000
        )
        calls += [
            Call(file, onset, onset + 0.1, channel=channel if is_named else None)
            for channel in (0, 1)
            for onset in onsets[channel]
        ]
    scores = vocalrs.evaluate_detector(calls)
    assert (scores.f1, len(scores.calls.pairs)) == (1, 16)
    assert scores.equal_error < 0.05


@pytest.mark.slow
def test_classify_identify_and_evaluate_leave_a_box_outside_the_band_unlabelled(songs, model):
    boxed = [replace(call, low_hz=14_000, high_hz=15_000) for call in songs]
    assert (
        {(x.label, x.score) for x in model.classify(boxed)}
        == {model.identify(boxed[0])}
        == {(None, 0)}
    )
    assert vocalrs.evaluate(boxed, settings=model.settings).accuracy == 0


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "low", "high"), [(48_000, 1000, 8000), (384_000, 25_000, 80_000)])
def test_detect_applies_low_hz_without_high_hz(tmp_path, rate, low, high):
    samples = make_beeps(low, [0.5], rate) + 0.3 * make_beeps(high, [1.5], rate)
    soundfile.write(tmp_path / "x.wav", samples, rate)
    for band in (None, (500, 0.45 * rate)):
        (call,) = vocalrs.detect(Call(tmp_path / "x.wav", low_hz=0.625 * high), band=band)
        assert call.peak_hz == pytest.approx(high, rel=0.02)


def test_energy_detector_accepts_its_stored_threshold(songs, cli):
    detector = vocalrs.train_detector(songs[:24], kind="energy", output="d.vocalrs")
    assert detector.criteria.threshold == 6
    assert detector.detect(songs[-1].file, threshold=6) == detector.detect(songs[-1].file) != []
    cli("detect", songs[-1].file, "--detector", "d.vocalrs", "--threshold", 6)


@pytest.fixture
def disjoint_boxes(bird):
    """Two calls with the same times and label, in bands that do not overlap."""
    return [
        Call(bird, 0.1, 0.2, "a", low_hz=low_hz, high_hz=high_hz)
        for low_hz, high_hz in ((500, 1500), (9e3, 12e3))
    ]


@pytest.mark.parametrize("tolerance", [None, 0.05])
def test_compare_distinguishes_simultaneous_boxes_by_band(disjoint_boxes, bird, tolerance):
    low, high = disjoint_boxes
    assert compare([low], [high], tolerance=tolerance).f1 == 0
    assert compare([low], [Call(bird, 0.1, 0.2)], tolerance=tolerance).f1 == 1
    assert set(compare([low, high], [high, low], tolerance=tolerance).pairs) == {
        (low, low),
        (high, high),
    }


def test_load_calls_keeps_simultaneous_boxes_in_different_bands(disjoint_boxes, tmp_path):
    low, high = disjoint_boxes
    save_calls([low], tmp_path / "low.csv")
    save_calls([high], tmp_path / "high.csv")
    assert set(load_calls(tmp_path)) == {low, high}


@pytest.mark.parametrize("rows", [vocalrs.measure_rows, vocalrs.survey_rows, vocalrs.estimate_rows])
def test_row_iterators_warn_when_never_consumed(bird, tmp_path, rows):
    with pytest.warns(vocalrs.VocalrsWarning, match="out.csv was not written"):
        rows(bird, output=tmp_path / "out.csv")


@pytest.mark.slow
def test_classify_and_measure_accept_calls_detected_in_arrays(songs, model):
    arrays = [vocalrs.read_audio(call.file).samples for call in (songs[-1], songs[-13])]
    detections = [call for samples in arrays for call in vocalrs.detect(samples, 32_000)]
    assert {call.file.name for call in detections} == {"<array>"}
    expected = [call.label for call in (*songs[-12:], *songs[-24:-12])]
    assert [
        call.label for call in model.classify(pickle.loads(pickle.dumps(detections)))
    ] == expected
    table = vocalrs.measure(detections)
    assert table["duration_s"][:12] == pytest.approx([x.duration for x in songs[-12:]], abs=0.01)
    assert table["interval_s"].count(None) == 2
    arrays[0] *= 2
    with pytest.raises(vocalrs.AudioError, match="array has changed"):
        model.classify(detections)


@pytest.mark.slow
def test_commands_accept_the_settings_file_in_the_manual(songs, cli, tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "reference.md").read_text()
    (tmp_path / "s.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.S)[1])
    stored = Settings.load("s.toml")
    assert (stored.band, stored.frame_length) == ((2000, 8000), None)
    stored.save("copy.toml")
    thesis = vocalrs.estimate(songs[0], method="thesis", band=(2000, 8000), state_threshold=15)
    for settings in (stored, "copy.toml"):
        assert vocalrs.estimate(songs[0], settings=settings).settings == thesis.settings
    assert vocalrs.features(songs[0], settings=stored).shape[0] > 5
    assert vocalrs.train(songs[:12], settings="s.toml").settings == vocalrs.recommend(
        songs[:12], settings=stored
    )
    save_calls(songs[:24], "t.csv")
    for command in ("train -o m.vocalrs", "evaluate", "tune", "htk -o htk", "measure", "report"):
        cli(*command.split(), "t.csv", "--settings", "s.toml")
    for command in ("detect", "listen", "contour -o c.npz"):
        cli(*command.split(), songs[0].file, "--settings", "s.toml")


def test_audio_keeps_its_timestamp_offset_through_pickling(tmp_path):
    (tmp_path / "x.wav").write_bytes(
        build_wav(after=build_guano_chunk("Timestamp: 2024-05-31T22:39:11+01:00"))
    )
    audio = vocalrs.read_audio(tmp_path / "x.wav")
    assert pickle.loads(pickle.dumps(audio)).metadata["Timestamp"].isoformat().endswith("+01:00")


@pytest.mark.slow
def test_public_results_survive_pickling(songs, model, tmp_path):
    for result in (
        vocalrs.estimate(audio := examples.bird_trill()),
        vocalrs.spectrogram(audio),
        vocalrs.listen(audio),
        vocalrs.detect(audio),
        vocalrs.recommend(songs[:12]),
        vocalrs.measure(songs[:3]),
        vocalrs.tune(songs[:24]),
        compare(songs, model.classify(songs)),
        vocalrs.train_detector(songs[:12]),
        vocalrs.evaluate_detector(songs[:24]),
        vocalrs.write_htk(tmp_path / "htk", songs[:24]),
    ):
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_audio_keeps_real_recorders_metadata_through_pickling(data):
    for name in ("Audiomoth.WAV", "Echometer.wav"):
        audio = vocalrs.read_audio(data / "bat-recorders" / name)
        assert pickle.loads(pickle.dumps(audio)).metadata == audio.metadata


BATCH_FUNCTIONS = [
    "estimate_many",
    "estimate_rows",
    "measure",
    "measure_rows",
    "survey",
    "survey_rows",
]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::vocalrs.VocalrsWarning")
@pytest.mark.parametrize("name", [*BATCH_FUNCTIONS, "recommend", "annotate_many", "classify"])
def test_batch_functions_accept_output_scheduler_progress_and_on_error(
    name, songs, model, tmp_path, capsys
):
    batch_function = {
        "classify": model.classify,
        "annotate_many": partial(vocalrs.annotate_many, model),
    }.get(name) or getattr(vocalrs, name)
    output, errors = tmp_path / ("out.toml" if name == "recommend" else "out.csv"), []
    files = [songs[0].file, tmp_path / "missing.wav", songs[-1].file]
    result = batch_function(
        files, output=output, scheduler=None, progress=True, on_error=errors.append
    )
    # The *_rows functions are lazy, so consume the result before checking the errors.
    assert result if name == "recommend" else list(result)
    assert ["missing.wav" in str(error) for error in errors] == [True]
    assert "3 of 3 done" in capsys.readouterr().err
    assert Settings.load(output) == result if name == "recommend" else len(load_calls(output)) >= 2


@pytest.mark.slow
def test_annotate_writes_a_summary_and_raven_tables(songs, model, cli):
    model.save("m.vocalrs")
    cli("annotate", "m.vocalrs", songs[0].file.parent, "--summary", "s.csv", "--raven", "tables")
    rows = list(csv.DictReader(Path("s.csv").read_text().splitlines()))
    assert [(row["n_calls"], row["label_share"]) for row in rows] == [("12", "0.25")] * 5
    assert compare(songs, "tables").syllable_error == 0
