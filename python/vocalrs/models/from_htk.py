"""Loading HMMs that HTK trained as a `Model`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from .. import htk
from .._base.files import PathLike
from ..errors import FileError, OptionError
from ..extraction.from_htk import HcopyExtractor, ProjectExtractor
from ..hmm import HmmSet
from ..htk import hcopy
from ..htk.grammar import INSERTION_PENALTY
from ..htk.manifest import BACKGROUND, FILE_NAME, Manifest, find_in_parents
from .classifier.builder import compute_min_frames
from .classifier.call_features import FeatureSet, FrameSequence
from .classifier.classifier import Classifier
from .classifier.scorers import ClassScorer, FrameScorer
from .model import Model
from .sequence.decoder import SequenceDecoder

_LOGIT_SCALE = 0.5


def load_htk_model(path: Path, config: PathLike | None) -> Model:
    """`path` is a file of models, or the directory of a project that has been run."""
    if path.is_dir() and not (path := path / "hmm" / "hmmdefs").is_file():
        raise FileError(
            f"{path.parents[1]} holds no models; if it is an HTK project, run its run.sh"
        )
    htk_models = htk.read_models(path)
    extractor, labels_by_name = _load_extractor_and_labels(path, config)

    def select_models(names: list[str]) -> HmmSet:
        return HmmSet.from_htk(
            replace(htk_models, models={name: htk_models.models[name] for name in names})
        )

    names = [name for name in htk_models.models if name != BACKGROUND]
    try:
        models, decoder = select_models(names), None
        settings = extractor.build_settings(max(models.states))
        features = FeatureSet(
            {"main": FrameSequence(extractor, compute_min_frames(settings.n_states))}, 0
        )
        scorers: dict[str, ClassScorer] = {"main": FrameScorer("main", 1.0, models)}
        classifier = Classifier(features, scorers, _LOGIT_SCALE, settings.band)
        if BACKGROUND in htk_models.models:
            bigram_scores = np.full((len(names) + 1, len(names)), float(INSERTION_PENALTY))
            decoder = SequenceDecoder(extractor, select_models([*names, BACKGROUND]), bigram_scores)
        class_labels = tuple(labels_by_name.get(name, name) for name in names)
        return Model(class_labels, (0,) * len(names), settings, "hmm", True, classifier, decoder)
    except (OptionError, LookupError, TypeError) as error:
        raise FileError(f"cannot use {path} with its config or project: {error}") from error


def _load_extractor_and_labels(
    path: Path, config: PathLike | None
) -> tuple[HcopyExtractor | ProjectExtractor, dict[str, str]]:
    """The feature extractor from `config` or the project, and the label of each HTK name."""
    manifest = Manifest.load_for_file(path) if find_in_parents(path, FILE_NAME) else None
    labels = manifest.labels if manifest else {}
    if manifest and not config:
        if manifest.coding is None:
            raise FileError(f"the project of {path} does not record its features; write it again")
        return ProjectExtractor(manifest.coding), labels
    if config := config or find_in_parents(path, "hcopy.cfg"):
        return HcopyExtractor(hcopy.read_config(config)), labels
    raise FileError(
        f"{path} has no hcopy.cfg beside it to say how its features are made; pass config, or"
        " score feature files with vocalrs.hmm.HmmSet.from_htk"
    )
