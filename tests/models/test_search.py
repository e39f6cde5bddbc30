"""Searching field audio from a few examples, and scores that allow for other sounds."""

import csv
import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
import soundfile

import vocalrs
from support import datasets
from support import searching_metrics as bench
from support.scenes import Scene
from vocalrs import AudioError, Call, VocalrsWarning, compare, examples, search, train

pytestmark = pytest.mark.slow

RATE = 48_000


def build_woodland_scene(seed, seconds=12, has_target=True):
    """A warbling bird, across two others and some rain."""
    scene = Scene(seed, seconds).caller(1300, 0.3, 0.9, shape="steady")
    scene.caller(6500, 0.15, 0.7, shape="arch", level_db=30).rain(5, 30)
    other_count = len(scene.boxes)
    if has_target:
        scene.rng = np.random.default_rng(1)
        scene.caller(
            3400, 0.2, 1.3, 0.3 + seed % 7 / 10, shape="warble", level_db=18 + seed % 4 * 4
        )
    return scene, scene.boxes[other_count:]


def write_scene(directory, seed, **options):
    scene, boxes = build_woodland_scene(seed, **options)
    directory.mkdir(exist_ok=True)
    soundfile.write(path := directory / f"{seed}.wav", scene.samples, RATE)
    return [Call(path, box.onset, box.offset, "warbler") for box in boxes]


@pytest.fixture(scope="module")
def warbler_examples(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("examples"), 1)[:5]


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    directory = tmp_path_factory.mktemp("night")
    return [
        call
        for seed in range(2, 8)
        for call in write_scene(directory, seed, has_target=seed % 3 > 0)
    ]


@pytest.fixture(scope="module")
def recording_directory(truth):
    return truth[0].file.parent


@pytest.fixture(scope="module")
def hits(warbler_examples, recording_directory):
    return search(warbler_examples, recording_directory)


@pytest.fixture(scope="module")
def warbler_model(warbler_examples, recording_directory):
    return train(warbler_examples, unlabelled=recording_directory)


def test_search_returns_boxes_best_first_among_other_callers(truth, hits):
    scores = compare(truth, hits)
    assert min(scores.precision, scores.recall) > 0.9
    assert [hit.score for hit in hits] == sorted((hit.label_score for hit in hits), reverse=True)
    assert all(hit.status == "predicted" and hit.score >= 0.5 for hit in hits)
    # A box may take in another caller that starts and ends with it.
    assert np.mean([2000 < hit.low_hz < 3400 < hit.high_hz < 5000 for hit in hits]) > 0.85


def test_search_equals_train_then_annotate_many(
    warbler_examples, truth, recording_directory, hits, warbler_model, tmp_path
):
    all_hits = search(
        warbler_examples,
        recording_directory,
        min_score=0,
        jobs=1,
        save_model=tmp_path / "a.vocalrs",
    )
    assert all_hits[: len(hits)] == hits
    task = bench.SearchTask(warbler_examples, truth, [])
    assert task.compute_scores(task.match_hits(all_hits))[0] > 0.95
    warbler_model.save(tmp_path / "b.vocalrs")
    assert (tmp_path / "a.vocalrs").read_bytes() == (tmp_path / "b.vocalrs").read_bytes()
    assert set(
        vocalrs.annotate_many(vocalrs.load_model(tmp_path / "a.vocalrs"), recording_directory)
    ) == set(hits)


def test_search_warns_if_it_finds_no_new_call(warbler_examples, tmp_path):
    for seed in range(3):
        write_scene(tmp_path, seed, has_target=False)
    with pytest.warns(VocalrsWarning, match="no new call scored 0.5"):
        assert search(warbler_examples, tmp_path) == []


def test_search_finds_every_call_in_recordings_with_no_other_sound(tmp_path):
    calls = []
    for seed in range(5):
        scene = Scene(seed)
        scene.rng = np.random.default_rng(1)
        scene.caller(3400, 0.2, 0.7, shape="warble", level_db=15 + 4 * seed)
        soundfile.write(path := tmp_path / f"{seed}.wav", scene.samples, RATE)
        calls += [Call(path, box.onset, box.offset) for box in scene.boxes]
    detections = search(calls[30:35], tmp_path)
    assert compare(calls, detections).f1 > 0.95
    assert {hit.label for hit in detections} == {"call"}


