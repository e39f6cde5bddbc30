import pickle
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
import soundfile

import vocalrs
from support import datasets
from support.songs import write_songs
from vocalrs import AudioError, Call, FileError, OptionError, Settings, compare, train
from vocalrs.examples import finch_song

pytestmark = pytest.mark.slow


def get_labels(calls):
    return [call.label for call in calls]


def write_transformed_copy(calls, path, transform):
    """One song's calls, in a copy whose samples and rate went through `transform`."""
    audio = vocalrs.read_audio(calls[0].file)
    soundfile.write(path, *transform(audio.samples, round(audio.sample_rate)), "FLOAT")
    return [replace(call, file=path, group=None) for call in calls]


def test_train_uses_the_recommended_settings_by_default(songs, model):
    assert model.settings == vocalrs.recommend(songs[:24])
    assert (model.labels, model.n_calls) == (("fall", "rise", "stack", "trill"), (6,) * 4)
    assert model.converged


def test_classify_changes_only_label_score_and_status(songs, model):
    blank = [replace(call, label=None, extra={"note": "kept"}) for call in songs[24:]]
    predictions = model.classify(blank)
    assert get_labels(predictions) == get_labels(songs[24:])
    assert [
        replace(x, label=None, score=None, label_score=None, status="marked") for x in predictions
    ] == blank
    assert all(0.9 < call.score <= 1 for call in predictions)


def test_classify_accepts_no_calls(model):
    assert model.classify([]) == []


@pytest.mark.parametrize(
    "options",
    [
        {"kind": "gmm"},
        {"kind": "dfa"},
        {"features": "peaks"},
        {"kind": "gmm", "features": "peaks"},
        {"covariance": "full", "mixtures": 2},
        {"covariance": "diagonal", "settings": Settings(0.025, 0.010, 3)},
    ],
)
def test_train_gives_a_model_that_works_after_saving_for_every_kind(songs, options, tmp_path):
    trained = train(songs[:36], **options)
    trained.save(tmp_path / "model.vocalrs")
    loaded = vocalrs.load_model(tmp_path / "model.vocalrs")
    assert loaded.classify(songs[36:]) == trained.classify(songs[36:])
    assert compare(songs[36:], loaded.classify(songs[36:])).accuracy > 0.8
    assert compare(songs[-12:], loaded.annotate(songs[-1].file, min_score=0)).f1 == 1


def test_train_gives_the_same_bytes_on_any_thread_count(songs, tmp_path):
    for jobs in (1, 3):
        train(songs, jobs=jobs).save(tmp_path / f"{jobs}.vocalrs")
    assert (tmp_path / "1.vocalrs").read_bytes() == (tmp_path / "3.vocalrs").read_bytes()


@pytest.mark.parametrize(
    "change",
    [
        lambda x, rate: (1e-4 * x, rate),
        lambda x, rate: (x + 0.3, rate),
        lambda x, rate: (scipy.signal.resample_poly(x, 3, 1), 3 * rate),
        lambda x, rate: (scipy.signal.resample_poly(x, 441, 320), 44_100),
        lambda x, rate: (np.c_[0 * x, x], rate),
        lambda x, rate: (x + np.random.default_rng(0).normal(0, 0.015, len(x)), rate),
        lambda x, rate: (np.r_[x, np.zeros(3 * rate)], rate),
    ],
    ids=["gain", "offset", "triple rate", "odd rate", "dead channel", "noise", "digital silence"],
)
def test_model_labels_a_transformed_recording_identically(songs, model, change, tmp_path):
    truth = write_transformed_copy(songs[-12:], tmp_path / "changed.wav", change)
    assert get_labels(model.classify(truth)) == get_labels(truth)
    scores = compare(truth, model.annotate(truth[0].file))
    assert scores.syllable_error == 0
    assert scores.boundary_error < 0.005


