import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import vocalrs
from support import accuracy_metrics as accuracy
from support import signals
from vocalrs import instantaneous_frequency

RATE = 48_000


def sample_at_contour_times(contour, truth, rate=RATE):
    return truth[np.round(contour.time * rate).astype(int)]


@pytest.mark.slow
def test_instantaneous_frequency_has_under_two_fifths_of_the_best_stft_error():
    def error(tracker):
        return accuracy.compute_geometric_mean(
            accuracy.compute_errors(tracker, signals.BIRD, range(20, 22))
        )

    best = np.min(
        [error(accuracy.make_stft_tracker(signals.BIRD, size)) for size in (128, 256, 512)], axis=0
    )
    assert (error(accuracy.make_tracker(signals.BIRD)) < 0.4 * best).all()


@pytest.mark.slow
@pytest.mark.parametrize("rate", [1000, 44_100])
@pytest.mark.parametrize("seed", range(40, 46))
def test_instantaneous_frequency_stays_on_one_harmonic_of_a_rumble(seed, rate):
    assert min(accuracy.score_rumble(seed, 15, rate)) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("harmonics", [(0.03, 1, 0.5, 0.3), (0, 0.6, 1, 0.6, 0.4), (0.1, 1), (1,)])
@pytest.mark.parametrize(
    ("pitch", "rate", "seconds"), [(18, 2000, 4), (600, RATE, 0.2), (30e3, 384e3, 0.01)]
)
def test_instantaneous_frequency_finds_a_weak_or_missing_fundamental(
    harmonics, pitch, rate, seconds
):
    truth = pitch * np.linspace(0.9, 1.1, round(seconds * rate))
    samples = signals.add_noise(signals.synthesise_tone(truth, rate, harmonics), 30)
    contour = instantaneous_frequency(samples, rate, follow="fundamental")
    assert (
        np.mean(
            np.abs(contour.frequency / sample_at_contour_times(contour, truth, rate) - 1) < 0.02
        )
        > 0.93
    )


