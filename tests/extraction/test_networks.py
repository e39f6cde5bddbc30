"""Users' networks: finding their embedding, locating their files, and caching their vectors."""

import json
import os
import shutil
import sqlite3
import zipfile
from contextlib import closing
from itertools import permutations
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support.stored_models import compute_results
from support.stored_results import FIXTURES, assert_results_match, load_recorded_results
from support.toy_networks import ToyNetwork
from vocalrs import FileError, OptionError, Settings, embed, load_model, train
from vocalrs._base import store
from vocalrs.analysis import vectors
from vocalrs.extraction.embedding import cache, locations
from vocalrs.extraction.embedding.networks import load_network

SETTINGS = Settings(0.01, 0.002, 5, (500, 10_000))
SUFFIXES = [".onnx", ".tflite"]
SAMPLES = np.float32(np.random.default_rng(0).uniform(-0.5, 0.5, 160_000))
CLASSIFIER = ToyNetwork({"output_0": "scores", "output_1": "pooled"})
BIRDNET_3 = ToyNetwork({"predictions": "scores", "embeddings": "pooled"}, None, 1280)
PERCH_TENSORS = ("pooled", "spatial", "frames", "max_logits")
PERCH_NAMES = ("embedding", "spatial_embedding", "spectrogram", "label")
PERCH_2 = ToyNetwork(dict(zip(PERCH_NAMES, PERCH_TENSORS, strict=True)), 160_000, 1536)
HUB_URL = "hf://owner/repo/onnx/net.onnx"


@pytest.fixture(autouse=True)
def user_directory(tmp_path, monkeypatch):
    """Holds the cache and the state directory."""
    for variable in ("XDG_CACHE_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "user" / variable))
    return tmp_path / "user"


@pytest.fixture
def cache_path(user_directory):
    return user_directory / "XDG_CACHE_HOME" / "vocalrs" / "vectors-1.sqlite"


def assert_embedding(toy, path, tolerance=1e-4):
    network = load_network(path)
    sample_rate, length = network.resolve_input_shape(32_000)
    expected = toy.compute_embedding(SAMPLES[:length])
    assert_allclose(
        network.compute_embedding(SAMPLES[:length], sample_rate), expected, atol=tolerance
    )


@pytest.mark.slow
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "tensors",
    [
        *([tensor] for tensor in ("scores", "logits", "pooled", "spatial", "max_logits")),
        *permutations(["scores", "pooled"]),
        *permutations(["logits", "pooled"]),
        *permutations(["logits", "scores"]),
        *permutations(["frames", "scores"]),
        *list(permutations(PERCH_TENSORS))[::5],
    ],
    ids="-".join,
)
def test_load_network_finds_the_embedding_among_unnamed_outputs(tensors, suffix, tmp_path):
    toy = ToyNetwork({f"output_{index}": tensor for index, tensor in enumerate(tensors)})
    assert_embedding(toy, toy.save(tmp_path / f"net{suffix}"))


@pytest.mark.slow
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_load_network_ignores_scores_named_as_an_embedding(suffix, tmp_path):
    toy = ToyNetwork({"embed": "scores", "embedding_logits": "logits"})
    assert_embedding(toy, toy.save(tmp_path / f"net{suffix}"))


def test_load_network_rejects_a_network_with_only_class_scores(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        net (float[1, 144000] audio) => (float[1, 144000] output) { output = Sigmoid(audio) }""")
    onnx.save(model, tmp_path / "net.onnx")
    with pytest.raises(OptionError, match=r"has class scores \(output\) but no embedding"):
        load_network(tmp_path / "net.onnx")


def test_load_network_rejects_a_spectrogram_input(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        net (float[N, 128, 500] image) => (float[N, 128, 500] output) { output = Abs(image) }""")
    onnx.save(model, tmp_path / "net.onnx")
    with pytest.raises(OptionError, match=r"shape \[None, 128, 500\].*must take audio samples"):
        load_network(tmp_path / "net.onnx")


@pytest.mark.slow
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "layout",
    [
        {"input_type": "float16"},
        {"input_type": "int8"},
        {"batch_size": 4},
        {"length": None},
        {"length": None, "batch_size": 2},
    ],
    ids=str,
)
def test_load_network_runs_any_input_layout(layout, suffix, tmp_path):
    toy = ToyNetwork(CLASSIFIER.outputs, **layout)
    assert_embedding(toy, toy.save(tmp_path / f"net{suffix}"), tolerance=1e-3)


def test_load_network_reads_external_weights(tmp_path):
    path = CLASSIFIER.save(tmp_path / "net.onnx", save_as_external_data=True, location="net.data")
    assert_embedding(CLASSIFIER, path)


