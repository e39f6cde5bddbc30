"""`detect` gives each caller its own boxes, and gives none to weather."""

import numpy as np
import pytest
import scipy.signal
import soundfile

import vocalrs
from support import detection_metrics as bench
from support import scenes
from support.datasets import HALVES
from support.detection_metrics import detect_scene, match_boxes
from support.scenes import Scene
from vocalrs import Call, detect

pytestmark = pytest.mark.slow

approx = pytest.approx


def compute_recalls(scene, detections=None, min_iou=0.5):
    """For each caller, the fraction of its calls that were matched to a separate box."""
    detections = detect_scene(scene) if detections is None else detections
    hits = {i for i, _ in match_boxes(scene.boxes, detections, min_iou)}
    labels = sorted({box.label for box in scene.boxes})
    flags_by_label = [
        [i in hits for i, box in enumerate(scene.boxes) if box.label == x] for x in labels
    ]
    return [np.mean(flags) for flags in flags_by_label]


def write_channels(directory, *channels):
    samples = np.transpose([scene.samples for scene in channels])
    soundfile.write(directory / "a.wav", samples, round(channels[0].rate), "FLOAT")
    return directory / "a.wav"


@pytest.mark.parametrize("speed", [1 / 60, 1 / 8, 1, 8])
def test_detect_finds_an_alternating_frog_and_bird_at_any_scale(speed):
    scene = Scene(0).caller(600, 0.25, 1, 0.2).caller(5000, 0.2, 1, 0.7).at(speed)
    assert compute_recalls(scene) == [1, 1]
    assert len(detect_scene(scene)) == len(scene.boxes)


@pytest.mark.parametrize(
    ("make", "min_recall"),
    [(scenes.make_one_caller, 0.9), (scenes.make_two_callers, 0.9), (scenes.make_two_bats, 0.7)],
)
def test_detect_boxes_most_calls_of_simulated_scenes(make, min_recall):
    all_scenes = [make(seed) for seed in range(2000, 2024)]
    detections = [detect_scene(scene) for scene in all_scenes]
    pairs = zip(all_scenes, detections, strict=True)
    assert np.mean([x for pair in pairs for x in compute_recalls(*pair)]) > min_recall
    assert sum(map(len, detections)) < 1.25 * sum(len(scene.boxes) for scene in all_scenes)


@pytest.mark.parametrize("shape", scenes.SHAPES)
def test_detect_separates_overlapping_low_callers(shape):
    scene = Scene(3, 40).caller(700, 0.4, 0.9, shape=shape).caller(3100, 0.3, 0.7, shape="glide")
    assert min(compute_recalls(scene)) > 0.85


def test_detect_merges_harmonics_into_one_box():
    stack = Scene(1).caller(1700, 0.3, 1, 0.5, harmonics=(1, 0.8, 0.3, 0.6, 0.2))
    assert len(detect_scene(stack)) == len(stack.boxes)


@pytest.mark.parametrize("onset", [3, 611, 1007, 1795])
def test_detect_finds_a_rare_caller_at_any_time(onset):
    scene = Scene(2, 1800, 8000).caller(500, 0.3, 4).caller(2800, 0.3, 1e4, onset)
    assert min(compute_recalls(scene)) > 0.99


@pytest.mark.parametrize("rate", [96_000, 192_000, 256_000, 384_000])
def test_detect_finds_birds_at_bat_sample_rates(rate):
    scene = Scene(3, 4, rate).caller(4000, 0.15, 0.6, harmonics=(1, 0.3, 0.1, 0.05))
    assert compute_recalls(scene) == [1]
    assert len(detect_scene(scene)) == len(scene.boxes)


@pytest.mark.parametrize("rate", [96_000, 192_000, 256_000, 384_000])
def test_listen_does_not_shift_birds_at_bat_sample_rates(rate):
    scene = Scene(3, 4, rate).caller(4000, 0.15, 0.6, harmonics=(1, 0.3, 0.1, 0.05))
    metadata = vocalrs.listen(scene.samples, rate).metadata
    assert metadata["factor"] == 1
    assert metadata["band"][0] < 4000 < metadata["band"][1]


