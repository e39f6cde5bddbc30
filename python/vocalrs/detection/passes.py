"""Passes and bouts: the consecutive calls of one caller, up to a pause."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .box_array import BoxArray
from .finder import Detection

# The label of a pass by a species that the model does not know.
UNKNOWN = "unknown"
# The label of a pass that is not from the model's group of animals at all.
NOISE = "noise"


def compute_pass_numbers(boxes: BoxArray) -> NDArray[np.uint32]:
    """A row for each of a recording's boxes: its pass number and its feeding buzz number.

    Both count from 1. A call that is in no buzz has buzz number 0.
    """
    times = boxes.onset_s, boxes.offset_s
    rows = np.column_stack([*times, boxes.low_hz, boxes.high_hz, boxes.peak_hz, boxes.snr_db])
    order = rows[:, 0].argsort(kind="stable")
    numbers = np.empty((len(order), 2), np.uint32)
    numbers[order] = _core.assign_passes(rows[order])
    return numbers


def assign_passes(calls: Sequence[Detection]) -> list[Detection]:
    """The same calls with `pass_number` and `buzz` set, and `pass_label` cleared."""
    numbers = compute_pass_numbers(BoxArray.from_detections(calls)).tolist()
    # `_replace` would take twice as long, and a night has a million calls.
    kept_field_count = Detection._fields.index("pass_number")
    return [
        Detection._make((*call[:kept_field_count], number, None, buzz or None, call[-1]))
        for call, (number, buzz) in zip(calls, numbers, strict=True)
    ]


def group_indices_by_pass(calls: Sequence[Detection]) -> list[list[int]]:
    """The indices of the calls that share each `pass_number`."""
    indices_by_pass = defaultdict(list)
    for index, call in enumerate(calls):
        indices_by_pass[call.pass_number].append(index)
    return list(indices_by_pass.values())


def rank_labels(calls: Sequence[Detection]) -> dict[str, list[float]]:
    """Each label's scores, ordered by call count and then by total score, highest first."""
    scores = defaultdict(list)
    for call in calls:
        if call.label is not None:
            scores[call.label].append(call.label_score or 0)
    return dict(sorted(scores.items(), key=lambda x: (-len(x[1]), -sum(x[1]), x[0])))


def select_majority_label(calls: Sequence[Detection]) -> str:
    """The most frequent label of a pass, or `UNKNOWN` if over half of its calls have no label."""
    labels = rank_labels(calls)
    return next(iter(labels)) if 2 * sum(map(len, labels.values())) >= len(calls) else UNKNOWN


def update_detections(calls: list[Detection], indices: Sequence[int], **values: Any) -> None:
    """Set fields of the calls at `indices`, in place."""
    for index in indices:
        calls[index] = calls[index]._replace(**values)