def create_resampler(up, down):
    return lambda x, rate: (scipy.signal.resample_poly(x, up, down), rate * up // down)


def test_train_accepts_mixed_sample_rates(songs, tmp_path):
    fast = write_transformed_copy(songs[:12], tmp_path / "fast.wav", create_resampler(3, 1))
    mixed = [x for x in songs[12:24] if x.label < "s"] + [x for x in fast if x.label >= "s"]
    assert get_labels(train(mixed).classify(songs[24:])) == get_labels(songs[24:])


def test_model_rejects_a_sample_rate_too_low_for_its_band(songs, model, tmp_path):
    slow = write_transformed_copy(songs[:12], tmp_path / "slow.wav", create_resampler(1, 8))
    for attempt in (lambda: model.classify(slow), lambda: model.annotate(slow[0].file)):
        with pytest.raises(AudioError, match=r"slow\.wav is sampled at 4000 Hz.*cannot hold"):
            attempt()
    errors = []
    predictions = model.classify([slow[0], songs[0]], on_error=errors.append)
    assert (get_labels(predictions), predictions[0].score, len(errors)) == (
        [None, songs[0].label],
        None,
        1,
    )


def detect_synthetic_bat(path, end_hz, sweep_depth, tilt):
    """Five sweeps that flatten out near `end_hz` Hz, through a microphone with a `tilt`."""
    rate, rng = 384_000, np.random.default_rng(end_hz)
    time, samples = np.arange(2300) / rate, rng.normal(0, 1e-3, rate // 2)
    for start in range(20_000, 180_000, 32_000):
        frequency_hz = (
            end_hz
            * rng.normal(1, 0.02)
            * (1 + sweep_depth * np.exp(-time / rng.uniform(5e-4, 2e-3)))
        )
        sweep = np.sin(2 * np.pi * np.cumsum(frequency_hz) / rate) * np.hanning(len(time))
        samples[start : start + len(time)] += 0.2 * sweep
    soundfile.write(path, scipy.signal.lfilter([1, tilt], 1, samples), rate)
    return vocalrs.detect(path)


def test_classify_prefers_a_bats_pitch_to_its_microphone(tmp_path):
    training_calls = [
        replace(call, label=label)
        for label, *parameters in (("common", 45_000, 0.2, 0.9), ("soprano", 55_000, 0.5, -0.9))
        for call in detect_synthetic_bat(tmp_path / f"{label}.wav", *parameters)
    ]
    train(training_calls).save(tmp_path / "bats.vocalrs")
    model = vocalrs.load_model(tmp_path / "bats.vocalrs")
    # Each stranger has the other species' sweep and microphone.
    for label, *parameters in (("common", 43_000, 0.5, -0.9), ("soprano", 57_000, 0.2, 0.9)):
        assert (
            get_labels(model.classify(detect_synthetic_bat(tmp_path / "new.wav", *parameters)))
            == [label] * 5
        )


def test_train_accepts_one_example_per_class(songs):
    single = list({call.label: call for call in songs[:12]}.values())
    assert get_labels(train(single).classify(songs[12:])) == get_labels(songs[12:])
    assert get_labels(train(single[:1]).classify(single[:1])) == get_labels(single[:1])


def test_classify_accepts_calls_with_fewer_frames_than_states(songs):
    long_model = train(songs[:12], settings=Settings(0.05, 0.05, 40))
    fragments = [replace(songs[0], offset=songs[0].onset + seconds) for seconds in (1e-4, 0.003)]
    assert all(0 <= call.score <= 1 for call in long_model.classify([*songs[12:24], *fragments]))


def test_identify_gives_no_label_to_novel_sounds(model):
    time = np.arange(3000) / 32_000
    noise = np.random.default_rng(0).normal(size=len(time))
    for samples in (noise, 0 * noise, np.sin(2 * np.pi * 1900 * time) + 0.01 * noise):
        label, score = model.identify(samples, 32_000)
        assert label is None
        assert score < 0.5


def test_annotate_finds_nothing_in_noise_or_silence(model):
    assert model.annotate(np.random.default_rng(0).normal(0, 0.1, 64_000), 32_000) == []
    assert model.annotate(np.zeros(64_000), 32_000) == model.annotate(np.ones(3), 32_000) == []


def test_annotate_gives_no_label_to_hum(model):
    hum = np.sin(2 * np.pi * 50 * np.arange(320_000) / 32_000).round(4)
    assert not any(get_labels(model.annotate(hum, 32_000)))


def test_classify_gives_no_label_outside_the_models_band(songs, model):
    assert get_labels(model.classify([replace(songs[0], low_hz=14_000, high_hz=15_000)])) == [None]


def test_annotate_finds_a_call_that_fills_its_clip(tmp_path):
    def whistle(frequency_hz, seed):
        noise = np.random.default_rng(seed).normal(0, 0.01, 8000)
        return vocalrs.Audio(
            0.3 * np.sin(2 * np.pi * frequency_hz * np.arange(8000) / 16_000) + noise, 16_000
        )

    for seed in range(6):
        whistle(2000 + 1000 * (seed % 2), seed).save(tmp_path / "ab"[seed % 2] / f"{seed}.wav")
    (detections,) = train(tmp_path).annotate(whistle(3000, 9))
    assert (detections.label, round(detections.duration, 1)) == ("b", 0.5)


def test_train_rejects_calls_that_are_annotated_twice(songs, model):
    with pytest.raises(vocalrs.TableError, match="12 calls marked twice"):
        train([*songs[:24], *model.annotate(songs[0].file)])
    with pytest.raises(vocalrs.TableError, match="1 call marked twice"):
        train([*songs, replace(songs[0], label="corrected")])


def test_train_ignores_predictions_and_playback_files_in_a_directory(songs, model, tmp_path):
    for i, call in enumerate(songs[:12]):
        vocalrs.read_audio(call).save(tmp_path / call.label / f"{i}.wav")
    vocalrs.save_calls(model.classify(tmp_path / "rise"), tmp_path / "results.csv")
    vocalrs.listen_to_file(songs[0].file, output=tmp_path / "rise" / "x.audible.wav")
    assert train(tmp_path).n_calls == (3,) * 4


def test_train_converts_numeric_labels_to_strings(songs):
    numbered = [replace(call, label=len(call.label)) for call in songs[:12]]
    assert train(numbered).labels == ("4", "5")


def test_annotate_many_gives_each_call_once_for_overlapping_spans(songs, model):
    spans = [Call(songs[0].file, 1), Call(songs[0].file, 0, 1.5)]
    assert get_labels(vocalrs.annotate_many(model, spans)) == get_labels(songs[:12])


def test_annotate_works_after_training_on_clips_with_no_background(songs, tmp_path):
    for i, call in enumerate(songs[:24]):
        vocalrs.read_audio(call).save(tmp_path / call.label / f"{i}.wav")
    assert compare(songs[-12:], train(tmp_path).annotate(songs[-1].file)).syllable_error == 0


def test_train_does_not_learn_unannotated_calls_as_background(songs):
    subset = list({call.label: call for call in songs[:12]}.values())
    subset += list({call.label: call for call in songs[12:24]}.values())
    span = [Call(call.file, call.onset - 0.02, call.offset + 0.02) for call in subset]
    for trained in (train(subset), train(subset, annotated=span)):
        assert compare(songs[-12:], trained.annotate(songs[-1].file)).syllable_error == 0


def test_train_learns_to_reject_background_sounds(songs, tmp_path):
    rng, time = np.random.default_rng(0), np.arange(64_000) / 32_000
    beeps = 0.3 * np.sin(2 * np.pi * 3500 * time) * (time % 0.4 > 0.28)
    for name in ("cage.wav", "later.wav"):
        soundfile.write(tmp_path / name, beeps + rng.normal(0, 0.004, len(time)), 32_000)
    assert train(songs[:24]).annotate(tmp_path / "later.wav")
    assert not train(songs[:24], background=tmp_path / "cage.wav").annotate(tmp_path / "later.wav")


def test_annotate_decodes_across_blocks(model):
    model = replace(model, annotator=replace(model.annotator, block_samples=50_000))
    parts = [finch_song(seed) for seed in range(20, 26)]
    detections = model.annotate(
        np.concatenate([audio.samples for audio, _ in parts]), 32_000, jobs=2
    )
    assert get_labels(detections) == [label for _, syllables in parts for *_, label in syllables]
    ends = sum(audio.duration for audio, _ in parts[:-1]) + parts[-1][1][-1][1]
    assert detections[-1].offset == pytest.approx(ends, abs=0.005)


def test_annotate_keeps_recording_times_and_truncated_calls_in_a_span(songs, model):
    first, last = songs[-10], songs[-3]
    detections = model.annotate(Call(first.file, first.onset + 0.02, last.offset + 0.02))
    assert get_labels(detections) == get_labels(songs[-10:-2])
    assert detections[-1].onset == pytest.approx(last.onset, abs=0.005)


def test_model_survives_pickling(songs, model):
    model.classify(songs[:1])
    assert pickle.loads(pickle.dumps(model)).classify(songs) == model.classify(songs)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kind": "svm"}, "kind must be"),
        ({"kind": "dfa", "mixtures": 2}, "four measures"),
        ({"mixture": 2}, "did you mean 'mixtures'"),
        ({"settings": Settings(2500, 10, 3)}, "in seconds"),
    ],
)
def test_train_names_the_invalid_option(songs, options, cause):
    with pytest.raises(OptionError, match=cause):
        train(songs, **options)


