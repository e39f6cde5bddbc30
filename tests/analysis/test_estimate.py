import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
from matplotlib import pyplot
from numpy.testing import assert_allclose

import vocalrs
from support import datasets, signals
from support import stability_metrics as stability
from vocalrs import estimate

RATE = 48_000


def synthesize_noisy_tone(frequency, snr=30):
    return signals.add_noise(signals.synthesise_tone(frequency, RATE), snr)


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [0.15, 0.5, 2])
@pytest.mark.parametrize("trill_rate", [50, 110, 200])
@pytest.mark.parametrize("rise", [0, 600])
def test_estimate_gives_a_trill_under_half_the_frame_of_a_whistle(seconds, trill_rate, rise):
    t = np.arange(round(seconds * RATE)) / RATE
    trill = estimate(synthesize_noisy_tone(4000 + 600 * np.sin(2 * np.pi * trill_rate * t)), RATE)
    assert (
        trill.frame_length
        < estimate(synthesize_noisy_tone(4000 + rise * t / seconds), RATE).frame_length / 2
    )


@pytest.mark.slow
@pytest.mark.parametrize("pitches", [[3000, 5000, 4000], [3000, 3400, 3800]])
@pytest.mark.parametrize("snr", [15, 60])
def test_estimate_gives_nine_notes_more_states_than_three(pitches, snr):
    three = estimate(synthesize_noisy_tone(np.repeat(pitches, 7200).astype(float), snr), RATE)
    nine = estimate(synthesize_noisy_tone(np.repeat(pitches * 3, 2400).astype(float), snr), RATE)
    assert nine.n_calls == three.n_calls == 1
    assert nine.n_states >= 9 > 6 > three.n_states
    for step in (0.15, 0.3):
        assert np.abs(three.state_boundaries - step).min() < 0.005


def test_estimate_gives_repeated_calls_the_settings_of_one():
    call = vocalrs.examples.bird_trill().samples
    one, song = estimate(call, RATE), estimate(np.tile(call, 7), RATE)
    assert (one.n_calls, song.n_calls) == (1, 7)
    assert song.frame_length == pytest.approx(one.frame_length, rel=0.1)
    assert np.ptp(song.state_boundaries) == pytest.approx(0.3, abs=0.02)
    assert "7 calls" in str(song)


def test_estimate_treats_a_recording_as_one_call_without_split():
    call = vocalrs.examples.bird_trill().samples
    unsplit = estimate(np.tile(call, 7), RATE, split=False)
    assert unsplit.n_calls == 1
    assert np.ptp(unsplit.state_boundaries) > 2.8


def synthesize_note(low, high, seconds, level=1.0):
    count = round(seconds * RATE)
    return (
        level
        * signals.synthesise_tone(np.linspace(low, high, count), RATE)
        * scipy.signal.windows.tukey(count, 0.1)
    )


def concatenate_notes(*notes):
    return np.concatenate([np.pad(note, 5000) for note in notes])


def test_estimate_gives_short_and_long_calls_an_intermediate_frame():
    short = synthesize_note(3000, 4000, 0.05)
    long = synthesize_note(3000, 4000, 1)
    result = estimate(concatenate_notes(long, *[short] * 8), RATE)
    assert result.n_calls == 9
    short_frame_s, long_frame_s = (estimate(note, RATE).frame_length for note in (short, long))
    assert short_frame_s < result.frame_length < long_frame_s / 2


def test_estimate_prefers_a_loud_call_to_faint_sounds():
    call, faint = synthesize_note(3000, 4000, 0.3), synthesize_note(3000, 3500, 0.06, level=0.05)
    result = estimate(concatenate_notes(faint, call, faint), RATE)
    assert result.frame_length == pytest.approx(estimate(call, RATE).frame_length, rel=0.1)


def test_estimate_keeps_a_steady_whistle_beside_a_faint_chirp():
    whistle = synthesize_note(4000, 4000, 2)
    whistle[20_000:22_400] += synthesize_note(7000, 8000, 0.05, level=0.1)
    assert_allclose(estimate(whistle, RATE).spans, [(0, 2)], atol=0.1)


def test_estimate_limits_states_to_the_frame_count():
    assert estimate(synthesize_note(3000, 5000, 0.3), RATE, hop=0.09).n_states <= 3


