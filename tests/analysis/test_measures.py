"""Measures and settings of calls with echoes, rain, wind and noise."""

import csv
import io
from unittest.mock import Mock

import numpy as np
import pytest
import scipy.signal

import vocalrs
from support import field_measures_metrics as field_measures
from support import signals
from support.datasets import HALVES
from vocalrs import Call

approx = pytest.approx
RATE = 48_000
TIME = np.arange(RATE // 2) / RATE


@pytest.fixture
def measure_samples(tmp_path):
    def measure(call, rate=RATE, snr=50, **options):
        samples = signals.add_noise(np.pad(call, len(call)), snr)
        vocalrs.Audio(samples / 8, rate).save(tmp_path / "a.wav")
        seconds = len(call) / rate
        return vocalrs.measure([Call(tmp_path / "a.wav", 0.7 * seconds, 2.6 * seconds)], **options)[
            0
        ]

    return measure


@pytest.mark.slow
def test_measure_recovers_duration_and_min_hz_of_echoing_bat_calls():
    assert (
        field_measures.is_within(field_measures.measure_bat_ratios(range(100)), (0.2, 0.03))
        .all(1)
        .mean()
        > 0.87
    )


def test_instantaneous_frequency_excludes_reverberation():
    samples, duration, _ = signals.make_echoing_bat(2)
    result = vocalrs.instantaneous_frequency(samples, 384_000)
    assert result.spans == (approx((0.005, 0.005 + duration), abs=0.1 * duration),)
    assert vocalrs.estimate(result).spans[0][1] < 0.005 + 1.05 * duration


@pytest.mark.slow
@pytest.mark.parametrize("name", field_measures.FINCHES)
def test_measure_matches_labelled_finch_syllable_durations(data, name):
    ratios = [ratio for _, ratio in field_measures.measure_syllable_ratios(name, slice(1, None, 4))]
    assert field_measures.is_within(ratios, 0.25).mean() > 0.85


def test_measure_includes_a_quiet_half_in_the_duration(measure_samples):
    call = signals.synthesise_tone(np.where(TIME < 0.25, 4000, 1500), RATE) * np.where(
        TIME < 0.25, 1, 0.02
    )
    assert measure_samples(call, snr=70)["duration_s"] == approx(0.5, rel=0.1)


def test_measure_ignores_a_click_for_max_hz(measure_samples):
    call = signals.synthesise_tone(np.full(len(TIME), 2000.0), RATE)
    call[9000:9200] += 3 * signals.synthesise_tone(np.full(200, 6000.0), RATE)
    assert measure_samples(call)["max_hz"] == approx(2000, rel=0.05)


def test_measure_excludes_an_adjacent_click_from_the_duration(measure_samples):
    call = np.pad(signals.synthesise_tone(np.full(len(TIME), 2000.0), RATE), (0, 9000))
    call[-200:] += 2 * signals.synthesise_tone(np.full(200, 2500.0), RATE)
    assert measure_samples(call)["duration_s"] == approx(0.5, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("interference", [signals.make_rain, signals.make_wind])
@pytest.mark.parametrize("name", ["synthetic", "zebrafinch-g402"])
def test_estimate_keeps_its_frame_length_in_rain_and_wind(data, name, interference):
    ratios = field_measures.measure_interference_ratios(name, interference, HALVES["tuned on"])
    is_hardest = name != "synthetic" and interference is signals.make_rain
    assert field_measures.is_within(ratios, 0.2).mean() >= (0.7 if is_hardest else 0.9)


def test_measure_gives_the_frequency_quartiles_of_a_sweep(measure_samples):
    row = measure_samples(signals.synthesise_tone(2000 + 4000 * TIME, RATE))
    names = "q25_hz", "median_hz", "mean_hz", "q75_hz"
    assert [row[name] for name in names] == approx([2500, 3000, 3000, 3500], rel=0.01)
    assert [row[x] for x in ("fm_rate_hz", "am_rate_hz", "knee_hz", "doubt")] == [None] * 4


def test_measure_finds_fm_and_am_rates(measure_samples):
    trill = signals.synthesise_tone(3000 + 300 * np.sin(2 * np.pi * 31 * TIME), RATE)
    row = measure_samples(trill * (1 + 0.5 * np.sin(2 * np.pi * 17 * TIME)))
    assert (row["fm_rate_hz"], row["am_rate_hz"]) == approx((31, 17), rel=0.02)


@pytest.fixture
def tone():
    return signals.synthesise_tone(np.full(len(TIME), 500.0), RATE, (1, 0.7, 0.5))


@pytest.fixture
def hiss(tone):
    return np.random.default_rng(1).normal(0, tone.std(), len(tone))


def test_measure_reports_a_tone_as_harmonic_and_voiced(measure_samples, tone, hiss):
    row = measure_samples(tone + hiss / 10)
    assert (row["harmonicity_db"], row["voiced_share"]) == (approx(20, abs=1), approx(1, abs=0.06))
    assert row["wiener_entropy"] < -3


def test_measure_reports_white_noise_as_unvoiced(measure_samples, hiss):
    row = measure_samples(hiss, follow="fundamental")
    # For white noise it is minus Euler's constant.
    assert row["wiener_entropy"] == approx(-np.euler_gamma, abs=0.05)
    assert row["voiced_share"] < 0.05
    assert "unvoiced" in row["doubt"]


@pytest.mark.slow
def test_measure_gives_the_voiced_fraction_of_a_mixed_call(measure_samples, tone, hiss):
    assert measure_samples(np.concatenate([tone, hiss]))["voiced_share"] == approx(0.5, abs=0.05)


def test_measure_finds_the_knee_and_characteristic_frequency(measure_samples):
    time = np.arange(3072) / 384_000
    frequency_track = np.interp(time, [0, 0.002, 0.007, 0.008], [80e3, 48e3, 45e3, 40e3])
    row = measure_samples(
        signals.synthesise_tone(frequency_track, 384_000) * scipy.signal.windows.tukey(3072, 0.05),
        384_000,
    )
    assert (row["characteristic_hz"], row["knee_hz"]) == approx((45e3, 48e3), rel=0.015)
    assert row["characteristic_slope_hz_per_s"] == approx(-0.6e6, rel=0.2)


def test_measure_flags_a_jump_between_harmonics(measure_samples):
    frequency_track = np.linspace(50e3, 40e3, 3072) * np.repeat([1, 1.5], 1536)
    row = measure_samples(signals.synthesise_tone(frequency_track, 384_000), 384_000)
    assert (row["doubt"], row["characteristic_hz"]) == ("leaps", None)


def test_measure_extends_the_band_of_a_predicted_call(tmp_path):
    vocalrs.examples.bat_sweep().save(file := tmp_path / "a.wav")
    rows = vocalrs.measure(
        [Call(file), Call(file, high_hz=55e3, status="predicted"), Call(file, high_hz=55e3)]
    )
    assert rows[1]["max_hz"] == approx(rows[0]["max_hz"], rel=0.05)
    assert rows[2]["max_hz"] <= 56e3


@pytest.mark.slow
def test_measure_command_writes_intervals_and_a_summary(songs, cli, tmp_path):
    vocalrs.save_calls(songs[:12], "calls.csv")
    printed = cli("measure", "calls.csv", "--summary", "s.csv").stdout
    rows = [row for row in csv.DictReader(io.StringIO(printed)) if row["label"] == "fall"]
    assert float(rows[0]["interval_s"]) == approx(
        float(rows[1]["onset_s"]) - float(rows[0]["onset_s"])
    )
    summary = list(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))
    assert [row["label"] for row in summary] == ["fall", "rise", "stack", "trill"]
    peaks = [float(row["peak_hz"]) for row in rows]
    assert float(summary[0]["peak_hz_sd"]) == approx(np.std(peaks, ddof=1), rel=1e-4)


@pytest.mark.slow
def test_measure_command_plots_marked_and_detected_calls(songs, cli, tmp_path):
    vocalrs.save_calls(songs[:12], "calls.csv")
    cli("measure", "calls.csv", "--plot", "m.png")
    cli("measure", songs[0].file, "--plot", "found.png")
    assert all((tmp_path / x).read_bytes().startswith(b"\x89PNG") for x in ("m.png", "found.png"))


@pytest.fixture
def faint_calls(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, 6 * RATE)
    vocalrs.Audio(noise, RATE).save(file := tmp_path / "a.wav")
    return [Call(file, i + 0.5, i + 0.7, "faint") for i in range(5)]


def test_recommend_uses_the_duration_of_untrackable_calls(faint_calls):
    result = vocalrs.recommend(faint_calls)
    assert (result.frame_length, result.n_calls) == (approx(0.05, rel=0.05), 5)
    assert "lengths alone" in result.notes[0]


@pytest.mark.slow
def test_train_accepts_untrackable_calls(faint_calls):
    assert vocalrs.train(faint_calls).labels == ("faint",)


def test_estimate_uses_the_duration_of_an_untrackable_call(faint_calls):
    expected = vocalrs.recommend(faint_calls).frame_length
    with pytest.warns(vocalrs.VocalrsWarning, match="length alone"):
        assert vocalrs.estimate(faint_calls[0]).frame_length == approx(expected)


def test_recommend_notes_a_phrase_treated_as_one_call(songs):
    phrase = Call(songs[0].file, songs[0].onset, songs[11].offset)
    assert "taken as one call" in vocalrs.recommend([phrase]).notes[0]
    assert not any("one call" in note for note in vocalrs.recommend(songs[:12]).notes)


def test_contour_command_takes_a_table(songs, cli):
    vocalrs.save_calls(songs[:3], "calls.csv")
    rows = list(csv.DictReader(io.StringIO(cli("contour", "calls.csv").stdout)))
    second = [row for row in rows if row["call"] == "2"]
    assert {row["call_label"] for row in second} == {songs[1].label}
    expected = vocalrs.instantaneous_frequency(songs[1])
    assert [float(row["time_s"]) for row in second] == approx(expected.time)


def test_contour_command_takes_a_directory(songs, bird, cli, tmp_path):
    vocalrs.save_calls(songs[:3], "calls.csv")
    cli("contour", ".", "-o", "all.csv")
    assert {x.split(",")[0] for x in (tmp_path / "all.csv").read_text().split()} == {
        "file",
        bird.name,
    }


def test_contour_command_does_not_overwrite_its_input(songs, cli):
    vocalrs.save_calls(songs[:3], "calls.csv")
    assert "also an input" in cli("contour", "calls.csv", "-o", "calls.csv", status=1).stderr


@pytest.mark.slow
def test_measure_flags_a_formant_tracked_as_f0(data):
    meow = next(data.glob("cat-meows/**/B_MAT01_EU_FN_RIT01_301.flac"))
    (row,) = vocalrs.measure([vocalrs.Call(meow)], follow="fundamental")
    assert row["median_hz"] < 700 or "leaps" in row["doubt"]


@pytest.mark.slow
@pytest.mark.parametrize("snr", [20, 5, -3])
def test_measure_excludes_steady_noise_from_a_faint_call(snr):
    assert field_measures.measure_faint_ratios(range(100, 105), snr) == approx([1] * 5, rel=0.1)


@pytest.mark.slow
def test_measure_recovers_the_duration_of_a_faint_meow(data):
    (meow,) = data.glob("cat-meows/**/B_MAT01_EU_FN_RIT01_101.flac")
    (row,) = vocalrs.measure([Call(meow)], follow="fundamental")
    assert row["duration_s"] == approx(0.85, abs=0.05)


@pytest.mark.slow
def test_instantaneous_frequency_keeps_f0_within_band(data):
    for meow in sorted(data.glob("cat-meows/**/I_MEG01_*.flac")):
        pitch = vocalrs.instantaneous_frequency(meow, follow="fundamental", band=(150, 1200))
        assert 150 <= np.nanmin(pitch.frequency) < np.nanmax(pitch.frequency) <= 1200


def test_measure_gives_one_sound_the_same_entropy_at_any_length(measure_samples):
    stacks = (
        signals.synthesise_tone(np.full(n, 600.0), RATE, (1,) * 8) for n in (1440, 4800, 14_400)
    )
    assert np.ptp([measure_samples(stack / 4)["wiener_entropy"] for stack in stacks]) < 0.5


@pytest.mark.parametrize(
    ("fractions", "frequencies_khz", "knee_khz"),
    [([0, 0.25, 0.7, 1], [70, 43, 42, 30], 43), ([0, 0.25, 1], [70, 41, 42], 41)],
)
def test_measure_finds_fc_before_a_long_toe_and_after_a_rise(
    measure_samples, fractions, frequencies_khz, knee_khz
):
    frequency_track = 1000 * np.interp(np.linspace(0, 1, 3840), fractions, frequencies_khz)
    fade = scipy.signal.windows.tukey(3840, 0.05)
    row = measure_samples(signals.synthesise_tone(frequency_track, 384_000) * fade, 384_000)
    assert (row["characteristic_hz"], row["knee_hz"]) == approx((42e3, 1000 * knee_khz), abs=500)


def test_measure_flags_a_call_with_no_ridge(measure_samples, hiss):
    row = measure_samples(hiss)
    assert (row["duration_s"], row["min_hz"]) == (approx(0.5, rel=0.05), None)
    assert "no contour" in row["doubt"]


@pytest.mark.slow
def test_measure_flags_a_call_with_a_noisy_half(measure_samples, tone, hiss):
    row = measure_samples(np.concatenate([tone / 4, 2 * hiss]))
    assert row["duration_s"] == approx(1, rel=0.05)
    assert "partly traced" in row["doubt"]


def test_measure_flags_two_sounds_in_one_selection(measure_samples):
    note = signals.synthesise_tone(np.linspace(3000, 3300, 9600), RATE)
    assert "several sounds" in measure_samples(np.concatenate([note, 0 * note, note]))["doubt"]


def test_measure_analyses_each_call_once(measure_samples, tone, monkeypatch):
    compute_contours = Mock(wraps=vocalrs._core.compute_contours)
    monkeypatch.setattr(vocalrs._core, "compute_contours", compute_contours)
    assert measure_samples(tone)["voiced_share"] > 0.9
    assert compute_contours.call_count == 1