@pytest.mark.slow
@given(st.floats(0.004, 0.47), st.integers(4000, 30_000), st.sampled_from([10, 40, 200]))
def test_instantaneous_frequency_tracks_any_steady_tone(frequency, count, snr):
    samples = signals.add_noise(0.5 * signals.synthesise_tone(np.full(count, frequency), 1), snr)
    contour = instantaneous_frequency(samples, 1)
    assert np.isfinite(contour.frequency).mean() > 0.95
    assert np.nanmedian(contour.frequency) == pytest.approx(frequency, rel=0.003)
    assert np.median(contour.power) == pytest.approx(-6.02, abs=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("snr", [5, 20, 200])
@pytest.mark.parametrize("quiet", [0.1, 2])
def test_instantaneous_frequency_is_nan_only_outside_the_call(snr, quiet):
    call = signals.synthesise_tone(np.linspace(3000, 5000, RATE // 5), RATE)
    samples = np.pad(call, round(quiet * RATE))
    samples += np.random.default_rng(0).normal(
        scale=call.std() / 10 ** (snr / 20), size=len(samples)
    )
    contour = instantaneous_frequency(samples, RATE, step=0.001)
    distance = np.abs(contour.time - quiet - 0.1)
    assert np.isfinite(contour.frequency[distance < 0.097]).all()
    assert np.isnan(contour.frequency[distance > 0.106]).all()
    assert np.isfinite(contour.power).all()
    assert_array_equal(np.isnan(contour.window), np.isnan(contour.frequency))


def synthesize_background(background_type, count, rate):
    t, white = np.arange(count) / rate, np.random.default_rng(1).normal(size=count)
    low = scipy.signal.sosfilt(scipy.signal.butter(2, 150, fs=rate, output="sos"), white)
    return {
        "offset": np.ones(count),
        "hum": sum(np.sin(2 * np.pi * 50 * k * t) / k for k in range(1, 8)),
        "whine": np.sin(2 * np.pi * 9000 * t),
        "engine": low / low.std(),
        "wind": low / low.std() * (1.1 + np.sin(2 * np.pi * 0.9 * t)),
    }[background_type]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["offset", "hum", "whine", "engine", "wind"])
@pytest.mark.parametrize("quiet", [0.1, 1.5])
def test_instantaneous_frequency_ignores_a_louder_background(kind, quiet):
    clean = np.pad(vocalrs.examples.bird_trill().samples, round(quiet * RATE))
    clean = signals.add_noise(clean, 30)
    expected = instantaneous_frequency(clean, RATE, step=0.001).frequency
    contour = instantaneous_frequency(
        clean + 2 * synthesize_background(kind, len(clean), RATE), RATE, step=0.001
    ).frequency
    assert np.mean(np.abs(contour - expected)[np.isfinite(expected)] < 50) > 0.9
    assert np.isfinite(contour).sum() < 1.5 * np.isfinite(expected).sum()


def test_instantaneous_frequency_ignores_mains_hum_within_a_rumble():
    rumble = vocalrs.examples.elephant_rumble()
    hum = 0.3 * np.sin(2 * np.pi * 50 * np.arange(len(rumble.samples)) / rumble.sample_rate)
    contour = instantaneous_frequency(rumble.samples + hum, rumble.sample_rate)
    assert (
        28 < np.nanpercentile(contour.frequency, 10) < np.nanpercentile(contour.frequency, 90) < 40
    )
    assert np.isnan(contour.frequency[contour.time < 0.7]).all()


@pytest.mark.slow
def test_estimate_ignores_a_step_in_the_noise_level():
    samples = np.random.default_rng(0).normal(scale=0.002, size=20 * RATE)
    samples[11 * RATE :] *= 10
    for start in (3, 16):
        samples[start * RATE :][:4800] += 0.2 * signals.synthesise_tone(
            np.linspace(3000, 5000, 4800), RATE
        )
    assert_allclose(vocalrs.estimate(samples, RATE).spans, [(3, 3.1), (16, 16.1)], atol=0.01)


def test_instantaneous_frequency_does_not_interpolate_across_a_step():
    truth = np.repeat([3000.0, 5000, 4000], 4800)
    contour = instantaneous_frequency(
        signals.add_noise(signals.synthesise_tone(truth, RATE), 20), RATE, step=0.0001
    )
    assert np.abs(contour.frequency[20:-20, None] - [3000, 4000, 5000]).min(axis=1).max() < 40


def test_instantaneous_frequency_shortens_the_window_for_a_trill():
    samples = signals.synthesise_tone(signals.make_frequency_law("whistle-trill", 3), RATE)
    contour = instantaneous_frequency(signals.add_noise(samples, 20), RATE)
    assert np.median(contour.window[contour.time < 0.15]) > 4 * np.median(
        contour.window[contour.time > 0.35]
    )


@pytest.mark.slow
def test_instantaneous_frequency_is_continuous_across_chunks():
    truth = 4000 + 1000 * np.sin(np.linspace(0, 60, 12 * RATE))
    contour = instantaneous_frequency(
        signals.add_noise(signals.synthesise_tone(truth, RATE), 30), RATE
    )
    assert np.abs(contour.frequency - sample_at_contour_times(contour, truth))[20:-20].max() < 5


def test_instantaneous_frequency_tracks_the_weaker_tone_within_band():
    truth = np.linspace(6000, 7000, RATE // 2)
    samples = signals.add_noise(
        signals.synthesise_tone(truth / 3.3, RATE) + 0.1 * signals.synthesise_tone(truth, RATE), 40
    )
    for method in ("robust", "thesis"):
        contour = instantaneous_frequency(samples, RATE, band=(5000, 9000), method=method)
        assert (
            np.nanmedian(np.abs(contour.frequency - sample_at_contour_times(contour, truth))) < 30
        )


@pytest.mark.slow
@pytest.mark.parametrize("method", ["robust", "thesis"])
@pytest.mark.parametrize("windows", [[16, 32, 64, 128], [100], [9, 10, 300, 2000]])
def test_instantaneous_frequency_applies_step_and_windows(method, windows):
    truth = np.linspace(3000, 5000, 9600)
    samples = signals.add_noise(signals.synthesise_tone(truth, RATE), 30)
    contour = instantaneous_frequency(samples, RATE, method=method, step=0.00033, windows=windows)
    assert_allclose(contour.time, np.arange(606) * 0.00033)
    assert set(np.round(contour.window[np.isfinite(contour.window)] * RATE)) <= set(windows)
    assert np.nanmedian(np.abs(contour.frequency - sample_at_contour_times(contour, truth))) < 10


@pytest.mark.slow
@pytest.mark.parametrize(("method", "seconds"), [("robust", 12), ("thesis", 2)])
def test_estimate_is_independent_of_thread_count(method, seconds):
    samples = signals.add_noise(
        np.resize(vocalrs.examples.bird_trill().samples, seconds * RATE), 25
    )
    one, *more = (vocalrs.estimate(samples, RATE, method=method, jobs=jobs) for jobs in (1, 2, 5))
    for result in more:
        assert result.to_dict() == one.to_dict()
        assert result.contour.to_dict() == one.contour.to_dict()
