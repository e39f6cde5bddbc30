"""The features and scorers of each type of classifier. docs/recognition.md gives the reasons."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, Self

import numpy as np

from ..._base.options.common import CallSetOptions, make_integer_type
from ..._base.options.configs import Config
from ..._base.options.declaring import Option, ValidatedOptions
from ...batch.tasks import collect_results, split_into_chunks
from ...calls import Call
from ...detection.search import compute_band_centre, is_ultrasonic_band
from ...errors import OptionError
from ...extraction.embedding.embedders import Embedder, SpectralEmbedder
from ...extraction.embedding.locations import NetworkSource
from ...extraction.embedding.pretrained import EmbedderOptions, PretrainedEmbedder
from ...extraction.spectral import SpectralExtractor
from ...hmm import Covariance
from ...settings import Settings, SettingsOption
from .call_features import (
    CallFeatures,
    Embedding,
    Feature,
    FeatureSet,
    FrameSequence,
    LogDuration,
    Pitch,
    Template,
    get_feature_column,
)
from .classifier import Classifier, ResidualDiscount
from .novelty import NoveltyDetector
from .scorers import EmbeddingScorer, FrameScorer, ScorerTrainer, StudentTScorer

# With only one frame per state, a model could not distinguish a long call from a short one.
_EXTRA_FRAMES = 2
_GMM_MIXTURES = {"cepstra": 8, "peaks": 4}
# Variance floors, as fractions of each feature's variance over all frames.
_VARIANCE_FLOORS = {"diagonal": 0.4, "full": 0.3, "shared": 0.01, "peaks": 0.02}
# Calibrated on real recordings, so that a score equals the fraction of such calls that are correct.
_LOGIT_SCALES = {"plain": 0.5, "dfa": 0.3, "ensemble": 0.25, "ultrasound": 0.06}
# The log odds that an embedding score of 1 adds. An embedding of a bat's call depends as much on
# the recording as on the species.
_EMBEDDING_LOG_ODDS = {"ensemble": 6.5, "ultrasound": 1, "pretrained": 5}
_LOG_DURATION_STD = 0.05
# Added to the training calls' variation, since one recording underestimates that of individuals.
_PITCH_STD_SEMITONES = 1.0


class ClassifierOptions(EmbedderOptions, SettingsOption, CallSetOptions, total=False):
    kind: Annotated[
        Literal["hmm", "gmm", "dfa"] | None,
        Option("HMMs, Gaussian mixtures, or discriminant analysis of four measures", "hmm"),
    ]
    features: Annotated[
        Literal["cepstra", "peaks"] | None,
        Option("Cepstra, or the peak's frequency and level", unset="cepstra"),
    ]
    covariance: Annotated[
        Covariance | None, Option("Train one plain model of this kind", unset="add up several")
    ]
    mixtures: Annotated[
        int | None,
        make_integer_type(1, 256),
        Option("Gaussians a state", unset="1; for gmm 8, or 4 on peaks"),
    ]


@dataclass(frozen=True, kw_only=True)
class ClassifierConfig(Config):
    """The validated `ClassifierOptions`. `is_band_fixed` means that the user chose the band."""

    kind: str = "hmm"
    features: str | None = None
    covariance: Covariance | None = None
    mixtures: int | None = None
    embedder: NetworkSource | None = None
    embedder_rate: int | None = None
    is_band_fixed: bool = False

    @classmethod
    def from_options(cls, options: ValidatedOptions) -> Self:
        return super().from_options({**options, "is_band_fixed": "band" in options})


@dataclass
class ClassifierBuilder:
    """The features of a classifier, and a trainer for the scorer of each.

    Attributes:
        shape: The state count and the mixture count of the main HMMs.
        trainers: By the name of the feature that each is trained on.
    """

    settings: Settings
    shape: tuple[int, int]
    logit_scale: float = _LOGIT_SCALES["plain"]
    features: dict[str, Feature] = field(default_factory=dict)
    trainers: dict[str, ScorerTrainer] = field(default_factory=dict)
    discount: ResidualDiscount | None = None
    upsampled_rates_hz: tuple[float, float] | None = None

    @classmethod
    def from_config(
        cls, settings: Settings, config: ClassifierConfig, min_sample_rate_hz: float = math.inf
    ) -> ClassifierBuilder:
        """`settings` must have a band. `min_sample_rate_hz` is the lowest among the examples."""
        assert settings.band
        feature_type = config.features or "cepstra"
        mixtures = config.mixtures or (_GMM_MIXTURES[feature_type] if config.kind == "gmm" else 1)
        builder = cls(settings, (settings.n_states if config.kind == "hmm" else 1, mixtures))
        cepstra = SpectralExtractor.from_settings(settings, "cepstra", 40, 19, 1)
        if config.kind == "dfa":
            if config.features or config.covariance or config.mixtures:
                raise OptionError(
                    "kind='dfa' uses its own four measures; omit features, covariance and mixtures"
                )
            builder.logit_scale = _LOGIT_SCALES["dfa"]
            builder.features["main"] = FrameSequence(
                SpectralExtractor.from_settings(settings, "measures")
            )
            builder.trainers["main"] = FrameScorer.create_trainer(
                "main", 1, (1, 1), "shared", floor_fraction=0.001, shrinkage=0.02
            )
        elif feature_type == "peaks":
            peaks = SpectralExtractor.from_settings(settings, "peaks")
            builder._add_hmms("main", peaks, 1, builder.shape, config.covariance or "shared")
        elif config.covariance:
            cepstra = SpectralExtractor.from_settings(settings, "cepstra", 26, 12, 2)
            builder._add_hmms("main", cepstra, 1, builder.shape, config.covariance)
        else:
            builder._add_ensemble(cepstra)

        # The novelty detector needs a cepstral template, whatever the main feature is.
        source = "main"
        if config.kind == "dfa" or feature_type == "peaks":
            builder.features[source := "cepstra"] = FrameSequence(cepstra)
            builder.features["pitch"] = Pitch("main", (0.5,))
        template = Template(source, cepstra.cepstra + 1, 5, cepstra.constants["mean_share"])
        builder.features |= {"duration": LogDuration(), "template": template}
        if config.embedder is not None:
            pitch_hz = compute_band_centre(settings.band)
            pretrained = PretrainedEmbedder.from_source(
                config.embedder, config.embedder_rate, pitch_hz
            )
            builder._add_embedding("pretrained", pretrained, _EMBEDDING_LOG_ODDS["pretrained"])
        if min_sample_rate_hz < 2 * settings.band[1] and not config.is_band_fixed:
            builder.upsampled_rates_hz = min_sample_rate_hz, 2 * settings.band[1]
        return builder

    def _add_ensemble(self, cepstra: SpectralExtractor) -> None:
        variant = "ultrasound" if self.is_ultrasonic else "ensemble"
        self.logit_scale = _LOGIT_SCALES[variant]
        self.discount = ResidualDiscount(("main", "mixture"), 1.5)
        self._add_hmms("main", cepstra, 0.3, self.shape, "shared")
        # A mixture ignores the order of frames, so it tolerates truncated and merged calls.
        coarse_settings = replace(self.settings, hop=3 * self.settings.hop)
        extractor = SpectralExtractor.from_settings(coarse_settings, "cepstra", 26, 12, 2)
        self._add_hmms("mixture", extractor, 0.7, (1, _GMM_MIXTURES["cepstra"]), "diagonal")
        # The factor of 3 gives the duration's distribution three degrees of freedom.
        self.trainers["duration"] = StudentTScorer.create_trainer(
            "duration", 1.2, 0, lambda variance: 3 * (variance + _LOG_DURATION_STD**2)
        )
        # Shrinking towards a spherical covariance limits the weight of any one coefficient.
        self.trainers["template"] = StudentTScorer.create_trainer(
            "template", 5, 0.67, lambda x: 0.6 * x + 0.4 * x.diagonal().mean() * np.eye(len(x))
        )
        if self.is_ultrasonic:
            # A bat's pitch generalises to other recorders, and its cepstra hardly do.
            peaks = SpectralExtractor.from_settings(self.settings, "peaks")
            self._add_hmms("peaks", peaks, 1.5, (1, _GMM_MIXTURES["peaks"]), "shared")
            self.features["pitch"] = Pitch("peaks", (0.5,))
            self.features["pitch_range"] = Pitch("peaks", (0.15, 0.85))
            self.trainers["pitch_range"] = StudentTScorer.create_trainer(
                "pitch_range", 10, 0.3, lambda x: x + _PITCH_STD_SEMITONES**2 * np.eye(2)
            )
        embedder = SpectralEmbedder.from_settings(self.settings)
        self._add_embedding("embedding", embedder, _EMBEDDING_LOG_ODDS[variant])

    def _add_embedding(self, name: str, embedder: Embedder, log_odds: float) -> None:
        self.features[name] = Embedding(embedder)
        weight = log_odds / self.logit_scale
        self.trainers[name] = EmbeddingScorer.create_trainer(name, weight, embedder.blocks)

    def _add_hmms(
        self,
        name: str,
        extractor: SpectralExtractor,
        weight: float,
        shape: tuple[int, int],
        covariance: Covariance,
    ) -> None:
        floor = _VARIANCE_FLOORS["peaks" if extractor.features == "peaks" else covariance]
        self.features[name] = FrameSequence(extractor, compute_min_frames(shape[0]))
        self.trainers[name] = FrameScorer.create_trainer(name, weight, shape, covariance, floor)

    @property
    def is_ultrasonic(self) -> bool:
        return is_ultrasonic_band(self.settings.band)

    @property
    def feature_set(self) -> FeatureSet:
        # Spectral peaks are measured against the background on each side of the call.
        context_ratio = 2 if "pitch" in self.features else 0
        return FeatureSet(self.features, context_ratio, self.upsampled_rates_hz)

    def extract_features(
        self, calls: Sequence[Call], thread_count: int, progress: bool | None
    ) -> list[CallFeatures]:
        """The features of training calls. For an ensemble they include a reverberant copy."""
        feature_set, with_echo = self.feature_set, self.discount is not None

        def extract(task: list[Call], task_thread_count: int) -> list[CallFeatures]:
            return feature_set.extract_from_calls(task, task_thread_count, with_echo)

        results = collect_results(
            extract, split_into_chunks(calls), thread_count, progress, len(calls)
        )
        return [features for task_features in results for features in task_features]

    def fit(
        self, features_by_class: Sequence[Sequence[CallFeatures]], thread_count: int
    ) -> tuple[Classifier, bool]:
        """Return the trained classifier, and whether every scorer converged."""
        results = {
            name: train([get_feature_column(x, name) for x in features_by_class], thread_count)
            for name, train in self.trainers.items()
        }
        classifier = Classifier(
            self.feature_set,
            {name: scorer for name, (scorer, _) in results.items()},
            self.logit_scale,
            self.settings.band,
            self.discount,
            NoveltyDetector.fit(features_by_class),
        )
        return classifier, all(converged for _, converged in results.values())


def group_by_class(
    labels: Sequence[str], pairs: Iterable[tuple[Call, CallFeatures]]
) -> list[list[CallFeatures]]:
    """The features of each class's calls, in the order of `labels`."""
    features_by_label: dict[str | None, list[CallFeatures]] = {label: [] for label in labels}
    for call, features in pairs:
        features_by_label[call.label].append(features)
    return list(features_by_label.values())


def compute_min_frames(state_count: int) -> int:
    return state_count + _EXTRA_FRAMES * (state_count > 1)