@pytest.mark.slow
def test_load_network_names_missing_external_weights(tmp_path):
    path = CLASSIFIER.save(tmp_path / "net.onnx", save_as_external_data=True, location="net.data")
    (tmp_path / "net.data").unlink()
    with pytest.raises(FileError, match=r"cannot read net\.data, the external weights"):
        load_network(path)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("toy", "sample_rate", "duration_s", "peak"),
    [(CLASSIFIER, 48_000, 3, 0.5), (BIRDNET_3, 32_000, 3, 0.5), (PERCH_2, 32_000, 5, 0.25)],
    ids=["birdnet-2.4", "birdnet-3", "perch-2"],
)
def test_embed_gives_each_family_its_input(
    toy, sample_rate, duration_s, peak, suffix, songs, tmp_path
):
    def compute_reference(samples, _):
        return toy.compute_embedding(samples * peak / np.abs(samples).max())

    compute_reference.sample_rate, compute_reference.duration = sample_rate, duration_s
    expected = embed(songs[:2], embedder=compute_reference, settings=SETTINGS)
    actual = embed(songs[:2], embedder=toy.save(tmp_path / f"net{suffix}"), settings=SETTINGS)
    assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["class-scores", "embedding"])
def test_load_model_keeps_the_results_of_a_stored_network_model(name, tmp_path):
    """0.5.0 trained the first on the network's class scores, at a peak of 0.5."""
    path = FIXTURES / "network-models" / f"{name}.vocalrs"
    assert_results_match(compute_results(path, tmp_path), load_recorded_results(path))
    load_model(path).save(copy := tmp_path / path.name)
    assert_results_match(compute_results(copy, tmp_path), load_recorded_results(path))


def test_load_model_reads_the_network_path_that_0_5_0_cached(cache_path, tmp_path):
    original = FIXTURES / "network-models" / "class-scores.vocalrs"
    path, network = shutil.copy(original, tmp_path), original.with_name("classifier.onnx")
    key = store.read_model_file(path, object)[0].embedders[-1]._path_key
    cache.read_entries([])
    with closing(sqlite3.connect(cache_path)) as connection, connection:
        connection.execute("insert into entries values (?, ?)", [key, os.fsencode(network)])
    assert load_model(path).embedders[-1].source == [network]
    cache_path.unlink()
    assert load_model(path).embedders[-1].source == [network]


@pytest.mark.slow
def test_load_model_finds_the_network_in_a_moved_project(songs, user_directory, tmp_path):
    network = CLASSIFIER.save(tmp_path / "project" / "networks" / "net.onnx")
    model = train(songs[:24], embedder=network, output=tmp_path / "project/models/m.vocalrs")
    expected = model.classify(songs[24:30])
    shutil.rmtree(user_directory)
    path = (tmp_path / "project").rename(tmp_path / "moved") / "models" / "m.vocalrs"
    assert load_model(path).classify(songs[24:30]) == expected
    document = zipfile.Path(path, "model.json").read_text()
    assert json.loads(document)["network_location"] == "../networks/net.onnx"
    assert str(tmp_path) not in document


@pytest.mark.slow
def test_load_model_finds_the_network_of_a_moved_model_without_the_cache(
    songs, cache_path, tmp_path
):
    network = CLASSIFIER.save(tmp_path / "networks" / "net.onnx")
    train(songs[:24], embedder=network, output=tmp_path / "a" / "b" / "m.vocalrs")
    shutil.rmtree(cache_path.parent)
    path = (tmp_path / "a" / "b" / "m.vocalrs").rename(tmp_path / "m.vocalrs")
    # Another network of the same name lies beside the model.
    ToyNetwork(CLASSIFIER.outputs, width=8).save(tmp_path / "net.onnx")
    assert load_model(path).embedders[-1].source == [network]


@pytest.fixture
def mock_hub(tmp_path, monkeypatch):
    """Serves `HUB_URL` with external weights, as links to blobs, like the Hub's cache."""
    CLASSIFIER.save(tmp_path / "blobs/net.onnx", save_as_external_data=True, location="net.data")
    (snapshot := tmp_path / "snapshot" / "onnx").mkdir(parents=True)
    for blob in (tmp_path / "blobs").iterdir():
        (snapshot / blob.name).symlink_to(blob)

    def download(repository, file_name, revision):
        if (repository, revision) not in (("owner/repo", None), ("owner/repo", "v1")):
            raise OSError("404 Not Found")
        return str(snapshot.parent / file_name)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    yield
    locations.download_file.cache_clear()


