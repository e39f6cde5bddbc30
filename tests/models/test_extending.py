"""The Python examples in CONTRIBUTING.md work."""

import re
from pathlib import Path

import pytest

import vocalrs
from vocalrs import detection
from vocalrs._base import store
from vocalrs.audio import Stream
from vocalrs.models.classifier import call_features, scorers
from vocalrs.models.classifier.builder import ClassifierBuilder

PAGE = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text()


def run_example(class_name, **namespace):
    """Run the code block that defines `class_name`, and return that class."""
    blocks = re.findall(r"```python\n(.*?)```", PAGE, re.S)
    code = next(block for block in blocks if f"class {class_name}" in block)
    namespace |= vars(detection) | vars(call_features) | vars(scorers)
    namespace |= {"store": store, "Stream": Stream}
    exec(code, namespace)
    return namespace[class_name]


def test_annotate_many_runs_a_custom_detector_over_a_directory(songs, tmp_path):
    detector = run_example("WholeFile")("song")
    calls = vocalrs.annotate_many(detector, songs[0].file.parent, output=tmp_path / "calls.csv")
    assert [(call.label, call.onset) for call in calls] == [("song", 0)] * 5


@pytest.mark.slow
def test_train_fits_and_stores_a_custom_scorer(songs, tmp_path, monkeypatch):
    create_default_builder = ClassifierBuilder.from_config

    def create_builder_with_loudness(*arguments):
        builder = create_default_builder(*arguments)
        run_example("Loudness", builder=builder)
        return builder

    monkeypatch.setattr(ClassifierBuilder, "from_config", create_builder_with_loudness)
    model = vocalrs.train(songs[:24], output=tmp_path / "m.vocalrs")
    loaded = vocalrs.load_model(tmp_path / "m.vocalrs")
    assert "loudness" in loaded.classifier.scorers
    assert loaded.classify(songs) == model.classify(songs)