def test_detect_finds_a_bird_and_a_bat_in_one_recording():
    scene = Scene(4, 3, 256_000).caller(4000, 0.15, 0.6, level_db=30).caller(45e3, 0.006, 0.1)
    assert min(compute_recalls(scene)) > 0.9


def test_detect_finds_each_call_once_on_its_clearest_channel(tmp_path):
    left = Scene(5).caller(3000, 0.2, 1, 0.2, level_db=30)
    right = Scene(6).caller(6000, 0.2, 1, 0.7, level_db=30)
    hiss = Scene(7)
    hiss.samples *= 100
    right.samples += 0.2 * np.roll(left.samples, 30)
    calls = detect(file := write_channels(tmp_path, hiss, left, right))
    assert [call.channel for call in calls] == [1, 2] * 10
    assert [row["channel"] for row in vocalrs.survey(file)] == [call.channel for call in calls]
    assert [row["channel"] for row in vocalrs.measure(file)] == [call.channel for call in calls]
    assert len(detect(file, channel=1)) == len(left.boxes)
    assert vocalrs.estimate(file).contour.channel in (1, 2)
    assert vocalrs.listen(file).metadata["channel"] in (1, 2)


@pytest.mark.parametrize("add", [Scene.rain, Scene.wind, Scene.knocks, Scene.hum, Scene.insects])
@pytest.mark.parametrize("rate", [22_050, 48_000])
def test_detect_gives_at_most_one_call_per_five_seconds_of_interference(add, rate):
    for seed in range(2000, 2004):
        assert len(detect_scene(add(Scene(seed, 20, rate)))) <= 4
        scene = add(Scene(seed, 10, rate).caller(2500, 0.2, 0.8))
        assert compute_recalls(scene)[0] > 0.8


@pytest.mark.parametrize(("interval_s", "count"), [(0.1, 15), (0.025, approx(1.5, abs=0.5))])
def test_detect_splits_a_trill_only_if_its_notes_are_resolvable(interval_s, count):
    trill = Scene(9, 1.5).caller(5000, interval_s / 2, interval_s, 0.01, shape="glide").samples
    background = Scene(10, 2).samples
    assert len(detect(np.r_[background, trill, background], 48_000)) == count


def test_detect_keeps_a_real_long_steady_call_in_one_box(data):
    calls = detect(data.parent / "cases" / "long-22khz-calls-split" / "rec.flac")
    assert [(x.onset, x.offset) for x in calls] == [
        approx((0.5, 3.5), abs=0.05),
        approx((3.65, 6.65), abs=0.05),
    ]


@pytest.mark.parametrize(("rate", "pitch"), [(250_000, 22_500), (48_000, 3000)])
def test_detect_does_not_split_a_three_second_call(rate, pitch):
    scene = Scene(11, 9, rate).caller(pitch, 3, 4, 0.5, shape="steady")
    assert compute_recalls(scene, min_iou=0.9) == [1]


def test_detect_ends_a_bat_call_before_its_reverberation():
    scene = Scene(12, 1, 384_000).caller(
        45e3, 0.006, 0.1, 0.02, level_db=45, shape="glide", reverberation=(0.01, 10)
    )
    scene.caller(56e3, 0.004, 0.1, 0.04, level_db=35, shape="glide")
    assert min(compute_recalls(scene)) >= 0.7


def test_detect_counts_a_scene_equally_in_halves():
    for seed in range(2000, 2005):
        scene = Scene(seed, 30).caller(900, 0.6, 1.2).caller(4000, 0.2, 0.7).rain()
        halved_count = sum(len(detect(half, scene.rate)) for half in np.split(scene.samples, 2))
        assert halved_count == approx(len(detect_scene(scene)), rel=0.1)


def test_measure_uses_the_calls_of_detect(data):
    for file in sorted((data / "nips4b-birds" / "audio").iterdir())[:40]:
        if calls := detect(file):
            rows = vocalrs.measure(file)
            assert [(x["onset_s"], x["offset_s"]) for x in rows] == [
                (x.onset, x.offset) for x in calls
            ]
            assert not any(row["error"] for row in [*rows, *vocalrs.measure(calls)])


