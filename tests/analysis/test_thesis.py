import numpy as np
import pytest
from numpy.testing import assert_allclose

import vocalrs
from support import signals
from support import thesis_reference as reference


def synthesize_vibrato(count, centre, depth, cycles, snr):
    u = np.linspace(0, 1, count)
    frequency = centre * (1 + depth * np.sin(2 * np.pi * cycles * u))
    return signals.add_noise(signals.synthesise_tone(frequency, 1) * (1.2 + np.cos(9 * u)), snr)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("samples", "windows"),
    [
        (synthesize_vibrato(1500, 0.03, 0.6, 7, 30), [8, 16, 32, 64, 128, 256, 512]),
        (synthesize_vibrato(1200, 0.2, 0.3, 3, 5), [8, 16, 32, 64]),
        (synthesize_vibrato(900, 0.05, 0.5, 9, 20), [6, 21, 50, 100]),
        (
            signals.synthesise_tone(np.linspace(0.02, 0.03, 1000), 1, (0.6, 1, 0.8)),
            [16, 32, 64, 128],
        ),
    ],
    ids=["fast", "noisy", "odd windows", "harmonic"],
)
def test_thesis_contour_matches_the_numpy_reference(samples, windows):
    result = vocalrs.instantaneous_frequency(samples, 1000, method="thesis", windows=windows)
    frequency, bandwidth, window, power = reference.compute_contour(samples, windows)
    # A near tie between two peaks may fall either way in single precision.
    same = np.isclose(result.frequency / 1000, frequency, atol=0.005 / window) & np.isclose(
        result.window * 1000, window
    )
    assert same.mean() > 0.98
    assert np.isclose(result.bandwidth / 1000, bandwidth, rtol=0.02).mean() > 0.99
    assert_allclose(10 ** (result.power / 20), np.sqrt(power), atol=0.02)


@pytest.mark.parametrize("centre", [0.004, 0.03, 0.11, 0.3])
def test_thesis_contour_limits_the_window_to_two_periods(centre):
    samples = synthesize_vibrato(6000, centre, 0.01, 1, 40)
    result = vocalrs.instantaneous_frequency(samples, 1, method="thesis")
    assert result.window.max() == max(8, reference.compute_max_window(samples))


def test_thesis_contour_is_continuous_across_chunks():
    truth = np.linspace(1000, 3000, 100_000)
    result = vocalrs.instantaneous_frequency(
        signals.synthesise_tone(truth, 48_000), 48_000, method="thesis"
    )
    assert np.abs(result.frequency - truth)[500:-500].max() < 5


@pytest.mark.slow
@pytest.mark.parametrize("differences", [True, False])
@pytest.mark.parametrize(
    ("samples", "overlap_threshold"),
    [
        (synthesize_vibrato(3000, 0.1, 0.3, 2, 40), 150),
        (synthesize_vibrato(12_000, 0.03, 0.3, 0.8, 50), 30),
    ],
    ids=["short frames", "decimated frames"],
)
def test_thesis_estimate_matches_the_numpy_reference(samples, overlap_threshold, differences):
    contour = vocalrs.instantaneous_frequency(samples, 1, method="thesis")
    options = {
        "overlap_threshold": overlap_threshold,
        "state_threshold": 8,
        "differences": differences,
    }
    result = vocalrs.estimate(contour, **options)

    trim = int(contour.window.max()) // 2
    frequency = reference.compute_moving_mean(contour.frequency[trim:-trim], 5)
    bandwidth = contour.bandwidth[trim:-trim]
    frame, hop = reference.compute_framing(frequency, bandwidth, 0.5, overlap_threshold)
    assert_allclose([result.frame_length, result.hop], [frame, hop])

    power = reference.compute_moving_mean(10 ** (contour.power[trim:-trim] / 10), round(frame))
    features = np.column_stack([frequency, bandwidth, power])
    cuts = reference.find_state_boundaries(features, round(frame), round(hop), 8, differences)
    assert len(cuts) > 1
    assert_allclose(result.state_boundaries, trim + np.array([*cuts, len(frequency)]))


@pytest.fixture(scope="module")
def contour():
    return vocalrs.instantaneous_frequency(
        synthesize_vibrato(8000, 0.1, 0.2, 2, 40), 40_000, method="thesis"
    )


def sweep_option(contour, name, values, **fixed_options):
    return [vocalrs.estimate(contour, **{name: value}, **fixed_options) for value in values]


def test_estimate_lengthens_frames_with_frame_threshold(contour):

    short, long = sweep_option(contour, "frame_threshold", (0.5, 2), overlap_fraction=0.5)
    assert short.frame_length < long.frame_length
    assert long.frame_overlap == pytest.approx(long.frame_length / 2)


def test_estimate_lengthens_the_hop_with_overlap_threshold(contour):
    close, far = sweep_option(contour, "overlap_threshold", (3, 300), frame_length=0.005)
    assert close.hop < far.hop
    assert close.frame_length == far.frame_length == 0.005


def test_estimate_gives_fewer_states_with_state_threshold(contour):
    many, few = sweep_option(
        contour, "state_threshold", (3, 300), frame_length=0.005, frame_overlap=0.0045
    )
    assert many.n_states > few.n_states
    assert few.hop == pytest.approx(0.0005)


@pytest.fixture(scope="module")
def baseline(contour):
    return vocalrs.estimate(contour, state_threshold=3)


def test_estimate_applies_min_frame_length(contour, baseline):
    result = vocalrs.estimate(contour, min_frame_length=0.03)
    assert result.frame_length >= 0.03 > baseline.frame_length


def test_estimate_applies_min_frames_per_state(contour, baseline):
    result = vocalrs.estimate(contour, state_threshold=3, min_frames_per_state=300)
    assert result.n_states < baseline.n_states


def test_estimate_applies_smoothing(contour, baseline):
    assert vocalrs.estimate(contour, smoothing=0.04).frame_length > baseline.frame_length
    assert vocalrs.estimate(contour, smoothing=0).frame_length != baseline.frame_length


def test_estimate_applies_n_states(contour):
    assert vocalrs.estimate(contour, n_states=4).n_states == 4


def test_thesis_estimate_gives_a_steady_tone_one_frame():
    result = vocalrs.estimate(
        signals.synthesise_tone(np.full(4000, 44.0), 1000), 1000, method="thesis"
    )
    assert result.frame_length > 3.5
    assert result.n_states == 1
