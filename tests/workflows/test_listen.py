"""`listen`, `Listener` and the listen command."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import vocalrs
from support import listening_metrics
from vocalrs import Listener, OptionError, examples, listen

SAMPLE_RATE = 384_000


def make_tone(frequency_hz, duration_s=0.5, rate=SAMPLE_RATE):
    return 0.3 * np.sin(2 * np.pi * frequency_hz / rate * np.arange(round(duration_s * rate)))


def measure_peak_hz(audio):
    samples = audio.samples[len(audio.samples) // 4 :]
    frequencies, power = scipy.signal.periodogram(samples, audio.sample_rate, "hann", 1 << 20)
    return frequencies[power.argmax()]


@pytest.mark.parametrize("rate", [192_000, 250_000, 384_000, 384_002, 500_000])
def test_listen_synthesis_divides_the_frequency_with_continuous_phase(rate):
    audio = listen(make_tone(47_000, rate=rate), rate, factor=20)
    analytic = scipy.signal.hilbert(audio.samples)[2400:-2400]
    frequency_hz = np.diff(np.unwrap(np.angle(analytic))) * audio.sample_rate / (2 * np.pi)
    assert frequency_hz.mean() == pytest.approx(2350, abs=1)
    assert np.abs(frequency_hz - 2350).max() < 20
    assert np.ptp(np.abs(analytic)) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "hertz", "seconds"),
    [
        ({"method": "division"}, 2350, 0.5),
        ({"method": "division", "factor": 12.5}, 3760, 0.5),
        ({"method": "heterodyne", "carrier": 45_500}, 1500, 0.5),
        ({"method": "heterodyne"}, 2000, 0.5),
        ({"method": "expansion"}, 4700, 5),
        ({"factor": 10, "output_rate": 22_050}, 4700, 0.5),
    ],
)
def test_listen_shifts_a_tone_to_the_expected_frequency(options, hertz, seconds):
    audio = listen(make_tone(47_000) + 0.2, SAMPLE_RATE, **options)
    assert measure_peak_hz(audio) == pytest.approx(hertz, rel=0.01)
    assert audio.duration == seconds
    assert np.abs(audio.samples).max() == pytest.approx(0.89)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["synthesis", "division", "heterodyne", "expansion"])
@pytest.mark.parametrize("rate", [500, 44_100])
def test_listen_shifts_infrasound_up(method, rate):
    samples = np.pad(make_tone(20, 6, rate) * np.hanning(6 * rate), 3 * rate)
    samples += np.random.default_rng(0).normal(0, 0.001, len(samples))
    audio = listen(samples, rate, method=method)
    assert measure_peak_hz(audio) == pytest.approx(500 if method == "heterodyne" else 400, rel=0.05)
    assert audio.duration == pytest.approx(0.6 if method == "expansion" else 12)


def test_listen_expansion_matches_scipy():
    samples = examples.bat_pass().samples[:100_000] * np.hanning(100_000)
    samples = scipy.signal.sosfilt(scipy.signal.butter(8, 0.5, output="sos"), samples)
    audio = listen(samples, SAMPLE_RATE, method="expansion", factor=10)
    expected = scipy.signal.resample_poly(samples, 5, 4) * audio.metadata["gain"]
    spectra = [np.abs(np.fft.rfft(sound)) for sound in (audio.samples, expected)]
    assert np.abs(spectra[0] - spectra[1]).max() < 0.01 * spectra[1].max()
    assert abs(np.abs(audio.samples).argmax() - np.abs(expected).argmax()) < 100


@pytest.mark.slow
@pytest.mark.parametrize("method", ["synthesis", "division", "heterodyne"])
def test_listen_keeps_call_times_and_relative_levels(method):
    powers = listening_metrics.compute_window_powers(
        listen(examples.bat_pass(), method=method)
    ).reshape(10, 50)
    assert set(powers.argmax(axis=1)) <= {25, 26, 27}
    assert powers[4].max() > 10 * powers[0].max() > 100 * np.median(powers)


@pytest.mark.slow
def test_listen_heterodyne_tunes_the_carrier_to_each_call():
    samples = np.concatenate(
        [make_tone(25_000, 0.3), np.zeros(SAMPLE_RATE // 10), make_tone(110_000, 0.3)]
    )
    audio = listen(samples, SAMPLE_RATE, method="heterodyne")
    for part in np.split(audio.samples, [len(audio.samples) // 2]):
        assert measure_peak_hz(vocalrs.Audio(part, 48_000)) == pytest.approx(2000, rel=0.25)


@pytest.mark.slow
@settings(max_examples=80)
@given(
    method=st.sampled_from(listening_metrics.METHODS),
    rate=st.sampled_from([1000, 44_100, 250_000, 384_002, 1e6]),
    factor=st.sampled_from([0.001, 0.05, 1, 7.3]),
    top=st.sampled_from([0.002, 0.1, 0.5]),
    length=st.integers(0, 5000),
    cuts=st.lists(st.integers(0, 5000), max_size=6),
)
def test_listener_output_is_unclipped_for_any_block_sizes(method, rate, factor, top, length, cuts):
    samples = np.random.default_rng(1).normal(0, 0.5, length)
    factor = None if method == "heterodyne" else factor
    band = (top * rate / 4, top * rate)
    listener = Listener(rate, method=method, factor=factor, band=band, gain=50)
    single_block_output, multi_block_output = (
        np.concatenate([*map(listener.process, np.split(samples, boundaries)), listener.flush()])
        for boundaries in ([], sorted(cuts))
    )
    np.testing.assert_array_equal(single_block_output, multi_block_output)
    length_ratio = 48_000 / rate * (factor if method == "expansion" else 1)
    assert len(single_block_output) == pytest.approx(length * length_ratio, abs=0.51)
    assert np.abs(single_block_output).max(initial=0) < 1


@pytest.mark.parametrize("method", ["synthesis", "division", "heterodyne"])
def test_listener_latency_is_at_most_5_ms(method):
    listener, output_count = Listener(SAMPLE_RATE, method=method), 0
    for i, block in enumerate(np.split(examples.bat_pass().samples[:76_800], 200), 1):
        output_count += len(listener.process(block))
        assert 48 * i - output_count <= 240


def test_listen_keeps_silence_silent():
    for method in listening_metrics.METHODS:
        assert np.abs(listen(np.zeros(5000), 44_100, method=method).samples).max() < 1e-9


@pytest.mark.parametrize(
    "options",
    [
        {"method": "divide"},
        {"factor": 0},
        {"factor": 1e9},
        {"carrier": 40_000},
        {"method": "heterodyne", "factor": 10},
        {"method": "heterodyne", "carrier": 300_000},
        {"output_rate": 10},
        {"beta": 20},
    ],
)
def test_listen_rejects_invalid_options(options):
    with pytest.raises(OptionError):
        listen(make_tone(47_000), SAMPLE_RATE, **options)


def test_listener_requires_a_band_at_a_low_sample_rate():
    with pytest.raises(OptionError, match="band"):
        Listener(44_100)


def test_listen_command_writes_what_listen_returns(cli):
    examples.bat_pass().save("in/pass.wav")
    result = cli("listen", "in/pass.wav", "-o", "audible.wav", "--method", "division", "--json")
    assert json.loads(result.stdout)["factor"] == 20
    samples, rate = soundfile.read("audible.wav")
    assert (rate, soundfile.info("audible.wav").subtype) == (48_000, "PCM_16")
    assert np.abs(samples - listen("in/pass.wav", method="division").samples).max() < 2**-15


def test_listen_command_skips_a_broken_input_and_earlier_outputs(cli):
    examples.bat_pass().save("in/pass.wav")
    Path("in/broken.wav").write_bytes(b"")
    for _ in range(2):
        assert "broken.wav is empty" in cli("listen", "in", "-o", "in", status=1).stderr
    assert {path.name for path in Path("in").iterdir()} == {
        "pass.wav",
        "broken.wav",
        "pass.audible.wav",
    }


def test_listen_command_does_not_overwrite_an_input(cli):
    examples.bat_pass().save("pass.wav")
    assert "also an input" in cli("listen", "pass.wav", "-o", "pass.wav", status=1).stderr


def test_listen_command_rejects_an_output_too_long_for_wav(cli):
    vocalrs.Audio(np.zeros(100_000), 1000).save("slow.wav")
    result = cli("listen", "slow.wav", "--method", "expansion", "--factor", 1000, status=1)
    assert "hours" in result.stderr


def test_listen_command_rejects_an_output_that_is_not_wav(cli):
    examples.bat_pass().save("pass.wav")
    cli("listen", "pass.wav", "-o", "out.mp3", status=2)


def test_listen_synthesis_does_not_gate_the_noise():
    powers = listening_metrics.compute_window_powers(listen(examples.bat_pass()))
    assert powers.min() > np.median(powers) / 30 > 0


def test_listen_synthesis_has_12_db_more_snr_than_division(data):
    snr_gains_db = []
    for audio in listening_metrics.load_recordings("bat-costarica"):
        synthesised = listen(audio)
        snr_gains_db.append(
            listening_metrics.compute_snr_db(synthesised)
            - listening_metrics.compute_snr_db(listen(audio, method="division"))
        )
    assert np.median(snr_gains_db) >= 12
