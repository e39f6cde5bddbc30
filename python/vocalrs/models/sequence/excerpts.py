"""The excerpts of recordings that a decoder is trained on, divided into calls and background."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...annotations.sources import Examples
from ...audio import (
    get_recording_duration,
    get_sample_rate,
    read_audio,
    resolve_call_channel,
    resolve_offset,
)
from ...batch.sampling import subsample_evenly
from ...calls import Call, group_by_file
from ...extraction.spectral import Extractor
from ...hmm import Frames
from .decoder import compute_block_length

_MAX_CALLS_PER_CLASS = 100
_MAX_EXCERPTS_PER_SPAN = 4
_MAX_BACKGROUND_EXCERPTS = 64
_MAX_GAP_FRAMES = 1024
# A sound within this many median durations of a call may be an echo or an unannotated syllable.
_SONG_RADIUS_RATIO = 6
# A frame contains a sound if its level, which is the first feature, is over this.
MIN_SOUND_LEVEL = 1.0


class Gap(NamedTuple):
    """Background frames, as a clean and a noisier copy. If unverified, they may contain a call."""

    copies: list[Frames]
    is_verified: bool


class ExcerptFrames(NamedTuple):
    """The training data from one excerpt.

    Attributes:
        examples: The label and frames of each copy of each call.
        negatives: Sounds that are far from any annotated call.
        subsampling_factor: The number of background frames that each frame of `gaps` represents.
    """

    examples: list[tuple[str, Frames]]
    gaps: list[Gap]
    noise_floor: Frames
    negatives: list[Call]
    annotated_frame_count: int
    subsampling_factor: float


@dataclass(frozen=True)
class Excerpt:
    """A span of a recording that is read in one block.

    Attributes:
        examples: The calls to train on. Rejected ones are trained as background.
        recording_calls: All the annotated calls of the recording.
        annotated: The spans in which every call is annotated, or `None` if that is not known.
    """

    span: Call
    examples: Sequence[Call]
    recording_calls: Sequence[Call]
    annotated: Sequence[Call] | None

    def extract_frames(
        self, extractor: Extractor, gap_frames: int, median_duration_s: float, thread_count: int
    ) -> ExcerptFrames:
        """Keeps about `gap_frames` of background. Negatives last about `median_duration_s`."""
        audio = read_audio(self.span)
        copies, noise_floor = extractor.extract_segment(audio, True, thread_count)
        frame_count = len(copies[0])
        hop_s = extractor.get_framing(audio.sample_rate)[1] / audio.sample_rate

        def get_frame_slice(call: Call) -> slice:
            times = call.onset, call.offset or audio.start + audio.duration
            start_frame, end_frame = (
                max(round((time - audio.start) / hop_s + 0.5), 0) for time in times
            )
            start_frame = 0 if call.onset <= audio.start else start_frame
            return slice(start_frame, end_frame)

        examples, rejected = [], []
        for call in self.examples:
            frames = get_frame_slice(call)
            start_frame = min(frames.start, frame_count - 1)
            end_frame = max(frames.stop, start_frame + 1)
            call_copies = [rows[start_frame:end_frame].copy() for rows in copies]
            if call.status == "rejected":
                rejected.append(Gap(call_copies, True))
            else:
                examples += [(str(call.label), rows) for rows in call_copies]

        is_background = np.full(frame_count, self.annotated is None)
        for calls, value in ((self.annotated or (), True), (self.recording_calls, False)):
            for call in calls:
                is_background[get_frame_slice(call)] = value
        chunk_frames = min(_MAX_GAP_FRAMES, gap_frames)
        chunks = [
            slice(i, min(i + chunk_frames, run_end))
            for run_start, run_end in _find_true_runs(is_background)
            for i in range(run_start, run_end, chunk_frames)
        ]
        chunks = subsample_evenly(
            chunks, len(chunks) * gap_frames // max(int(is_background.sum()), 1) + 1
        )
        gaps = [
            Gap([rows[chunk].copy() for rows in copies], self.annotated is not None)
            for chunk in chunks
        ]
        is_sound = copies[0][:, 0] > MIN_SOUND_LEVEL
        median_frames = max(round(median_duration_s / hop_s), 1)
        background_count = int(is_background.sum())
        sampled_count = sum(chunk.stop - chunk.start for chunk in chunks)
        return ExcerptFrames(
            examples=examples,
            gaps=gaps + rejected,
            noise_floor=np.array([noise_floor], np.float32),
            negatives=[
                replace(self.span, onset=onset_s, offset=offset_s)
                for edges in _find_isolated_sounds(is_sound, is_background, median_frames)
                for onset_s, offset_s in pairwise(audio.start + hop_s * edges)
                if onset_s < offset_s
            ],
            annotated_frame_count=frame_count - background_count,
            subsampling_factor=background_count / max(sampled_count, 1),
        )


def _find_isolated_sounds(
    is_sound: NDArray[np.bool_], is_background: NDArray[np.bool_], median_frames: int
) -> Iterator[NDArray[np.float64]]:
    """For each sound far from any call, the frame positions that cut it into call-length parts."""
    radius = _SONG_RADIUS_RATIO * median_frames
    for start, end in _find_true_runs(is_background & is_sound):
        is_isolated = is_background[max(start - radius, 0) : end + radius].all()
        if is_isolated and 4 * (end - start) >= median_frames:
            yield np.linspace(start, end - 1, round((end - start) / median_frames + 1.5))


def _find_true_runs(flags: NDArray[np.bool_]) -> list[list[int]]:
    """The start and end index of each run of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return list(edges.reshape(-1, 2).tolist())