def test_estimate_ignores_louder_insects_outside_band():
    clean, loud = (Scene(14).caller(1200, 0.4, 1.2) for _ in range(2))
    expected = vocalrs.estimate(clean.samples, clean.rate)
    detections = vocalrs.estimate(loud.insects(level_db=35).samples, loud.rate, band=(0, 4000))
    assert detections.n_calls == len(loud.boxes)
    assert detections.frame_length == approx(expected.frame_length, rel=0.2)


@pytest.mark.parametrize(("half", "min_f1"), [("tuned on", 0.6), ("set aside", 0.6)])
def test_detect_finds_wild_birds(data, half, min_f1):
    f1, false_positives = bench.score_bird_clips(detect, HALVES[half])
    assert f1 >= min_f1
    assert false_positives <= 20


def test_detect_is_insensitive_to_sample_rate(data):
    counts = np.zeros(2)
    for file in sorted((data / "nips4b-birds" / "audio").iterdir())[:20]:
        samples = vocalrs.read_audio(file).samples
        fast = scipy.signal.resample_poly(samples, 640, 147)
        fast += np.random.default_rng(0).normal(0, 2e-5, len(fast))
        counts += len(detect(samples, 44_100)), len(detect(fast, 192_000))
    assert counts[1] == approx(counts[0], rel=0.25)


def test_detect_keeps_loud_reverberant_bat_calls(data):
    serotine = detect(data / "bat-species-eu" / "Serotine.flac")
    assert [call.peak_hz for call in serotine] == approx([27_000] * 6, abs=3000)


def test_measure_keeps_the_limits_of_constant_frequency_calls(data):
    rows = vocalrs.measure(data / "bat-species-eu" / "GreaterHorseshoe.flac")
    assert np.median([row["max_hz"] for row in rows]) == approx(83_000, abs=1500)


@pytest.mark.parametrize("pitch", [20, 150, 700, 9000])
@pytest.mark.parametrize("rate", [22_050, 250_000])
def test_detect_gives_one_box_for_a_very_loud_call(pitch, rate):
    length = 150 / pitch if pitch < 200 else 0.3
    scene = Scene(15, 3 * length, rate).caller(pitch, length, 1e3, length, level_db=58)
    assert len(detect_scene(scene)) == 1


@pytest.mark.parametrize("rate", [44_100, 48_000])
def test_detect_finds_nothing_in_noise_saved_as_mp3(tmp_path, rate):
    assert (
        detect(bench.write_mp3(tmp_path / "noise.mp3", 50 * Scene(0, 60, rate).samples, rate)) == []
    )


def test_detect_finds_a_loud_noisy_call_among_bat_calls():
    scene = Scene(16, 3, 256_000).caller(45e3, 0.006, 0.1)
    rasp = scipy.signal.sosfilt(
        scipy.signal.butter(4, (2500, 5000), "band", fs=scene.rate, output="sos"),
        scene.rng.normal(0, 0.6, 51_200),
    )
    scene.samples[384_000:][: len(rasp)] += rasp * scipy.signal.windows.tukey(len(rasp), 0.3)
    audible_calls = [call for call in detect_scene(scene) if call.peak_hz < 10e3]
    assert [call.onset for call in audible_calls] == approx([1.5], abs=0.03)


def test_detect_finds_real_whistles(data):
    truth = vocalrs.load_calls(data / "pseudorca-whistles" / "labels.csv")
    assert all(match_boxes([call], detect(call.file), 0.5) for call in truth)


@pytest.mark.parametrize("start_s", [0, 4, 6, 7])
def test_detect_finds_a_real_upcall_wherever_the_file_is_cut(data, start_s):
    calls = detect(Call(data / "fasd13" / "audio" / "RW_1.flac", start_s), min_detection_score=0.3)
    assert any(call.onset < 9.5 and call.offset > 8.8 for call in calls)
