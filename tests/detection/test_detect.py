import numpy as np
import pytest
import scipy.signal
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import vocalrs
from support import detection_metrics as bench
from vocalrs import Call, OptionError, detect, examples
from vocalrs._base.options.configs import AudioConfig
from vocalrs.audio import Stream
from vocalrs.detection.search import PeakSearch
from vocalrs.models.detector import scanning

RATE = 384_000


def generate_noise(seconds, rate=RATE, scale=0.003, seed=0):
    return np.random.default_rng(seed).normal(0, scale, round(seconds * rate)).astype(np.float32)


def add_sweeps(samples, onsets_s, duration_s, start_hz, end_hz, amplitude=0.2, rate=RATE):
    """Adds sweeps from `start_hz` to `end_hz` Hz."""
    time = np.arange(round(duration_s * rate)) / rate
    sweep = scipy.signal.chirp(time, start_hz, duration_s, end_hz) * scipy.signal.get_window(
        ("tukey", 0.3), len(time)
    )
    for onset in onsets_s:
        samples[round(onset * rate) :][: len(sweep)] += amplitude * sweep
    return samples


def get_onsets(calls):
    return [call.onset for call in calls]


def test_detect_gives_times_band_peak_and_score():
    (call,) = detect(add_sweeps(generate_noise(0.5), [0.2], 0.01, 60_000, 40_000), RATE)
    assert (call.onset, call.offset) == pytest.approx((0.2, 0.21), abs=0.001)
    assert (call.low_hz, call.high_hz) == pytest.approx((40_000, 60_000), abs=2500)
    assert call.low_hz < call.peak_hz < call.high_hz
    assert call.label is None
    assert 35 < call.score < 60


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rate", "pitch", "length"),
    [
        (250, 20, 4),
        (4000, 25, 3),
        (44_100, 30, 2),
        (7518, 900, 0.2),
        (48_000, 4000, 0.08),
        (96_000, 28_000, 0.02),
        (192_000, 22_000, 0.8),
        (384_002, 110_000, 0.04),
        (500_000, 150_000, 0.03),
        (1_000_000, 70_000, 0.01),
    ],
)
def test_detect_finds_calls_at_any_scale_with_no_options(rate, pitch, length):
    times = [length * k for k in (2, 6, 10)]
    samples = add_sweeps(
        generate_noise(14 * length, rate), times, length, 1.05 * pitch, 0.95 * pitch, rate=rate
    )
    calls = detect(samples + 0.3, rate)
    assert get_onsets(calls) == pytest.approx(times, abs=max(0.15 * length, 0.001))
    assert [call.peak_hz for call in calls] == pytest.approx([pitch] * 3, rel=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("rate", [8000, 44_100, 250_000])
@pytest.mark.parametrize("length", [1, 30, 300, 3000, 2_000_000])
def test_detect_finds_nothing_in_noise_or_silence(rate, length):
    for band in (None, (rate / 20, rate / 4)):
        assert detect(generate_noise(length / rate, rate), rate, band=band) == []
        assert detect(np.zeros(length), rate, band=band) == []


@pytest.mark.slow
def test_detect_tracks_the_noise_floor_and_ignores_a_steady_tone():
    samples = generate_noise(8) * np.repeat(
        np.float32([1, 10]), [round(3.9 * RATE), round(4.1 * RATE)]
    )
    samples += 0.05 * np.sin(2 * np.pi * 31_000 / RATE * np.arange(len(samples)))
    add_sweeps(samples, [1], 0.005, 60_000, 50_000, amplitude=0.01)
    add_sweeps(samples, [6], 0.005, 60_000, 50_000, amplitude=0.1)
    calls = detect(samples, RATE)
    sweeps = [call for call in calls if 50_000 < call.peak_hz < 60_000 and call.duration < 0.01]
    assert get_onsets(sweeps) == pytest.approx([1, 6], abs=0.002)
    # The step and the seconds after it, in which the floor lags, give a few false calls.
    assert len(calls) <= 5


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "pitch"), [(RATE, 50_000), (48_000, 5000)])
def test_detect_ignores_dropouts(rate, pitch):
    unit = 50_000 / pitch
    samples = add_sweeps(
        generate_noise(3 * unit, rate) + 0.1,
        [1.5 * unit],
        0.01 * unit,
        pitch,
        0.9 * pitch,
        rate=rate,
    )
    samples[: round(1.4 * unit * rate)] = samples[round(1.7 * unit * rate) :] = 0
    detections = detect(samples, rate, band=(0.4 * pitch, 2 * pitch))
    assert get_onsets(detections) == pytest.approx([1.5 * unit], abs=0.002 * unit)