def test_estimate_treats_a_call_as_one_example_in_recording_time(tmp_path):
    song = vocalrs.Audio(np.tile(vocalrs.examples.bird_trill().samples, 4), RATE)
    song.save(tmp_path / "song.wav")
    result = estimate(vocalrs.Call(tmp_path / "song.wav", 0.9, 1.8))
    assert result.n_calls == 1
    assert_allclose(result.state_boundaries[[0, -1]], [0.975, 1.725], atol=0.02)
    assert result.contour.time[0] == pytest.approx(0.9)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["robust", "thesis"])
@pytest.mark.parametrize("example", ["bird_trill", "elephant_rumble", "bat_sweep"])
def test_estimate_returns_consistent_fields(example, method):
    result = estimate(getattr(vocalrs.examples, example)(), method=method)
    assert 0 < result.hop <= result.frame_length
    assert result.frame_overlap == pytest.approx(result.frame_length - result.hop)
    assert len(result.state_boundaries) == result.n_states + 1
    assert (np.diff(result.state_boundaries) > 0).all()
    assert json.loads(json.dumps(result.to_dict())) == result.to_dict()


def test_estimate_returns_a_band_that_covers_the_call():
    low, high = estimate(synthesize_noisy_tone(np.linspace(3000, 5000, 9600)), RATE).band
    assert 2500 < low < 3100
    assert 5000 < high < 7000


def test_estimate_keeps_fixed_settings(bird):
    baseline = estimate(bird)
    fixed = estimate(bird, frame_length=0.01, overlap_fraction=0.75, n_states=60)
    assert fixed.settings == vocalrs.Settings(0.01, 0.0025, 60, baseline.band)


def test_estimate_applies_each_threshold(bird):
    baseline = estimate(bird)
    assert estimate(bird, frame_threshold=4).frame_length > baseline.frame_length
    assert estimate(bird, state_threshold=3).n_states < baseline.n_states
    assert (
        estimate(bird, overlap_threshold=0.3, n_states=3).hop
        < estimate(bird, overlap_threshold=9, n_states=3).hop
    )


def run_librosa_stft(samples, arguments, directory):
    python = Path(sys.prefix, "peers", "bin", "python")
    if not python.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("`make test` installs librosa")
    np.save(directory / "in.npy", samples)
    stft = f"librosa.stft(numpy.load('in.npy'), **{arguments})"
    script = f"import librosa, numpy; numpy.save('out.npy', {stft})"
    subprocess.run([python, "-c", script], cwd=directory, check=True)
    return np.load(directory / "out.npy")


@pytest.mark.slow
def test_to_librosa_and_to_scipy_give_matching_transforms(bird, tmp_path):
    result, samples = estimate(bird), np.random.default_rng(0).normal(size=16_000)
    librosa_spectrum = run_librosa_stft(samples, result.to_librosa(16_000), tmp_path)
    transform = scipy.signal.ShortTimeFFT(**result.to_scipy(16_000))
    assert transform.delta_t == pytest.approx(result.hop, abs=1 / 16_000)
    assert transform.m_num / 16_000 == pytest.approx(result.frame_length, abs=1 / 16_000)
    scipy_spectrum = transform.stft(samples, p0=0, p1=librosa_spectrum.shape[1])
    assert (
        np.corrcoef(np.abs(librosa_spectrum).ravel(), np.abs(scipy_spectrum).ravel())[0, 1] > 0.999
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example", "units"), [("elephant_rumble", ("s", "Hz")), ("bat_sweep", ("ms", "kHz"))]
)
def test_estimate_text_and_plot_use_scaled_units(example, units):
    result = estimate(getattr(vocalrs.examples, example)())
    assert f" {units[1]}\n" in str(result)
    figure = result.plot()
    spectrogram, *features = figure.axes
    assert spectrogram.get_ylabel() == f"Frequency ({units[1]})"
    assert len(spectrogram.images) == 1
    assert [ax.get_ylabel().split()[0] for ax in features] == ["Frequency", "Bandwidth", "Power"]
    assert features[-1].get_xlabel() == f"Time ({units[0]})"
    assert len(features[0].collections[0].get_segments()) == result.n_states + 1
    pyplot.close(figure)


@pytest.mark.slow
def test_estimate_is_stable_for_most_real_calls(data):
    calls = [
        call for name in datasets.LABELLED for call in datasets.sample_calls(name, 100, seed=0)
    ]
    assert (np.mean([stability.check_stability(call) for call in calls], axis=0) >= 0.85).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", datasets.LABELLED[:3])
def test_estimate_gives_a_song_the_frame_of_its_syllables(data, name):
    assert np.median(stability.compute_song_ratios(name, 5)) == pytest.approx(1, abs=0.25)