def test_to_htk_gives_the_same_labels_in_hvite(songs, htk, tmp_path):
    trained = train(songs[:24], covariance="diagonal", mixtures=2)
    trained.to_htk(tmp_path, songs[24:])
    command = (tmp_path / "README.txt").read_text().splitlines()[-1]
    subprocess.run(command, shell=True, check=True, cwd=tmp_path)
    hvite_labels = [
        alternatives[0][0]
        for alternatives in vocalrs.htk.read_labels(tmp_path / "rec.mlf").values()
    ]
    assert [label.name for label in hvite_labels] == get_labels(trained.classify(songs[24:]))


def test_to_htk_rejects_an_ensemble(songs, model, tmp_path):
    with pytest.raises(OptionError, match="covariance='diagonal'"):
        model.to_htk(tmp_path, songs)


def test_to_htk_writes_models_that_read_back_with_the_same_labels(songs, tmp_path):
    train(songs[:24], covariance="diagonal").to_htk(tmp_path, songs[24:])
    stored = vocalrs.htk.read_models(tmp_path / "hmmdefs")
    files = [tmp_path / line for line in (tmp_path / "test.scp").read_text().split()]
    scores = vocalrs.hmm.HmmSet.from_htk(stored).scores(
        vocalrs.htk.read_parameters(x).vectors for x in files
    )
    assert [list(stored.models)[i] for i in scores.argmax(axis=1)] == get_labels(songs[24:])