@pytest.mark.parametrize(("rate", "pitch", "length"), [(RATE, 47_000, 0.01), (44_100, 3000, 0.1)])
def test_detect_finds_tones_in_digital_silence(rate, pitch, length):
    samples = add_sweeps(np.zeros(rate), [0.2, 0.6], length, pitch, pitch, rate=rate)
    assert get_onsets(detect(samples, rate)) == pytest.approx([0.2, 0.6], abs=0.15 * length)


@pytest.mark.slow
def test_detect_does_not_take_a_rat_bout_for_background():
    times = 1 + 1.35 * np.arange(5)
    samples = add_sweeps(
        generate_noise(9, 250_000), times, 1.2, 22_300, 22_000, amplitude=0.1, rate=250_000
    )
    assert get_onsets(detect(samples, 250_000)) == pytest.approx(times, abs=0.12)


def test_detect_rejects_broadband_transients_and_scores_insect_noise_low():
    samples = add_sweeps(generate_noise(2), [0.33, 1.5], 0.005, 70_000, 50_000)
    band = scipy.signal.butter(4, (18_000, 34_000), "band", fs=RATE, output="sos")
    for i, start in enumerate(range(RATE // 10, RATE, RATE // 5)):
        stridulation = scipy.signal.sosfilt(band, generate_noise(0.06, scale=0.1, seed=i + 1))
        samples[start : start + len(stridulation)] += stridulation * np.hanning(len(stridulation))
    samples[round(1.2 * RATE) :][:3840] += generate_noise(0.01, scale=0.1, seed=9) * np.geomspace(
        1, 0.01, 3840
    )
    calls = detect(samples, RATE)
    assert not any(1.1 < call.onset < 1.4 for call in calls)
    best_calls = sorted(calls, key=lambda call: -call.detection_score)[:2]
    assert sorted(get_onsets(best_calls)) == pytest.approx([0.33, 1.5], abs=0.002)
    assert len(calls) <= 5


def test_detect_drops_an_echo_but_keeps_an_equally_weak_buzz():
    samples = add_sweeps(generate_noise(1), [0.1, 0.5], 0.004, 70_000, 45_000, amplitude=0.5)
    add_sweeps(samples, [0.118], 0.004, 70_000, 45_000, amplitude=0.03)
    buzz = 0.5 + np.cumsum(np.geomspace(0.016, 0.005, 25))
    add_sweeps(samples, buzz, 0.001, 55_000, 40_000, amplitude=0.03)
    # The buzz's first pulse is as late and as weak as the echo.
    expected = [0.1, 0.5, *buzz[1:]]
    assert get_onsets(detect(samples, RATE)) == pytest.approx(expected, abs=0.0015)


def test_detect_applies_band_threshold_and_settings(tmp_path):
    samples = add_sweeps(
        add_sweeps(generate_noise(1), [0.2], 0.01, 27_000, 25_000),
        [0.6],
        0.01,
        82_000,
        80_000,
        0.01,
    )
    assert get_onsets(detect(samples, RATE, band=(70e3, 90e3))) == pytest.approx([0.6], abs=0.002)
    assert get_onsets(detect(samples, RATE, threshold=35)) == pytest.approx([0.2], abs=0.002)
    vocalrs.Settings(0.004, 0.002, 3, (20e3, 30e3)).save(tmp_path / "low.toml")
    (call,) = detect(samples, RATE, settings=tmp_path / "low.toml")
    assert call.onset == pytest.approx(0.2, abs=0.002)


def test_detect_applies_min_detection_score():
    samples = generate_noise(2)
    for index, amplitude in enumerate(np.geomspace(0.0008, 0.01, 18)):
        add_sweeps(samples, [0.1 + 0.1 * index], 0.004, 60_000, 45_000, amplitude)
    all_calls = detect(samples, RATE, min_detection_score=0)
    for min_score in (None, 0.1, 0.7):
        expected = [call for call in all_calls if call.detection_score >= (min_score or 0.5)]
        assert detect(samples, RATE, min_detection_score=min_score) == expected
    assert 0 < len(expected) < len(all_calls)


@pytest.mark.parametrize("name", ["calls.csv", "calls.selections.txt"])
def test_detection_score_survives_saving_and_loading(tmp_path, name):
    examples.bat_pass().save(file := tmp_path / "pass.wav")
    expected = [call.detection_score for call in detect(file)]
    vocalrs.save_calls(detect(file), tmp_path / name)
    vocalrs.survey(file, output=tmp_path / "survey.csv")
    assert all(0.5 <= score <= 1 for score in expected)
    for table in (name, "survey.csv"):
        assert [call.detection_score for call in vocalrs.load_calls(tmp_path / table)] == expected


def test_load_calls_keeps_a_detection_score_that_is_no_probability_as_an_extra(tmp_path):
    examples.bat_pass().save(file := tmp_path / "pass.wav")
    calls = [Call(file, 0.1, 0.2, score=20, status="predicted", extra={"detection_score": "17"})]
    vocalrs.save_calls(calls, tmp_path / "calls.csv")
    assert vocalrs.load_calls(tmp_path / "calls.csv") == calls


@pytest.mark.parametrize(("rate", "pitch", "length"), [(RATE, 45_000, 0.05), (44_100, 3000, 1)])
def test_detect_finds_a_tone_that_fills_its_clip(rate, pitch, length):
    samples = add_sweeps(generate_noise(length, rate), [0], length, pitch, pitch, rate=rate)
    (call,) = detect(samples, rate)
    assert call.peak_hz == pytest.approx(pitch, rel=0.03)
    assert call.duration > 0.8 * length


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 0.5},
        {"threshold": "x"},
        {"band": (2e5, 3e5)},
        {"band": (5, 1)},
        {"jobs": 0},
        {"min_detection_score": 2},
    ],
)
def test_detect_rejects_invalid_options(options):
    with pytest.raises(OptionError):
        detect(generate_noise(0.1), RATE, **options)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_detect_reports_the_time_of_an_invalid_sample(value):
    samples = generate_noise(1)
    samples[RATE // 2] = value
    with pytest.raises(vocalrs.AudioError, match=r"0\.500000 s"):
        detect(samples, RATE)


@pytest.mark.slow
@settings(max_examples=150)
@given(
    rate=st.sampled_from([1, 250, 7518, 44_100, 192_000, 1e6, 1e8]),
    length=st.integers(1, 30_000),
    edges=st.tuples(st.floats(0, 0.47), st.floats(1e-9, 1)),
    frames=st.none() | st.tuples(st.floats(1e-3, 1e9), st.floats(1e-3, 1e9)),
    gain=st.sampled_from([1e-12, 1, 1e9]),
)
def test_detect_gives_ordered_calls_within_the_audio(rate, length, edges, frames, gain):
    bursts = np.where(np.arange(length) // 700 % 5 == 2, np.sin(np.arange(length)), 0)
    band = edges[0] * rate, sum(edges) * rate
    fixed_settings = frames and vocalrs.Settings(frames[0] / rate, frames[1] / rate, 1)
    calls = detect(
        gain * (generate_noise(length, 1) + bursts), rate, band=band, settings=fixed_settings
    )
    assert get_onsets(calls) == sorted(get_onsets(calls))
    assert all(0 <= call.onset < call.offset <= length / rate + 1e-9 for call in calls)


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "band"), [(200_000, None), (200_000, (9000, 14_000))])
def test_detect_is_independent_of_block_size_and_thread_count(monkeypatch, rate, band):
    random = np.random.default_rng(3)
    samples = generate_noise(14, rate) * np.linspace(1, 4, 14 * rate, dtype=np.float32)
    for onset in random.uniform(0, 13.8, 250):
        pitch = 12_000 if band else random.uniform(25e3, 80e3)
        add_sweeps(
            samples,
            [onset],
            random.uniform(0.002, 0.03),
            pitch,
            0.9 * pitch,
            random.uniform(0.01, 0.1),
            rate,
        )
    expected = detect(samples, rate, band=band, jobs=1)
    assert len(expected) > 50

    def trained_detectors_scores(jobs):
        stream, search = (
            Stream(samples, rate, AudioConfig()),
            PeakSearch.from_band(rate, band or (15e3, 90e3)),
        )
        parts = scanning.scan_chunks(stream, search, 0, lambda track: track.get_scores(), jobs)
        return np.concatenate([scores for scores, _ in parts])

    scores = trained_detectors_scores(1)
    for cells, block, jobs in ((1, 100_003, 3), (5, 977, 1), (13, 1 << 22, 2)):
        monkeypatch.setattr(scanning, "CHUNK_BLOCK_COUNT", cells)
        monkeypatch.setattr(vocalrs.audio.stream, "_BLOCK_SAMPLES", block)
        assert detect(samples, rate, band=band, jobs=jobs) == expected
        assert np.array_equal(trained_detectors_scores(jobs), scores)


