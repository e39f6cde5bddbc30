"""Weak labels: finding the calls inside a labelled file, or inside a clip with wide margins."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from .._base.options.configs import AudioConfig, DetectionConfig
from .._base.units import format_count, format_list
from ..analysis.contour.tracking import MAX_CLIP_SAMPLES
from ..annotations.sources import Examples
from ..audio import Stream, get_recording_duration, get_sample_rate
from ..batch.sampling import subsample_by_label, subsample_evenly
from ..batch.tasks import collect_results
from ..calls import Call
from ..detection.boxes import find_boxes, find_dominant_boxes
from ..errors import NoCallError, VocalrsError, warn
from .search.matching import match_annotations

# The number of annotations that are inspected to decide how to treat them all.
_PROBE_COUNT = 9
# A file is a recording, and not one call, if it has at least this many calls and a low duty cycle.
_MIN_CALLS_PER_RECORDING = 3
_MAX_DUTY_CYCLE = 0.25
# Only this many of a file's calls are trained on: those with the highest SNR.
_MAX_CALLS_PER_FILE = 50
# An annotation has wide margins if its temporal IoU with the detected call is less than this.
MIN_TIGHT_OVERLAP = 0.6
_MAX_TRIMMED_CALLS = 600
# A clip is less than this many times as long as the longest call in it.
_MAX_CLIP_DURATION_RATIO = 8


def is_full_recording(call: Call) -> bool:
    """Whether `call` spans its whole recording."""
    return call.onset == 0 and call.end >= 0.999 * get_recording_duration(call)


def detect_dominant_calls(span: Call, thread_count: int = 1) -> list[Call]:
    """The calls of the dominant type in `span`, each with its label, status and group."""
    stream = Stream(span, None, AudioConfig(), all_channels=True)
    boxes, _, channels = find_boxes(stream, DetectionConfig(), thread_count)
    end_s = span.offset or get_recording_duration(span)
    if not len(boxes):
        return []
    _, is_dominant = find_dominant_boxes(boxes)
    return [
        replace(call, offset=min(call.end, end_s), label=span.label, status=span.status)
        for call in boxes[is_dominant].to_calls(span, channels)
    ]


def are_multi_call_recordings(files: Sequence[Call], thread_count: int) -> bool:
    """Whether most `files` contain many calls or long silences, and so are not one-call clips."""

    def is_clip(file: Call, clip_thread_count: int) -> bool:
        with suppress(VocalrsError):
            if (duration_s := get_recording_duration(file)) * get_sample_rate(
                file
            ) > MAX_CLIP_SAMPLES:
                return False
            call_durations_s = [
                call.end - call.onset for call in detect_dominant_calls(file, clip_thread_count)
            ]
            return duration_s < _MAX_CLIP_DURATION_RATIO * max(call_durations_s, default=duration_s)
        return False

    subset = subsample_evenly(files, _PROBE_COUNT)
    if len(files) < _PROBE_COUNT:
        return True
    return 2 * sum(collect_results(is_clip, subset, thread_count)) < len(subset)


def expand_weak_labels(examples: Examples, thread_count: int) -> Examples | None:
    """Replace each labelled file by the calls detected in it, or return `None` for clips.

    The calls that are over a file's limit join `unknown`, so that they are not taken as background.
    """
    if not (files := list(filter(is_full_recording, examples.calls))):
        return None
    subset = subsample_evenly(files, _PROBE_COUNT)
    calls_by_file = dict(
        zip(subset, collect_results(detect_dominant_calls, subset, thread_count), strict=True)
    )
    is_sparse = [
        len(file_calls) >= _MIN_CALLS_PER_RECORDING
        and sum(x.end - x.onset for x in file_calls) < _MAX_DUTY_CYCLE * file.end
        for file, file_calls in calls_by_file.items()
    ]
    if 2 * sum(is_sparse) <= len(is_sparse):
        return None
    remaining_files = [file for file in files if file not in calls_by_file]
    calls_by_file |= zip(
        remaining_files,
        collect_results(detect_dominant_calls, remaining_files, thread_count),
        strict=True,
    )
    calls = [call for call in examples.calls if call not in calls_by_file]
    unknown = list(examples.unknown)
    for file in files:
        ranked = sorted(calls_by_file[file], key=lambda call: -(call.score or 0))
        calls += sorted(ranked[:_MAX_CALLS_PER_FILE], key=lambda call: call.onset)
        unknown += ranked[_MAX_CALLS_PER_FILE:]
    if empty_files := [str(file.file) for file in files if not calls_by_file[file]]:
        if missing_labels := sorted({str(x.label) for x in files} - {str(x.label) for x in calls}):
            raise NoCallError(
                f"no call was found in the files of {missing_labels[0]!r}; mark some in them"
            )
        warn(
            f"no call was found to learn from in {format_count(len(empty_files), 'file')}:"
            f"{format_list(empty_files)}"
        )
    return replace(examples, calls=calls, unknown=unknown)


def trim_annotations(calls: Sequence[Call], thread_count: int) -> list[Call]:
    """Copies of `calls` trimmed to the detected boxes, or none unless most have wide margins."""
    margin_s = 2 * float(np.median([call.end - call.onset for call in calls]))

    def trim_calls(calls: Sequence[Call]) -> list[Call]:
        return [
            replace(
                call, onset=max(box.onset_s[0], call.onset), offset=min(box.offset_s[0], call.end)
            )
            for call, match in match_annotations(calls, margin_s, None, thread_count)
            if (box := match.detected) is not None
            and match.box_count
            and match.iou < MIN_TIGHT_OVERLAP
        ]

    subset = subsample_evenly(calls, _PROBE_COUNT)
    is_loose = 2 * len(trim_calls(subset)) > len(subset)
    return trim_calls(subsample_by_label(calls, _MAX_TRIMMED_CALLS, 5)) if is_loose else []
