"""Embeddings from the built-in embedder, and from a user's network."""

import pickle
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import onnx
import pytest
import scipy.signal
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from sklearn import kernel_ridge

import vocalrs
from support import datasets
from vocalrs import Call, FileError, OptionError, Settings, embed, load_model, train
from vocalrs.extraction.embedding.space import WhitenedProjection, normalise_rows
from vocalrs.models.ridge import KernelRidge

SETTINGS = Settings(0.01, 0.002, 5, (500, 10_000))


def get_labels(calls):
    return [call.label for call in calls]


def find_nearest_labels(vectors, calls):
    similarity = normalise_rows(vectors) @ normalise_rows(vectors).T - 9 * np.eye(len(calls))
    return [calls[i].label for i in similarity.argmax(axis=1)]


def spectrum(samples, rate):
    return np.log(scipy.signal.welch(samples, nperseg=128)[1] + 1e-9)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def write_onnx_network(path, seed=0, length=4096, rate="32000"):
    """Write a network whose embedding is the power in 64 random filters."""
    weights = np.random.default_rng(seed).normal(size=(64, 1, 64))
    weights = np.hanning(64) * np.sin(np.arange(64) * np.abs(weights[:, :, :1]) % np.pi)
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        net (float[N, 1, {length}] audio) => (float[N, 64] embedding) {{
            filtered = Conv(audio, weights)
            power = Mul(filtered, filtered)
            embedding = ReduceMean<axes = [2], keepdims = 0>(power)
        }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(weights), "weights"))
    onnx.helper.set_model_props(model, {"sample_rate": rate} if rate else {})
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path)
    return path


def test_embed_gives_a_nearest_neighbour_with_the_same_label(songs):
    vectors = embed(songs)
    assert find_nearest_labels(vectors, songs) == get_labels(songs)


def test_embed_gives_unit_vectors(songs):
    vectors = embed(songs)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-3)


@pytest.mark.slow
def test_embed_gives_a_subset_the_same_vectors_with_the_same_settings(songs):
    vectors = embed(songs)
    assert np.array_equal(
        embed(songs[5:7], settings=vocalrs.recommend(songs), jobs=1), vectors[5:7]
    )


@pytest.mark.slow
@pytest.mark.parametrize(("gain", "offset", "up"), [(1e-4, 0, 1), (1, 0.3, 1), (1, 0, 5)])
def test_embed_is_invariant_to_gain_offset_and_sample_rate(songs, gain, offset, up, tmp_path):
    samples = scipy.signal.resample_poly(vocalrs.read_audio(songs[0].file).samples, up, 1)
    soundfile.write(tmp_path / "a.wav", gain * samples + offset, up * 32_000, "FLOAT")
    copies = [replace(call, file=tmp_path / "a.wav") for call in songs[:12]]
    original, changed = (embed(calls, settings=SETTINGS) for calls in (songs[:12], copies))
    assert (original * changed).sum(axis=1).min() > 0.995


def test_embed_gives_finite_vectors_for_silence_and_tiny_clips(songs, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(1000), 8000)
    degenerate_calls = [Call(tmp_path / "a.wav"), replace(songs[0], offset=songs[0].onset + 1e-4)]
    assert np.isfinite(embed(degenerate_calls, settings=SETTINGS)).all()


@pytest.mark.slow
def test_embed_command_writes_an_array_or_a_table(songs, cli, tmp_path):
    vocalrs.save_calls(songs[:12], table := tmp_path / "labels.csv")
    for name in ("v.npy", "v.csv"):
        cli("embed", table, "-o", tmp_path / name)
    text = np.loadtxt(tmp_path / "v.csv", delimiter=",", skiprows=1, usecols=range(5, 3605))
    assert text == pytest.approx(np.load(tmp_path / "v.npy"), abs=1e-6)
    assert len(vocalrs.load_calls(tmp_path)) == 12