@pytest.mark.slow
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_detect_gives_the_same_calls_for_a_file_and_its_samples(tmp_path, subtype):
    soundfile.write(tmp_path / "pass.wav", examples.bat_pass().samples, RATE, subtype)
    part = Call(tmp_path / "pass.wav", 0.1, 0.9)
    assert len(detect(part)) == 8
    assert detect(part) == detect(vocalrs.read_audio(part))


def test_detect_finds_a_rare_call_in_a_long_recording():
    samples = add_sweeps(generate_noise(120, 8000), [77], 0.2, 1100, 900, rate=8000)
    assert get_onsets(detect(samples, 8000)) == pytest.approx([77], abs=0.03)


def test_detect_gives_calls_that_read_audio_accepts(tmp_path):
    samples = examples.bat_pass().samples
    soundfile.write(tmp_path / "slow.wav", np.c_[0 * samples, samples], RATE // 10)
    calls = detect(Call(tmp_path / "slow.wav", 0.3, 0.8), time_expansion=10)
    assert get_onsets(calls) == pytest.approx([0.35, 0.45, 0.55, 0.65, 0.75], abs=0.001)
    assert {(call.channel, call.time_expansion) for call in calls} == {(1, 10)}
    assert np.abs(vocalrs.read_audio(calls[0]).samples).max() > 0.3


@pytest.mark.parametrize(
    ("name", "min_f1"),
    [
        ("bat-costarica", 0.88),
        ("bat-tadarida", 0.89),
        ("mouse-usv", 0.84),
        ("zebrafinch-g402", 0.97),
        ("bengalese-gy6or6", 0.96),
        ("bengalese-bl26", 0.91),
    ],
)
def test_detect_finds_annotated_real_calls(data, name, min_f1):
    truth = vocalrs.load_calls(data / name / "labels.csv")
    assert (
        vocalrs.compare(truth, bench.detect_dataset(name), tolerance=bench.TOLERANCES_S[name]).f1
        >= min_f1
    )


def test_detect_keeps_the_calls_of_a_real_buzz(data):
    calls = detect(data / "bat-species-eu" / "DaubentonsFeedingBuzz.flac")
    intervals = np.diff([call.onset for call in calls if 0.81 < call.onset < 0.965])
    assert len(intervals) >= 19
    assert 0.003 < intervals.min() < intervals.max() < 0.012
