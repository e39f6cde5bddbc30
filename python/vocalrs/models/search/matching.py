"""Matching a person's annotations to the detector's boxes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._base.options.configs import AudioConfig
from ...audio import Stream, get_recording_duration, get_sample_rate, resolve_call_channel
from ...batch.tasks import collect_results
from ...calls import Call
from ...detection import BoxArray
from .proposals import detect_boxes, merge_boxes

_MAX_SEGMENT_SAMPLES = 1 << 22
# A box is inside an annotation if over this fraction of its duration is.
_MIN_INSIDE_FRACTION = 0.6
# With no box inside it, an annotation matches only if some box exceeds this temporal IoU.
_MIN_IOU = 0.1


class Segment(NamedTuple):
    """A span of a recording, and the calls that were annotated in it."""

    span: Call
    calls: Sequence[Call]

    def load_stream(self) -> Stream:
        """Read every channel into memory."""
        stream = Stream(self.span, None, AudioConfig(), all_channels=True)
        return stream.load_range(0, stream.length)


class AnnotationMatch(NamedTuple):
    """One row each: the annotation, and the merger of the `box_count` detected boxes in it."""

    annotation: BoxArray
    detected: BoxArray | None
    box_count: int

    @property
    def iou(self) -> float:
        """The intersection over union of the two, in time."""
        if self.detected is None:
            return 0.0
        overlap_s = self.annotation.compute_overlaps(self.detected)[0, 0]
        total_s = self.annotation.duration_s[0] + self.detected.duration_s[0]
        return float(overlap_s / (total_s - overlap_s))


def group_into_segments(calls: Sequence[Call], margin_s: float) -> Iterator[Segment]:
    """Segments with `margin_s` around their calls. Calls whose margins overlap share one."""
    calls_by_recording = defaultdict(list)
    for call in calls:
        calls_by_recording[call.file, call.time_expansion].append(call)
    for (file, time_expansion), file_calls in calls_by_recording.items():
        full_span, groups = Call(file, time_expansion=time_expansion), list[list[Call]]()
        end_s, max_duration_s = (
            get_recording_duration(full_span),
            _MAX_SEGMENT_SAMPLES / get_sample_rate(full_span),
        )
        for call in sorted(file_calls, key=lambda call: call.onset):
            is_near = groups and call.onset < groups[-1][-1].end + 2 * margin_s
            if not (is_near and call.end < groups[-1][0].onset + max_duration_s):
                groups.append([])
            groups[-1].append(call)
        padding_s = min(margin_s, max_duration_s)
        for group in groups:
            onset_s = max(group[0].onset - padding_s, 0)
            offset_s = min(max(call.end for call in group) + padding_s, end_s)
            yield Segment(replace(full_span, onset=onset_s, offset=offset_s), group)


def match_annotations(
    calls: Sequence[Call], margin_s: float, threshold_db: float | None, thread_count: int
) -> list[tuple[Call, AnnotationMatch]]:
    """Run the detector over all frequencies, with `margin_s` of background, and match each call."""

    def match_segment(segment: Segment, _: int) -> list[tuple[Call, AnnotationMatch]]:
        boxes = detect_boxes(segment.load_stream(), None, threshold_db)
        return [(call, match_annotation(call, boxes)) for call in segment.calls]

    results = collect_results(
        match_segment, list(group_into_segments(calls, margin_s)), thread_count
    )
    return [pair for pairs in results for pair in pairs]


def match_annotation(call: Call, boxes: BoxArray) -> AnnotationMatch:
    """An annotation with no frequency limits or no channel takes those of the detected boxes."""
    annotation, (low_hz, high_hz) = BoxArray.from_calls([call]), call.band
    annotation.channel_index[:] = resolve_call_channel(call) or 0
    boxes = boxes[(boxes.low_hz < high_hz) & (boxes.high_hz > low_hz)]
    overlaps_s, durations_s = annotation.compute_overlaps(boxes)[0], boxes.duration_s
    ious = overlaps_s / (durations_s + call.end - call.onset - overlaps_s)
    is_inside = overlaps_s > _MIN_INSIDE_FRACTION * durations_s
    if not (is_inside.any() or (ious > _MIN_IOU).any()):
        return AnnotationMatch(annotation, None, 0)
    # The annotated call is usually centred in the annotation, and another animal's call is not.
    shifts_s = (boxes.onset_s - call.onset) + (boxes.offset_s - call.end)
    centrality = (1 - 2 * (np.abs(shifts_s) / (call.end - call.onset))).clip(0.25)
    main_index = (ious * boxes.snr_db * centrality).argmax()
    is_inside[main_index] = True
    detected = merge_boxes(boxes[is_inside], int(np.count_nonzero(is_inside[:main_index])))
    if math.isinf(high_hz):
        annotation.low_hz[:] = max(low_hz, detected.low_hz[0])
        annotation.high_hz[:] = detected.high_hz
    if call.channel is None:
        annotation.channel_index[:] = detected.channel_index
    detected.channel_index[:] = annotation.channel_index
    is_part = is_inside & (boxes.low_hz >= detected.low_hz) & (boxes.high_hz <= detected.high_hz)
    return AnnotationMatch(annotation, detected, int(is_part.sum()))