def test_embed_command_does_not_overwrite_its_input(songs, cli, tmp_path):
    vocalrs.save_calls(songs[:12], table := tmp_path / "labels.csv")
    assert "also an input" in cli("embed", table, "-o", table, status=1).stderr


@pytest.mark.slow
@given(st.integers(0, 1000), st.integers(2, 40))
def test_kernel_ridge_matches_scikit_learn(seed, count):
    rng = np.random.default_rng(seed)
    points, new = (normalise_rows(rng.normal(size=(count, 6)).astype(np.float32)) for _ in "ab")
    targets, sample_penalties = rng.normal(size=(count, 2)), rng.uniform(0.1, 3, count)
    # On unit vectors, the kernel is a Gaussian.
    reference = kernel_ridge.KernelRidge(1, kernel="rbf", gamma=0.75)
    reference.fit(points, targets, 1 / sample_penalties)
    actual = KernelRidge.fit(points, targets, sample_penalties, 1.5).predict(new)
    assert actual == pytest.approx(reference.predict(new), abs=0.01)


@pytest.mark.slow
@given(st.integers(0, 1000), st.integers(1, 30))
def test_projection_keeps_similarity_within_one(seed, count):
    vectors = np.random.default_rng(seed).normal(size=(count + 5, 20)).astype(np.float32)
    points = WhitenedProjection.fit(vectors[:count], [(12, 1), (8, 0.5)], 6, 0.5).project(vectors)
    assert np.abs(points @ points.T).max() < 1.01


