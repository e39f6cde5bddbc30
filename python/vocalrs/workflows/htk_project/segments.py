"""The audio segments that become HTK's files, and their labels on HTK's frame grid."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from ...audio import (
    find_strongest_channel,
    get_recording_duration,
    read_audio,
    resolve_call_channel,
)
from ...audio.frontend import FrontEnd
from ...calls import Call
from ...htk.manifest import Origin

# Frames beyond one per state. With none, every self-loop would be trained to zero.
EXTRA_FRAME_COUNT = 2
# A call is read from a non-default channel if its power there is over this many times higher.
_CHANNEL_POWER_RATIO = 10


@dataclass(frozen=True)
class Segment:
    """One HTK file. `span` is the audio to write, and `calls` are the labelled calls within it.

    `recording_calls` are all the calls of its recording, including unlabelled ones.
    """

    name: str
    span: Call
    calls: tuple[Call, ...]
    recording_calls: tuple[Call, ...]
    is_test: bool
    min_frame_count: int


def build_isolated_segments(
    calls: Sequence[Call], is_test: Sequence[bool], state_counts: dict[str, int]
) -> list[Segment]:
    """A segment for each call. `state_counts` is by label."""
    return [
        Segment(
            f"c{i:06}",
            call,
            (call,),
            (),
            is_test_call,
            state_counts[str(call.label)] + EXTRA_FRAME_COUNT,
        )
        for i, (call, is_test_call) in enumerate(zip(calls, is_test, strict=True), 1)
    ]


def build_continuous_segments(
    calls: Sequence[Call],
    is_test: Sequence[bool],
    unlabelled: Sequence[Call],
    state_counts: dict[str, int],
) -> list[Segment]:
    """Segments that cover entire recordings, cut only in the gaps between calls.

    The cuts separate training calls from test calls, and exclude any call that is unlabelled or on
    another channel, since HTK would count its detection as an error.
    """
    calls_by_recording: dict[Call, list[tuple[Call, bool | None]]] = defaultdict(list)
    # Each call, with whether it is a test call, or `None` if it is unlabelled.
    all_entries = [*zip(calls, is_test, strict=True), *((call, None) for call in unlabelled)]
    for call, is_test_call in all_entries:
        recording = Call(call.file, time_expansion=call.time_expansion)
        calls_by_recording[recording].append((call, is_test_call))

    segments: list[Segment] = []
    for recording, entries in calls_by_recording.items():
        entries.sort(key=lambda pair: pair[0].onset)
        recording_calls = tuple(call for call, _ in entries)
        if all(is_test_call is None for _, is_test_call in entries):
            continue
        default_channel = find_strongest_channel(recording)
        # Consecutive calls with equal (is_test, channel) share a segment. Unlabelled calls get
        # `None`.
        run_keys = [
            None if is_test_call is None else (is_test_call, _select_channel(call, default_channel))
            for call, is_test_call in entries
        ]
        runs = [
            (run_key, [entries[i][0] for i in run])
            for run_key, run in groupby(range(len(entries)), run_keys.__getitem__)
        ]
        ends = [max(call.end for call in run) for _, run in runs]
        boundaries = [
            0,
            *((end + run[0].onset) / 2 for end, (_, run) in zip(ends, runs[1:], strict=False)),
            get_recording_duration(recording),
        ]
        for (run_key, run), end, (onset, offset) in zip(
            runs, ends, pairwise(boundaries), strict=True
        ):
            if run_key:
                is_test_run, channel = run_key
                span = replace(
                    recording,
                    onset=min(onset, run[0].onset),
                    offset=min(max(offset, end), boundaries[-1]),
                    group=run[0].group,
                    channel=channel,
                )
                min_frame_count = max(state_counts.values()) + EXTRA_FRAME_COUNT + len(run)
                name = f"r{len(segments) + 1:06}"
                segments.append(
                    Segment(name, span, tuple(run), recording_calls, is_test_run, min_frame_count)
                )
    return segments


def _select_channel(call: Call, default_channel: int) -> int:
    """`default_channel`, unless `call` specifies another, or is far stronger in another."""
    if (
        call_channel := find_strongest_channel(call)
    ) == default_channel or call.channel is not None:
        return call_channel
    call_power, default_power = (
        read_audio(call, channel=channel).samples.var()
        for channel in (call_channel, default_channel)
    )
    return call_channel if call_power > _CHANNEL_POWER_RATIO * default_power else default_channel


def read_segment(segment: Segment, front_end: FrontEnd) -> tuple[NDArray[np.floating], Origin]:
    """Read `segment`, extended to `min_frame_count`, since HTK drops a file with too few frames."""
    span, rate = segment.span, front_end.rate
    channel = resolve_call_channel(span)
    min_sample_count = front_end.window + (segment.min_frame_count - 1) * front_end.hop
    end = get_recording_duration(span)
    offset = span.offset or end
    padding_s = max((min_sample_count + 1) / rate - (offset - span.onset), 0)
    onset = (
        max(min(span.onset - padding_s / 2, end - (min_sample_count + 1) / rate), 0)
        if padding_s
        else span.onset
    )
    audio = read_audio(
        replace(
            span,
            onset=onset,
            offset=min(onset + offset - span.onset + padding_s, end),
            channel=channel,
        )
    )
    samples = np.pad(audio.samples, (0, max(min_sample_count - len(audio.samples), 0)), "symmetric")
    framing = front_end.window / rate, front_end.hop / rate
    return samples, Origin(
        str(span.file),
        audio.start,
        span.onset,
        offset,
        *framing,
        span.own_group,
        channel,
        span.time_expansion,
    )


def align_to_frames(
    segment: Segment, origin: Origin, frame_count: int
) -> Iterator[tuple[Call | None, range]]:
    """Partition the frames into calls and background (`None`). Each call gets at least one."""
    next_frame = 0
    for i, call in enumerate(segment.calls):
        max_end_frame = frame_count - (len(segment.calls) - i - 1)
        start_frame = min(max(origin.get_frame_index(call.onset), next_frame), max_end_frame - 1)
        end = min(
            [
                call.offset or origin.offset_s,
                *(next_call.onset for next_call in segment.calls[i + 1 : i + 2]),
            ]
        )
        if start_frame > next_frame:
            yield None, range(next_frame, start_frame)
        next_frame = min(max(origin.get_frame_index(end), start_frame + 1), max_end_frame)
        yield call, range(start_frame, next_frame)
    if next_frame < frame_count:
        yield None, range(next_frame, frame_count)


def extend_range(span: range, min_frame_count: int, frame_count: int) -> range:
    """Extend `span` about its centre to `min_frame_count` frames, within `range(frame_count)`."""
    length = max(len(span), min_frame_count)
    start = max(min(span.start - (length - len(span)) // 2, frame_count - length), 0)
    return range(start, start + length)
