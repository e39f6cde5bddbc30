"""The scanned chunks of recordings that a detector learns from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._base import checks
from ..._base.options.configs import AudioConfig, SourceConfig
from ...analysis.settings.batch_estimation import estimate_many
from ...analysis.settings.result import Estimate
from ...annotations.sources import Examples, Sources, load_spans
from ...annotations.sources.examples import fill_offsets
from ...audio import Stream, resolve_call_channel
from ...batch.sampling import subsample_evenly
from ...batch.tasks import collect_results
from ...calls import Call, group_by_file
from ...detection.search import ULTRASONIC_BAND_HZ, PeakSearch, is_ultrasonic
from ...errors import NoCallError, OptionError, VocalrsError
from .scanning import CHUNK_BLOCK_COUNT, count_chunks, scan_chunks
from .trained import adapt_search

# At most this many chunks with calls are read, and as many without.
_MAX_CHUNK_COUNT = 100
_ESTIMATED_CALL_COUNT = 100
# The band excludes this percentage of the calls' limits at each edge.
_OUTLIER_PERCENT = 10
# Labels are not exact, so this many frames beside a call are neither call nor background.
_GUARD_FRAMES = 4


@dataclass(frozen=True, kw_only=True)
class DetectorConfig(SourceConfig):
    """The options of `train_detector`."""

    kind: str = "gmm"
    band: tuple[float, float] | None = None
    annotated: Sources | None = None
    background: Sources | None = None
    jobs: int | None = None
    progress: bool | None = None

    @property
    def thread_count(self) -> int:
        return checks.resolve_thread_count(self.jobs)


@dataclass(frozen=True, eq=False)
class ScannedChunk:
    """A chunk of a recording, whose first frame is at `start_s`. The masks are by frame."""

    recording: Call
    search: PeakSearch
    start_s: float
    hop_s: float
    track: _core.FrameTrack
    calls: list[Call]
    is_call: NDArray[np.bool_]
    is_background: NDArray[np.bool_]
    is_annotated: NDArray[np.bool_]


class _Channel(NamedTuple):
    """One channel of a recording. Its `unknown` spans may or may not hold calls."""

    stream: Stream
    calls: Sequence[Call]
    unknown: Sequence[Call]
    annotated: Sequence[Call] | None


@dataclass(frozen=True)
class DetectorTrainingSet:
    search: PeakSearch
    chunks: list[ScannedChunk]

    @classmethod
    def from_examples(cls, examples: Examples, config: DetectorConfig) -> DetectorTrainingSet:
        if not examples.calls:
            raise OptionError("there are no calls to learn from; check the table or the filter")
        calls, annotated = (
            fill_offsets(examples.calls),
            load_spans(config.annotated, config),
        )
        spans = [
            *(load_spans(config.background, config) or []),
            *examples.rejected,
            *(annotated or []),
        ]
        search = _estimate_search(calls, config.band, config.thread_count)
        calls_by_file = group_by_file(
            replace(call, channel=resolve_call_channel(call)) for call in calls
        )
        spans_by_file, unknown = group_by_file(spans), group_by_file(examples.unknown)

        with_calls, without_calls = [], []
        for file, file_items in (spans_by_file | calls_by_file).items():
            # A span that names no channel is for those that hold the calls.
            channel_spans = [
                x for x in spans_by_file[file] if x.channel is not None and file in calls_by_file
            ]
            for channel, item in {x.channel: x for x in (*channel_spans, *file_items)}.items():
                stream = Stream(
                    Call(file, channel=channel, time_expansion=item.time_expansion),
                    None,
                    AudioConfig(),
                )
                channel_calls = [x for x in calls_by_file.get(file, []) if x.channel == channel]
                other_calls = [x for x in calls_by_file.get(file, []) if x.channel != channel]
                channel_spans_known = [
                    x for x in spans_by_file[file] if x.channel in (None, channel)
                ]
                call_chunks, span_chunks = (
                    _find_chunk_indices(x, stream, adapt_search(stream, search))
                    for x in (channel_calls, channel_spans_known)
                )
                annotated_channel = _Channel(
                    stream, channel_calls, other_calls + unknown[file], channel_spans_known
                )
                # Without `annotated`, a chunk that holds a call is taken to be fully annotated.
                call_channel = (
                    annotated_channel._replace(annotated=None)
                    if annotated is None
                    else annotated_channel
                )
                with_calls += [(call_channel, chunk) for chunk in sorted(call_chunks)]
                without_calls += [
                    (annotated_channel, chunk) for chunk in sorted(span_chunks - call_chunks)
                ]
        selected = [
            *subsample_evenly(with_calls, _MAX_CHUNK_COUNT),
            *subsample_evenly(without_calls, _MAX_CHUNK_COUNT),
        ]
        chunks = collect_results(
            lambda x, _: _scan_chunk(*x, search), selected, config.thread_count, config.progress
        )
        if not any(chunk.is_call.any() for chunk in chunks):
            raise NoCallError("the calls' recordings are too short to learn from")
        return cls(search, chunks)


def _estimate_search(
    calls: Sequence[Call], band: tuple[float, float] | None, jobs: int
) -> PeakSearch:
    results = estimate_many(
        subsample_evenly(calls, _ESTIMATED_CALL_COUNT), band=band, jobs=jobs, progress=False
    )
    contours = [result.contour for result in results if isinstance(result, Estimate)]
    # A call too faint to follow has an estimate, but no frequency.
    if not (contours := [candidate for candidate in contours if (candidate.frequency > 0).any()]):
        if band:
            return PeakSearch.from_band(math.inf, band)
        cause = f": {results[0]}" if isinstance(results[0], VocalrsError) else ""
        raise VocalrsError(f"none of the calls shows its band, so give one{cause}")
    pitch = float(np.median([np.nanmedian(contour.frequency) for contour in contours]))
    lows, highs = np.transpose([contour.band for contour in contours])
    low, high = (
        float(np.percentile(lows, _OUTLIER_PERCENT)),
        float(np.percentile(highs, 100 - _OUTLIER_PERCENT)),
    )
    if is_ultrasonic(pitch):
        low, high = min(low, ULTRASONIC_BAND_HZ[0]), max(high, ULTRASONIC_BAND_HZ[1])
    return PeakSearch.from_band(math.inf, band or (low, high), pitch)


def _get_chunk_duration_s(search: PeakSearch) -> float:
    return (
        CHUNK_BLOCK_COUNT * _core.Scanner.BLOCK_FRAMES * _core.Segmenter(search, None, False).hop_s
    )


def _find_chunk_indices(spans: Sequence[Call], stream: Stream, search: PeakSearch) -> set[int]:
    chunk_s, chunk_count = _get_chunk_duration_s(search), count_chunks(stream, search)
    ranges = (
        range(int(span.onset / chunk_s), min(int(span.end / chunk_s) + 1, chunk_count))
        for span in spans
    )
    return {index for indices in ranges for index in indices}


def _scan_chunk(channel: _Channel, chunk_index: int, search: PeakSearch) -> ScannedChunk:
    stream, calls, unknown, annotated = channel
    search = adapt_search(stream, search)
    ((track, _),) = scan_chunks(stream, search, -math.inf, lambda track: track, 1, [chunk_index])
    start, frame_count = chunk_index * _get_chunk_duration_s(search), len(track.get_scores())
    hop = _core.Segmenter(search, None, False).hop_s

    def get_frame_slice(call: Call, guard_frames: int = 0) -> slice:
        first, last = (math.floor(min((t - start) / hop, 1e9)) for t in (call.onset, call.end))
        return slice(max(first - guard_frames, 0), max(last + 1 + guard_frames, 0))

    is_call, is_near = np.zeros((2, frame_count), bool)
    is_annotated = np.full(frame_count, annotated is None)
    for span in annotated or ():
        is_annotated[get_frame_slice(span)] = True
    for span in unknown:
        is_annotated[get_frame_slice(span, _GUARD_FRAMES)] = False
    for call in calls:
        is_call[get_frame_slice(call)] = is_near[get_frame_slice(call, _GUARD_FRAMES)] = True
    chunk_calls = sorted(
        (x for x in calls if 0 <= x.onset - start < frame_count * hop), key=lambda x: x.onset
    )
    masks = is_call, is_annotated & ~is_near, is_annotated | is_call
    return ScannedChunk(stream.call, search, start, hop, track, chunk_calls, *masks)