def select_excerpts(
    extractor: Extractor,
    examples: Examples,
    annotated: Sequence[Call] | None,
    background: Sequence[Call],
    unlabelled: Sequence[Call],
) -> list[Excerpt]:
    """Each is about one decoder block long, so that only the audio near the calls is read."""
    calls_by_file = group_by_file(examples.calls + examples.unknown)
    annotated_by_file = group_by_file(annotated or [])
    calls_by_label, calls_by_channel = defaultdict(list), defaultdict(list)
    for call in examples.calls:
        calls_by_label[call.label].append(call)
    for class_calls in (*calls_by_label.values(), examples.rejected):
        for call in subsample_evenly(class_calls, _MAX_CALLS_PER_CLASS):
            calls_by_channel[call.file, resolve_call_channel(call), call.time_expansion].append(
                call
            )

    excerpts = []
    for (file, channel, time_expansion), calls in calls_by_channel.items():
        full_span = Call(file, channel=channel, time_expansion=time_expansion)
        end_s, block_s = (
            get_recording_duration(full_span),
            _compute_block_duration(extractor, full_span),
        )
        for run in _group_calls(sorted(calls, key=lambda call: call.onset), block_s):
            onset, offset = run[0].onset, min(max(call.end for call in run), end_s)
            padding_s = max(block_s - (offset - onset), 0)
            onset = max(min(onset - padding_s / 2, end_s - block_s, onset), 0)
            span = replace(full_span, onset=onset, offset=min(max(onset + block_s, offset), end_s))
            annotated_spans = None if annotated is None else annotated_by_file[file]
            excerpts.append(Excerpt(span, run, calls_by_file[file], annotated_spans))

    empty_spans = [*background, *(span for span in annotated or [] if not calls_by_file[span.file])]
    for source_spans, is_verified in ((empty_spans, True), (unlabelled, False)):
        source_spans = subsample_evenly(source_spans, _MAX_BACKGROUND_EXCERPTS)
        parts = [part for span in source_spans for part in _split_span(extractor, span)]
        for part in subsample_evenly(parts, _MAX_BACKGROUND_EXCERPTS):
            excerpts.append(
                Excerpt(part, (), calls_by_file[part.file], [part] if is_verified else None)
            )
    return excerpts


def _compute_block_duration(extractor: Extractor, call: Call) -> float:
    rate = get_sample_rate(call)
    return compute_block_length(*extractor.get_framing(rate)) / rate


def _group_calls(calls: Sequence[Call], max_duration_s: float) -> Iterator[list[Call]]:
    """Split sorted `calls` into runs that span at most `max_duration_s`."""
    run: list[Call] = []
    for call in calls:
        if run and call.end - run[0].onset > max_duration_s:
            yield run
            run = []
        run.append(call)
    yield run


def _split_span(extractor: Extractor, span: Call) -> list[Call]:
    """A few evenly spaced blocks of `span`."""
    end_s, block_s = resolve_offset(span), _compute_block_duration(extractor, span)
    count = min(max(int((end_s - span.onset) / block_s), 1), _MAX_EXCERPTS_PER_SPAN)
    onsets = np.linspace(span.onset, end_s, count, endpoint=False).tolist()
    return [replace(span, onset=onset, offset=min(onset + block_s, end_s)) for onset in onsets]