@pytest.mark.parametrize("margin", [0, 0.25])
def test_search_accepts_clips_as_examples(
    warbler_examples, truth, recording_directory, margin, tmp_path
):
    for i, call in enumerate(warbler_examples):
        wide = replace(call, onset=call.onset - margin, offset=call.offset + margin)
        vocalrs.read_audio(wide).save(tmp_path / "warbler" / f"{i}.wav")
    task = bench.SearchTask(warbler_examples, truth, [])
    assert (
        task.compute_scores(task.match_hits(search(tmp_path, recording_directory, min_score=0)))[0]
        > 0.7
    )


def test_search_learns_from_reviewed_hits_only(warbler_examples, truth, recording_directory, hits):
    all_hits = search(warbler_examples, recording_directory, min_score=0)
    rejected = [replace(hit, status="rejected") for hit in all_hits[len(hits) + 5 :][:10]]
    confirmed = [replace(hit, status="confirmed") for hit in hits[:10]]
    duplicates = [
        replace(call, offset=call.offset + 0.01, status="confirmed") for call in warbler_examples
    ]
    with pytest.warns(VocalrsWarning, match="not learn from 50 calls"):
        new_hits = search(
            [*warbler_examples, *duplicates, *rejected, *confirmed, *all_hits[-50:]],
            recording_directory,
        )
    assert compare(truth, new_hits).f1 > 0.9
    assert sum(hit.status == "confirmed" for hit in new_hits) == 10


def test_search_omits_rejected_hits(warbler_examples, recording_directory, hits):
    with_rejections = [*warbler_examples, *(replace(hit, status="rejected") for hit in hits[:2])]
    assert not {hit.onset for hit in search(with_rejections, recording_directory)} & {
        hit.onset for hit in hits[:2]
    }


def test_search_scores_a_copy_of_an_examples_recording_identically(warbler_examples, tmp_path):
    copy = shutil.copy(warbler_examples[0].file, tmp_path)
    assert [x.score for x in search(warbler_examples, copy)] == [
        x.score for x in search(warbler_examples, warbler_examples[0].file)
    ]


def test_search_rejects_swapped_arguments(warbler_examples, tmp_path):
    shutil.copy(warbler_examples[0].file, tmp_path)
    with pytest.raises(vocalrs.OptionError, match="the examples come first"):
        search(tmp_path, warbler_examples)


def test_train_does_not_treat_unannotated_syllables_as_negatives(data):
    for seed in range(200, 203):
        subset, remaining_calls = datasets.split_few_shot(
            datasets.load_common_classes("bengalese-gy6or6"), 5, seed
        )
        assert (
            np.mean([call.label is None for call in train(subset).classify(remaining_calls[::5])])
            < 0.01
        )


def test_classify_gives_no_label_to_other_sounds(truth, warbler_model):
    other_sounds = [x for x in vocalrs.detect(truth[0].file) if not 2500 < x.peak_hz < 4500]
    assert np.mean([call.label is None for call in warbler_model.classify(other_sounds)]) > 0.7
    assert np.mean([call.label == "warbler" for call in warbler_model.classify(truth)]) > 0.8


