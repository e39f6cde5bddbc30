"""F0 and voicing, on real speech and on sounds of any scale."""

import numpy as np
import pytest

import vocalrs
from support import pitch_metrics as pitch
from support import signals


@pytest.mark.slow
@pytest.mark.parametrize(("snr", "max_error"), [(None, 5.3), (0, 7)])
def test_instantaneous_frequency_matches_a_laryngograph(data, snr, max_error):
    sentences = pitch.load_sentences(snr)
    for speed in (1, 1 / 8, 50):
        assert (
            pitch.compute_f0_errors(
                sentences, [pitch.track_f0(*sentence[:2], speed) for sentence in sentences]
            )[0]
            < max_error
        )


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "f0"), [(1000, 15), (48_000, 15), (48_000, 600), (384_000, 3e4)])
def test_instantaneous_frequency_finds_a_missing_f0_and_none_in_noise(rate, f0):
    frequency_track = f0 * np.linspace(1, 1.2, round(120 * rate / f0))
    tone = signals.synthesise_tone(frequency_track, rate, (0, 1, 0.8, 0.5))
    hiss = np.random.default_rng(0).normal(0, tone.std(), len(tone) // 2)
    samples = signals.add_noise(np.pad(np.concatenate([tone, hiss]), len(tone)), 50)
    contour = vocalrs.instantaneous_frequency(samples, rate, follow="fundamental")
    sample_indices = np.round(contour.time * rate).astype(int) - len(tone)
    inside = (sample_indices > 0.05 * len(tone)) & (sample_indices < 0.95 * len(tone))
    np.testing.assert_allclose(
        contour.frequency[inside], frequency_track[sample_indices[inside]], rtol=0.005
    )
    after = sample_indices > 1.05 * len(tone)
    assert np.isnan(contour.frequency[after]).mean() > 0.97
    assert contour.confidence[inside].min() > 0.8 > 0.2 > contour.confidence[after].mean()


def test_instantaneous_frequency_has_higher_confidence_at_higher_snr():
    call = np.pad(signals.synthesise_tone(signals.make_frequency_law("arch", 0), 48_000), 20_000)
    clear, faint = (
        vocalrs.instantaneous_frequency(signals.add_noise(call, snr), 48_000) for snr in (30, -12)
    )
    assert not clear.confidence[np.isnan(clear.frequency)].any()
    median_confidences = [
        np.median(contour.confidence[contour.frequency > 0]) for contour in (clear, faint)
    ]
    assert 1 >= median_confidences[0] > 0.99 > median_confidences[1] > 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["F_SPI01_*_101", "F_SPI01_*_202", "I_SPI01_*_101", "I_SPI*_103"])
def test_measure_tracks_f0_instead_of_a_formant_in_a_hoarse_meow(data, name):
    (meow,) = data.glob(f"cat-meows/**/{name}.flac")
    (row,) = vocalrs.measure([vocalrs.Call(meow)], follow="fundamental")
    assert 200 < row["min_hz"] < row["max_hz"] < 800
    assert row["voiced_share"] > 0.7


@pytest.mark.parametrize("snr", [40, 20])
def test_instantaneous_frequency_follows_a_real_jump_in_f0(snr):
    low = signals.synthesise_tone(np.full(9600, 700.0), 48_000, (1, 0.8, 0.5, 0.3))
    high = signals.synthesise_tone(np.linspace(4000, 4400, 4800), 48_000)
    samples = signals.add_noise(np.pad(np.concatenate([low, high]), 4800), snr)
    contour = vocalrs.instantaneous_frequency(samples, 48_000, follow="fundamental")
    pitches = np.interp([0.2, 0.35], contour.time, contour.frequency)
    np.testing.assert_allclose(pitches, [700, 4200], rtol=0.02)
