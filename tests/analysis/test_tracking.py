"""Contours and settings of calls that are faint, noisy, pulsed or among other sounds."""

import numpy as np
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st

import vocalrs
from support import signals, tracking_metrics
from vocalrs import estimate, instantaneous_frequency

approx = pytest.approx
RATE = 48_000


def synthesise_note(frequency_hz, harmonics=(1,), rate=RATE):
    fade = scipy.signal.windows.tukey(len(frequency_hz), 0.1)
    return signals.synthesise_tone(frequency_hz, rate, harmonics) * fade


@pytest.mark.parametrize(("rate", "low_hz", "high_hz"), [(200, 10, 25), (500_000, 80e3, 200e3)])
def test_instantaneous_frequency_tracks_a_tone_12_db_below_the_noise(rate, low_hz, high_hz):
    expected_hz = np.linspace(low_hz, high_hz, 40_000)
    samples = signals.add_noise(synthesise_note(expected_hz, rate=rate), -12)
    contour = instantaneous_frequency(samples, rate)
    expected_hz = expected_hz[np.round(contour.time * rate).astype(int)]
    assert np.mean(np.abs(contour.frequency / expected_hz - 1) < 0.03) > 0.85


@pytest.mark.slow
def test_instantaneous_frequency_tracks_resynthesised_whistles(data):
    fractions = tracking_metrics.score_resynthesised_whistles()
    assert (np.array(list(fractions.values())) >= [0.9, 0.98, 0.99, 0.99]).all()


