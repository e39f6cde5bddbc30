"""The untrained detector: boxes in time and frequency, at every scale and on every channel."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core, batch
from .._base.options.configs import DetectionConfig
from ..audio import Stream
from ..audio.source import to_float_samples
from ..calls import do_bands_overlap
from ..errors import warn
from .box_array import BoolArray, BoxArray
from .search import ULTRASONIC_BAND_HZ, ULTRASONIC_RATE_HZ, check_band_within_rate

# By default, a box is kept if it is more likely to be a call than not.
MIN_DETECTION_SCORE = 0.5
# Each thread needs a few blocks of samples to work on.
_BLOCKS_PER_THREAD = 2
# Further threads would mostly wait for the one that decimates, while using more memory.
_MAX_THREADS = 4
# A dominant call's peak frequency is within this ratio of the reference call's.
_MAX_PEAK_RATIO = 4
# A dominant call's power is less than this far below the reference call's.
_MAX_POWER_DROP_DB = 30
# A call with a lower SNR than this has less weight in choosing the reference call.
_FULL_WEIGHT_SNR_DB = 25


class DetectedBoxes(NamedTuple):
    """The boxes in order of onset, with the band in Hz and the channels that were searched."""

    boxes: BoxArray
    band: tuple[float, float] | None
    channels: Sequence[int | None]


def find_boxes(
    stream: Stream, config: DetectionConfig, thread_count: int, span: tuple[int, int] | None = None
) -> DetectedBoxes:
    """Run the detector on `stream`, or on `span`, a start and an end in samples."""
    config = replace(config, band=resolve_search_band(stream, config))
    return find_boxes_in_band(stream, config, thread_count, span)


def find_boxes_in_band(
    stream: Stream,
    config: DetectionConfig,
    thread_count: int = 1,
    span: tuple[int, int] | None = None,
) -> DetectedBoxes:
    """As `find_boxes`, but `config.band` is not narrowed to the limits of the stream's call."""
    (start_index, end_index), channels = span or (0, stream.length), stream.channels
    band, min_score = config.band or (0, math.inf), config.min_detection_score
    min_score = MIN_DETECTION_SCORE if min_score is None else min_score
    detector = _core.Detector(stream.rate, len(channels), end_index - start_index, band, min_score)

    thread_count = min(thread_count, _MAX_THREADS)
    # Decompression is slower than detection, but one extra thread keeps up with a WAV file.
    is_compressed = stream.recording and stream.recording.wave is None
    blocks = batch.map_parallel(
        lambda sample_range: stream.read_native(*sample_range),
        stream.split_range(start_index, end_index),
        thread_count if is_compressed else min(thread_count, 2),
    )
    batch_size = 1 if thread_count == 1 else _BLOCKS_PER_THREAD * thread_count
    while group := list(islice(blocks, batch_size)):
        detector.push(group[0] if len(group) == 1 else _concatenate_blocks(group), thread_count)

    columns = detector.finish(config.threshold or -math.inf)
    columns["detection_score"] = columns["detection_score"].round(3)
    start_s = stream.start + start_index / stream.rate
    # Python's `round` is correctly rounded, and `np.round` is not: it scales first.
    for name in ("onset_s", "offset_s"):
        columns[name] = np.array([round(start_s + time_s, 9) for time_s in columns[name].tolist()])
    for name in ("low_hz", "high_hz", "peak_hz", "snr_db"):
        columns[name] = np.array([round(x, 2 if x > 1 else 9) for x in columns[name].tolist()])
    return DetectedBoxes(BoxArray.from_columns(**columns), detector.band, channels)


def _concatenate_blocks(blocks: Sequence[Sequence[NDArray[Any]]]) -> list[NDArray[Any]]:
    """Join each channel's blocks. A damaged 16-bit file gives floats for some of them."""
    is_mixed = len({block[0].dtype for block in blocks}) > 1
    rows = zip(*blocks, strict=True)
    return [np.concatenate([to_float_samples(x) for x in row] if is_mixed else row) for row in rows]


def resolve_search_band(stream: Stream, config: DetectionConfig) -> tuple[float, float]:
    """The band of the stream's call within `config.band`, or `config.band` if they are disjoint."""
    low_hz, high_hz = stream.call.band
    if band := config.band:
        intersection = max(low_hz, band[0]), min(high_hz, band[1])
        low_hz, high_hz = intersection if do_bands_overlap(band, (low_hz, high_hz)) else band
    if stream.rate >= ULTRASONIC_RATE_HZ and ULTRASONIC_BAND_HZ[0] <= 1000 * high_hz <= stream.rate:
        warn(f"the band is in Hz; for {high_hz:g} kHz, give {1000 * high_hz:g}")
    check_band_within_rate(low_hz, stream.rate)
    return low_hz, high_hz


def find_dominant_boxes(boxes: BoxArray) -> tuple[int, BoolArray]:
    """The index of a reference call of the dominant type, and a mask of all calls of that type.

    The reference has the weighted median peak frequency, with weight = amplitude * sqrt(periods).
    Counting periods lets short, high calls outweigh long, low-frequency noise. `boxes` must not be
    empty.
    """
    order = np.argsort(boxes.peak_hz, kind="stable")
    period_counts = (boxes.duration_s * boxes.peak_hz)[order].tolist()
    levels_db = (boxes.power_db + np.minimum(boxes.snr_db - _FULL_WEIGHT_SNR_DB, 0))[order].tolist()
    pairs = zip(period_counts, levels_db, strict=True)
    totals = np.cumsum([math.sqrt(periods) * 10 ** (level_db / 20) for periods, level_db in pairs])
    reference = int(order[np.searchsorted(totals, totals[-1] / 2)])
    ratios = boxes.peak_hz / boxes.peak_hz[reference]
    is_loud = boxes.power_db > boxes.power_db[reference] - _MAX_POWER_DROP_DB
    return reference, (ratios >= 1 / _MAX_PEAK_RATIO) & (ratios <= _MAX_PEAK_RATIO) & is_loud
