import numpy as np
import pytest
from scipy.signal import ShortTimeFFT

import vocalrs
from vocalrs import Call, spectrogram


def synthesize_tone(hertz, seconds, rate):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def locate_peak(image):
    row, column = np.unravel_index(image.level.argmax(), image.level.shape)
    rows, columns = image.level.shape
    return np.interp(column + 0.5, [0, columns], image.span), np.interp(
        row + 0.5, [0, rows], image.band
    )


@pytest.mark.parametrize(("hertz", "seconds", "rate"), [(14, 6, 44_100), (45_000, 0.01, 384_000)])
def test_spectrogram_shows_a_tone_at_its_frequency_and_level(hertz, seconds, rate):
    image = spectrogram(synthesize_tone(hertz, seconds, rate) + 0.3, rate, band=(0, 3 * hertz))
    assert locate_peak(image)[1] == pytest.approx(hertz, rel=0.05)
    assert image.level.max() == pytest.approx(-6, abs=1.5)  # the loss between two bins


def test_spectrogram_matches_scipy():
    samples = np.random.default_rng(0).normal(size=16_000)
    samples -= samples.mean()
    image = spectrogram(samples, 16_000, span=(0.095, 0.895), frame_length=0.025, hop=0.01)
    transform = ShortTimeFFT(
        **vocalrs.Settings(0.025, 0.01, 3).to_scipy(16_000), scale_to="magnitude"
    )
    expected = 4 * transform.spectrogram(samples)[:, 10 - transform.p_min :][:, :80]
    assert image.level.shape[1] == 80
    actual = (10 ** (image.level / 10)).mean(axis=0)
    assert actual == pytest.approx(expected.mean(axis=0), rel=0.03)


@pytest.mark.slow
def test_spectrogram_shows_a_short_call_in_a_long_span(tmp_path):
    samples = np.zeros(384_000 * 10)
    samples[2_700_000:2_700_400] = synthesize_tone(60_000, 1, 384_000)[:400]
    vocalrs.Audio(samples, 384_000).save(tmp_path / "a.wav")
    time, hertz = locate_peak(spectrogram(tmp_path / "a.wav"))
    assert (time, hertz) == (pytest.approx(7.03, abs=0.02), pytest.approx(60_000, abs=700))
    expanded = spectrogram(Call(tmp_path / "a.wav", 3.4, 3.6, time_expansion=2))
    assert locate_peak(expanded) == (
        pytest.approx(3.516, abs=0.001),
        pytest.approx(120_000, abs=1400),
    )


@pytest.mark.parametrize("length", [1, 5, 1000])
def test_spectrogram_is_finite_for_short_silence(length):
    image = spectrogram(np.zeros(length), 8000)
    assert np.isfinite(image.level).all()
    assert image.limits[0] < image.limits[1]


@pytest.mark.parametrize(
    "options",
    [
        {"span": (5, 6)},
        {"span": (1, 0)},
        {"span": (0, 1e9)},
        {"band": (5e4, 6e4)},
        {"frame_length": 1e4},
        {"hop": 0},
    ],
)
def test_spectrogram_rejects_invalid_options(bird, options):
    with pytest.raises(vocalrs.OptionError):
        spectrogram(bird, **options)
