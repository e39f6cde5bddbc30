"""Detecting sounds that are unlike every training call."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ... import _core
from ..._base import checks
from ..._base.store import part
from ...hmm import Array, check_array
from .call_features import CallFeatures, get_feature_column

_EXEMPLARS_PER_CLASS = 32
# max_distance = min(_BASE_DISTANCE + 3 * d, _DISTANCE_CAP), where d is the 90th percentile of the
# distance from an exemplar to its nearest neighbour.
_BASE_DISTANCE = 0.25
_DISTANCE_CAP = 0.7


@part(
    "novelty",
    exemplars=check_array,
    **dict.fromkeys(("limit", "shortest", "longest"), checks.check_positive),
    pitches=checks.allow_none(checks.make_sequence_check(checks.check_number)),
    **dict.fromkeys(("length_ratio", "semitones", "steepness"), checks.check_positive),
)
@dataclass(frozen=True, eq=False)
class NoveltyDetector:
    """Uses the features named template, duration and, if it has a `pitch_range`, pitch.

    A sound is novel if any of these holds:

    - its template's cosine distance to every one of `exemplars` is over `max_distance`;
    - its duration is outside the training calls' range by over `max_duration_ratio`;
    - its pitch is outside `pitch_range` by over `pitch_margin_semitones`.
    """

    exemplars: Array
    max_distance: float
    min_duration_s: float
    max_duration_s: float
    pitch_range: Sequence[float] | None
    max_duration_ratio: float = 8
    pitch_margin_semitones: float = 4
    steepness: float = 8

    @classmethod
    def fit(cls, features_by_class: Sequence[Sequence[CallFeatures]]) -> NoveltyDetector:
        subset = [
            call
            for class_calls in features_by_class
            for call in class_calls[:: math.ceil(len(class_calls) / _EXEMPLARS_PER_CLASS)]
        ]
        exemplars = _normalise_templates(subset)
        query_indices = np.arange(0, len(exemplars), len(exemplars) // 500 + 1)
        similarities = exemplars[query_indices] @ exemplars.T
        similarities[np.arange(len(query_indices)), query_indices] = -1
        neighbour_distance = max(float(np.quantile(1 - similarities.max(axis=1), 0.9)), 0)
        max_distance = min(_BASE_DISTANCE + 3 * neighbour_distance, _DISTANCE_CAP)
        all_calls = [call for class_calls in features_by_class for call in class_calls]
        durations_s = np.exp(get_feature_column(all_calls, "duration"))
        pitch_range = None
        if "pitch" in subset[0].values:
            # Percentiles exclude the few faint calls whose peak is in the noise.
            pitch_range = np.percentile(get_feature_column(subset, "pitch"), [2, 98]).tolist()
        return cls(
            exemplars, max_distance, float(durations_s.min()), float(durations_s.max()), pitch_range
        )

    def is_compatible(self, column_counts: Mapping[str, int]) -> bool:
        return (
            self.exemplars.shape[1:] == (column_counts["template"],)
            and len(self.exemplars) > 0
            and float(np.abs(self.exemplars).max()) <= 1.01 < self.max_duration_ratio
            and column_counts["duration"]
            == column_counts["pitch" if self.pitch_range else "duration"]
            == 1
        )

    def compute_inlier_scores(self, calls: Sequence[CallFeatures]) -> Array:
        """Similarity to the training calls, from 0 to 1. Below 0.5 the call is rejected."""
        log_durations = np.ravel(get_feature_column(calls, "duration"))
        templates, exemplars = (
            x.astype(np.float32) for x in (_normalise_templates(calls), self.exemplars)
        )
        distances = 1 - _core.multiply_matrices(templates, exemplars.T).max(axis=1).astype(
            np.float64
        )
        log_duration_excess = np.maximum(
            np.log(self.min_duration_s) - log_durations, log_durations - np.log(self.max_duration_s)
        )
        novelty = np.maximum(
            distances / self.max_distance, log_duration_excess / np.log(self.max_duration_ratio)
        )
        if self.pitch_range:
            pitches = np.ravel(get_feature_column(calls, "pitch"))
            pitch_excess = np.abs(
                pitches - pitches.clip(min(self.pitch_range), max(self.pitch_range))
            )
            novelty = np.maximum(novelty, pitch_excess / self.pitch_margin_semitones)
        with np.errstate(over="ignore"):
            inlier_scores: Array = 1 / (1 + np.abs(novelty) ** self.steepness)
        return inlier_scores


def _normalise_templates(calls: Sequence[CallFeatures]) -> Array:
    vectors = np.array(get_feature_column(calls, "template"), float)
    unit_vectors: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-3)
    return unit_vectors
