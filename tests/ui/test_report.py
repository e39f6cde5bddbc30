"""The HTML report."""

import base64
import io
import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import vocalrs
from vocalrs import examples
from vocalrs._base.units import format_time
from vocalrs.ui.report.examples import build_example


def read_page(path):
    """Return the page's HTML without its embedded images and audio."""
    return re.sub(r'"data:[^"]*"', '""', path.read_text(encoding="utf-8"))


def read_embedded_audio(path):
    encoded_clips = re.findall(
        r'src="data:audio/\w+;base64,([^"]*)"', path.read_text(encoding="utf-8")
    )
    return [soundfile.read(io.BytesIO(base64.b64decode(clip))) for clip in encoded_clips]


@pytest.mark.slow
def test_report_scores_a_model_on_labelled_calls_and_omits_directories(cli, songs, model, tmp_path):
    calls = [replace(songs[24], label="mislabelled"), *songs[25:30]]
    calls.append(vocalrs.Call(tmp_path / "private" / "lost.wav", 0, 1, "rise"))
    vocalrs.save_calls(calls, "calls.csv")
    model.save("finch.vocalrs")
    cli("report", "calls.csv", "-o", "out.html", "--model", "finch.vocalrs", status=1)
    page = read_page(tmp_path / "out.html")
    methods = page[page.index("<blockquote>") :]
    assert format_time(vocalrs.recommend(calls[:-1]).frame_length) in methods
    assert f"vocalrs {vocalrs.__version__}" in methods
    assert "83.3%" in page
    assert 'class="wrong">Labelled: <b>mislabelled</b>' in page
    assert "1 input with an error" in page
    for directory in (tmp_path, songs[0].file.parent):
        assert directory.name not in page
    assert "private" not in page


@pytest.mark.slow
@pytest.mark.parametrize(
    ("audio", "played"),
    [(examples.elephant_rumble, "times faster"), (examples.bat_pass, "times slower")],
)
def test_write_report_splits_a_recording_and_embeds_audible_audio(tmp_path, audio, played):
    audio().save(recording := tmp_path / "a.wav")
    settings, expected = (
        vocalrs.write_report(tmp_path / "a.html", recording),
        vocalrs.estimate(recording),
    )
    assert (settings.frame_length, settings.n_calls) == (expected.frame_length, expected.n_calls)
    assert played in read_page(tmp_path / "a.html")
    samples, rate = read_embedded_audio(tmp_path / "a.html")[0]
    assert 200 < np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples) < 10_000


@pytest.mark.slow
def test_write_report_labels_a_recording_with_a_model(songs, model, tmp_path):
    settings = vocalrs.write_report(tmp_path / "a.html", songs[-1].file, model=model)
    assert [(row.label, row.n_calls) for row in settings.classes] == [(x, 3) for x in model.labels]
    assert "no confusion matrix" in read_page(tmp_path / "a.html")


def test_build_example_estimates_a_call_shorter_than_the_frame(songs):
    report = SimpleNamespace(settings=vocalrs.Recommendation(0.5, 0.1, 4))
    assert build_example(songs[0], report).estimate.n_states == 4


@pytest.fixture
def assert_nothing_written(bird, tmp_path):
    original = bird.read_bytes()

    def check_files():
        assert bird.read_bytes() == original
        assert {path.suffix for path in tmp_path.iterdir()} == {".wav"}

    return check_files


def test_report_does_not_overwrite_its_input(cli, bird, assert_nothing_written):
    cli("report", bird, "-o", bird, status=1)
    assert_nothing_written()


def test_report_rejects_an_output_that_is_not_html(cli, bird, assert_nothing_written):
    assert ".html" in cli("report", bird, "-o", "out.pdf", status=2).output
    assert_nothing_written()


def test_report_fails_on_a_silent_recording(cli, assert_nothing_written):
    vocalrs.Audio(np.zeros(8000), 8000).save("silent.wav")
    assert "no call" in cli("report", "silent.wav", status=1).output
    assert_nothing_written()


def test_write_report_rejects_a_detector_as_model(bird, tmp_path, assert_nothing_written):
    detector = Path(__file__).parents[1] / "fixtures/models-v2/sweeps.vocalrs"
    with pytest.raises(vocalrs.OptionError, match="is a detector"):
        vocalrs.write_report(tmp_path / "out.html", bird, model=detector)
    assert_nothing_written()


@pytest.mark.slow
def test_write_report_scores_only_manual_labels_outside_the_training_set(songs, model, tmp_path):
    def render_page(calls):
        vocalrs.write_report(tmp_path / "r.html", calls, model=model)
        return read_page(tmp_path / "r.html")

    assert "Accuracy" not in render_page(model.annotate(songs[-1].file)[:3])
    copied_file = shutil.copy(songs[0].file, tmp_path / "renamed.wav")
    training_calls = [
        replace(call, file=copied_file, onset=call.onset + 0.001) for call in songs[:3]
    ]
    assert "Accuracy" not in render_page(training_calls)
    assert re.search(
        r"(?s)on 2 labelled calls.*learnt from 3 calls", render_page(training_calls + songs[-2:])
    )