@pytest.mark.slow
@pytest.mark.usefixtures("mock_hub")
@pytest.mark.parametrize("url", [HUB_URL, HUB_URL.replace("repo", "repo@v1")])
def test_train_command_records_a_hub_url(url, songs, cli, user_directory):
    cli("train", songs[0].file.with_name("labels.csv"), "--embedder", url, "-o", "m.vocalrs")
    shutil.rmtree(user_directory)
    assert str(load_model("m.vocalrs").embedders[-1].source[0]) == url


@pytest.mark.slow
@pytest.mark.usefixtures("mock_hub")
def test_search_command_takes_a_hub_url(songs, cli):
    labels = songs[0].file.with_name("labels.csv")
    cli(
        "search",
        labels,
        songs[-1].file,
        "--embedder",
        HUB_URL,
        "-o",
        "a.csv",
        "--save-model",
        "m.vocalrs",
    )
    assert (
        cli("annotate", "m.vocalrs", songs[-1].file, "--embedder", HUB_URL).stdout.count("trill")
        == 3
    )


@pytest.mark.slow
@pytest.mark.usefixtures("mock_hub")
def test_embed_takes_a_hub_url_as_a_path(songs):
    assert embed(songs[:2], embedder=Path(HUB_URL)).shape == (2, CLASSIFIER.width)


@pytest.mark.slow
@pytest.mark.usefixtures("mock_hub")
def test_embed_names_a_hub_file_that_cannot_be_downloaded(songs):
    with pytest.raises(FileError, match=r"cannot download hf://owner/other/a\.onnx .*404"):
        embed(songs[:1], embedder="hf://owner/other/a.onnx")


def test_embed_rejects_an_incomplete_hub_url(songs):
    with pytest.raises(OptionError, match="must have the form hf://OWNER/REPO/FILE"):
        embed(songs[:1], embedder="hf://owner/a.onnx")


@pytest.mark.slow
def test_embed_downloads_a_file_from_the_hub(songs):
    """This small network takes text, so its inputs in the error show that it was downloaded."""
    url = "hf://Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx"
    with pytest.raises((OptionError, FileError)) as raised:
        embed(songs[:1], embedder=url)
    if "cannot download" in str(raised.value) and not os.environ.get("CI"):
        pytest.skip("the Hugging Face Hub cannot be reached")
    assert "takes 3 inputs (input_ids, attention_mask, token_type_ids)" in str(raised.value)


def test_cache_waits_once_for_a_lock(cache_path, monkeypatch):
    cache.store_vectors({b"key": b"vector"})
    timeouts, connect = [], sqlite3.connect

    def record_timeout(path, timeout):
        timeouts.append(timeout)
        return connect(path, timeout=0)

    monkeypatch.setattr(sqlite3, "connect", record_timeout)
    with closing(connect(cache_path)) as connection:
        connection.execute("begin exclusive")
        assert cache.load_vectors([b"key"]) == {}
        cache.store_vectors({b"other": b"vector"})
    assert cache.load_vectors([b"key", b"other"]) == {b"key": b"vector"}
    assert timeouts == [1, 0, 0]


@pytest.mark.parametrize("intact_bytes", [0, 100, 4096])
def test_cache_replaces_a_corrupt_file(intact_bytes, cache_path):
    cache.store_vectors({b"key": b"vector"})
    content = cache_path.read_bytes()
    cache_path.write_bytes(content[:intact_bytes].ljust(len(content), b"x"))
    assert cache.load_vectors([b"key"]) == {}
    cache.store_vectors({b"key": b"vector"})
    assert cache.load_vectors([b"key"]) == {b"key": b"vector"}


def test_cache_ignores_a_corrupt_vector(cache_path):
    cache.store_vectors({b"key": b"vector"})
    cache_path.write_bytes(cache_path.read_bytes().replace(b"vector", b"vectOr"))
    assert cache.load_vectors([b"key"]) == {}


@pytest.mark.slow
def test_embed_maps_an_array_over_the_memory_limit(songs, tmp_path, monkeypatch):
    expected = embed(songs)
    monkeypatch.setattr(vectors, "MAX_ARRAY_BYTES", expected.nbytes - 1)
    mapped = embed(songs, output=tmp_path / "v.npy")
    assert isinstance(mapped, np.memmap)
    assert_array_equal(mapped, expected)


@pytest.mark.slow
def test_embed_rejects_600_000_calls_without_an_output(songs):
    with pytest.raises(OptionError, match=r"600,000 calls take 8,640,000,000 bytes.*vectors\.npy"):
        embed(songs * 10_000, settings=SETTINGS)


@pytest.mark.slow
def test_embed_command_allocates_no_array(songs, cli, monkeypatch):
    expected = embed(table := songs[0].file.with_name("labels.csv"))
    monkeypatch.delattr(vectors._VectorStream, "collect_rows")
    cli("embed", table, "-o", "v.npy")
    assert_array_equal(np.load("v.npy"), expected)
