"""Models that a release saved keep giving that release's results."""

import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import vocalrs
from support.stored_models import compute_results
from support.stored_results import FIXTURES, assert_results_match, load_recorded_results
from vocalrs import FileError, examples
from vocalrs._base.options.configs import AudioConfig
from vocalrs._base.store.schema import SCHEMA

STORED = sorted(FIXTURES.glob("models-v*/*.vocalrs"))


@pytest.mark.slow
@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_load_model_gives_the_recorded_results(path, tmp_path):
    assert_results_match(compute_results(path, tmp_path), load_recorded_results(path))
    vocalrs.load_model(path).save(copy := tmp_path / path.name)
    assert read_document(copy)["version"] == 4
    assert_results_match(compute_results(copy, tmp_path), load_recorded_results(path))


def read_document(path):
    return json.loads(zipfile.Path(path, "model.json").read_text())


def write_edited_copy(original, path, change):
    document = read_document(original)
    change(document)
    with zipfile.ZipFile(original) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, json.dumps(document) if name == "model.json" else old.read(name))
    return path


def test_schema_keeps_the_released_keys():
    assert vocalrs.load_model  # Importing it registers every part.
    released = json.loads((FIXTURES / "models-v4" / "schema.json").read_text())
    assert {tag: list(SCHEMA[tag][1]) for tag in released} == released


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "keys", "value"),
    [
        ("finch", "classifier features features main extractor constants range_db", 20),
        ("finch", "classifier novelty steepness", 2),
        ("finch", "classifier discount power", 4),
        ("finch", "annotator label_odds", 9),
        ("finch", "annotator extractor constants loud_db", 3),
        ("sweeps", "search constants range", 5),
        ("sweeps", "search constants loud", 3),
        ("sweeps", "search frame_length", 0.002),
    ],
)
def test_load_model_takes_inference_constants_from_the_file(name, keys, value, tmp_path):
    def change(node):
        *parents, last = keys.split()
        for key in parents:
            node = node[key]
        assert last in node
        node[last] = value

    original = FIXTURES / "models-v2" / f"{name}.vocalrs"
    changed = write_edited_copy(original, tmp_path / original.name, change)
    assert compute_results(changed, tmp_path) != compute_results(original, tmp_path)


@pytest.mark.slow
def test_load_model_rejects_a_newer_version_or_part(tmp_path):
    for change, cause in (({"version": 5}, "version 5 model.*upgrade"), ({"type": "x"}, "newer")):
        path = write_edited_copy(
            STORED[-1], tmp_path / "new.vocalrs", lambda x, values=change: x.update(values)
        )
        with pytest.raises(FileError, match=cause):
            vocalrs.load_model(path)


def test_load_model_rejects_a_file_that_is_not_a_model(bird):
    with pytest.raises(FileError, match="not a vocalrs model"):
        vocalrs.load_model(bird)


def test_load_model_reports_a_missing_file(tmp_path):
    with pytest.raises(FileError, match="no such file"):
        vocalrs.load_model(tmp_path / "absent.vocalrs")


@pytest.mark.slow
@given(st.data(), st.sampled_from(STORED))
def test_load_model_rejects_or_tolerates_any_corruption(tmp_path_factory, data, original):
    def damage(node):
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 9)):
            damage(node[key])
        else:
            node[key] = data.draw(st.sampled_from([None, -1, 0, 1e-9, 3, 1e12, "main", [], {}]))

    path = write_edited_copy(original, tmp_path_factory.mktemp("damaged") / "model.vocalrs", damage)
    if not data.draw(st.integers(0, 5)):
        path.write_bytes(path.read_bytes()[: data.draw(st.integers(0, 100_000))])
    audio = (
        examples.finch_song()[0] if "finch" in path.stem + original.stem else examples.bat_pass()
    )
    try:
        model = vocalrs.load_model(path)
        detections = model.detect_in_source(
            audio.samples[:24_000], audio.sample_rate, AudioConfig(), 1
        )
    except vocalrs.VocalrsError:
        return
    assert all(0 <= (call.label_score or 0) <= 1 for call in detections)