def test_annotate_searches_a_long_recording_in_chunks_with_bounded_memory(warbler_model, tmp_path):
    peaks = []
    for seconds in (200, 600):
        calls = write_scene(tmp_path, 9, seconds=seconds)
        tracemalloc.start()
        detections = warbler_model.annotate(calls[0].file, jobs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.4 * peaks[0]
    assert compare(calls, detections).f1 > 0.9
    assert len({hit.onset for hit in detections}) == len(detections)
    assert warbler_model.annotate(calls[0].file, jobs=2) == detections


def test_annotate_finds_the_call_at_any_rate_gain_or_channel(truth, warbler_model, tmp_path):
    samples = vocalrs.read_audio(truth[0].file).samples
    file_calls = [replace(x, file=tmp_path / "a.wav") for x in truth if x.file == truth[0].file]
    hiss = np.random.default_rng(0).normal(0, 0.2, len(samples))
    for changed, rate in (
        (scipy.signal.resample_poly(samples, 2, 3), 32_000),
        (scipy.signal.resample_poly(samples, 4, 1), 192_000),
        (1e-3 * samples, RATE),
        (np.c_[hiss, samples], RATE),
    ):
        soundfile.write(file_calls[0].file, changed, rate, "FLOAT")
        assert (
            compare(file_calls, detections := warbler_model.annotate(file_calls[0].file)).f1 > 0.85
        )
    assert {hit.channel for hit in detections} == {1}


def test_annotate_rejects_a_sample_rate_too_low_for_the_call(truth, warbler_model):
    samples = vocalrs.read_audio(truth[0].file).samples
    with pytest.raises(AudioError, match="4000 Hz, which cannot hold"):
        warbler_model.annotate(samples[::12], 4000)


def test_annotate_finds_no_proposal_in_silence(warbler_model):
    assert (
        warbler_model.annotate(np.zeros(RATE), RATE)
        == warbler_model.annotate(np.ones(3), RATE)
        == []
    )


def test_search_command_saves_hits_despite_an_unreadable_file(
    warbler_examples, recording_directory, hits, cli, tmp_path
):
    vocalrs.save_calls(warbler_examples, table := tmp_path / "five.csv")
    shutil.copytree(recording_directory, tmp_path / "night")
    (tmp_path / "night" / "bad.wav").write_text("no audio")
    result = cli("search", table, tmp_path / "night", "-o", tmp_path / "hits.csv", status=1)
    assert "bad.wav" in result.stderr
    with (tmp_path / "hits.csv").open() as file:
        scores = [float(row["label_score"]) for row in csv.DictReader(file)]
    assert scores == [hit.score for hit in hits]


def test_search_command_refuses_to_overwrite_its_input(
    warbler_examples, recording_directory, cli, tmp_path
):
    vocalrs.save_calls(warbler_examples, table := tmp_path / "five.csv")
    for flag in ("-o", "--save-model"):
        assert (
            "also an input"
            in cli("search", table, recording_directory, flag, table, status=1).stderr
        )


def test_search_resumes_after_an_interruption(
    warbler_examples, recording_directory, hits, tmp_path, monkeypatch
):
    searched, find = [], vocalrs.Model.detect_calls

    def interrupt_fourth_search(model, stream, thread_count):
        searched.append(stream.name)
        if len(searched) == 4:
            raise KeyboardInterrupt
        return find(model, stream, thread_count)

    monkeypatch.setattr(vocalrs.Model, "detect_calls", interrupt_fourth_search)
    with pytest.raises(KeyboardInterrupt):
        search(warbler_examples, recording_directory, output=tmp_path / "hits.csv", jobs=1)
    assert (
        search(warbler_examples, recording_directory, output=tmp_path / "hits.csv", jobs=1) == hits
    )
    assert len(searched) == 7


def test_evaluate_scores_one_class_by_searching(truth):
    result = vocalrs.evaluate(truth, folds=2)
    assert min(result.precision, result.recall) > 0.85
    assert sum(true.label == "warbler" for true, _ in result.pairs) == len(truth)
    assert "precision" in str(result)


def test_evaluate_scores_one_class_against_rejected_calls(truth):
    detections = [x for file in {call.file for call in truth} for x in vocalrs.detect(file)]
    rejected = [replace(x, status="rejected") for x in detections if x.peak_hz > 5000]
    result = vocalrs.evaluate(truth + rejected, folds=2)
    assert len(result.pairs) == len(truth + rejected)
    assert min(result.precision, result.recall) > 0.8


def prepend_silence(x, rate):
    return np.r_[np.random.default_rng(0).normal(0, 1e-5, rate), x]


def prepend_fade_in(x, rate):
    return np.r_[np.resize(x[: rate // 10], rate) * np.linspace(0, 1, rate) ** 2, x]


def apply_level_step(x, rate):
    return np.r_[np.resize(x[: rate // 10], rate), x * np.where(np.arange(len(x)) < rate, 1, 0.1)]


@pytest.mark.parametrize("change", [prepend_silence, prepend_fade_in, apply_level_step])
def test_annotate_keeps_labels_across_a_level_change(model, change):
    audio, syllables = examples.finch_song(30)
    detections = model.annotate(change(audio.samples, 32_000), 32_000)
    assert [call.label for call in detections] == [label for *_, label in syllables]


def test_train_on_clips_with_margins_labels_detected_calls(songs, tmp_path):
    background = vocalrs.read_audio(Call(songs[0].file, 0, 0.1)).samples
    for i, call in enumerate(songs[:24]):
        samples = np.r_[
            background,
            background[::-1],
            vocalrs.read_audio(call).samples,
            background,
            background[::-1],
        ]
        vocalrs.Audio(samples, 32_000).save(tmp_path / call.label / f"{i}.wav")
    model = train(tmp_path)
    assert model.n_calls == (6,) * 4
    rows = vocalrs.survey(songs[-1].file, model=model)
    assert [row["label"] for row in rows] == [call.label for call in songs[-12:]]


def test_train_expands_file_labels_into_calls(tmp_path):
    def flight(path, seed, pitch):
        scene = Scene(seed, 2, 256_000).caller(pitch, 0.005, 0.1, shape="steady", level_db=35)
        vocalrs.Audio(scene.samples, 256_000).save(path)
        return len(scene.boxes)

    for seed in range(4):
        flight(tmp_path / "library" / "ab"[seed % 2] / f"{seed}.wav", seed, 35e3 + seed % 2 * 20e3)
    model, count = train(tmp_path / "library"), flight(new := tmp_path / "new.wav", 9, 55e3)
    assert [call.label for call in model.annotate(new)] == ["b"] * count
    assert [row["label"] for row in vocalrs.survey(new, model=model)] == ["b"] * count
    assert model.identify(new)[0] == model.classify(new)[0].label == "b"
    assert vocalrs.evaluate(tmp_path / "library", folds=2).accuracy > 0.9


def test_train_upsamples_a_recording_too_slow_for_another_class(tmp_path):
    def calls(name, seed, rate, pitch):
        scene = Scene(seed, 6, rate).caller(pitch, 0.1, 0.7, shape="arch")
        vocalrs.Audio(scene.samples, rate).save(path := tmp_path / f"{name}{seed}.wav")
        return [Call(path, box.onset, box.offset, name) for box in scene.boxes]

    model = train(calls("frog", 0, 8000, 900) + calls("tit", 0, 48_000, 8000))
    for name, rate, pitch in (("frog", 8000, 900), ("frog", 48_000, 900), ("tit", 48_000, 8000)):
        file_calls = calls(name, 0, rate, pitch)
        assert {call.label for call in model.classify(file_calls)} == {name}
        assert compare(file_calls, model.annotate(file_calls[0].file)).syllable_error == 0


def test_search_finds_wild_birds_from_five_calls(data):
    tasks = bench.load_bird_tasks()[1::4]
    assert np.mean([task.compute_scores(task.run_search())[0] for task in tasks]) > 0.2


def test_annotate_many_ignores_cage_noise(data):
    seen, truth = datasets.split_five_songs("bengalese-bl26")
    detections = vocalrs.annotate_many(train(seen), sorted({call.file for call in truth}))
    assert compare(truth, detections).syllable_error <= 0.03


def test_survey_labels_the_calls_of_a_real_library(data):
    files = vocalrs.load_calls(data / "bat-species-eu" / "labels.csv")
    species, model = {str(x.file): x.label for x in files}, train(files)
    rows = vocalrs.survey(list(species), model=model)
    assert np.mean([row["label"] == species[row["file"]] for row in rows]) > 0.8
