"""`recommend`, `measure` and `estimate_many` on sets of calls."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import vocalrs
from support import datasets, signals
from vocalrs import Call, Settings, measure, recommend


def write_recording(path, rate, frequency_tracks, snr=30, gap=2.0):
    """Write a recording with a call for each frequency track, and return the calls."""
    parts, calls, sample_count = [], [], 0
    for frequency_track in frequency_tracks:
        padding = round(gap * len(frequency_track) / 2)
        parts.append(np.pad(0.3 * signals.synthesise_tone(frequency_track, rate), padding))
        calls.append(
            Call(
                path,
                (sample_count + padding) / rate,
                (sample_count + padding + len(frequency_track)) / rate,
                path.stem,
            )
        )
        sample_count += len(parts[-1])
    noise = np.random.default_rng(0).normal(scale=0.212 / 10 ** (snr / 20), size=sample_count)
    soundfile.write(path, np.concatenate(parts) + noise, rate, "FLOAT")
    return calls


@pytest.mark.slow
@pytest.mark.parametrize("loose", [0, 0.3])
@pytest.mark.parametrize(
    ("rate", "seconds", "start", "end"),
    [(48_000, 0.2, 3000, 5000), (2000, 4, 22, 16), (384_000, 0.005, 80_000, 45_000)],
)
def test_measure_recovers_the_parameters_of_a_sweep(tmp_path, rate, seconds, start, end, loose):
    calls = write_recording(
        tmp_path / "x.wav", rate, [np.linspace(start, end, round(rate * seconds))] * 2
    )
    margin_s = loose * seconds
    last, first = measure(
        [replace(c, onset=c.onset - margin_s, offset=c.offset + margin_s) for c in calls[::-1]]
    )
    assert first["duration_s"] == pytest.approx(seconds, rel=0.05)
    result = [first[f"{name}_hz"] for name in ("start", "end", "min", "max")]
    assert result == pytest.approx([start, end, *sorted([start, end])], rel=0.025)
    assert first["bandwidth_hz"] == pytest.approx(abs(end - start), rel=0.1)
    assert first["slope_hz_per_s"] == pytest.approx((end - start) / seconds, rel=0.03)
    assert first["interval_s"] == pytest.approx(3 * seconds)
    assert first["gap_s"] == pytest.approx(2 * (seconds - margin_s))
    assert last["interval_s"] is None


def test_measure_gives_peak_hz_at_the_loudest_point(tmp_path):
    u = np.linspace(0, 1, 14_400)
    samples = signals.synthesise_tone(3000 + 2000 * np.sin(np.pi * u), 48_000) * np.interp(
        u, [0, 1 / 6, 1], [0.3, 1, 0.3]
    )
    soundfile.write(tmp_path / "x.wav", samples / 2, 48_000)
    (row,) = measure([Call(tmp_path / "x.wav")])
    assert [row["min_hz"], row["max_hz"], row["peak_hz"]] == pytest.approx(
        [3000, 5000, 4000], rel=0.02
    )
    assert row["snr_db"] is None


@pytest.mark.slow
@pytest.mark.parametrize("snr", [5, 20, 40])
def test_measure_computes_snr_within_the_call_band(tmp_path, snr):
    calls = write_recording(
        tmp_path / "x.wav", 48_000, [np.linspace(3000, 5000, 9600)] * 3, snr, gap=0.5
    )
    low, high = vocalrs.estimate(calls[1]).band
    assert measure(calls)[1]["snr_db"] == pytest.approx(
        snr + 10 * np.log10(24_000 / (high - low)), abs=1
    )


@pytest.mark.slow
def test_measure_command_splits_a_recording_into_calls(cli, tmp_path):
    write_recording(
        tmp_path / "x.wav", 48_000, [np.full(4800, pitch) for pitch in (3000.0, 4000, 5000)]
    )
    cli("measure", "x.wav", "-o", "m.csv")
    with (tmp_path / "m.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [float(row["peak_hz"]) for row in rows] == pytest.approx([3000, 4000, 5000], rel=0.01)
    assert [float(row["duration_s"]) for row in rows] == pytest.approx([0.1] * 3, rel=0.03)
    assert float(rows[0]["interval_s"]) == pytest.approx(0.3, rel=0.02)
    assert (
        cli("measure", "x.wav").stdout.replace(f"{tmp_path}/", "")
        == (tmp_path / "m.csv").read_text()
    )
    assert len(vocalrs.load_calls(tmp_path / "m.csv")) == 3


def test_estimate_and_measure_stay_within_the_call_band(tmp_path):
    quiet = 0.05 * signals.synthesise_tone(np.linspace(9000, 10_000, 9600), 48_000)
    loud = 0.5 * signals.synthesise_tone(np.linspace(2000, 3000, 9600), 48_000)
    soundfile.write(tmp_path / "x.wav", signals.add_noise(quiet + loud, 40), 48_000)
    boxed = Call(tmp_path / "x.wav", 0, 0.2, low_hz=7000, high_hz=11_000)
    low, high = vocalrs.estimate(boxed).band
    assert 7000 < low < 9000 < high <= 11_000
    assert measure([boxed])["min_hz"] == pytest.approx([9000], rel=0.02)


def test_estimate_finds_a_noisy_call_against_its_context(tmp_path):
    noise = np.random.default_rng(0).normal(scale=0.003, size=48_000)
    noise[20_000:24_000] *= 40
    soundfile.write(tmp_path / "x.wav", noise, 48_000)
    assert vocalrs.estimate(Call(tmp_path / "x.wav", 0.42, 0.5)).n_calls == 1
    with pytest.raises(vocalrs.NoCallError):
        vocalrs.estimate(Call(tmp_path / "x.wav", 0.3, 0.4, status="predicted"))


def test_recommend_is_independent_of_sample_rate(tmp_path):
    calls = []
    for rate in (16_000, 44_100, 96_000):
        calls += write_recording(
            tmp_path / f"{rate}.wav", rate, [np.linspace(3000, 5000, rate // 5)] * 3
        )
    result = recommend(calls)
    assert isinstance(result, Settings)
    assert [(row.label, row.n_calls) for row in result.classes] == [
        ("16000", 3),
        ("44100", 3),
        ("96000", 3),
    ]
    assert result.spread["frame_length"] == pytest.approx([result.frame_length] * 2, rel=0.05)
    assert 2500 < result.band[0] < 5000 < result.band[1] <= 8000
    assert not result.notes


def test_recommend_notes_classes_that_need_different_settings(tmp_path):
    bats = write_recording(tmp_path / "bat.wav", 250_000, [np.linspace(60e3, 40e3, 1000)] * 3)
    birds = write_recording(tmp_path / "bird.wav", 48_000, [np.linspace(3000, 3500, 20_000)] * 3)
    result = recommend(bats + birds)
    assert all(
        text in str(result) for text in ("very different", "'bat'", "'bird'", "lowest sample rate")
    )
    assert result.band[1] == 24_000


@pytest.mark.slow
def test_recommend_command_saves_settings_that_other_commands_read(cli, tmp_path):
    calls = write_recording(tmp_path / "x.wav", 48_000, [np.linspace(3000, 5000, 9600)] * 3)
    vocalrs.save_calls(calls, "calls.csv")
    assert "recommended" in cli("recommend", "calls.csv", "-o", "s.toml").stdout
    saved = Settings.load("s.toml")
    assert saved == recommend(calls)
    assert (
        json.loads(cli("estimate", "x.wav", "--settings", "s.toml", "--json").stdout)["hop"]
        == saved.hop
    )
    assert (
        len(cli("measure", "calls.csv", "--settings", "s.toml", "--json").stdout.splitlines()) == 3
    )


@pytest.mark.slow
def test_measure_command_does_not_overwrite_its_input(cli, tmp_path):
    calls = write_recording(tmp_path / "x.wav", 48_000, [np.linspace(3000, 5000, 9600)] * 3)
    vocalrs.save_calls(calls, "calls.csv")
    assert "also an input" in cli("measure", tmp_path, "-o", "calls.csv", status=1).stderr


def test_recommend_warns_of_missing_files_and_continues(bird, tmp_path):
    calls = [Call(tmp_path / name, 0.05, 0.4) for name in ("gone.wav", "bird.wav", "lost.wav")]
    with pytest.warns(vocalrs.VocalrsWarning) as notes:
        assert len(recommend(calls).failures) == 2
    assert all(
        name in str(notes[0].message) for name in ("before starting", "gone.wav", "lost.wav")
    )


def test_recommend_command_prints_a_result_despite_missing_files(cli, bird, tmp_path):
    calls = [Call(tmp_path / name, 0.05, 0.4) for name in ("gone.wav", "bird.wav", "lost.wav")]
    vocalrs.save_calls(calls, "calls.csv")
    assert "recommended" in cli("recommend", "calls.csv", status=1).stdout


def test_recommend_raises_when_every_file_is_missing(tmp_path):
    with pytest.raises(vocalrs.VocalrsError, match="no such file"):
        recommend([Call(tmp_path / "gone.wav", 0.05, 0.4)])


def test_recommend_rejects_an_empty_list():
    with pytest.raises(vocalrs.VocalrsError, match="no calls"):
        recommend([])


def test_recommend_equals_estimate_for_one_call(bird):
    assert recommend([Call(bird, label="a")]) == vocalrs.estimate(Call(bird)).settings


@pytest.mark.slow
@pytest.mark.parametrize("name", datasets.LABELLED)
def test_recommend_command_gives_plausible_frames_on_real_data(cli, data, name):
    result = json.loads(cli("recommend", data / name / "labels.csv", "--json").stdout)
    calls = vocalrs.load_calls(data / name / "labels.csv")
    assert result["n_calls"] > 0.95 * len(calls)
    assert 1 / 30 < result["frame_length"] / np.median([call.duration for call in calls]) < 1 / 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"band": (1000, 6000), "n_states": 4}, {"follow": "fundamental"}]
)
def test_estimate_many_equals_estimate_for_each_call(songs, options):
    boxed = [replace(call, low_hz=2000, high_hz=5000) for call in songs[:6]]
    calls = [*songs[:20], *reversed(songs[20:30]), *boxed, songs[0].file]
    for call, result in zip(calls, vocalrs.estimate_many(calls, jobs=1, **options), strict=True):
        alone = vocalrs.estimate(call, **options)
        assert result.to_dict() == alone.to_dict()
        assert np.array_equal(result.contour.frequency, alone.contour.frequency, equal_nan=True)