def test_load_model_classifies_with_htk_models(golden, tmp_path):
    config, directory = golden / "frontend" / "chirp_16000.mfcc.cfg", golden / "mfcc" / "mix1"
    loaded = vocalrs.load_model(directory / "hmmdefs", config=config)
    frames = vocalrs.htk.read_parameters(config.with_suffix(".htk")).vectors
    best = loaded.labels[loaded.classifier.scorers["main"].models.scores([frames]).argmax()]
    assert loaded.identify(golden / "frontend" / "chirp_16000.wav")[0] == best
    loaded.save(tmp_path / "htk.vocalrs")
    assert vocalrs.load_model(tmp_path / "htk.vocalrs").settings == Settings(0.025, 0.010, 5)


def test_load_model_needs_a_config_for_htk_models(golden, tmp_path):
    directory = golden / "mfcc" / "mix1"
    shutil.copy(directory / "hmmdefs.bin", tmp_path)
    with pytest.raises(FileError, match="pass config"):
        vocalrs.load_model(tmp_path / "hmmdefs.bin")


def test_load_model_annotates_with_a_trained_htk_project(htk, tmp_path):
    attenuated_calls = write_songs(tmp_path, range(6), gain=0.05)
    vocalrs.write_htk(tmp_path / "project", attenuated_calls[:-12], continuous=True)
    subprocess.run(["bash", tmp_path / "project" / "run.sh"], check=True, capture_output=True)
    detections = vocalrs.load_model(tmp_path / "project").annotate(attenuated_calls[-1].file)
    assert compare(attenuated_calls[-12:], detections).syllable_error == 0
    vocalrs.load_model(tmp_path / "project").save(tmp_path / "htk.vocalrs")
    faster = write_transformed_copy(
        attenuated_calls[-12:],
        tmp_path / "fast.wav",
        lambda x, rate: (scipy.signal.resample_poly(x, 3, 1), 3 * rate),
    )
    assert get_labels(
        vocalrs.load_model(tmp_path / "htk.vocalrs").annotate(faster[0].file)
    ) == get_labels(detections)


@pytest.mark.parametrize(
    ("name", "limit"), [("bengalese-gy6or6", 0.003), ("zebrafinch-g402", 0.015)]
)
def test_annotate_many_labels_real_songs_from_five(data, name, limit):
    training_calls, truth = datasets.split_five_songs(name)
    detections = vocalrs.annotate_many(train(training_calls), sorted({call.file for call in truth}))
    assert (
        compare(truth, detections, annotated=datasets.get_labelled_spans(truth)).syllable_error
        <= limit
    )


def test_evaluate_separates_real_pipistrelles_in_held_out_recordings(data):
    calls = vocalrs.load_calls(data / "bat-tadarida" / "labels.csv")
    pipistrelles = [call for call in calls if call.label.startswith("Pipistrellus")]
    assert vocalrs.evaluate(pipistrelles).balanced_accuracy > 0.85