@pytest.mark.slow
def test_load_model_needs_the_function_that_the_model_was_trained_with(songs, tmp_path):
    model = train(songs[:24], embedder=spectrum, output=tmp_path / "m.vocalrs")
    predictions = model.classify(songs[24:])
    assert get_labels(predictions) == get_labels(songs[24:])
    pretrained_only = replace(
        model.classifier, scorers={"a": model.classifier.scorers["pretrained"]}, discount=None
    )
    assert get_labels(
        replace(model, classifier=pretrained_only).classify(songs[24:])
    ) == get_labels(predictions)
    assert load_model(tmp_path / "m.vocalrs", embedder=spectrum).classify(songs[24:]) == predictions
    assert pickle.loads(pickle.dumps(model)).classify(songs[24:]) == predictions
    with pytest.raises(OptionError, match="needs the embedder that it was trained with, spectrum"):
        load_model(tmp_path / "m.vocalrs")
    with pytest.raises(OptionError, match="another network"):
        load_model(tmp_path / "m.vocalrs", embedder=lambda x, rate: spectrum(x[::2], rate))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "cause"),
    [(lambda x: x, "TypeError"), (lambda *_: [np.nan], "finite"), (lambda *_: "a", "ValueError")],
)
def test_embed_reports_a_failing_function(songs, function, cause):
    with pytest.raises(OptionError, match=cause):
        embed(songs[:2], embedder=function)


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "pitch"), [(384_000, 50_000), (1000, 25), (32_000, 2000)])
def test_embed_shifts_calls_into_the_network_range_and_fills_its_input(rate, pitch, tmp_path):
    def describe_input(samples, rate):
        peak = np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)
        return [peak, len(samples), samples[-len(samples) // 4 :].std()]

    tone = np.sin(2 * np.pi * pitch / rate * np.arange(400 * rate // pitch))
    soundfile.write(tmp_path / "a.wav", 0.1 * tone * np.hanning(len(tone)) ** 0.1, rate)
    ((peak, length, level),) = embed(tmp_path / "a.wav", embedder=describe_input)
    assert 1500 < peak < 6000
    assert np.log2(peak / pitch) == pytest.approx(round(np.log2(peak / pitch)), abs=0.01)
    assert (length, round(level, 1)) == (144_000, 0.3)


@pytest.mark.slow
def test_embed_caches_vectors_for_each_network(songs, tmp_path):
    runs = []

    def counted(samples, rate, step=1):
        runs.append(1)
        return spectrum(samples[::step], rate)

    first = embed(songs[:12], embedder=counted)
    assert np.array_equal(embed(songs[:12], embedder=counted), first)
    assert len(runs) == 12 + 2 * 2
    counted.__defaults__ = (2,)
    assert not np.allclose(embed(songs[:12], embedder=counted), first)
    counted.__defaults__ = (1,)
    (tmp_path / "cache" / "vocalrs" / "vectors-1.sqlite").write_text("damaged" * 999)
    assert np.array_equal(embed(songs[:12], embedder=counted), first)


@pytest.mark.slow
def test_embed_separates_labels_with_an_onnx_network(songs, tmp_path):
    network = write_onnx_network(tmp_path / "net.onnx")
    assert find_nearest_labels(embed(songs, embedder=network), songs) == get_labels(songs)


@pytest.mark.slow
def test_load_model_locates_and_verifies_an_onnx_network(songs, cli, tmp_path):
    network, saved = write_onnx_network(tmp_path / "nets" / "net.onnx"), tmp_path / "m.vocalrs"
    trills = [call for call in songs[:24] if call.label == "trill"]
    hits = vocalrs.search(trills, songs[-1].file, embedder=network, save_model=saved)
    assert get_labels(hits) == ["trill"] * 3
    assert set(load_model(saved).annotate(songs[-1].file)) == set(hits)
    assert bytes(tmp_path) not in b"".join(read_archive_members(saved))

    moved = network.rename(tmp_path / "nets" / "moved.onnx")
    assert "--embedder" in cli("annotate", saved, songs[-1].file, status=2).stderr
    assert cli("annotate", saved, songs[-1].file, "--embedder", moved).stdout.count("trill") == 3
    shutil.copy(moved, tmp_path / "net.onnx")
    assert len(load_model(saved).annotate(songs[-1].file)) == 3
    with pytest.raises(OptionError, match="another network"):
        load_model(saved, embedder=write_onnx_network(tmp_path / "other.onnx", seed=1))


@pytest.mark.slow
def test_embed_needs_embedder_rate_for_a_network_without_a_rate(songs, tmp_path):
    with pytest.raises(OptionError, match="give embedder_rate"):
        embed(songs[:1], embedder=write_onnx_network(tmp_path / "bare.onnx", rate=None))
    assert embed(songs[:1], embedder=tmp_path / "bare.onnx", embedder_rate=16_000).shape == (1, 64)


def read_archive_members(path):
    with zipfile.ZipFile(path) as archive:
        return [archive.read(name) for name in archive.namelist()]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.onnx", "a.tflite"])
def test_embed_reports_a_missing_or_damaged_network(songs, name, tmp_path):
    with pytest.raises(FileError, match="no such file"):
        embed(songs[:1], embedder=tmp_path / name)
    intact_path = (
        datasets.find_birdnet() if "tflite" in name else write_onnx_network(tmp_path / "whole.onnx")
    )
    for content in (b"", b"<html>", intact_path.read_bytes()[:9000]):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(FileError, match="is damaged"):
            embed(songs[:1], embedder=tmp_path / name)


@pytest.mark.slow
def test_embed_returns_the_pooling_layer_of_birdnet(songs):
    from ai_edge_litert.interpreter import Interpreter

    inputs = []
    embed(songs[:1], embedder=lambda samples, _: inputs.append(samples) or [1], settings=SETTINGS)
    interpreter = Interpreter(str(datasets.find_birdnet()), experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, inputs[-1][None])
    interpreter.invoke()
    (layer,) = (
        x["index"]
        for x in interpreter.get_tensor_details()
        if x["name"].endswith("/GLOBAL_AVG_POOL/Mean")
    )
    vectors = embed(songs[:24], embedder=datasets.find_birdnet(), settings=SETTINGS)
    assert vectors[0] == pytest.approx(interpreter.get_tensor(layer)[0], abs=0.01)
    assert find_nearest_labels(vectors, songs[:24]) == get_labels(songs[:24])
