"""Training a `PassClassifier` on the passes that contain a model's training calls."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..._base.options.configs import DetectionConfig
from ..._base.units import format_count, format_list
from ...batch.sampling import subsample_by_label, subsample_evenly
from ...batch.tasks import collect_results
from ...calls import Call
from ...detection import Detection
from ...detection.boxes import find_boxes
from ...detection.passes import assign_passes, group_indices_by_pass, rank_labels
from ...errors import warn
from ...hmm import Array
from ..search.matching import Segment, group_into_segments
from .pass_classifier import (
    LOG_DURATION,
    PassClassifier,
    compute_pass_features,
    select_loudest_calls,
)

_MARGIN_S = 1.0
_MAX_CALLS = 20_000
_MAX_PASSES_PER_CLASS = 200
# The labels are species if at least this fraction of annotated calls represent their passes.
_MIN_REPRESENTATIVE_FRACTION = 0.8
# Annotated calls further than this from their pass are of a special type, such as social calls.
_MAX_REPRESENTATIVE_DISTANCE = 12
# Echolocation calls are shorter than this, or else have a steady pitch. A mouse's are neither.
_MAX_BRIEF_DURATION_S = 0.02
# The pitch is steady if the median of |log(ratio of consecutive peaks)| is less than this.
_MAX_STEADY_LOG_STEP = 0.02
# A pass is used if it has over this fraction of the annotated calls of its label's fullest pass.
_MIN_MATCH_FRACTION = 0.75
_MAX_OVERLAPPING_ANNOTATIONS = 4


class _TrainingPass(NamedTuple):
    """Of its `annotated_count` calls, `representative_count` have its label and resemble it."""

    label: str | None
    features: Array
    annotated_count: int
    representative_count: int
    is_echolocation: bool


def train_pass_classifier(
    calls: Sequence[Call], labels: Sequence[str], thread_count: int
) -> PassClassifier | None:
    """`None` unless the labels are bat species: so for syllables, call types and one-call clips."""
    segments = list(group_into_segments(subsample_by_label(calls, _MAX_CALLS, 20), _MARGIN_S))
    results = collect_results(
        lambda segment, _: list(_find_passes(segment)), segments, thread_count
    )
    passes = [bat_pass for segment_passes in results for bat_pass in segment_passes]
    annotated_count = sum(x.annotated_count for x in passes)
    representative_count = sum(x.representative_count for x in passes)
    echolocation_count = sum(x.representative_count for x in passes if x.is_echolocation)
    if (
        2 * echolocation_count <= annotated_count
        or representative_count < _MIN_REPRESENTATIVE_FRACTION * annotated_count
    ):
        return None
    features_by_label = defaultdict[str | None, list[Array]](list)
    for bat_pass in passes:
        if bat_pass.representative_count:
            features_by_label[bat_pass.label].append(bat_pass.features)
    if missing_labels := [label for label in labels if not features_by_label[label]]:
        warn(
            f"detect finds no pass of {format_count(len(missing_labels), 'label')} in the examples,"
            " and so"
            f" will never name them; add clearer recordings of:{format_list(missing_labels)}"
        )
    rows = [
        (class_index, features)
        for class_index, label in enumerate(labels)
        for features in subsample_evenly(features_by_label[label], _MAX_PASSES_PER_CLASS)
    ]
    return PassClassifier(np.array([row for _, row in rows]), tuple(index for index, _ in rows))


def _find_passes(segment: Segment) -> Iterator[_TrainingPass]:
    """Detect the passes in `segment`, and yield those that its annotations label."""
    boxes, _, channels = find_boxes(segment.load_stream(), DetectionConfig(), 1)
    calls = assign_passes(boxes.to_detections(channels))
    passes = [[calls[index] for index in indices] for indices in group_indices_by_pass(calls)]
    matches = [_label_from_annotations(pass_calls, segment.calls) for pass_calls in passes]
    labels = [next(iter(rank_labels(annotated)), None) for annotated in matches]
    max_counts = defaultdict[str | None, int](int)
    for label, annotated in zip(labels, matches, strict=True):
        max_counts[label] = max(max_counts[label], len(annotated))
    for pass_calls, annotated, label in zip(passes, matches, labels, strict=True):
        # A whole file's label, or a wide box, also covers other callers and unrelated sounds.
        is_minor = len(annotated) <= _MIN_MATCH_FRACTION * max_counts[label]
        if is_minor or not select_loudest_calls(annotated):
            continue
        features = compute_pass_features(pass_calls)
        # The annotated calls need not be consecutive, so their interval is not compared.
        annotated_features = np.r_[compute_pass_features(annotated)[:-1], 0]
        (distance,) = PassClassifier(features[None], (0,)).compute_distances(annotated_features)
        log_steps = np.abs(np.diff(np.log([call.peak_hz or 1 for call in pass_calls])))
        is_echolocation = len(log_steps) > 1 and bool(
            features[LOG_DURATION] < np.log(_MAX_BRIEF_DURATION_S)
            or np.median(log_steps) < _MAX_STEADY_LOG_STEP
        )
        label_count = sum(call.label == label for call in annotated)
        representative_count = label_count if distance < _MAX_REPRESENTATIVE_DISTANCE else 0
        yield _TrainingPass(label, features, len(annotated), representative_count, is_echolocation)


def _label_from_annotations(
    calls: Sequence[Detection], annotations: Sequence[Call]
) -> list[Detection]:
    """The calls whose midpoint and peak lie in an annotation, each with that annotation's label."""
    onsets_s, labelled_calls = [annotation.onset for annotation in annotations], []
    for call in calls:
        midpoint_s = (call.onset + call.offset) / 2
        end_index = bisect_right(onsets_s, midpoint_s)
        for annotation in annotations[max(end_index - _MAX_OVERLAPPING_ANNOTATIONS, 0) : end_index]:
            low_hz, high_hz = annotation.band
            if midpoint_s < annotation.end and low_hz <= (call.peak_hz or 0) <= high_hz:
                labelled_calls.append(call._replace(label=annotation.label))
                break
    return labelled_calls
