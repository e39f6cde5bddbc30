"""Labelling passes from their calls' labels, and removing the labels of rejected passes."""

from collections.abc import Sequence

from ...detection import Detection
from ...detection.passes import (
    NOISE,
    UNKNOWN,
    assign_passes,
    group_indices_by_pass,
    select_majority_label,
    update_detections,
)
from .pass_classifier import compute_pass_features, is_noise

# A call that loses its label scores under one half.
_MAX_UNLABELLED_SCORE = 0.49


def label_passes_by_vote(calls: Sequence[Detection], is_ultrasonic: bool) -> list[Detection]:
    """Group individually labelled calls into passes, and set each `pass_label`."""
    for indices in group_indices_by_pass(calls := assign_passes(calls)):
        pass_calls = [calls[index] for index in indices]
        has_features = is_ultrasonic and len(indices) > 1 and pass_calls[0].peak_hz is not None
        is_rejected = has_features and is_noise(compute_pass_features(pass_calls))
        update_detections(
            calls, indices, pass_label=NOISE if is_rejected else select_majority_label(pass_calls)
        )
    return calls


def clear_rejected_labels(calls: Sequence[Detection]) -> list[Detection]:
    """Remove the label of each call whose pass is `UNKNOWN` or `NOISE`."""
    return [
        call._replace(label=None, label_score=min(call.label_score or 0, _MAX_UNLABELLED_SCORE))
        if call.pass_label in (UNKNOWN, NOISE) and call.label not in (None, call.pass_label)
        else call
        for call in calls
    ]
