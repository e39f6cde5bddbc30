"""Proposals: the detector's boxes, and windows over them, that a search scores."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._base import checks
from ..._base.options.configs import DetectionConfig
from ..._base.store import part
from ...audio import Stream
from ...detection import BoxArray
from ...detection.boxes import find_boxes_in_band
from ...extraction.embedding.embedders import Embedder
from ...hmm import Array, Frames

# Both admit more than the detector's default, since the model rejects the false detections.
THRESHOLD_DB = 8.0
_MIN_DETECTION_SCORE = 0.0
# Neighbours contribute to a context for this many of its time constants.
CONTEXT_TIME_CONSTANTS = 2
_CHUNK_SAMPLES = 1 << 22
# A neighbour's weight rises linearly with its SNR, from nearly 0 to 1 over this range.
_NEIGHBOUR_SNR_RANGE_DB = (5, 30)
# The weight of a proposal in its own context.
_SELF_WEIGHT = 0.04
# A context is divided by hypot(norm, this). A short mean is of diverse sounds, so it stays short.
_NORM_REGULARISER = 0.25
# A duration within this ratio of the examples' range has no penalty.
_DURATION_TOLERANCE_RATIO = 1.5
# Boxes are merged if their bands overlap after one is widened by this ratio.
_MERGE_BAND_RATIO = 1.2
_BLOCK_ROWS = 256


@part(
    "sound_finder",
    band=checks.check_band,
    calls_band=checks.check_band,
    threshold=checks.check_positive,
    reach=checks.check_positive,
    shortest=checks.check_positive,
    longest=checks.check_positive,
    window=checks.allow_none(checks.check_positive),
    takes_quiet=checks.check_boolean,
)
@dataclass(frozen=True)
class ProposalGenerator:
    """Proposes the regions of a recording that may be calls.

    Attributes:
        band: The band that is searched, in Hz.
        calls_band: The part of `band` in which the calls lie.
        context_decay_s: A neighbour's weight is exp(-time difference / context_decay_s).
        min_duration_s, max_duration_s: The range of the examples' durations.
        window_s: The duration of a sliding window, if the examples are phrases or are too faint to
            detect.
        keeps_empty_windows: Whether each window is also a proposal as it is, whatever it contains.
    """

    band: tuple[float, float]
    calls_band: tuple[float, float]
    threshold_db: float
    context_decay_s: float
    min_duration_s: float
    max_duration_s: float
    window_s: float | None
    keeps_empty_windows: bool

    def split_into_chunks(self, stream: Stream) -> list[tuple[int, int]]:
        """Sample ranges that are searched separately, so memory does not grow with duration."""
        size = max(_CHUNK_SAMPLES // len(stream.channels), 4 * self._count_margin_samples(stream))
        count = math.ceil(stream.length / size)
        return list(pairwise(stream.length * i // count for i in range(count + 1)))

    def load_chunk(self, stream: Stream, start_index: int, end_index: int) -> Stream:
        """Read a chunk into memory, with a margin on each side."""
        margin = self._count_margin_samples(stream)
        return stream.load_range(
            max(start_index - margin, 0), min(end_index + margin, stream.length)
        )

    def _count_margin_samples(self, stream: Stream) -> int:
        margin_s = max(CONTEXT_TIME_CONSTANTS * self.context_decay_s, 2 * self.max_duration_s)
        return math.ceil(min(margin_s * stream.rate, 8 * _CHUNK_SAMPLES))

    def propose_boxes(self, stream: Stream) -> BoxArray:
        """The detector's boxes, followed by any windows."""
        boxes = detect_boxes(stream, self.band, self.threshold_db)
        if self.window_s is None:
            return boxes
        return BoxArray.concatenate([boxes, self._propose_windows(stream, boxes)])

    def _propose_windows(self, stream: Stream, boxes: BoxArray) -> BoxArray:
        """Windows that overlap by half, each shrunk to the boxes in it. Sorted, and unique."""
        assert self.window_s
        stream_s, (low_hz, high_hz) = stream.length / stream.rate, self.calls_band
        window_s = min(max(self.window_s, 64 / stream.rate), stream_s)
        window_count = math.ceil(2 * stream_s / window_s - 1.1) or 1
        onsets_s = stream.start + np.linspace(0, stream_s - window_s, window_count)
        boxes = boxes[(low_hz < boxes.peak_hz) & (boxes.peak_hz < high_hz)]
        boxes = boxes[np.argsort(boxes.midpoint_s)]
        ranges = np.searchsorted(boxes.midpoint_s, onsets_s[:, None] + [0, window_s])
        groups = (boxes[start:end] for start, end in ranges[np.diff(ranges)[:, 0] > 1].tolist())
        parts = [merge_boxes(group, int(group.snr_db.argmax())) for group in groups]
        for channel_index in range(len(stream.channels) * self.keeps_empty_windows):
            parts.append(
                BoxArray.from_columns(
                    onsets_s,
                    offset_s=onsets_s + window_s,
                    low_hz=low_hz,
                    high_hz=high_hz,
                    channel_index=channel_index,
                    is_window=True,
                )
            )
        windows = BoxArray.concatenate(parts or [BoxArray.from_columns()])
        windows = windows[windows.is_window]
        bounds = windows.onset_s, windows.offset_s, windows.low_hz, windows.high_hz
        keys = np.column_stack([*bounds, np.nan_to_num(windows.snr_db), windows.channel_index])
        return windows[np.unique(keys, axis=0, return_index=True)[1]]

    def compute_duration_penalties(self, proposals: BoxArray) -> Array:
        """The log of the ratio by which each duration lies outside the tolerated range, or 0."""
        durations_s = proposals.duration_s.clip(1e-9)
        ratios = np.maximum(self.min_duration_s / durations_s, durations_s / self.max_duration_s)
        penalties: Array = np.log(ratios / _DURATION_TOLERANCE_RATIO).clip(0)
        return penalties

    def compute_contexts(self, proposals: BoxArray, points: Frames) -> Frames:
        """For each proposal, the weighted mean of the `points` of the detected boxes near it.

        A species is recognisable from its sequence of calls, as well as from each call.
        """
        times = proposals.midpoint_s - proposals.onset_s[:1]
        times = (times / self.context_decay_s).astype(np.float32)
        neighbours, contexts = np.flatnonzero(~proposals.is_window), np.empty_like(points)
        min_snr_db, max_snr_db = _NEIGHBOUR_SNR_RANGE_DB
        gains = (proposals.snr_db[neighbours].clip(max=max_snr_db) - min_snr_db).clip(1)
        gains = (gains / (max_snr_db - min_snr_db)).astype(np.float32)
        for start in range(0, len(proposals), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            distances = np.abs(times[rows, None] - times[neighbours])
            is_near = distances < CONTEXT_TIME_CONSTANTS
            weights = np.asarray(np.exp(-distances) * is_near * gains, np.float32)
            sums = (
                _core.multiply_matrices(weights, points[neighbours]) + _SELF_WEIGHT * points[rows]
            )
            contexts[rows] = sums / (weights.sum(axis=1) + _SELF_WEIGHT)[:, None]
        contexts /= np.hypot(np.linalg.norm(contexts, axis=1), _NORM_REGULARISER)[:, None]
        return contexts


def detect_boxes(
    stream: Stream, band: tuple[float, float] | None, threshold_db: float | None
) -> BoxArray:
    """The detector's boxes. There are none if the sample rate is too low for all of `band`."""
    if band and 2.2 * band[0] >= stream.rate:
        return BoxArray.from_columns()
    min_score = None if threshold_db is None else _MIN_DETECTION_SCORE
    config = DetectionConfig(band=band, threshold=threshold_db, min_detection_score=min_score)
    return find_boxes_in_band(stream, config).boxes


def merge_boxes(boxes: BoxArray, main_index: int) -> BoxArray:
    """One box that bounds the box at `main_index` and all those in or near its band.

    It has the main box's SNR and channel, and is a window unless that box is its only part.
    """
    low_hz = boxes.low_hz[main_index] / _MERGE_BAND_RATIO
    high_hz = boxes.high_hz[main_index] * _MERGE_BAND_RATIO
    parts = boxes[(boxes.low_hz < high_hz) & (boxes.high_hz > low_hz)]
    return BoxArray.from_columns(
        parts.onset_s.min(),
        offset_s=parts.offset_s.max(),
        low_hz=parts.low_hz.min(),
        high_hz=parts.high_hz.max(),
        peak_hz=np.nan if len(parts) > 1 else boxes.peak_hz[main_index],
        snr_db=boxes.snr_db[main_index],
        channel_index=boxes.channel_index[main_index],
        is_window=len(parts) > 1,
    )


def compute_sample_ranges(stream: Stream, boxes: BoxArray) -> Array:
    """The start and end of each box in samples of `stream`, with shape (len(boxes), 2)."""
    times_s = np.column_stack([boxes.onset_s, boxes.offset_s])
    ranges: Array = ((times_s - stream.start) * stream.rate).round().clip(0, stream.length)
    return ranges


def embed_boxes(embedder: Embedder, stream: Stream, boxes: BoxArray, speed: float = 1) -> Frames:
    """An embedding of each box, as if the audio were played `speed` times as fast."""
    vectors = np.empty((len(boxes), embedder.size), np.float32)
    bands_hz = speed * boxes.low_hz, speed * boxes.high_hz
    regions = np.column_stack([compute_sample_ranges(stream, boxes), *bands_hz])
    for channel_index, samples in enumerate(stream.read_channels(0, stream.length)):
        if (mask := boxes.channel_index == channel_index).any():
            vectors[mask] = embedder.embed_boxes(samples, speed * stream.rate, regions[mask])
    return vectors


def group_into_phrases(
    boxes: BoxArray, class_indices: NDArray[np.int_], max_gap_s: float, max_duration_s: float
) -> list[list[int]]:
    """The indices of each run of boxes of one class. A box with a negative class stays alone."""
    phrases, open_phrases = [], dict[int, list[int]]()
    for i in np.argsort(boxes.onset_s, kind="stable").tolist():
        phrase = open_phrases.get(class_indices[i]) if class_indices[i] >= 0 else None
        if not (
            phrase
            and boxes.onset_s[i] < boxes.offset_s[phrase].max() + max_gap_s
            and boxes.offset_s[i] < boxes.onset_s[phrase[0]] + max_duration_s
        ):
            phrases.append(phrase := list[int]())
            open_phrases[class_indices[i]] = phrase
        phrase.append(i)
    return phrases
