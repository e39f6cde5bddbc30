"""`PassRecogniser`: identifying a bat's species from all the calls of its pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ... import batch
from ..._base.options.configs import AudioConfig, DetectionConfig
from ...audio import Stream
from ...calls import Call
from ...detection import Detection, Detections
from ...detection.boxes import find_boxes
from ...detection.coverage import Band, check_species_coverage, is_pitch_in_band
from ...detection.passes import (
    NOISE,
    UNKNOWN,
    assign_passes,
    group_indices_by_pass,
    rank_labels,
    update_detections,
)
from ...extraction.embedding.embedders import Embedder
from ..classifier.classifier import Classifier, Prediction
from ..recogniser import Recogniser
from .pass_classifier import (
    PassClassifier,
    compute_pass_features,
    is_noise,
    is_transient,
    select_loudest_calls,
)
from .pass_labels import clear_rejected_labels

# Classifying more of a pass's calls adds no information.
_MAX_CLASSIFIED_CALLS = 8
# The call classifier only lowers a pass's log odds, so below this the pass is unknown without it.
_MIN_CLASSIFIED_LOG_ODDS = -3


class _PassPrediction(NamedTuple):
    """`pass_label` is `label` if that is probable, and otherwise `UNKNOWN` or `NOISE`."""

    label: str
    probability: float
    pass_label: str


@dataclass(frozen=True, eq=False)
class PassRecogniser(Recogniser):
    """For a model whose labels are bat species.

    Attributes:
        single_species_search: Detects the calls if there is only one label, since a search by
            examples separates one species from more types of sound than its passes do.
    """

    pass_classifier: PassClassifier
    single_species_search: Recogniser | None

    @property
    def can_detect(self) -> bool:
        return not (search := self.single_species_search) or search.can_detect

    @property
    def searches_all_channels(self) -> bool:
        return not (search := self.single_species_search) or search.searches_all_channels

    @property
    def embedders(self) -> list[Embedder]:
        return search.embedders if (search := self.single_species_search) else []

    def detect_calls(self, stream: Stream, thread_count: int, min_score: float) -> Detections:
        if self.single_species_search:
            return self.single_species_search.detect_calls(stream, thread_count, min_score)
        return self._detect_passes(stream, thread_count)

    def check_recording(self, stream: Stream) -> str | None:
        return check_species_coverage(stream, self.band or (0.0, 1.0), self._pitches_hz)

    def find_detectable_labels(self, stream: Stream, band: Band) -> tuple[str, ...]:
        pitches_hz = self._pitches_hz.items()
        return tuple(label for label, pitch_hz in pitches_hz if is_pitch_in_band(pitch_hz, band))

    def label_detections(
        self,
        stream: Stream,
        detections: Sequence[Detection],
        thread_count: int,
        classify: Callable[[list[Call]], list[Call]],
    ) -> list[Detection]:
        """Label whole passes, so `classify` is not used."""
        return clear_rejected_labels(self._label_passes(stream, detections, thread_count))

    def classify_recording(self, span: Call, thread_count: int) -> Prediction:
        """The species with the most calls in identified passes, and its highest score."""
        stream = Stream(span, None, AudioConfig(), all_channels=True)
        calls = self._detect_passes(stream, thread_count).calls
        scores_by_label = rank_labels([call for call in calls if call.label == call.pass_label])
        label, scores = next(iter(scores_by_label.items()), (None, [0.0]))
        return Prediction(None if label is None else self.labels.index(label), max(scores))

    @cached_property
    def _pitches_hz(self) -> dict[str, float]:
        pitches_hz = self.pass_classifier.compute_median_pitches()
        return {self.labels[index]: pitch_hz for index, pitch_hz in pitches_hz.items()}

    @cached_property
    def _upsampling_classifier(self) -> Classifier:
        """Upsamples any lower sample rate, which may still contain the lower-pitched species."""
        feature_set, band = self.classifier.features, self.band or (0.0, 0.0)
        rates_hz = feature_set.upsampled_rates_hz
        target_rate_hz = rates_hz[1] if rates_hz else 2 * band[1]
        feature_set = replace(feature_set, upsampled_rates_hz=(0.0, target_rate_hz))
        return replace(self.classifier, features=feature_set)

    def _detect_passes(self, stream: Stream, thread_count: int) -> Detections:
        boxes, band, channels = find_boxes(stream, DetectionConfig(), thread_count)
        calls = self._label_passes(stream, boxes.to_detections(channels), thread_count)
        return Detections([call._replace(score=call.label_score) for call in calls], band)

    def _label_passes(
        self, stream: Stream, calls: Sequence[Detection], thread_count: int
    ) -> list[Detection]:
        """Give each call its pass's most probable label and that probability, however low."""
        passes = group_indices_by_pass(calls := assign_passes(calls))
        predictions = batch.map_parallel(
            lambda indices: self._classify_pass(stream, [calls[index] for index in indices]),
            passes,
            thread_count,
        )
        for indices, (label, probability, pass_label) in zip(passes, predictions, strict=True):
            update_detections(
                calls, indices, label=label, label_score=probability, pass_label=pass_label
            )
            if pass_label == NOISE:
                update_detections(calls, indices, buzz=None)
        return calls

    def _classify_pass(self, stream: Stream, calls: Sequence[Detection]) -> _PassPrediction:
        classifier, pass_features = self._upsampling_classifier, compute_pass_features(calls)
        log_odds = self.pass_classifier.compute_log_odds(pass_features, len(self.labels))
        is_background = is_transient(calls)
        if log_odds.max() > _MIN_CLASSIFIED_LOG_ODDS and not is_background:
            loudest = select_loudest_calls(calls)[:_MAX_CLASSIFIED_CALLS]
            loudest.sort(key=lambda call: call.onset)
            call_features = classifier.features.extract_from_calls(
                [call.to_call(stream.call) for call in loudest], 1
            )
            call_log_odds = classifier.compute_log_odds(call_features, 1).mean(axis=0)
            log_odds += self.pass_classifier.call_weight * (call_log_odds - call_log_odds.max())
            if rejector := classifier.rejector:
                call_probabilities = rejector.compute_call_probabilities(call_features, [False])
                is_background = float(call_probabilities.mean()) < 0.5
        # Softmax over the classes and an unknown species, whose log odds are 0.
        probabilities = np.exp(log_odds - np.logaddexp.reduce([*log_odds, 0])) * (not is_background)
        label = self.labels[int(log_odds.argmax())]
        probability = float(f"{probabilities.max():.4g}")
        fallback_label = NOISE if is_background or is_noise(pass_features) else UNKNOWN
        return _PassPrediction(label, probability, label if probability >= 0.5 else fallback_label)