@pytest.mark.slow
def test_measure_covers_real_whistles(data):
    calls = vocalrs.load_calls(data / "pseudorca-whistles" / "labels.csv")
    assert min(tracking_metrics.score_real_whistles()) > 0.9
    for call, row in zip(calls, vocalrs.measure(calls), strict=True):
        assert 5000 < row["min_hz"] < row["max_hz"] < 11_000
        assert row["duration_s"] == approx(call.duration, rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("name", tracking_metrics.BACKGROUNDS)
def test_instantaneous_frequency_tracks_under_2_percent_of_interference(name):
    assert tracking_metrics.measure_false_fraction(name) < 0.02


def test_instantaneous_frequency_stays_on_a_harmonic_that_becomes_weaker():
    pitch_hz, balance = np.linspace(1000, 1200, RATE // 2), np.linspace(0, 1, RATE // 2)
    samples = synthesise_note(pitch_hz) * (1 - 0.7 * balance)
    samples += synthesise_note(3 * pitch_hz) * (0.3 + 0.6 * balance)
    frequency_hz = instantaneous_frequency(signals.add_noise(samples, 30), RATE).frequency
    assert np.nanmax(frequency_hz) / np.nanmin(frequency_hz) < 1.3


@pytest.mark.parametrize("rise_hz", [0, 2000])
def test_estimate_prefers_a_loud_whistle_to_five_faint_clicks(rise_hz):
    whistle = synthesise_note(np.linspace(6000, 6000 + rise_hz, RATE))
    samples = np.pad(whistle, (RATE, RATE // 4))
    for start in range(4000, 44_000, 8000):
        samples[start : start + 96] += 0.1 * synthesise_note(np.full(96, 9000.0))
    result = estimate(signals.add_noise(samples, 50), RATE)
    assert result.frame_length == approx(estimate(whistle, RATE).frame_length, rel=0.15)


@pytest.mark.parametrize("snr_db", [20, 3])
def test_estimate_ignores_the_noise_around_a_short_call(snr_db):
    call = synthesise_note(np.linspace(5000, 4000, 2400))
    samples = np.pad(call, RATE)
    samples += np.random.default_rng(0).normal(0, call.std() / 10 ** (snr_db / 20), len(samples))
    assert estimate(samples, RATE).frame_length == approx(
        estimate(call, RATE).frame_length, rel=0.2
    )


def test_estimate_gives_noise_bursts_settings_from_their_envelope():
    noise = np.random.default_rng(0).normal(size=(2, RATE))
    bursts = scipy.signal.sosfilt(
        scipy.signal.butter(2, (2000, 12_000), "bandpass", fs=RATE, output="sos"), noise[0]
    )
    samples = bursts * (np.arange(RATE) % 12_000 // 2400 == 2) + 0.01 * noise[1]
    result = estimate(samples, RATE)
    assert result.n_calls == 4
    assert 0.05 / 10 < result.frame_length < 0.05 / 4
    assert 1000 < result.band[0] < 3000 < 10_000 < result.band[1]


@pytest.mark.parametrize("exponent", [0, 0.5, 1])
def test_estimate_raises_for_white_pink_and_brown_noise(exponent):
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=RATE))
    with pytest.raises(vocalrs.NoCallError):
        estimate(np.fft.irfft(spectrum / np.arange(1, len(spectrum) + 1) ** exponent), RATE)


def test_estimate_gives_few_states_to_a_click_and_a_steady_stack():
    time_s = np.arange(240) / RATE
    click = np.pad(np.sin(2 * np.pi * 8000 * time_s) * np.exp(-time_s / 0.0002), 2400)
    stack = np.pad(synthesise_note(np.full(4800, 600.0), (0.5, 0.7, 1, 0.9, 1, 0.6)), 2400)
    for samples in (click, stack):
        assert estimate(signals.add_noise(samples, 40), RATE).n_states <= 6


def test_estimate_band_holds_a_missing_fundamental():
    call = synthesise_note(np.linspace(22, 26, 12_000), (0, 0, 0.6, 1, 0.8, 0.6, 0.5), 4000)
    low_hz, high_hz = estimate(signals.add_noise(np.pad(call, 4000), 20), 4000).band
    assert 15 < low_hz < 22 < 7 * 26 < high_hz


def test_estimate_intervals_hold_the_settings_and_widen_for_a_faint_call():
    call = np.pad(synthesise_note(np.linspace(5000, 4000, 4800)), 4800)
    clear, faint = (estimate(signals.add_noise(call, snr_db), RATE) for snr_db in (30, -10))
    for result in (clear, faint):
        assert result.frame_length_interval[0] < result.frame_length
        assert result.frame_length < result.frame_length_interval[1]
        assert result.n_states_interval[0] <= result.n_states <= result.n_states_interval[1]
    assert clear.frame_length_interval[1] < 1.3 * clear.frame_length
    assert faint.frame_length_interval[1] > 1.5 * faint.frame_length
    assert "likely" in str(clear)
    assert estimate(call, RATE, method="thesis").frame_length_interval is None


def test_estimate_intervals_are_empty_for_fixed_settings(bird):
    result = estimate(bird, frame_length=0.01, n_states=5)
    assert (result.frame_length_interval, result.n_states_interval) == ((0.01, 0.01), (5, 5))


@pytest.mark.slow
@settings(max_examples=20)
@given(st.sampled_from(signals.FAMILIES), st.integers(0, 99), st.integers(1, 200))
def test_estimate_is_stable_under_gain_and_shift(family, seed, shift):
    call = synthesise_note(signals.make_frequency_law(family, seed))
    samples = signals.add_noise(np.pad(call, 2000), 20, seed)
    expected, actual = estimate(samples, RATE), estimate(samples[shift:] / 7, RATE)
    assert actual.frame_length == approx(expected.frame_length, rel=0.15)
    assert abs(actual.n_states - expected.n_states) <= 1


def test_instantaneous_frequency_finds_f0_within_f0_range_under_a_louder_call():
    rumble = synthesise_note(np.linspace(18, 22, 24_000), (0.3, 1, 0.6, 0.5, 0.4), 8000)
    samples = signals.add_noise(
        rumble + 3 * synthesise_note(np.linspace(2e3, 3e3, 24_000), rate=8000), 30
    )
    contour = instantaneous_frequency(samples, 8000, follow="fundamental", f0_range=(10, 40))
    assert np.nanmedian(contour.frequency) == approx(20, rel=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"f0_range": (10, 40)}, "needs follow='fundamental'"),
        ({"f0_range": (40, 10), "follow": "fundamental"}, "low < high"),
        ({"f0_range": (30_000, 40_000), "follow": "fundamental"}, "holds nothing above"),
    ],
)
def test_instantaneous_frequency_rejects_an_invalid_f0_range(bird, options, message):
    with pytest.raises(vocalrs.OptionError, match=message):
        instantaneous_frequency(bird, **options)


@pytest.mark.slow
def test_measure_finds_the_f0_of_real_rumbles(data):
    assert tracking_metrics.score_rumble_f0() >= 0.9
    calls = [
        x for x in vocalrs.load_calls(data / "elephant-forest/labels.csv") if x.label == "rumble"
    ]
    assert vocalrs.measure(calls[:2], follow="fundamental")["median_hz"] == approx(
        [22, 25], abs=1.5
    )
    assert vocalrs.recommend(calls).band[0] < 22


@pytest.mark.parametrize("name", ["pseudorca_9", "pseudorca_11"])
def test_contour_ignores_low_frequency_noise_around_a_real_whistle(data, name):
    file = data / "pseudorca-whistles" / "audio" / f"{name}.flac"
    for follow in ("strongest", "fundamental"):
        contour = vocalrs.instantaneous_frequency(file, follow=follow)
        assert not (contour.frequency < 1000).any()
        assert name == "pseudorca_11" or contour.band[0] > 1000
